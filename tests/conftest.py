import contextlib
import gc
import importlib
import os
import pkgutil

import pytest

# Before NumPy loads. pytest's workers fill the cores, and BLAS's spare threads would spin against them.
os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


@pytest.fixture(autouse=True)
def thawed():
    """A command that a test runs in this process freezes the collector, which confuses Hypothesis."""
    yield
    gc.unfreeze()


@pytest.fixture(scope="session")
def kernels():
    import hepnest
    from hepnest.numerics.jit import kernel

    for module in pkgutil.walk_packages(hepnest.__path__, "hepnest."):
        if "cuda" not in module.name and module.name != "hepnest.__main__":
            importlib.import_module(module.name)
    return kernel._all


@pytest.fixture(scope="session", autouse=True)
def shared_compilation(request, tmp_path_factory, worker_id):
    """Workers claim modules in turn, and find the others' in the cache. Each would otherwise compile them all."""
    if worker_id == "master":
        return
    kernels = request.getfixturevalue("kernels")
    for module in dict.fromkeys(each.__module__ for each in kernels):
        with contextlib.suppress(FileExistsError):
            (tmp_path_factory.getbasetemp().parent / module).touch(exist_ok=False)
            for each in kernels:
                if each.__module__ == module:
                    each._prepare()

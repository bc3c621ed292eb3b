"""`hepnest.load`."""

import os
from pathlib import Path
from typing import Any

from hepnest.errors import HepnestError
from hepnest.storage.archive import kind_of


def load(path: str | os.PathLike, **options: Any) -> Any:
    """A saved process, run or likelihood. Code is never saved, so pass a process's functions again."""
    path = Path(path).expanduser()
    kind = kind_of(path, "process or run")
    if kind == "lattice run":
        from hepnest import lattice

        if stray := options.keys() - {"model"}:
            raise HepnestError(f"{path} holds a lattice run, which takes model=, and no {min(stray)}=.")
        return lattice.load(path, **options)
    if kind in ("marginal likelihood", "approximate posterior"):
        from hepnest.inference.saved import READERS

        if options:
            raise HepnestError(f"{path} holds a result that takes no options.")
        return READERS[kind](path)
    if kind == "run":
        from hepnest.evidence.run import Run
        from hepnest.evidence.saving import read_findings

        if options:
            raise HepnestError(f"{path} holds a run, which takes no options. To go on with it, see sample(extend=).")
        return Run(read_findings(path))
    from hepnest.collider import process

    return process.load(path, **options)

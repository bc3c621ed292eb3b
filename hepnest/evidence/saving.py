"""The one file format of runs. A checkpoint has "steps" while it runs, and "findings" once it has finished."""

from pathlib import Path

from hepnest.errors import HepnestError
from hepnest.evidence.findings import Findings
from hepnest.storage.archive import Tree, read_archive, write_archive
from hepnest.storage.atomic import atomic_path
from hepnest.storage.trees import from_tree, to_tree

KIND, FORMAT_VERSION = "run", 1


def write_run(path: Path, **parts: object) -> None:
    with atomic_path(path) as partial:
        write_archive(partial, KIND, FORMAT_VERSION, to_tree(parts))


def read_run(path: Path) -> Tree:
    return read_archive(path, KIND, FORMAT_VERSION)


def read_findings(path: Path) -> Findings:
    tree = read_run(path)
    if "findings" not in tree:
        raise HepnestError(f"The run in {path} has not finished. Resume it with hepnest.sample(..., checkpoint=).")
    return from_tree(Findings, tree["findings"])

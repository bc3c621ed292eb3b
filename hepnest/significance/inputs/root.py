"""Histograms and trees in ROOT files."""

from pathlib import Path
from typing import Any

import numpy as np

from hepnest.errors import HepnestError, suggestion
from hepnest.significance.binned import Axes, Binned, Unbinned, as_binned
from hepnest.significance.inputs.headers import axis_label, check_not_density, in_gev, unit_of

_HISTOGRAMS, _TREES = ("TH1", "TH2", "TH3", "TProfile"), ("TTree", "TNtuple", "ROOT::RNTuple")


def read_root(path: Path, name: str, axes: Axes | None, branch: str | None, folder: str = "") -> Binned:
    """A histogram, or a branch that is counted between `axes`. A name is first sought in `folder`."""
    import uproot

    try:
        with path.open("rb") as stream, uproot.open(stream) as file:
            if file.file.fEND > path.stat().st_size:
                raise HepnestError("the file is cut short.")
            kinds = file.classnames(cycle=False)
            key, rest = _located(kinds, name.strip("/"), folder)
            if kinds[key.partition(";")[0]].startswith(_TREES):
                return _from_tree(file[key], rest or branch, axes)
            return _from_histogram(key, file[key])
    except HepnestError:
        raise
    except Exception as error:  # uproot and its decompressors share no class of errors
        reason = getattr(error, "strerror", None) or "it is damaged, or not a ROOT file"
        raise HepnestError(f"cannot read it: {reason}.") from error


def _located(kinds: dict[str, str], name: str, folder: str) -> tuple[str, str]:
    """The key of an object, and what is left of the name for a branch."""
    usable = [key for key, kind in kinds.items() if kind.startswith(_HISTOGRAMS + _TREES)]
    for full in (f"{folder}/{name}", name):
        if full.partition(";")[0] in usable:
            return full, ""
        for key in usable:
            if kinds[key].startswith(_TREES) and full.startswith((f"{key}/", f"{key}:")):
                return key, full[len(key) + 1 :]
    inside = [key for key in usable if not name or key.startswith(f"{name}/")]
    if len(inside) == 1:
        return inside[0], ""
    if inside:
        raise HepnestError(f"name one of its objects, as in file.root:{inside[0]}. It has {', '.join(inside[:20])}.")
    if name in kinds or not usable:
        raise HepnestError(f"{f'{name} is a {kinds[name]}' if name in kinds else 'it has'} not a histogram or a tree.")
    raise HepnestError(f"it has no histogram or tree '{name}'. {suggestion(name, usable):.400}")


def _from_histogram(name: str, histogram: Any) -> Binned:
    binned = as_binned(name, histogram, None, counts=False)
    if binned.axes is None:
        return binned
    units = [unit_of(axis.member("fTitle")) for axis in histogram.axes]
    axes = tuple(map(in_gev, binned.axes, units, strict=True))
    if len(axes) == 1:
        check_not_density(histogram.member("fYaxis").member("fTitle"), axes[0] if units[0] else None)
    return binned._replace(axes=axes, label=axis_label(binned.label))


def _from_tree(tree: Any, branch: str | None, axes: Axes | None) -> Binned:
    import awkward as ak

    names = tree.keys()
    branch = names[0] if branch is None and len(names) == 1 else branch
    if branch is None or branch not in names:
        problem = "name a branch, as in file.root:tree/branch" if branch is None else f"it has no branch '{branch}'"
        raise HepnestError(f"{problem}. {suggestion(str(branch or ''), names):.400}")
    values = tree[branch].array()
    if values.ndim > 1 and ak.any(ak.num(values) > 1):
        raise HepnestError(f"the branch '{branch}' has several values in an event, which are not independent counts.")
    values = in_gev(np.asarray(ak.flatten(values, axis=None), float), unit_of(branch))
    return as_binned(f"the branch '{branch}'", Unbinned(values), axes, counts=False)._replace(label=axis_label(branch))

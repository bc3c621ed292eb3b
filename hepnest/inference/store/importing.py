"""Runs of PolyChord, MultiNest and dynesty, as runs of ours."""

import os
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hepnest.errors import HepnestError
from hepnest.evidence.findings import Discoveries, Findings, Space
from hepnest.evidence.run import Run
from hepnest.inference.store.missing_births import plausible_births, single_run
from hepnest.inference.store.tables import read_table
from hepnest.numerics.arrays import Array
from hepnest.numerics.inputs import numbers
from hepnest.sampling.likelihood import VETO
from hepnest.sampling.record import Record
from hepnest.sampling.weighted import Weighted
from hepnest.storage.text import read_text

_BOUNDS = ("batch_logl_bounds", "batch_bounds")  # dynesty's name for them since version 3, and before
_DYNESTY_KEYS = ("samples", "samples_u", "logl", "samples_id", "logvol", "samples_n", "samples_batch", *_BOUNDS)
_UNTESTED = "without an insertion test"
_PLATEAU_DEPTH = 1e6  # below the worst point, for those at a veto


def read_polychord(root: str | os.PathLike, names: Sequence[str] | None = None) -> Run:
    """From ROOT_dead-birth.txt, with ROOT_phys_live-birth.txt and ROOT.paramnames if they are there."""
    root = os.fspath(root).removesuffix("_dead-birth.txt")
    table = read_table(f"{root}_dead-birth.txt", 3)
    if _exists(live := f"{root}_phys_live-birth.txt") and read_text(Path(live), "file").strip():
        rows, seen = read_table(live, 3, table.shape[1]), set(map(bytes, table))
        table = np.vstack([table, rows[[bytes(row) not in seen for row in rows]]])  # a finished run lists them twice
    run = _run("PolyChord", table[:, :-2], table[:, -2], table[:, -1], names or _names(root))
    return _checked_whole(run, f"{root}_dead-birth.txt")


def read_multinest(root: str | os.PathLike, names: Sequence[str] | None = None) -> Run:
    """From ROOTdead-birth.txt and ROOTphys_live-birth.txt, or else from ROOTev.dat and ROOTphys_live.points."""
    root = os.fspath(root).removesuffix("dead-birth.txt").removesuffix("ev.dat")
    names, has_births = names or _names(root), _exists(f"{root}dead-birth.txt")
    endings = ("dead-birth.txt", "phys_live-birth.txt") if has_births else ("ev.dat", "phys_live.points")
    # The columns are the parameters, log L, perhaps its value at birth, a dead point's log volume, and the mode.
    dead = read_table(source := root + endings[0], 4 + has_births)
    live = read_table(root + endings[1], 3 + has_births, dead.shape[1] - 1)
    table, n_dim = np.vstack([dead[:, :-2], live[:, :-1]]), dead.shape[1] - 3 - has_births
    points, log_l, modes = table[:, :n_dim], table[:, n_dim], np.append(dead[:, -1], live[:, -1])
    if has_births and not np.ptp(modes):
        return _checked_whole(_run("MultiNest", points, log_l, table[:, -1], names), source)
    rows, log_l, births = single_run(log_l, dead[:, -2], modes, source)
    return _run(f"MultiNest, {_UNTESTED}", points[rows], log_l, births, names)


def from_dynesty(results: Any, names: Sequence[str] | None = None) -> Run:
    """From `sampler.results`, static or dynamic, or from a file of `numpy.savez(path, **results.asdict())`."""
    if isinstance(results, str | os.PathLike):
        results = _arrays(Path(results).expanduser())
    try:
        keys = _DYNESTY_KEYS[:5]
        points, cube, log_l, strands, log_volumes = (numbers(f"dynesty's {key}", results[key]) for key in keys)
        starts = np.full(len(log_l), -np.inf)
        if "samples_batch" in results.keys():  # noqa: SIM118
            bounds = next(results[key] for key in _BOUNDS if key in results.keys())  # noqa: SIM118
            starts = np.asarray(bounds, float)[results["samples_batch"], 0]
    except (KeyError, TypeError, IndexError, StopIteration) as error:
        raise HepnestError(f"These are not the results of a dynesty run: {error!r}.") from error
    # Each point is born at the death of the one before it in its strand.
    order, births = np.lexsort([log_l, strands]), starts.copy()
    follows = np.diff(strands[order]) == 0
    births[order[1:][follows]] = log_l[order[:-1][follows]]
    origin, n_first = "dynesty", np.sum(births == -np.inf)
    if "samples_n" in results.keys() and results["samples_n"][0] > n_first:  # noqa: SIM118
        origin, n_first = f"dynesty, {_UNTESTED}", results["samples_n"][0]  # runs that were merged share their strands
        births = plausible_births(log_l, results["samples_n"])
    n_vetoed = max(round(n_first * (n_first / (n_first + 1) / np.exp(log_volumes[0]) - 1)), 0)
    run = _run(origin, points, log_l, births, names, cube, n_vetoed)
    return _checked_whole(run, "dynesty's run, without add_live,")


def _arrays(path: Path) -> dict[str, Array]:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
            return {key: arrays[key] for key in _DYNESTY_KEYS if key in arrays}
    except OSError as error:
        raise HepnestError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, zipfile.BadZipFile) as error:
        raise HepnestError(
            f"{path} is not a whole .npz file of numbers. dynesty's checkpoints are pickles, which can run code, so "
            "they are never opened. Pass sampler.results, or save it by numpy.savez(path, **results.asdict())."
        ) from error


def _run(
    origin: str,
    points: Array,
    log_l: Array,
    births: Array,
    names: Sequence[str] | None,
    cube: Array | None = None,
    n_vetoed: int = 0,
) -> Run:
    rows = np.flatnonzero(log_l > births)  # others are proposals that failed
    rows = rows[np.argsort(log_l[rows], kind="stable")]
    points, log_l, births = points[rows], log_l[rows], births[rows]
    if len(rows) < 10 or not VETO < log_l[-1] < np.inf or not np.isfinite(points).all():
        raise HepnestError(f"The {origin} run has too few points above their birth levels, or ones that are infinite.")
    is_first, floor = births == births.min(), log_l[log_l > VETO][0] - _PLATEAU_DEPTH
    log_l, births = (np.where(levels > VETO, levels, floor) for levels in (log_l, births))
    births[is_first] = -np.inf
    names = tuple(f"x{k}" for k in range(points.shape[1])) if names is None else tuple(map(str, names))
    if not len(set(names)) == len(names) == points.shape[1]:
        raise HepnestError(f"The {origin} run has {points.shape[1]} parameters, but their names are {names}.")
    if cube is None:  # ranks serve to tell modes apart
        places, origin = (np.argsort(np.argsort(points, axis=0), axis=0) + 0.5) / len(points), f"{origin}/no cube"
    else:
        places = cube[rows]
    states = np.column_stack([places, points, np.zeros(len(points))])
    record = Record(log_l, births, states, n_vetoed, 0)
    if record.n_live[:-1].min() < 2:
        raise HepnestError(f"The levels of the {origin.split('/')[0]} run are not those of a whole nested run.")
    space, found = Space(places.shape[1], names, (), None), Discoveries(record, Weighted.even(states[-1:], log_l[-1:]))
    return Run(Findings(space, found, np.full((1, 1), np.nan), (f"0/{origin}",), 0))


def _checked_whole(run: Run, source: str) -> Run:
    """Without its last live points, a run would seem to have had fewer and fewer, and give a wrong evidence."""
    record, births = run.record, run.record.log_l_birth
    usual, n_last = np.median(record.n_live), np.sum(record.log_l > births.max())
    n_orphans = np.sum(~np.isin(births[births > -np.inf], record.log_l))  # born at the death of a missing point
    if n_last < min(usual / 2, 4 * np.sqrt(usual)) or n_orphans > usual / 50:
        raise HepnestError(f"{source} is cut short, or lacks its last live points.")
    return run


def _exists(path: str) -> bool:
    return Path(path).expanduser().exists()


def _names(root: str) -> list[str] | None:
    """The first word of each line. A star marks a derived parameter."""
    found = [path for stem in (root, root.rstrip("_-.")) if _exists(path := f"{stem}.paramnames")]
    lines = read_text(Path(found[0]), "file").splitlines() if found else []
    return [line.split()[0].removesuffix("*") for line in lines if line.partition("#")[0].strip()] or None

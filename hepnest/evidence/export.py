"""Dead points for anesthetic, directly or in PolyChord's files."""

import math
import re
from pathlib import Path
from typing import Any

import numpy as np

from hepnest.errors import HepnestError, extra
from hepnest.evidence.findings import Space
from hepnest.numerics.arrays import Array
from hepnest.sampling.likelihood import VETO
from hepnest.sampling.record import Record
from hepnest.storage.atomic import atomic_path

_MOST_SHRINKAGE = 30  # by one plateau, which bounds the rows
_RESERVED = ("logL", "logL_birth", "nlive")


def to_anesthetic(record: Record, space: Space) -> Any:
    table, names = _table(record, space), _checked(list(space.names))
    return extra("anesthetic", "plot").NestedSamples(
        table[:, :-2], columns=names, logL=table[:, -2], logL_birth=table[:, -1]
    )


def write_polychord(record: Record, space: Space, root: Path) -> None:
    table, names = _table(record, space), _checked([re.sub(r"[\s*]", "_", name) or "_" for name in space.names])
    table[:, -1] = np.maximum(table[:, -1], VETO)
    with atomic_path(Path(f"{root}_dead-birth.txt")) as points, atomic_path(Path(f"{root}.paramnames")) as labels:
        np.savetxt(points, table, fmt="%.17g")
        labels.write_text("".join(f"{name}\n" for name in names), encoding="utf-8")


def _table(record: Record, space: Space) -> Array:
    """Columns, log L and its value at birth.

    anesthetic drops rows at the veto, and with them their prior volume. So vetoed draws become plateaus that are too
    low to have any weight, and shrink the volume as much. Their parameters are those of the worst point.
    """
    assert record.states is not None
    table = np.column_stack([space.columns(record.states), record.log_l, record.log_l_birth])
    if not record.n_vetoed:
        return table
    first, n_steps = (
        np.flatnonzero(record.log_l_birth == -np.inf),
        math.ceil(-math.log(record.allowed_share, _MOST_SHRINKAGE)),
    )
    n_tied = max(round(len(first) * (record.allowed_share ** (-1 / n_steps) - 1)), 1)
    depth = min(1e6 + abs(record.log_l[0]), (record.log_l[0] - VETO) / 2)
    levels = np.append(-np.inf, record.log_l[0] - depth * np.linspace(1, 0.5, n_steps))
    births = levels[np.maximum((np.arange(n_steps * n_tied + len(first)) - len(first)) // n_tied, 0)]
    plateaus = np.tile(table[0], (n_steps * n_tied, 1))
    plateaus[:, -2], plateaus[:, -1], table[first, -1] = (
        np.repeat(levels[1:], n_tied),
        births[: -len(first)],
        births[-len(first) :],
    )
    return np.vstack([plateaus, table])


def _checked(names: list[str]) -> list[str]:
    if clashes := [name for name in names if name in _RESERVED or names.count(name) > 1]:
        raise HepnestError(f"anesthetic cannot tell the column '{clashes[0]}' from another. Give it another name.")
    return names

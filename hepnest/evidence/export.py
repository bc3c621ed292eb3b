"""Dead points for anesthetic, directly or in PolyChord's files."""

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

    anesthetic drops rows at the veto, and with them their prior volume. So each vetoed draw is a row just low enough
    to have no weight. Its parameters were not kept, and are those of the worst point.
    """
    assert record.states is not None
    table = np.column_stack([space.columns(record.states), record.log_l, record.log_l_birth])
    floor = record.log_l[0] - min(1e6 + abs(record.log_l[0]), (record.log_l[0] - VETO) / 2)
    return np.vstack([np.tile([*table[0, :-2], floor, -np.inf], (record.n_vetoed, 1)), table])


def _checked(names: list[str]) -> list[str]:
    if clashes := [name for name in names if name in _RESERVED or names.count(name) > 1]:
        raise HepnestError(f"anesthetic cannot tell the column '{clashes[0]}' from another. Give it another name.")
    return names

"""Events as the lines of an event file: incoming particles, resonances and outgoing particles, with their mothers."""

import math
from typing import NamedTuple

import numpy as np

from hepnest.errors import HepnestError
from hepnest.events.record import UNKNOWN_HELICITY, EventBatch
from hepnest.numerics.arrays import Array, Floats2, Floats3, Ints1, Ints2, Ints3, floats, integers
from hepnest.numerics.jit import inline, kernel

PDG, STATUS, FIRST_MOTHER, LAST_MOTHER, COLOUR, ANTICOLOUR, HELICITY, N_CODES = range(8)
INCOMING, OUTGOING, RESONANCE = -1, 1, 2
_MAX_LEGS_READ = 62  # sets of legs are the bits of an int64


class Lines(NamedTuple):
    counts: Array  # by event
    codes: Array  # (lines, N_CODES). Mothers count from 1 within the event
    numbers: Array  # (lines, 5): px, py, pz, E and mass


def lines_of(batch: EventBatch, n_incoming: int) -> Lines:
    room = len(batch) * (batch.pdg.shape[1] + batch.resonances.shape[1])
    lines = Lines(np.empty(len(batch), dtype=int), np.empty((room, N_CODES), dtype=int), np.empty((room, 5)))
    codes = map(integers, (batch.pdg, batch.helicities, batch.colours, batch.resonances))
    end = _fill(floats(batch.momenta), floats(batch.masses), *codes, n_incoming, *lines)  # type: ignore[call-arg, arg-type]
    return Lines(lines.counts, lines.codes[:end], lines.numbers[:end])


def legs_from(lines: Lines) -> dict[str, Array]:
    """The columns of an `EventBatch` that lines hold. Lines of any other status are dropped."""
    counts, codes, numbers = integers(lines.counts), integers(lines.codes), floats(lines.numbers)
    n, starts, statuses = len(counts), np.cumsum(counts) - counts, codes[:, STATUS]
    n_legs, n_decays = (np.add.reduceat(rows, starts).max() for rows in (abs(statuses) == 1, statuses == RESONANCE))
    if n_legs > _MAX_LEGS_READ:
        raise HepnestError(f"an event has more than {_MAX_LEGS_READ} external particles")
    legs = {"momenta": np.zeros((n, n_legs, 4)), "masses": np.zeros((n, n_legs))}
    shapes = {"pdg": (n_legs,), "helicities": (n_legs,), "colours": (n_legs, 2), "resonances": (n_decays, 2)}
    legs |= {name: np.zeros((n, *shape), dtype=int) for name, shape in shapes.items()}
    n_decays = _gather(counts, codes, numbers, np.zeros(len(codes), dtype=int), *legs.values())
    return legs | {"helicities": legs["helicities"].astype(np.int8), "resonances": legs["resonances"][:, :n_decays]}


@inline
def _set_row(table: Array, row: int, values: tuple) -> None:
    for k in range(len(values)):
        table[row, k] = values[k]


@inline
def _mark_ancestors(codes: Array, line: int, leg: int, descendants: Array) -> None:
    for _ in range(len(codes)):  # mothers may form a loop
        line = codes[line, FIRST_MOTHER] - 1
        if not 0 <= line < len(codes):
            return
        descendants[line] |= 1 << leg


@inline
def _n_bits(bits: int) -> int:
    n = 0
    while bits:
        n, bits = n + 1, bits & (bits - 1)
    return n


@inline
def _list_decays(codes: Array, descendants: Array, decays: Array) -> int:
    """Those with more legs come first. Returns their number."""
    n = 0
    for line in range(len(codes)):
        if codes[line, STATUS] == RESONANCE and descendants[line]:
            place = n
            while place and _n_bits(decays[place - 1, 1]) < _n_bits(descendants[line]):
                _set_row(decays, place, (decays[place - 1, 0], decays[place - 1, 1]))
                place -= 1
            _set_row(decays, place, (codes[line, PDG], descendants[line]))
            n += 1
    return n


@kernel
def _gather(
    counts: Ints1, codes: Ints2, numbers: Floats2, descendants: Ints1,
    momenta: Floats3, masses: Floats2, pdg: Ints2, helicities: Ints2, colours: Ints3, resonances: Ints3,
) -> int:  # fmt: skip
    """Returns the most resonances in an event."""
    end, most = 0, 0
    for event in range(len(counts)):
        start, end, leg = end, end + counts[event], 0
        for status in (INCOMING, OUTGOING):
            for line in range(start, end):
                if codes[line, STATUS] == status:
                    p, own = numbers[line], codes[line]
                    _set_row(momenta[event], leg, (p[3], p[0], p[1], p[2]))
                    _set_row(colours[event], leg, (own[COLOUR], own[ANTICOLOUR]))
                    masses[event, leg], pdg[event, leg], helicities[event, leg] = p[4], own[PDG], own[HELICITY]
                    _mark_ancestors(codes[start:end], line - start, leg, descendants[start:end])
                    leg += 1
        most = max(most, _list_decays(codes[start:end], descendants[start:end], resonances[event]))
    return most


@inline
def _mothers(resonances: Array, n_candidates: int, legs: int, n_incoming: int) -> tuple[int, int]:
    """The innermost resonance that holds these legs, or else the incoming particles."""
    for k in range(n_candidates - 1, -1, -1):
        if resonances[k, 1] & legs == legs:
            return n_incoming + k + 1, n_incoming + k + 1
    return 1, n_incoming


@inline
def _open_tag(colours: Array, legs: int, side: int) -> int:
    """The tag on one side that no other of these legs closes."""
    for leg in range(len(colours)):
        tag = colours[leg, side] * (legs >> leg & 1)
        for other in range(len(colours) if tag else 0):
            if legs >> other & 1 and colours[other, 1 - side] == tag:
                tag = 0
        if tag:
            return tag
    return 0


@inline
def _summed(p: Array, legs: int) -> tuple[float, ...]:
    e, x, y, z = 0.0, 0.0, 0.0, 0.0
    for leg in range(len(p)):
        if legs >> leg & 1:
            e, x, y, z = e + p[leg, 0], x + p[leg, 1], y + p[leg, 2], z + p[leg, 3]
    return x, y, z, e, math.sqrt(max(e * e - x * x - y * y - z * z, 0.0))


@kernel
def _fill(
    momenta: Floats3,
    masses: Floats2,
    pdg: Ints2,
    helicities: Ints2,
    colours: Ints3,
    resonances: Ints3,
    n_incoming: int,
    counts: Ints1,
    codes: Ints2,
    numbers: Floats2,
) -> int:
    at = 0
    for event in range(len(momenta)):
        p, tags, decays, start, n_decays = momenta[event], colours[event], resonances[event], at, 0
        while n_decays < len(decays) and decays[n_decays, 0]:
            n_decays += 1
        for leg in range(len(p)):
            for k in range(n_decays if leg == n_incoming else 0):
                legs = decays[k, 1]
                links = (*_mothers(decays, k, legs, n_incoming), _open_tag(tags, legs, 0), _open_tag(tags, legs, 1))
                _set_row(codes, at, (decays[k, 0], RESONANCE, *links, UNKNOWN_HELICITY))
                _set_row(numbers, at, _summed(p, legs))
                at += 1
            if pdg[event, leg]:
                first, last = (0, 0) if leg < n_incoming else _mothers(decays, n_decays, 1 << leg, n_incoming)
                status = INCOMING if leg < n_incoming else OUTGOING
                _set_row(
                    codes,
                    at,
                    (pdg[event, leg], status, first, last, tags[leg, 0], tags[leg, 1], helicities[event, leg]),
                )
                _set_row(numbers, at, (p[leg, 1], p[leg, 2], p[leg, 3], p[leg, 0], masses[event, leg]))
                at += 1
        counts[event] = at - start
    return at

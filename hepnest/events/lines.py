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
    counts, codes, numbers = lines
    starts, event = np.cumsum(counts) - counts, np.repeat(np.arange(len(counts)), counts)
    external = np.flatnonzero(np.abs(codes[:, STATUS]) == 1)
    external = external[np.lexsort((codes[external, STATUS], event[external]))]
    leg = _ranks(event[external])
    if leg.max(initial=0) >= _MAX_LEGS_READ:
        raise HepnestError(f"an event has more than {_MAX_LEGS_READ} external particles")
    descendants, ancestor, bit = np.zeros(len(codes), dtype=int), external, 1 << leg
    for _ in range(counts.max()):
        mother = codes[ancestor, FIRST_MOTHER]
        valid = (mother > 0) & (mother <= counts[event[ancestor]])
        ancestor, bit = (starts[event[ancestor]] + mother - 1)[valid], bit[valid]
        np.bitwise_or.at(descendants, ancestor, bit)
    decayed = np.flatnonzero((codes[:, STATUS] == RESONANCE) & (descendants > 0))
    decayed = decayed[np.lexsort((-np.bitwise_count(descendants[decayed]).astype(int), event[decayed]))]

    def padded(rows: Array, values: Array) -> Array:
        ranks = _ranks(event[rows])
        table = np.zeros((len(counts), ranks.max(initial=-1) + 1, *values.shape[1:]), dtype=values.dtype)
        table[event[rows], ranks] = values[rows]
        return table

    return {
        "momenta": padded(external, numbers[:, [3, 0, 1, 2]]),
        "pdg": padded(external, codes[:, PDG]),
        "masses": padded(external, numbers[:, 4]),
        "colours": padded(external, codes[:, [COLOUR, ANTICOLOUR]]),
        "helicities": padded(external, codes[:, HELICITY].astype(np.int8)),
        "resonances": padded(decayed, np.stack([codes[:, PDG], descendants], axis=1)),
    }


def _ranks(sorted_events: Array) -> Array:
    return np.arange(len(sorted_events)) - np.searchsorted(sorted_events, sorted_events)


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


@inline
def _set_row(table: Array, row: int, values: tuple) -> None:
    for k in range(len(values)):
        table[row, k] = values[k]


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

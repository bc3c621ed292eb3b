"""The events of a Les Houches file, from bytes to tables in compiled code.

Each function reads at a position and returns the next one, or −1 if it finds something else. The text ends in a tag,
at which every scan stops.
"""

import math
from typing import NamedTuple

import numpy as np

from hepnest.errors import HepnestError
from hepnest.events.lines import Lines
from hepnest.numerics.arrays import Array, Bytes1, Floats1, Floats2, Ints1
from hepnest.numerics.jit import inline, kernel, subroutine

CLOSE = b"</event"
_HEAD, _PARTICLE = 6, 13  # numbers on a line
_EVENT, _CLOSE, _WGT, _WEIGHTS = map(tuple, (b"<event", CLOSE, b"<wgt", b"<weights"))
_FILE, _INIT = map(tuple, (b"<LesHouchesEvents", b"<init"))
_TRIALS, _NAN, _INF = map(tuple, (b"trials=", b"nan", b"inf"))
_LESS, _GREATER, _SPACE, _NEW_LINE, _RETURN, _HASH, _PLUS, _MINUS, _POINT, _ZERO, _D, _E = b"<> \n\r#+-.0de"
_LOWER_CASE = 32  # as a bit
_POWERS = np.array([float(f"1e{n}") for n in range(309)])
_UNPAIRED, _BAD_LINE, _BAD_WEIGHT, _JOINED = -1, -2, -3, -4
_FAULTS = {
    _UNPAIRED: "an event lacks its opening or its closing tag",
    _BAD_LINE: f"an event does not have {_HEAD} numbers on its first line, and {_PARTICLE} for each particle",
    _BAD_WEIGHT: "a named weight is not a number",
    _JOINED: "it is several files joined end to end, each with its own cross section. Read them one by one, or if "
    "hepnest made them, join them with `hepnest merge`",
}


class Parsed(NamedTuple):
    heads: Array  # (events, 6)
    lines: Lines
    n_weights: Array  # by event
    weights: Array  # all named weights in turn
    n_trials: float  # as Sherpa counts them


def parsed(text: Array) -> Parsed:
    """The bytes end with an event's closing tag."""
    room = len(text) // 2  # for numbers. What is not filled takes no memory
    heads, table = np.empty((room // _HEAD + 1, _HEAD + 1)), np.empty((room // _PARTICLE + 1, _PARTICLE))
    n_weights, weights = np.empty(len(heads), dtype=int), np.empty(room + 1)
    if (n := _parse(text, heads, table, n_weights, weights)) < 0:
        raise HepnestError(_FAULTS[n])
    counts = heads[:n, 0].astype(int)
    table = table[: counts.sum()]
    if not np.isfinite(codes := table.take([0, 1, 2, 3, 4, 5, 12], axis=1)).all():
        raise HepnestError(_FAULTS[_BAD_LINE])
    lines = Lines(counts, np.rint(codes).astype(int), table[:, 6:11])
    return Parsed(
        heads[:n, :_HEAD], lines, n_weights[:n], weights[: n_weights[:n].sum()].copy(), heads[:n, _HEAD].sum()
    )


@inline
def _byte(text: Array, at: int) -> int:
    return np.int64(text[np.uint64(at)])  # type: ignore[return-value]


@inline
def _has(text: Array, at: int, word: tuple, case: int = 0) -> bool:
    k = 0
    while k < len(word) and _byte(text, at + k) | case == word[k]:
        k += 1
    return k == len(word)


@inline
def _opens(text: Array, at: int, tag: tuple) -> bool:
    return _has(text, at, tag) and (_byte(text, at + len(tag)) <= _SPACE or _byte(text, at + len(tag)) == _GREATER)


@inline
def _find(text: Array, at: int, byte: int) -> int:
    while at < len(text) and _byte(text, at) != byte:
        at += 1
    return at


@inline
def _ends_line(text: Array, at: int) -> bool:
    return _byte(text, at) == _NEW_LINE or _byte(text, at) == _RETURN


@inline
def _past_blanks(text: Array, at: int, within_line: bool) -> int:
    while _byte(text, at) <= _SPACE and not (within_line and _ends_line(text, at)):
        at += 1
    return at


@inline
def _past_comments(text: Array, at: int) -> int:
    at = _past_blanks(text, at, False)
    while _byte(text, at) == _HASH:
        while at < len(text) - 1 and not _ends_line(text, at):
            at += 1
        at = _past_blanks(text, at, False)
    return at


@inline
def _sign(text: Array, at: int) -> tuple[int, int]:
    byte = _byte(text, at)
    return at + ((byte == _MINUS) | (byte == _PLUS)), 1 - 2 * (byte == _MINUS)


@inline
def _digits(text: Array, at: int, value: int) -> tuple[int, int, int]:
    """Appends them to the value. Also returns how many were dropped, past the 18 that it holds."""
    n_dropped = 0
    while _ZERO <= _byte(text, at) <= _ZERO + 9:
        if value < 10**17:
            value = 10 * value + _byte(text, at) - _ZERO
        else:
            n_dropped += 1
        at += 1
    return at, value, n_dropped


@inline
def _number(text: Array, at: int) -> tuple[int, float]:
    """Correctly rounded for up to 15 digits within 22 places of the point, and otherwise to a few last bits."""
    start, sign = _sign(text, at)
    at, whole, exponent = _digits(text, start, 0)
    n_digits = at - start
    if _byte(text, at) == _POINT:
        end, whole, n_dropped = _digits(text, at + 1, whole)
        at, n_digits, exponent = end, end - start - 1, exponent + n_dropped + at + 1 - end
    if not n_digits:
        return _word(text, start, sign)
    has_letter = _D <= _byte(text, at) | _LOWER_CASE <= _E
    start, way = _sign(text, at + has_letter)
    if start > at:  # Fortran writes D, or before an exponent of three digits no letter
        at, power, _ = _digits(text, start, 0)
        at, exponent = at if at > start else -1, exponent + way * power
    if exponent < -308:
        return at, sign * whole / 1e308 / _POWERS[min(-exponent - 308, 308)]
    scale = _POWERS[np.uint64(min(abs(exponent), 308))]
    return at, sign * (whole / scale if exponent < 0 else whole * scale)


@subroutine
def _word(text: Array, at: int, sign: int) -> tuple[int, float]:
    """NaN, Inf or Infinity."""
    is_nan = _has(text, at, _NAN, _LOWER_CASE)
    if not (is_nan or _has(text, at, _INF, _LOWER_CASE)):
        return -1, 0.0
    while _byte(text, at) > _GREATER:
        at += 1
    return at, math.nan if is_nan else sign * math.inf


@subroutine
def _numbers(text: Array, at: int, values: Array, first: int, end: int, within_line: bool) -> tuple[int, int]:
    """Up to a tag, or the end of the line. Also returns where they end in `values`, which must be by `end`."""
    at = _past_comments(text, at)
    while _byte(text, at) != _LESS and not _ends_line(text, at):
        at, value = _number(text, at)
        if at < 0 or first == end or (_byte(text, at) > _SPACE and _byte(text, at) != _LESS):
            return -1, -1
        values[np.uint64(first)] = value
        at, first = _past_blanks(text, at, within_line), first + 1
    return at, first


@subroutine
def _trials(text: Array, start: int, end: int) -> float:
    for at in range(start, end - len(_TRIALS) - 1):
        if _has(text, at, _TRIALS):
            return _number(text, at + len(_TRIALS) + 1)[1]
    return 0.0


@subroutine
def _named_weights(text: Array, at: int, weights: Array, first: int) -> tuple[int, int]:
    """Reads on to the event's end. A file may have both <wgt> tags and a list of <weights>, and the tags then count."""
    at, end, has_tags = _find(text, at, _LESS), first, False
    while not _opens(text, at, _CLOSE):
        if _opens(text, at, _EVENT):
            return _UNPAIRED, end
        is_tag = _opens(text, at, _WGT)
        if is_tag or (_opens(text, at, _WEIGHTS) and not has_tags):
            at = _find(text, at, _GREATER) + 1
            if at == len(text):
                return _UNPAIRED, end
            at, end = _numbers(text, at, weights, first if is_tag and not has_tags else end, len(weights), False)
            if at < 0:
                return _BAD_WEIGHT, end
            has_tags |= is_tag
        else:
            at = _find(text, at + 1, _LESS)
    return at + len(_CLOSE), end


@kernel
def _parse(text: Bytes1, heads: Floats2, table: Floats2, n_weights: Ints1, weights: Floats1) -> int:
    """Returns the number of events, or a fault. The last column of `heads` gets the trials."""
    at, event, line, n_read = _find(text, 0, _LESS), 0, 0, 0
    while at < len(text):
        if _opens(text, at, _CLOSE):
            return _UNPAIRED
        if not _opens(text, at, _EVENT):
            if _opens(text, at, _FILE) or _opens(text, at, _INIT):
                return _JOINED
            at = _find(text, at + 1, _LESS)
            continue
        start = _find(text, at, _GREATER) + 1
        if start == len(text):
            return _UNPAIRED
        heads[event, _HEAD] = _trials(text, at, start)
        at, n = _numbers(text, start, heads[event], 0, _HEAD, True)
        if n != _HEAD or not 1 <= heads[event, 0] <= len(table) - line:
            return _BAD_LINE
        for _ in range(int(heads[event, 0])):
            at, n = _numbers(text, at, table[line], 0, _PARTICLE, True)
            if n != _PARTICLE:
                return _BAD_LINE
            line += 1
        at, end = _named_weights(text, at, weights, n_read)
        if at < 0:
            return at
        n_weights[event] = end - n_read
        at, event, n_read = _find(text, at, _LESS), event + 1, end
    return event

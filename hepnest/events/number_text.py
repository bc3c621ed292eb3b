"""Numbers as ASCII, in compiled code. Each function writes at a position and returns the next one.

Characters are written eight at a time, as the bytes of a little-endian word, so up to `OVERSHOOT` more are spoilt.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import types
from numba.cpython.unsafe.numbers import leading_zeros
from numba.extending import intrinsic

from hepnest.numerics.arrays import Array
from hepnest.numerics.jit import inline, subroutine

FLOAT_WIDTH, INTEGER_WIDTH, OVERSHOOT = 20, 21, 16  # " -1.23456789012e-100"
_SMALL, _SMALLEST = 1200, 1e-290  # colour tags and most ids of weights are small integers
_POWERS = 10.0 ** np.arange(-308, 309)


def as_word(text: str) -> int:
    """Up to eight characters."""
    return int.from_bytes(text.encode(), "little")


def _table(texts: list[str]) -> Array:
    """Words with their lengths in the top byte."""
    return np.array([as_word(text) | len(text) << 56 for text in texts])


_SPACE_MINUS, _POINT, _ZEROS = as_word(" -"), as_word("."), as_word("0" * 8)
_SMALL_INTEGERS = _table([f" {n}" for n in range(-_SMALL, _SMALL + 1)])
_FOUR_DIGITS = (np.arange(10**4)[:, None] // [1000, 100, 10, 1] % 10).astype(np.uint8).view(np.uint32).ravel()
_EXPONENTS = _table([f"e{n:+03}" for n in range(-308, 309)])


@intrinsic
def put_word(typing: Any, text: Any, at: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        start = builder.gep(context.make_array(text)(context, builder, values[0]).data, [values[1]])
        builder.store(values[2], builder.bitcast(start, ir.IntType(64).as_pointer()), align=1)

    return types.void(text, types.int64, types.int64), generate


@inline
def put_text(text: Array, at: int, characters: tuple) -> int:
    for k in range(len(characters)):
        text[np.uint64(at + k)] = characters[k]
    return at + len(characters)


@inline
def _put_entry(text: Array, at: int, table: Array, row: int) -> int:
    word = table[np.uint64(row)]
    put_word(text, at, word)
    return at + (word >> 56)


@inline
def _put_sign(text: Array, at: int, is_negative: bool) -> int:
    put_word(text, at, _SPACE_MINUS)
    return at + 1 + is_negative


@inline
def put_integer(text: Array, at: int, value: int) -> int:
    """A space, then the value."""
    if abs(value) <= _SMALL:
        return _put_entry(text, at, _SMALL_INTEGERS, value + _SMALL)
    return _put_long_integer(text, _put_sign(text, at, value < 0), abs(value))


@subroutine
def _put_long_integer(text: Array, at: int, value: int) -> int:
    end = at + 1
    while value >= _POWERS[308 + end - at]:
        end += 1
    for position in range(end - 1, at - 1, -1):
        text[position], value = _ZEROS + value % 10, value // 10
    return end


@inline
def _twelve_digits(value: int) -> tuple[Any, Any]:
    """Two words, with a digit in each byte."""
    whole, base = np.uint64(value), np.uint64(10**4)
    first, first_two = whole // (base * base), whole // base
    head = np.int64(_FOUR_DIGITS[first]) | np.int64(_FOUR_DIGITS[first_two - base * first]) << 32
    return head, np.int64(_FOUR_DIGITS[whole - base * first_two])


@inline
def put_float(text: Array, at: int, value: float, n_digits: int) -> int:
    """A space, then the value to at most 12 digits, without trailing zeros. From 1 to 10⁷ it has no exponent."""
    size = abs(value)
    if size <= _SMALL and value == int(value):
        return _put_entry(text, at, _SMALL_INTEGERS, int(value) + _SMALL)
    if not _SMALLEST < size < math.inf:
        return put_integer(text, at, 0)
    exponent = (int(np.float64(size).view(np.int64) >> 52) - 1023) * 78913 >> 18  # × log₁₀2, perhaps one short
    exponent += size * _POWERS[np.uint64(307 + n_digits - exponent)] >= _POWERS[308 + n_digits] - 0.5
    rounded = int(size * _POWERS[np.uint64(307 + n_digits - exponent)] + 0.5) * int(_POWERS[320 - n_digits])
    head, tail = _twelve_digits(rounded)
    n_written = 16 - (leading_zeros(tail) >> 3) if tail else 8 - (leading_zeros(head) >> 3)
    at, is_plain = _put_sign(text, at, value < 0), 0 <= exponent < 7
    n_whole = exponent + 1 if is_plain else 1
    put_word(text, at, head | _ZEROS)
    put_word(text, at + n_whole, ((head | _ZEROS) >> 8 * n_whole) << 8 | _POINT)
    put_word(text, at + 9, tail | _ZEROS)
    at += n_written + 1 if n_written > n_whole else n_whole
    return at if is_plain else _put_entry(text, at, _EXPONENTS, exponent + 308)

"""Moving packs to and from contiguous float64 arrays, which all count as flat here.

Positions that differ from lane to lane are packs of whole numbers, so there is no integer pack type.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from hepnest.numerics.arrays import Array
from hepnest.numerics.simd import LANES, VECTOR, complex_, lane, real

_INDEX = ir.IntType(64)
_TWO, _FOUR = (ir.VectorType(ir.DoubleType(), n) for n in (2, 4))


def workspace(n_packs: int) -> Array:
    """Zeroed room for packs, starting on a cache line."""
    padded = np.zeros(n_packs * LANES + 8)
    skip = -padded.__array_interface__["data"][0] % 64 // 8
    return padded[skip : skip + n_packs * LANES]


def _view(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return context.make_array(signature.args[0])(context, builder, values[0])


def _slots(context: Any, builder: Any, signature: Any, values: Any, width: int) -> list[Any]:
    first = builder.bitcast(_view(context, builder, signature, values).data, VECTOR.as_pointer())
    return [builder.gep(first, [builder.add(values[1], _INDEX(k))]) for k in range(width)]


@intrinsic
def load(typing: Any, work: Any, slot: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_slots(context, builder, signature, values, 1)[0], align=8)

    return real(work, types.int64), generate


@intrinsic
def load_complex(typing: Any, work: Any, slot: Any) -> Any:
    """A complex pack takes two slots."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        parts = [builder.load(slot, align=8) for slot in _slots(context, builder, signature, values, 2)]
        return cgutils.make_anonymous_struct(builder, parts)

    return complex_(work, types.int64), generate


@intrinsic
def store(typing: Any, work: Any, slot: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        parts = [builder.extract_value(values[2], k) for k in (0, 1)] if value == complex_ else [values[2]]
        for part, slot in zip(parts, _slots(context, builder, signature, values, len(parts)), strict=True):
            builder.store(part, slot, align=8)

    return types.void(work, types.int64, value), generate


def _whole_numbers(builder: Any, positions: Any) -> Iterator[Any]:
    numbers = builder.fptosi(positions, ir.VectorType(ir.IntType(32), LANES))
    return (builder.zext(builder.extract_element(numbers, lane(k)), _INDEX) for k in range(LANES))


def _scattered(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    start = builder.gep(_view(context, builder, signature, values).data, [values[2]])
    return [builder.gep(start, [position]) for position in _whole_numbers(builder, values[1])]


def _in_column(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    """Past the last row, the last row repeats, so a batch need not be a whole number of packs."""
    array = _view(context, builder, signature, values)
    last = builder.sub(builder.extract_value(array.shape, 0), _INDEX(1))
    width = _INDEX(1)
    for length in cgutils.unpack_tuple(builder, array.shape)[1:]:
        width = builder.mul(width, length)
    rows = (builder.add(values[1], _INDEX(k)) for k in range(LANES))
    clamped = (builder.select(builder.icmp_signed("<", row, last), row, last) for row in rows)
    return [builder.gep(array.data, [builder.add(builder.mul(row, width), values[2])]) for row in clamped]


def _assemble(builder: Any, numbers: list[Any]) -> Any:
    pack = ir.VectorType(numbers[0].type, LANES)(ir.Undefined)
    for k, number in enumerate(numbers):
        pack = builder.insert_element(pack, number, lane(k))
    return pack


def _reader(addresses: Callable, position: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _assemble(builder, [builder.load(at) for at in addresses(context, builder, signature, values)])

    return intrinsic(lambda typing, array, at, offset: (real(array, position, types.int64), generate))


def _writer(addresses: Callable, position: Any, add: bool = False) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        for k, at in enumerate(addresses(context, builder, signature, values)):
            number = builder.extract_element(values[3], lane(k))
            builder.store(builder.fadd(builder.load(at), number) if add else number, at)

    return intrinsic(
        lambda typing, array, at, offset, value: (types.void(array, position, types.int64, real), generate)
    )


gather = _reader(_scattered, real)  # (array, positions, offset)
scatter = _writer(_scattered, real)  # (array, positions, offset, value)
scatter_add = _writer(_scattered, real, add=True)
read_column = _reader(_in_column, types.int64)  # (array, first row, column)
write_column = _writer(_in_column, types.int64)  # (array, first row, column, value)


def _fours(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    return [builder.bitcast(at, _FOUR.as_pointer()) for at in _in_column(context, builder, signature, values)]


def _shuffled(builder: Any, pair: Sequence[Any], lanes: Sequence[int]) -> Any:
    return builder.shuffle_vector(*pair, ir.VectorType(ir.IntType(32), len(lanes))(list(lanes)))


def _transposed(builder: Any, rows: list[Any]) -> list[Any]:
    even, odd = ([_shuffled(builder, rows[k : k + 2], (j, j + 4, j + 2, j + 6)) for k in (0, 2)] for j in (0, 1))
    return [_shuffled(builder, pair, (j, j + 1, j + 4, j + 5)) for j in (0, 2) for pair in (even, odd)]


@intrinsic
def read_four_columns(typing: Any, array: Any, row: Any, column: Any) -> Any:
    """As `read_column`, with whole rows loaded at once and transposed in two blocks of four lanes."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        rows = [builder.load(at, align=8) for at in _fours(context, builder, signature, values)]
        halves = zip(_transposed(builder, rows[:4]), _transposed(builder, rows[4:]), strict=True)
        packs = [_shuffled(builder, pair, range(LANES)) for pair in halves]
        return context.make_tuple(builder, signature.return_type, packs)

    return types.UniTuple(real, 4)(array, types.int64, types.int64), generate


@intrinsic
def write_four_columns(typing: Any, array: Any, row: Any, column: Any, packs: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        columns = cgutils.unpack_tuple(builder, values[3])
        halves = ([_shuffled(builder, (pack, pack), range(k, k + 4)) for pack in columns] for k in (0, 4))
        rows = [row for half in halves for row in _transposed(builder, half)]
        for row, at in zip(rows, _fours(context, builder, signature, values), strict=True):
            builder.store(row, at, align=8)

    return types.void(array, types.int64, types.int64, types.UniTuple(real, 4)), generate


@intrinsic
def gather_pair(typing: Any, array: Any, positions: Any, offset: Any) -> Any:
    """As `gather`, for an entry and the next one, which are loaded together."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        places = (builder.bitcast(at, _TWO.as_pointer()) for at in _scattered(context, builder, signature, values))
        pairs = [builder.load(at, align=8) for at in places]
        fours = [_shuffled(builder, (pairs[k], pairs[k + 2]), range(4)) for k in (0, 4, 1, 5)]
        even_and_odd = [_shuffled(builder, fours[k : k + 2], range(LANES)) for k in (0, 2)]
        packs = [_shuffled(builder, even_and_odd, [j + k + k % 2 * (LANES - 1) for k in range(LANES)]) for j in (0, 1)]
        return context.make_tuple(builder, signature.return_type, packs)

    return types.UniTuple(real, 2)(array, real, types.int64), generate


def searcher(size: int) -> Any:
    """`search(array, starts, x)`: the last of `size` rising entries from each start that is at most x.

    Entries may not be negative. They then rise as integers too, which compare sooner.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = builder.bitcast(_view(context, builder, signature, values).data, _INDEX.as_pointer())
        found = list(_whole_numbers(builder, values[1]))
        targets = [builder.bitcast(builder.extract_element(values[2], lane(k)), _INDEX) for k in range(LANES)]
        for level in reversed(range(size.bit_length() - 1)):
            for k, target in enumerate(targets):
                further = builder.add(found[k], _INDEX(1 << level))
                passed = builder.icmp_signed(">=", target, builder.load(builder.gep(data, [further])))
                found[k] = builder.select(passed, further, found[k])
                found[k].set_metadata("unpredictable", builder.module.add_metadata([]))  # or LLVM makes it a branch
        return builder.sitofp(_assemble(builder, [builder.trunc(at, ir.IntType(32)) for at in found]), VECTOR)

    return intrinsic(lambda typing, array, starts, x: (real(array, real, real), generate))

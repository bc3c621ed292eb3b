"""Sixteen 16-bit integers as one Numba type, which carries the spins of as many walkers. True is −1."""

import operator
from collections.abc import Callable
from typing import Annotated, Any

from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from hepnest.lattice.moves.uniforms import random_words
from hepnest.numerics.arrays import Array
from hepnest.numerics.simd import lane

WIDTH = 16
type Shorts = Any
type Shorts1 = Annotated[Array, "int16", 1]
_SHORTS, _LONGS, _DOUBLES = (ir.VectorType(kind, WIDTH) for kind in (ir.IntType(16), ir.IntType(32), ir.DoubleType()))


class ShortsType(types.Type):
    def __init__(self) -> None:
        super().__init__("hepnest_shorts")


@register_model(ShortsType)
class _ShortsModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: ShortsType) -> None:
        super().__init__(manager, kind, _SHORTS)


_shorts = ShortsType()


def _emit(body: Callable) -> Callable:
    """A code generator from `body(builder, *vectors)`. An integer fills every lane."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def vector(kind: Any, value: Any) -> Any:
            if kind == _shorts:
                return value
            first = builder.insert_element(_SHORTS(None), context.cast(builder, value, kind, types.int16), lane(0))
            return builder.shuffle_vector(first, first, _LONGS(None))

        return body(builder, *map(vector, signature.args, values, strict=True))

    return generate


def _comparison(symbol: str) -> Callable:
    return lambda builder, a, b: builder.sext(builder.icmp_signed(symbol, a, b), _SHORTS)


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.icmp_signed(">", a, b), a, b)


def _scaled(builder: Any, fraction: Any, whole: Any) -> Any:
    product = builder.mul(builder.zext(fraction, _LONGS), builder.zext(whole, _LONGS))
    return builder.trunc(builder.lshr(product, _LONGS([16] * WIDTH)), _SHORTS)


for _functions, _body in (
    ((operator.add, operator.iadd), ir.IRBuilder.add),
    ((operator.sub, operator.isub), ir.IRBuilder.sub),
    ((operator.mul,), ir.IRBuilder.mul),
    ((operator.and_,), ir.IRBuilder.and_),
    ((operator.eq,), _comparison("==")),
    ((operator.gt,), _comparison(">")),
    ((operator.le,), _comparison("<=")),
):
    for _function in _functions:
        type_callable(_function)(lambda context: lambda a, b: _shorts if a == _shorts else None)
        for _second in (ShortsType, types.Integer):
            lower_builtin(_function, ShortsType, _second)(_emit(_body))

filled = intrinsic(lambda typing, a: (_shorts(a), _emit(lambda builder, a: a)))
larger = intrinsic(lambda typing, a, b: (_shorts(a, b), _emit(_larger)))
scaled = intrinsic(lambda typing, a, b: (_shorts(a, b), _emit(_scaled)))  # a b / 2¹⁶, without signs


@intrinsic
def any_true(typing: Any, flags: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = ir.IntType(16 * WIDTH)
        return builder.icmp_unsigned("!=", builder.bitcast(values[0], bits), bits(0))

    return types.boolean(_shorts), generate


def _place(context: Any, builder: Any, signature: Any, values: Any, vector: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    return builder.gep(builder.bitcast(data, vector.as_pointer()), [values[1]])


@intrinsic
def read(typing: Any, array: Any, slot: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_place(context, builder, signature, values, _SHORTS), align=2)

    return _shorts(array, types.int64), generate


@intrinsic
def write(typing: Any, array: Any, slot: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _place(context, builder, signature, values, _SHORTS), align=2)

    return types.void(array, types.int64, _shorts), generate


@intrinsic
def add_to_floats(typing: Any, array: Any, slot: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        place = _place(context, builder, signature, values, _DOUBLES)
        builder.store(builder.fadd(builder.load(place, align=8), builder.sitofp(values[2], _DOUBLES)), place, align=8)

    return types.void(array, types.int64, _shorts), generate


@intrinsic
def random_shorts(typing: Any, state: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(state)(context, builder, values[0]).data
        return builder.bitcast(random_words(builder, data, WIDTH // 4), _SHORTS)

    return _shorts(state), generate

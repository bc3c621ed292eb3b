"""Packs: real and complex numbers for several events at once, as Numba types.

LLVM will not vectorise a loop that follows a tape, because it cannot rule out aliasing. These types are
vectors from the start, and formulas written on them read as scalar maths.
"""

import itertools
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 8  # `memory` transposes them as two blocks of four

# Names for annotations. The values exist only in compiled code.
type Pack = Any
type ComplexPack = Any
type Mask = Any

VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_BITS = ir.VectorType(ir.IntType(64), LANES)
_FLAGS = ir.VectorType(ir.IntType(1), LANES)
_PAIR = ir.LiteralStructType([VECTOR, VECTOR])
_FUSE = ("contract",)  # all of fast-math that keeps infinities, NaNs and the order of sums


class LaneType(types.Type):
    def __init__(self, name: str) -> None:
        super().__init__(f"hepnest_{name}")


@register_model(LaneType)
class _LaneModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lane_type: LaneType) -> None:
        super().__init__(manager, lane_type, {real: VECTOR, complex_: _PAIR, mask: _FLAGS}[lane_type])


real, complex_, mask = LaneType("real"), LaneType("complex"), LaneType("mask")


def lane(index: int) -> Any:
    return ir.Constant(ir.IntType(32), index)


def _parts(context: Any, builder: Any, kind: Any, value: Any) -> tuple[Any, ...]:
    """The LLVM vectors of a value: two for a complex pack, else one. A number fills every lane."""
    if kind == complex_:
        return builder.extract_value(value, 0), builder.extract_value(value, 1)
    if isinstance(kind, LaneType):
        return (value,)
    first = builder.insert_element(VECTOR(ir.Undefined), context.cast(builder, value, kind, types.float64), lane(0))
    return (builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None)),)


def _emit(body: Callable) -> Callable:
    """A code generator from `body(builder, *parts of each argument) -> parts of the result`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = [_parts(context, builder, *pair) for pair in zip(signature.args, values, strict=True)]
        result = body(builder, *operands)
        return result[0] if len(result) == 1 else cgutils.make_anonymous_struct(builder, result)

    return generate


def _define_binary(functions: list[Any], body: Callable, result: LaneType | None = None) -> None:
    def typer(a: Any, b: Any) -> Any:
        if isinstance(a, LaneType) or isinstance(b, LaneType):
            return result or (complex_ if complex_ in (a, b) else real)
        return None

    for function in functions:
        type_callable(function)(lambda context: typer)
        for operands in ((LaneType, LaneType), (LaneType, types.Number), (types.Number, LaneType)):
            lower_builtin(function, *operands)(_emit(body))


def _add(builder: Any, a: Any, b: Any) -> Any:
    return [builder.fadd(x, y, flags=_FUSE) for x, y in zip(a, b, strict=True)]


def _subtract(builder: Any, a: Any, b: Any) -> Any:
    return [builder.fsub(x, y, flags=_FUSE) for x, y in zip(a, b, strict=True)]


def _multiply(builder: Any, a: Any, b: Any) -> Any:
    products = [builder.fmul(x, y, flags=_FUSE) for x in a for y in b]
    if len(products) < 4:
        return products
    rr, ri, ir_, ii = products
    return builder.fsub(rr, ii, flags=_FUSE), builder.fadd(ri, ir_, flags=_FUSE)


def _add_product(builder: Any, total: Any, a: Any, b: Any) -> Any:
    parts = list(total)
    for (i, x), (j, y) in itertools.product(enumerate(a), enumerate(b)):
        if (k := (i + j) % 2) < len(parts):
            combine = builder.fsub if i + j == 2 else builder.fadd
            parts[k] = combine(parts[k], builder.fmul(x, y, flags=_FUSE), flags=_FUSE)
    return parts


def _divide(builder: Any, a: Any, b: Any) -> Any:
    (denominator,) = b
    return [builder.fdiv(x, denominator) for x in a]


def _comparison(symbol: str) -> Callable:
    return lambda builder, a, b: [builder.fcmp_ordered(symbol, a[0], b[0])]


_define_binary([operator.add, operator.iadd], _add)
_define_binary([operator.sub, operator.isub], _subtract)
_define_binary([operator.mul, operator.imul], _multiply)
_define_binary([operator.truediv, operator.itruediv], _divide)
_define_binary([operator.and_, operator.iand], lambda builder, a, b: [builder.and_(a[0], b[0])], mask)
_define_binary([operator.or_], lambda builder, a, b: [builder.or_(a[0], b[0])], mask)
for _function, _symbol in (
    (operator.lt, "<"),
    (operator.le, "<="),
    (operator.gt, ">"),
    (operator.ge, ">="),
    (operator.eq, "=="),
):
    _define_binary([_function], _comparison(_symbol), mask)

type_callable(operator.neg)(lambda context: lambda a: a if a in (real, complex_) else None)
lower_builtin(operator.neg, LaneType)(_emit(lambda builder, a: [builder.fneg(x, flags=_FUSE) for x in a]))


def _llvm(name: str) -> Callable:
    def body(builder: Any, *operands: Any) -> Any:
        signature = ir.FunctionType(VECTOR, [VECTOR] * len(operands))
        function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v{LANES}f64")
        return [builder.call(function, [parts[0] for parts in operands])]

    return body


def _unary(body: Callable, result: Any = real) -> Any:
    return intrinsic(lambda typing, a: (result(a), _emit(body)))


def _binary(body: Callable, result: Any = real) -> Any:
    return intrinsic(lambda typing, a, b: (result(a, b), _emit(body)))


def _ternary(body: Callable) -> Any:
    return intrinsic(lambda typing, a, b, c: (real(a, b, c), _emit(body)))


def _keep_if(symbol: str) -> Callable:
    return lambda builder, a, b: [builder.select(builder.fcmp_ordered(symbol, a[0], b[0]), a[0], b[0])]


def _any_lane(builder: Any, flags: Any) -> Any:
    bits = builder.bitcast(flags[0], ir.IntType(LANES))
    return [builder.icmp_unsigned("!=", bits, bits.type(0))]


def _exponent(builder: Any, x: Any) -> Any:
    biased = builder.lshr(builder.bitcast(x[0], _BITS), _BITS([52] * LANES))
    # As the low bits of 2^52, a whole number adds to it.
    shifted = builder.or_(biased, builder.bitcast(VECTOR([2.0**52] * LANES), _BITS))
    return [builder.fsub(builder.bitcast(shifted, VECTOR), VECTOR([2.0**52 + 1023] * LANES))]


def _power_of_two(builder: Any, k: Any) -> Any:
    # Adding 2^52 leaves the biased exponent in the low bits.
    biased = builder.bitcast(builder.fadd(k[0], VECTOR([2.0**52 + 1023] * LANES)), _BITS)
    return [builder.bitcast(builder.shl(biased, _BITS([52] * LANES)), VECTOR)]


splat = _unary(lambda builder, a: a)
sqrt = _unary(_llvm("sqrt"))
absolute = _unary(_llvm("fabs"))
floor = _unary(_llvm("floor"))
nearest = _unary(_llvm("rint"))
exponent = _unary(_exponent)  # floor(log2(x)) for positive x
power_of_two = _unary(_power_of_two)  # for whole numbers from -1022 to 1023
any_lane = _unary(_any_lane, types.boolean)
maximum = _binary(_keep_if(">"))  # the second argument, if either is NaN
minimum = _binary(_keep_if("<"))
fma = _ternary(_llvm("fma"))
where = _ternary(lambda builder, flags, a, b: [builder.select(flags[0], a[0], b[0])])

# total + a b in fused steps, which need no spare registers. A real total takes the real part.
add_product = intrinsic(lambda typing, total, a, b: (total(total, a, b), _emit(_add_product)))

make_complex = _binary(lambda builder, a, b: a + b, complex_)
conjugate = _unary(lambda builder, a: (a[0], builder.fneg(a[1])), complex_)
real_part = _unary(lambda builder, a: a[:1])

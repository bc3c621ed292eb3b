"""Random numbers in compiled code, from a vector of xoroshiro128+ generators (Blackman and Vigna)."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic

from hepnest.numerics.arrays import Array
from hepnest.numerics.simd import LANES, VECTOR, lane, real

_ONE = 0x3FF << 52


def generator_state(rng: np.random.Generator) -> Array:
    return rng.integers(1, 2**63, 2 * LANES)


def _each(number: int, n_words: int = LANES) -> Any:
    return ir.VectorType(ir.IntType(64), n_words)([number] * n_words)


def random_words(builder: Any, state: Any, n_words: int) -> Any:
    """Emits a step of so many generators, and returns their 64-bit words."""

    def shifted(word: Any, bits: int) -> Any:
        return builder.shl(word, _each(bits, n_words))

    def rotated(word: Any, bits: int) -> Any:
        return builder.or_(shifted(word, bits), builder.lshr(word, _each(64 - bits, n_words)))

    start = builder.bitcast(state, _each(0, n_words).type.as_pointer())
    places = start, builder.gep(start, [lane(1)])
    first, second = (builder.load(place, align=8) for place in places)
    mixed = builder.xor(first, second)
    builder.store(builder.xor(builder.xor(rotated(first, 24), mixed), shifted(mixed, 16)), places[0], align=8)
    builder.store(rotated(mixed, 37), places[1], align=8)
    return builder.add(first, second)


@intrinsic
def two_uniforms(typing: Any, state: Any) -> Any:
    """Two packs of 32 random bits. They lie strictly inside (0, 1), and are exactly symmetric about 1/2."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def uniform(word: Any) -> Any:
            mantissa = builder.and_(word, _each((2**32 - 1) << 20))
            above_one = builder.bitcast(builder.or_(mantissa, _each(_ONE)), VECTOR)
            return builder.fsub(above_one, VECTOR([1 - 2.0**-33] * LANES))

        bits = random_words(builder, context.make_array(state)(context, builder, values[0]).data, LANES)
        halves = uniform(builder.lshr(bits, _each(12))), uniform(builder.shl(bits, _each(20)))
        return context.make_tuple(builder, signature.return_type, halves)

    return types.UniTuple(real, 2)(state), generate

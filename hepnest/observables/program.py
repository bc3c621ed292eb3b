"""Formulas on momenta as a list of simple operations, which one precompiled kernel follows."""

import math
import operator
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hepnest.numerics.arrays import Array, Floats1, Floats2, Floats3, Ints1, floats
from hepnest.numerics.elementary import atan2, exp, log, sin_cos
from hepnest.numerics.jit import inline, kernel
from hepnest.numerics.memory import load, read_column, store, workspace, write_column
from hepnest.numerics.simd import LANES, Pack, absolute, maximum, minimum, splat, sqrt, where

# Truth is 1 or 0, so that `and` is MIN and `or` is MAX.
(CONSTANT, COMPONENT, ADD, SUB, MUL, DIV, MIN, MAX, LESS, AT_MOST, CHOOSE, SQRT, ABS, LOG, EXP, ATAN2, SIN, COS) = (
    range(18)
)

_FOLDS: dict[int, Callable[..., float]] = {
    ADD: operator.add,
    SUB: operator.sub,
    MUL: operator.mul,
    DIV: operator.truediv,
    SQRT: math.sqrt,
    ABS: abs,
    LOG: math.log,
    EXP: math.exp,
    SIN: math.sin,
    COS: math.cos,
    MIN: min,
    MAX: max,
}


class Formula(NamedTuple):
    """Equal formulas are computed once. `value` is a CONSTANT's, or a COMPONENT's column."""

    operation: int
    operands: tuple[Term, ...] = ()
    value: float = 0.0


class Term:
    """A formula that takes arithmetic. Terms are compared by identity, which keeps hashing shallow."""

    def __init__(self, operation: int, *operands: Term | float, value: float = 0.0) -> None:
        terms = tuple(x if isinstance(x, Term) else Term(CONSTANT, value=x) for x in operands)
        self.formula = Formula(operation, terms, value)
        self.meaning: tuple[str, int] | None = None  # an observable and its legs, if maps can use limits on it
        if operation in _FOLDS and all(term.formula.operation == CONSTANT for term in terms):
            self.formula = Formula(CONSTANT, value=_FOLDS[operation](*(term.formula.value for term in terms)))

    @property
    def constant(self) -> float | None:
        return self.formula.value if self.formula.operation == CONSTANT else None

    def __add__(self, other: Term | float) -> Term:
        return Term(ADD, self, other)

    def __sub__(self, other: Term | float) -> Term:
        return Term(SUB, self, other)

    def __mul__(self, other: Term | float) -> Term:
        return Term(MUL, self, other)

    def __truediv__(self, other: Term | float) -> Term:
        return Term(DIV, self, other)


def constant(value: float) -> Term:
    return Term(CONSTANT, value=value)


class Program:
    """(n, legs, 4) -> (n, outputs)."""

    def __init__(self, outputs: list[Term]) -> None:
        rows: dict[tuple[float, ...], int] = {}
        registers: dict[Term, int] = {}
        pending = list(outputs)
        while pending:
            operation, operands, value = pending[-1].formula
            if waiting := [term for term in operands if term not in registers]:
                pending += waiting
                continue
            sources = [registers[term] for term in operands] + [0] * (3 - len(operands))
            registers[pending.pop()] = rows.setdefault((operation, *sources, value), len(rows))
        self._code, self._outputs = floats(list(rows)), np.array([registers[term] for term in outputs])

    def __call__(self, momenta: Array) -> Array:
        out = np.empty((len(momenta), len(self._outputs)))
        _follow(momenta, self._code, self._outputs, workspace(len(self._code)), out)
        return out


@inline
def _apply(operation: int, a: Pack, b: Pack, c: Pack) -> Pack:
    if operation == ADD:
        return a + b
    if operation == SUB:
        return a - b
    if operation == MUL:
        return a * b
    if operation == DIV:
        return a / b
    if operation == MIN:
        return minimum(a, b)
    if operation == MAX:
        return maximum(a, b)
    if operation == LESS:
        return where(a < b, 1.0, 0.0)
    if operation == AT_MOST:
        return where(a <= b, 1.0, 0.0)
    if operation == CHOOSE:
        return where(a > 0.0, b, c)
    if operation == SQRT:
        return sqrt(a)
    if operation == ABS:
        return absolute(a)
    if operation == LOG:
        return log(a)
    if operation == EXP:
        return exp(a)
    if operation == ATAN2:
        return atan2(a, b)
    return sin_cos(a)[operation - SIN]


@kernel
def _follow(momenta: Floats3, code: Floats2, outputs: Ints1, work: Floats1, out: Floats2) -> None:
    for row in range(0, len(momenta), LANES):
        for k in range(len(code)):
            operation = int(code[k, 0])
            if operation == CONSTANT:
                store(work, k, splat(code[k, 4]))
            elif operation == COMPONENT:
                store(work, k, read_column(momenta, row, int(code[k, 4])))
            else:
                a, b, c = load(work, int(code[k, 1])), load(work, int(code[k, 2])), load(work, int(code[k, 3]))
                store(work, k, _apply(operation, a, b, c))
        for k in range(len(outputs)):
            write_column(out, row, k, load(work, outputs[k]))

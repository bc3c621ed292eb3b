"""An expression applied to the legs of a subprocess."""

import ast
import functools
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from hepnest.errors import finite_number
from hepnest.numerics.bits import members
from hepnest.observables.kinematics import (
    OF_PAIR,
    OF_SUM,
    Body,
    added,
    by_falling_pt,
    combined,
    distance,
    leg_body,
    missing,
    pt,
    transverse_energy,
    transverse_mass,
)
from hepnest.observables.parser import MISSING, OVER_CONDITIONS, OVER_NUMBERS, Expression, Selector
from hepnest.observables.program import (
    ABS,
    ADD,
    AT_MOST,
    CHOOSE,
    COS,
    DIV,
    EXP,
    LESS,
    LOG,
    MAX,
    MIN,
    MUL,
    SIN,
    SQRT,
    SUB,
    Term,
    constant,
)

MAX_COMBINATIONS = 50_000
_OPERATORS = {ast.Add: ADD, ast.Sub: SUB, ast.Mult: MUL, ast.Div: DIV}
_FUNCTIONS = {"abs": ABS, "sqrt": SQRT, "log": LOG, "exp": EXP, "sin": SIN, "cos": COS}
# How values combine, and the result if there are none.
_REDUCTIONS = {
    "all": (MIN, 1.0),
    "any": (MAX, 0.0),
    "count": (ADD, 0.0),
    "sum": (ADD, 0.0),
    "min": (MIN, math.inf),
    "max": (MAX, -math.inf),
}


class Leg(NamedTuple):
    """After the external legs come any particles that have decayed, each with its `products` as bits."""

    is_outgoing: bool
    names: frozenset[str]
    mass: float | None  # unless it varies
    is_invisible: bool = False
    products: int = 0


Choice = dict[Selector, Body]


class Binding:
    def __init__(self, expression: Expression, legs: Sequence[Leg]) -> None:
        self._expression = expression
        bodies = [leg_body(k, leg.mass) for k, leg in enumerate(legs)]
        self._named = [
            (leg, combined([bodies[k] for k in members(leg.products)]) if leg.products else body)
            for leg, body in zip(legs, bodies, strict=True)
            if leg.is_outgoing
        ]
        self._outgoing = [(leg, body) for leg, body in self._named if not leg.products]
        self._invisible = [body for leg, body in self._outgoing if leg.is_invisible]
        self._matches = functools.cache(self._find_matches)

    def condition(self) -> Term:
        """True if the cut holds for every particle, or set of them, that its names match."""
        tree = self._expression.tree
        clauses = tree.values if isinstance(tree, ast.BoolOp) and isinstance(tree.op, ast.And) else [tree]
        return reduced("all", [term for clause in clauses for term in self._over_matches(clause, 1.0)])

    def values(self) -> list[Term]:
        """One for each particle, or set of them, that the names match. It is NaN where two of them coincide."""
        return self._over_matches(self._expression.tree, math.nan)

    def value(self) -> Term:
        values = self.values()
        if not values:
            raise self._expression.error("a subprocess lacks these particles. Use sum() or ht(), which are then 0.")
        if len(values) > 1:
            raise self._expression.error(
                f"it has {len(values)} values in an event, but must have one. Use j[1], sum(), min() or max()."
            )
        return values[0]

    def _find_matches(self, name: str, rank: int) -> list[Body]:
        if name == MISSING:
            return [missing(self._invisible)]
        if rank:
            return by_falling_pt(self._matches(name, 0))[rank - 1 : rank]
        return [body for leg, body in self._named if name in leg.names]

    def _free_calls(self, node: ast.AST) -> Iterator[tuple[Selector, ...]]:
        """The observables of a node that no any(), sum() or the like has claimed."""
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
            if node.func.id == "ht" or (node.func.id in OVER_NUMBERS + OVER_CONDITIONS and len(node.args) == 1):
                return
            if node in self._expression.selectors:
                yield self._expression.selectors[node]
        for child in ast.iter_child_nodes(node):
            yield from self._free_calls(child)

    def _over_matches(self, node: ast.expr, if_absent: float) -> list[Term]:
        """A name means the same particle throughout the node, and those of one observable all differ."""
        calls = list(self._free_calls(node))
        selectors = list(dict.fromkeys(itertools.chain(*calls)))
        options = [self._matches(s.name, s.rank) for s in selectors]
        if math.prod(map(len, options)) > MAX_COMBINATIONS:
            raise self._expression.error(f"it matches more than {MAX_COMBINATIONS:,} combinations of particles.")
        terms = {}
        for bodies in itertools.product(*options):
            choice = dict(zip(selectors, bodies, strict=True))
            chosen = tuple(frozenset(choice[s] for s in call) for call in calls)
            if chosen not in terms and list(map(len, chosen)) == list(map(len, calls)):
                try:
                    terms[chosen] = self._term(node, choice)
                except (ArithmeticError, ValueError) as error:
                    raise self._expression.error(f"its numbers cannot be worked out ({error}).") from None
                for call in calls:
                    for a, b in itertools.combinations(call, 2):
                        # Which leg a ranked particle is varies by event.
                        if (a.rank or b.rank) and not (a.rank and b.rank and a.name == b.name) and self._overlap(a, b):
                            terms[chosen] = Term(CHOOSE, distance(choice[a], choice[b]), terms[chosen], if_absent)
        return list(terms.values())

    def _overlap(self, a: Selector, b: Selector) -> bool:
        return bool(set(self._matches(a.name, 0)) & set(self._matches(b.name, 0)))

    def _term(self, node: ast.expr, choice: Choice) -> Term:
        match node:
            case ast.Constant(int() | float() as value):
                return constant(float(value))
            case ast.Name(name):
                return self._of_event(name)
            case ast.BinOp(left, ast.Pow(), right):
                return _power(self._term(left, choice), self._term(right, choice))
            case ast.BinOp(left, operator, right):
                return Term(_OPERATORS[type(operator)], self._term(left, choice), self._term(right, choice))
            case ast.UnaryOp(ast.Not(), operand):
                return Term(SUB, 1.0, self._term(operand, choice))
            case ast.UnaryOp(operator, operand):
                return self._term(operand, choice) * (-1.0 if isinstance(operator, ast.USub) else 1.0)
            case ast.BoolOp(operator, values):
                return reduced(
                    "all" if isinstance(operator, ast.And) else "any", [self._term(v, choice) for v in values]
                )
            case ast.Compare(left, relations, rights):
                sides = [self._term(side, choice) for side in (left, *rights)]
                return reduced("all", list(map(_compared, sides, relations, sides[1:], strict=False)))
        assert isinstance(node, ast.Call)
        return self._call(node, choice)

    def _call(self, node: ast.Call, choice: Choice) -> Term:
        name = ast.unparse(node.func)
        if name in _FUNCTIONS:
            return Term(_FUNCTIONS[name], self._term(node.args[0], choice))
        if name in _REDUCTIONS:
            several = len(node.args) > 1
            return reduced(
                name,
                [self._term(a, choice) for a in node.args]
                if several
                else self._over_matches(node.args[0], _REDUCTIONS[name][1]),
            )
        selectors = self._expression.selectors[node]
        if name == "ht":
            lists = [self._matches(s.name, s.rank) for s in selectors]
            return added([transverse_energy(body) for body in dict.fromkeys(itertools.chain(*lists))])
        bodies = [choice[selector] for selector in selectors]
        if name == "mt":
            return transverse_mass(bodies)
        term = OF_PAIR[name](*bodies) if name in OF_PAIR else OF_SUM[name](combined(bodies))
        term.meaning = name, combined(bodies).legs
        return term

    def _of_event(self, name: str) -> Term:
        bodies = [body for _, body in self._outgoing]
        if name == "ht":
            return added([transverse_energy(body) for body in bodies])
        if name == "ht_hard":
            decays = [leg.products for leg, _ in self._named]
            primary = (b for _, b in self._named if not any(b.legs & legs and legs > b.legs for legs in decays))
            return added([transverse_energy(body) for body in primary])
        if name not in ("met", "sqrt_shat"):
            return constant(self._expression.constants[name])
        total = combined(bodies if name == "sqrt_shat" else self._invisible)
        term = OF_SUM["m"](total) if name == "sqrt_shat" else pt(total)
        term.meaning = "m" if name == "sqrt_shat" else "pt", total.legs
        return term


def number_from(formula: object, constants: Mapping[str, float]) -> float:
    """A number, or a formula of constants such as "ee / sqrt(sw2)"."""
    if not isinstance(formula, str):
        return finite_number("A value", formula)
    expression = Expression(formula, False, (), constants)
    value = Binding(expression, ()).value().constant
    if value is None or not math.isfinite(value):
        raise expression.error("it must work out to a finite number.")
    return value


def reduced(name: str, terms: list[Term]) -> Term:
    operation, if_empty = _REDUCTIONS[name]
    return functools.reduce(functools.partial(Term, operation), terms) if terms else constant(if_empty)


def _compared(left: Term, relation: ast.cmpop, right: Term) -> Term:
    if isinstance(relation, ast.Eq | ast.NotEq):
        differ = Term(MAX, Term(LESS, left, right), Term(LESS, right, left))
        return differ if isinstance(relation, ast.NotEq) else Term(SUB, 1.0, differ)
    low, high = (left, right) if isinstance(relation, ast.Lt | ast.LtE) else (right, left)
    return Term(LESS if isinstance(relation, ast.Lt | ast.Gt) else AT_MOST, low, high)


def _power(base: Term, exponent: Term) -> Term:
    """Small whole powers are products, which lets the base be negative."""
    if exponent.constant is not None and base.constant is not None:
        return constant(math.pow(base.constant, exponent.constant))
    if exponent.constant is not None and exponent.constant in range(-16, 17):
        product = functools.reduce(Term.__mul__, [base] * abs(int(exponent.constant)), constant(1.0))
        return product if exponent.constant >= 0 else Term(DIV, 1.0, product)
    return Term(EXP, Term(LOG, base) * exponent)

"""Text to a checked syntax tree. Python's parser reads it, and nothing is ever evaluated by Python."""

import ast
import keyword
import math
import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

from hepnest.errors import HepnestError, suggestion
from hepnest.observables.kinematics import OF_PAIR, OF_SUM

MAX_LENGTH, MAX_DEPTH = 2000, 100

OF_EVENT = ("ht", "ht_hard", "met", "sqrt_shat")
MISSING = "met"  # also a particle: the sum of the invisible ones
OF_NUMBER = ("abs", "sqrt", "log", "exp", "sin", "cos")
OVER_NUMBERS = ("sum", "min", "max")
OVER_CONDITIONS = ("any", "all", "count")
_FUNCTIONS = (*OF_SUM, *OF_PAIR, "mt", "ht", *OF_NUMBER, *OVER_NUMBERS, *OVER_CONDITIONS)

# The signs in names such as e+ and t~ become letters, where only a particle can stand.
_SIGNS = {"+": "ˈp", "-": "ˈm", "~": "ˈb"}
_SIGN_IN_NAME = re.compile(r"(?<=\w)[-+~](?=\s*[,)\[])")
# So does a mark after Python's other keywords, since aS and lambda are parameters.
_KEYWORD = re.compile(rf"\b({'|'.join(sorted(set(keyword.kwlist) - {'and', 'or', 'not'}))})\b")
_NUMBER, _CONDITION = "a number", "a comparison"


class Selector(NamedTuple):
    """A particle name in an observable. `rank` counts from 1 by falling pT, and is 0 for any match."""

    name: str
    rank: int = 0
    repeat: int = 0  # tells the two jets of dr(j, j) apart


class Expression:
    """A cut or a formula, valid for the given particle names and constants."""

    def __init__(self, text: str, is_cut: bool, names: Collection[str], constants: Mapping[str, float]) -> None:
        self.text = " ".join(text.split())
        self.constants = {"pi": math.pi} | {name.lower(): value for name, value in constants.items()}
        self.selectors: dict[ast.expr, tuple[Selector, ...]] = {}
        self._names, self._role = names, "cut" if is_cut else "expression"
        self.tree = self._parsed()
        self._expect(self.tree, _CONDITION if is_cut else _NUMBER, depth=0)
        if (
            is_cut
            and not self.selectors
            and not any(getattr(node, "id", "") in OF_EVENT for node in ast.walk(self.tree))
        ):
            raise self.error("it does not depend on the event. An observable needs a particle, as in mt(l+, met).")

    @property
    def particle_names(self) -> set[str]:
        return {selector.name for selectors in self.selectors.values() for selector in selectors} - {MISSING}

    def error(self, problem: str) -> HepnestError:
        shown = self.text if len(self.text) <= 200 else self.text[:200] + "..."
        return HepnestError(f"In the {self._role} '{shown}': {problem}")

    def _parsed(self) -> ast.expr:
        if len(self.text) > MAX_LENGTH:
            raise self.error(f"it is longer than {MAX_LENGTH} characters.")
        if stray := re.search(r"[^\w\s.,()\[\]<>=!+\-*/^~]|[^ -~]", self.text):
            raise self.error(
                f"{stray[0]!r} has no meaning. Join conditions with 'and' or 'or', and compare with < or >."
            )
        source = _SIGN_IN_NAME.sub(lambda sign: _SIGNS[sign[0]], self.text.lower()).replace("^", "**")
        source = re.sub(r"(?<![\w.])([\d.]+)(?![eE][-+]?\d)(?=[a-z])", r"\1 ", source)  # "30and" would only warn
        try:
            tree = ast.parse(_KEYWORD.sub(r"\g<0>ˈ", source), mode="eval").body
        except SyntaxError, RecursionError, MemoryError:
            raise self.error("it cannot be read. Write, say, '60 < m(e+, e-) < 120', in GeV with no unit.") from None
        for node in ast.walk(tree):
            if isinstance(node, ast.Name):
                node.id = node.id.removesuffix("ˈ")
        return tree

    def _expect(self, node: ast.expr, kind: str, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise self.error(f"it is nested more than {MAX_DEPTH} deep.")
        found, operands, operand_kind = self._describe(node)
        if found != kind:
            raise self.error(f"'{_shown(node)}' is {found}, where {kind} is needed.")
        for operand in operands:
            self._expect(operand, operand_kind, depth + 1)

    def _describe(self, node: ast.expr) -> tuple[str, list[ast.expr], str]:
        """What a node gives, its operands, and what they must give."""
        match node:
            case ast.Constant(int() | float() as value) if not isinstance(value, bool) and abs(value) < 1e300:
                return _NUMBER, [], _NUMBER
            case ast.Name(name):
                self._check_name(name)
                return _NUMBER, [], _NUMBER
            case ast.BinOp(left, ast.Add() | ast.Sub() | ast.Mult() | ast.Div() | ast.Pow(), right):
                return _NUMBER, [left, right], _NUMBER
            case ast.UnaryOp(ast.USub() | ast.UAdd(), operand):
                return _NUMBER, [operand], _NUMBER
            case ast.UnaryOp(ast.Not(), operand):
                return _CONDITION, [operand], _CONDITION
            case ast.BoolOp(_, values):
                return _CONDITION, values, _CONDITION
            case ast.Compare(left, ops, rights) if not any(
                isinstance(op, ast.Is | ast.IsNot | ast.In | ast.NotIn) for op in ops
            ):
                return _CONDITION, [left, *rights], _NUMBER
            case ast.Call(ast.Name(name), arguments, []):
                return self._describe_call(node, name, arguments)
        raise self.error(
            f"'{_shown(node)}' is not allowed. Use observables, numbers, arithmetic, comparisons, and, or, not."
        )

    def _describe_call(self, node: ast.expr, name: str, arguments: list[ast.expr]) -> tuple[str, list[ast.expr], str]:
        if name not in _FUNCTIONS:
            raise self.error(f"'{name}' is not a function. {suggestion(name, _FUNCTIONS)}")
        takes_several = name in (*OF_SUM, "mt", "ht", "min", "max")
        wanted = 2 if name in OF_PAIR else 1
        if len(arguments) < wanted or (len(arguments) > wanted and not takes_several):
            raise self.error(f"{name} takes {'at least ' * takes_several}{wanted} argument{'s' * (wanted > 1)}.")
        if name in OVER_CONDITIONS:
            return _NUMBER if name == "count" else _CONDITION, arguments, _CONDITION
        if name in OF_NUMBER + OVER_NUMBERS:
            return _NUMBER, arguments, _NUMBER
        selectors = [self._selector(argument) for argument in arguments]
        if len({s for s in selectors if s.rank}) < sum(bool(s.rank) for s in selectors):
            raise self.error(f"'{_shown(node)}' names one particle twice.")
        self.selectors[node] = tuple(s._replace(repeat=selectors[:k].count(s)) for k, s in enumerate(selectors))
        return _NUMBER, [], _NUMBER

    def _selector(self, node: ast.expr) -> Selector:
        match node:
            case ast.Name():
                selector = Selector(_shown(node))
            case ast.Subscript(ast.Name() as name, ast.Constant(int() as rank)) if rank > 0:
                selector = Selector(_shown(name), rank)
            case _:
                raise self.error(
                    f"'{_shown(node)}' is not a particle. Write a name such as j, or j[1] for the hardest."
                )
        if selector.name not in self._names and selector != Selector(MISSING):
            raise self.error(f"'{selector.name}' is not a particle. {suggestion(selector.name, self._names)}")
        return selector

    def _check_name(self, name: str) -> None:
        if name in _FUNCTIONS and name not in (*OF_EVENT, *self.constants):
            raise self.error(f"{name} needs an argument, as in {name}(j).")
        if name not in OF_EVENT and name not in self.constants:
            raise self.error(f"'{name}' is unknown. {suggestion(name, (*OF_EVENT, *self.constants))}")


def _shown(node: ast.expr) -> str:
    text = ast.unparse(node)
    for sign, letters in _SIGNS.items():
        text = text.replace(letters, sign)
    return text

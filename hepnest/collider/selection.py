"""Cuts and scales, given as text, numbers or functions, applied to the legs of each subprocess."""

import ast
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from hepnest.collider.user_functions import MomentumFunction, call, describe
from hepnest.errors import HepnestError, positive_number
from hepnest.model.particles import Model
from hepnest.numerics.arrays import Array
from hepnest.observables.binding import Binding, Leg, reduced
from hepnest.observables.limits import implied_limits
from hepnest.observables.parser import MISSING, Expression
from hepnest.observables.program import Program

type Cut = Expression | MomentumFunction
type Scale = Expression | MomentumFunction | float


def read_cuts(cuts: Any, model: Model, constants: Mapping[str, float]) -> list[Cut]:
    listed = [] if cuts is None else list(cuts) if isinstance(cuts, Iterable) and not isinstance(cuts, str) else [cuts]
    for cut in listed:
        if not (isinstance(cut, str) or callable(cut)):
            raise HepnestError(f"A cut is text such as 'pt(j) > 30', or a function of the momenta, not {cut!r}.")
    return [Expression(cut, True, model.names, constants) if isinstance(cut, str) else cut for cut in listed]


def read_scale(scale: Any, model: Model, constants: Mapping[str, float]) -> Scale:
    if isinstance(scale, str):
        return Expression(scale, False, model.names, constants)
    return scale if callable(scale) else positive_number("A scale or bias", scale)


def as_text(item: Cut | Scale) -> str | float:
    return item.text if isinstance(item, Expression) else describe(item) if callable(item) else item


def names_used(items: Iterable[Cut | Scale]) -> frozenset[str]:
    return frozenset(name for item in items if isinstance(item, Expression) for name in item.particle_names)


def check_particles_exist(
    items: Iterable[Cut | Scale], all_legs: Sequence[Sequence[Leg]], outgoing: Sequence[str]
) -> None:
    """A cut on something that no subprocess has would do nothing, which is never what was meant."""
    final_states = [[leg for leg in legs if leg.is_outgoing] for legs in all_legs]
    choices = f"Its outgoing particles are: {', '.join(dict.fromkeys(outgoing))}."
    for expression in (item for item in items if isinstance(item, Expression)):
        for name, rank, _ in (s for selectors in expression.selectors.values() for s in selectors):
            most = max(sum(name in leg.names for leg in legs) for legs in final_states)
            if most < max(rank, 1) and name != MISSING:
                raise expression.error(
                    f"the process has {f'only {most}' if most else 'no'} outgoing '{name}'. {choices}"
                )
        uses_met = any(isinstance(node, ast.Name) and node.id == MISSING for node in ast.walk(expression.tree))
        if uses_met and not any(leg.is_invisible for legs in final_states for leg in legs):
            raise expression.error(f"the process has no invisible particle, so met is 0. {choices}")


class Selection:
    """Cuts on laboratory momenta. Functions see only the events that pass the text."""

    def __init__(self, cuts: Sequence[Cut], legs: Sequence[Leg]) -> None:
        conditions = [Binding(cut, legs).condition() for cut in cuts if isinstance(cut, Expression)]
        condition = reduced("all", conditions)
        self.limits = implied_limits(condition, [leg.mass for leg in legs])
        self._program = Program([condition]) if conditions else None
        self._functions = [cut for cut in cuts if not isinstance(cut, Expression)]

    def passing(self, momenta: Array, physical: Array) -> Array:
        """The rows that pass."""
        rows = ((physical * self._program(momenta)[:, 0] if self._program else physical) != 0).nonzero()[0]
        for function in self._functions:
            rows = rows[call(function, momenta[rows], "A cut") != 0]
        return rows


class PositiveQuantity:
    """A scale, or a bias."""

    def __init__(self, role: str, scale: Scale, legs: Sequence[Leg]) -> None:
        self._role, self._scale = role, scale
        self.fixed = scale if isinstance(scale, float) else None
        if isinstance(scale, Expression):
            term = Binding(scale, legs).value()
            self._program = Program([term])
            self.fixed = (
                None if term.constant is None else positive_number(f"The {self._role} '{scale.text}'", term.constant)
            )

    def __call__(self, momenta: Array) -> Array:
        if self.fixed is not None:
            return np.full(len(momenta), self.fixed)
        values = (
            call(self._scale, momenta, f"A {self._role}") if callable(self._scale) else self._program(momenta)[:, 0]
        )
        usable = (values > 0) & (values < np.inf)
        if not usable.all():
            raise HepnestError(
                f"The {self._role} '{as_text(self._scale)}' is {values[~usable][0]:g} in an event. It must be positive."
            )
        return values

"""Process strings, in MadGraph's syntax."""

import operator
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from hepnest.errors import HepnestError, suggestion
from hepnest.model.particles import Model, Orders

_PLAIN_ORDER = re.compile(r"([^\s=<>^]+)\s*()(==|<=|=)\s*(\S*)")
_SQUARED_ORDER = re.compile(r"([^\s=<>^]+)\s*(\^\s*2)\s*(==|<=|=|>)\s*(\S*)")
_ORDER_NAMES = (*map(str.upper, Orders._fields), "WEIGHTED")
_RELATIONS = {"<=": operator.le, "==": operator.eq, ">": operator.gt}
_UNSUPPORTED = {
    r"\[": "Only tree-level amplitudes are supported",
    r"\{": "Polarised particles are not supported, but polarised beams are",
    r"(?<!\$)\$(?!\$)": "'$' is not supported. Use '$$' to forbid an s-channel propagator, or a cut on the mass",
    "@": "Process numbers are not supported",
}
_MAX_LENGTH = 2000


@dataclass(frozen=True)
class OrderLimit:
    """On the amplitude or, if `squared`, on products of two diagrams."""

    name: str
    power: int
    relation: str = "<="
    squared: bool = False

    def allows(self, *factors: Orders) -> bool:
        return _RELATIONS[self.relation](sum(getattr(orders, self.name.lower()) for orders in factors), self.power)

    def __str__(self) -> str:
        return f"{self.name}{'^2' * self.squared}{self.relation}{self.power}"


@dataclass(frozen=True)
class ProcessString:
    """One collision or decay, and the decays of its products."""

    incoming: tuple[str, ...]
    outgoing: tuple[str, ...]
    limits: tuple[OrderLimit, ...] = ()
    required: tuple[str, ...] = ()  # s-channel propagators; each may be "z|a"
    excluded: tuple[str, ...] = ()
    excluded_s_channel: tuple[str, ...] = ()
    decays: tuple[ProcessString, ...] = ()

    @property
    def legs(self) -> tuple[str, ...]:
        return self.incoming + self.outgoing

    @property
    def is_plain(self) -> bool:
        return self == ProcessString(self.incoming, self.outgoing)

    def __str__(self) -> str:
        marked = (("/", self.excluded), ("$$", self.excluded_s_channel))
        words = [*self.incoming, *((">", *self.required) if self.required else ()), ">", *self.outgoing]
        words += [word for mark, names in marked if names for word in (mark, *names)]
        decays = (f"({decay})" if decay.decays else str(decay) for decay in self.decays)
        return ", ".join([" ".join([*words, *map(str, self.limits)]), *decays])


def parse_process(text: str, model: Model) -> ProcessString:
    if not isinstance(text, str) or len(text) > _MAX_LENGTH or text.count("(") > 20:
        raise HepnestError(f"A process is a short string such as 'p p > t t~', not {repr(text)[:200]}.")
    for pattern, reason in _UNSUPPORTED.items():
        if re.search(pattern, text):
            raise HepnestError(f"Cannot read '{text}'. {reason}.")
    core, *decays = _pieces(text)
    process = replace(_single(core, model), decays=tuple(parse_process(decay, model) for decay in decays))
    products = {pdg for name in process.outgoing for pdg in model.ids(name)}
    for decay in process.decays:
        if len(decay.incoming) != 1 or any(limit.squared for limit in decay.limits):
            raise HepnestError(f"'{decay}' is not a decay of one particle, with orders of its amplitude alone.")
        if not products & set(model.ids(decay.incoming[0])):
            raise HepnestError(
                f"'{decay}' decays a particle that '{core.strip()}' does not make. "
                "Put a decay and those of its products in parentheses: (t > b w+, w+ > e+ ve)."
            )
    return process


def _pieces(text: str) -> Iterator[str]:
    """Between the commas that no parenthesis encloses, with the parentheses around a whole piece removed."""
    depth, start = 0, 0
    for position, character in enumerate(text + ","):
        depth += (character == "(") - (character == ")")
        if depth < 0:
            break
        if character == "," and not depth:
            piece, start = text[start:position].strip(), position + 1
            yield piece[1:-1] if piece[:1] + piece[-1:] == "()" else piece
    if depth:
        raise HepnestError(f"Cannot read '{text}'. Its parentheses do not match.")


def _single(text: str, model: Model) -> ProcessString:
    limits, rest = [], text
    for pattern in (_SQUARED_ORDER, _PLAIN_ORDER):
        limits += [_order_limit(*match) for match in pattern.findall(rest)]
        rest = pattern.sub(" ", rest)
    chain, *marked = re.split(r"(/|\$\$)", re.sub(r"\s*\|\s*", "|", rest.lower()))
    sides = [tuple(side.split()) for side in chain.split(">")]
    if len(sides) not in (2, 3) or not all(sides) or len(sides[0]) > 2 or len(sides[0] + sides[-1]) < 3:
        raise HepnestError(
            f"Cannot read '{text.strip()}'. Write one or two incoming particles, '>' and the outgoing ones, "
            "with spaces between them, as in 'e+ e- > mu+ mu-'."
        )
    excluded, in_s_channel = (
        tuple(name for k in range(0, len(marked), 2) if marked[k] == mark for name in marked[k + 1].split())
        for mark in ("/", "$$")
    )
    required = sides[1] if len(sides) == 3 else ()
    for name in (*sides[0], *sides[-1], *excluded, *in_s_channel, *(n for item in required for n in item.split("|"))):
        model.ids(name)
    return ProcessString(sides[0], sides[-1], tuple(limits), required, excluded, in_s_channel)


def _order_limit(name: str, square: str, relation: str, power: str) -> OrderLimit:
    if name.upper() not in _ORDER_NAMES:
        raise HepnestError(f"Unknown coupling order '{name}'. {suggestion(name, _ORDER_NAMES)}")
    if not power.isdecimal():
        raise HepnestError(f"The order '{name}' must be a whole number, as in {name}=2, not '{power}'.")
    return OrderLimit(name.upper(), int(power), "<=" if relation == "=" else relation, bool(square))


def stable_particles(process: ProcessString, model: Model) -> set[int]:
    """The ids that can be external legs."""
    parents = {pdg for decay in process.decays for pdg in model.ids(decay.incoming[0])}
    stable = {pdg for name in process.outgoing for pdg in model.ids(name)} - parents
    stable.update(*(stable_particles(replace(decay, incoming=()), model) for decay in process.decays))
    return stable.union(*map(model.ids, process.incoming))

"""The arguments that define a process."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from hepnest.beams.pdf import PDF
from hepnest.collider.user_functions import MomentumFunction
from hepnest.errors import HepnestError, suggestion
from hepnest.model.building import CardOption, ModelOption

Formula = float | str | MomentumFunction | None
PdfOption = str | os.PathLike | PDF


@dataclass(frozen=True)
class Options:
    process: str | Sequence[str]
    sqrt_s: float | None = None
    beam_energies: Sequence[float] | None = None
    polarisation: Sequence[float] | None = None
    isr: bool = False
    pdf: PdfOption | None = None
    cuts: Sequence[str | MomentumFunction] = ()
    scale: Formula = None
    mu_r: Formula = None
    mu_f: Formula = None
    fixed_alpha_s: float | None = None
    scale_variations: bool = False
    pdf_members: str | Sequence[PdfOption | int] = ()
    bias: Formula = None
    model: ModelOption = "sm"
    parameters: CardOption = None
    param_card: CardOption = None
    flavours: int | None = None
    labels: Mapping[str, Any] | None = None
    complex_mass: bool = False
    matrix_element: MomentumFunction | Mapping[str, MomentumFunction] | None = None
    colour_flow: Any = None

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Options:
        for key in given.keys() - NAMES:
            raise HepnestError(f"The option '{key}' is unknown. {suggestion(key, NAMES)}")
        for key in ("isr", "scale_variations", "complex_mass"):
            if given.get(key, False) not in (True, False):
                raise HepnestError(f"'{key}' must be true or false, not {given[key]!r}.")
        return cls(**given)


NAMES = [field.name for field in fields(Options)]

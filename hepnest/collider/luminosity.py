"""How often each set of flavours collides, and which one an event gets."""

from collections.abc import Sequence

import numpy as np

from hepnest.beams.pair import Beams, Partons
from hepnest.beams.pdf import COLUMNS, PDF
from hepnest.collider.subprocesses import Flavours
from hepnest.errors import HepnestError
from hepnest.numerics.arrays import Array, Floats1, Floats2, Ints1, Ints3, floats
from hepnest.numerics.jit import inline, kernel


class Luminosity:
    def __init__(self, flavours: Sequence[Flavours], beams: Beams) -> None:
        self._hadrons = beams.hadrons
        self._shares = floats(np.transpose([choice.shares for choice in flavours]))
        self._columns = np.zeros((2, len(flavours), 2), dtype=int)  # by orientation, flavours and beam
        for beam in beams.hadrons:
            for turned in range(len(beams.hadrons)):
                self._columns[turned, :, beam] = [_column(f.pdg[beam ^ turned], beams.pdg[beam]) for f in flavours]

    def __call__(self, partons: Partons, uniforms: Array, pdf: PDF | None, mu_f: Array) -> tuple[Array, Array, Array]:
        """The luminosity, the flavours that each uniform number picks, and `of_chosen` for them.

        Flavours are picked by |f₁f₂| and give the point their sign, so negative densities need no more care.
        """
        values, chosen, products = np.empty(len(mu_f)), np.empty(len(mu_f), dtype=int), np.empty(len(mu_f))
        first, second = (
            pdf.all_xf(partons.x[:, k], mu_f) if pdf and k in self._hadrons else np.ones((len(mu_f), 1)) for k in (0, 1)
        )
        choices = self._columns, self._shares
        _pick(first, second, partons.is_turned, partons.density, floats(uniforms), *choices, values, chosen, products)
        return values, chosen, products

    def of_chosen(self, partons: Partons, chosen: Array, pdf: PDF | None, mu_f: Array) -> Array:
        """The product of the parton densities of those flavours alone."""
        product, rows = np.ones(len(chosen)), partons.is_turned.astype(int) * self._columns.shape[1] + chosen
        for beam in self._hadrons:
            assert pdf is not None
            product *= pdf.all_xf(partons.x[:, beam], mu_f, self._columns[..., beam].take(rows))[:, 0]
        return product


def _column(parton: int, hadron: int) -> int:
    if parton not in COLUMNS:
        raise HepnestError(f"The label 'p' holds the particle {parton}, but a PDF has only quarks, gluons and photons.")
    return COLUMNS[-parton if hadron < 0 and -parton in COLUMNS else parton]


@inline
def _product(first: Array, second: Array, columns: Array, k: int) -> float:
    return first[columns[k, 0]] * second[columns[k, 1]]


@kernel
def _pick(
    first: Floats2,
    second: Floats2,
    is_turned: Floats1,
    density: Floats1,
    uniforms: Floats1,
    columns: Ints3,
    shares: Floats2,
    values: Floats1,
    chosen: Ints1,
    products: Floats1,
) -> None:
    for row in range(len(uniforms)):
        tables, share = (first[row], second[row], columns[int(is_turned[row])]), shares[int(is_turned[row])]
        total = 0.0
        for k in range(shares.shape[1]):
            total += abs(share[k] * _product(*tables, k))
        left, picked = uniforms[row] * total, 0
        for k in range(shares.shape[1] - 1):
            left -= abs(share[k] * _product(*tables, k))
            picked += left >= 0.0
        chosen[row], products[row] = picked, _product(*tables, picked)
        values[row] = density[row] * (-total if share[picked] * products[row] < 0.0 else total)

"""The strong coupling as a function of the scale in GeV."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from hepnest.beams.hermite import basis, interval, knot_slopes
from hepnest.errors import HepnestError
from hepnest.numerics.arrays import Array, Floats1, floats
from hepnest.numerics.elementary import exp, log
from hepnest.numerics.jit import kernel
from hepnest.numerics.memory import gather, read_column, write_column
from hepnest.numerics.simd import LANES, minimum


class TabulatedAlphaS:
    """Cubic in ln Q², a power law below the table and frozen above it, as in LHAPDF."""

    def __init__(self, scales: Array, values: Array) -> None:
        self._knots, self._values = 2 * np.log(scales), floats(values)
        self._slopes = knot_slopes(self._knots, values)
        second = np.argmax(scales > scales[0])
        self._low_power = math.log(values[second] / values[0]) / (self._knots[second] - self._knots[0])

    @classmethod
    def from_info(cls, name: str, info: Mapping[str, Any]) -> TabulatedAlphaS:
        try:
            scales, values = (floats(info[key]) for key in ("AlphaS_Qs", "AlphaS_Vals"))
            if scales.shape == values.shape and str(info.get("AlphaS_Type", "ipol")).lower() == "ipol":
                return cls(scales, values)
        except KeyError, ValueError:
            pass
        raise HepnestError(f"The PDF set {name} has no usable table of α_s (AlphaS_Type: ipol). Set fixed_alpha_s.")

    @classmethod
    def running(cls, at_mz: float, mz: float) -> TabulatedAlphaS:
        """Two loops and five flavours, frozen below 1 GeV and where it would pass 1."""
        b0, b1 = 23 / (12 * math.pi), 29 / (12 * math.pi**2)
        ratio, values = b1 / b0, at_mz * np.exp(np.arange(int(100 * math.log(max(1 / at_mz, 1.02))), -200, -1) / 100)
        log_q2 = (1 / values - 1 / at_mz - ratio * np.log((1 / values + ratio) / (1 / at_mz + ratio))) / b0
        scales = mz * np.exp(np.minimum(log_q2 / 2, 300))
        first = max(int(np.searchsorted(scales, 1.0)) - 1, 0)
        table = cls(scales[first:], values[first:])
        table._low_power = 0.0
        return table

    def __call__(self, scale: Array) -> Array:
        couplings = np.empty(np.shape(scale))
        _interpolate(floats(scale).ravel(), self._knots, self._values, self._slopes, self._low_power, couplings.ravel())
        return couplings[()]


@kernel
def _interpolate(
    scales: Floats1, knots: Floats1, values: Floats1, slopes: Floats1, low_power: float, couplings: Floats1
) -> None:
    for row in range(0, len(scales), LANES):
        log_q2 = 2.0 * log(read_column(scales, row, 0))
        at, step, t = interval(knots, log_q2)
        weights = basis(t, step)
        left = weights[0] * gather(values, at, 0) + weights[1] * gather(slopes, at, 0)
        right = weights[2] * gather(values, at, 1) + weights[3] * gather(slopes, at, 1)
        write_column(couplings, row, 0, (left + right) * exp(low_power * minimum(0.0, log_q2 - knots[0])))

"""Whether a background describes the data at all."""

from hepnest.numerics.arrays import Array

_POOR_SIGMAS = 5.0  # deviances have a long tail, so this is about 4σ


def misfit_caveat(deviance: float, of_toys: Array, where: str) -> str:
    if deviance <= max(of_toys.mean() + _POOR_SIGMAS * of_toys.std(), of_toys.max()) + 1e-6:
        return ""
    return (
        f"the fit is poor {where}, with a deviance of {deviance:.0f} against {of_toys.mean():.0f} ± {of_toys.std():.0f}"
    )

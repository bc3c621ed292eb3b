"""The likelihood of counts, and whether a model fits them at all."""

import numpy as np

from hepnest.numerics.arrays import Array
from hepnest.numerics.streams import stream
from hepnest.significance.fitting import deviance
from hepnest.significance.spectrum import Spectrum


def misfit(counts: Array, means: Array, spectrum: Spectrum) -> Array:
    """The deviance. In a bin with an error on the background, the mean has a gamma distribution of that width."""
    if (uncertain := _uncertain_bins(spectrum)) is None:
        return deviance(counts, means, counts.shape[-1])
    from scipy.special import betaln, gammaln, xlogy

    assert spectrum.background_error is not None
    n, mean, variance = counts[..., uncertain], means[..., uncertain], spectrum.background_error[uncertain] ** 2
    shape = mean**2 / variance
    log_p = (
        -np.log(n + shape) - betaln(n + 1, shape) - shape * np.log1p(variance / mean) - n * np.log1p(mean / variance)
    )
    saturated = xlogy(n, n) - n - gammaln(n + 1)
    rest = deviance(counts[..., ~uncertain], means[..., ~uncertain], int(np.sum(~uncertain)))
    return rest + 2 * np.sum(saturated - log_p, axis=-1)


def _uncertain_bins(spectrum: Spectrum) -> Array | None:
    """An error of less than 1% of the Poisson noise changes nothing, and would cost digits."""
    if spectrum.background is None or spectrum.background_error is None:
        return None
    uncertain = (spectrum.background > 0) & (spectrum.background_error**2 > 1e-4 * spectrum.background)
    return uncertain if uncertain.any() else None


def fit_caveat(spectrum: Spectrum, means: Array, seed: int) -> str:
    """A Bayes factor compares two hypotheses, and means little if both are wrong."""
    from scipy.special import gammaincc

    rng, toy_means = stream(seed, "goodness"), np.tile(means, (300, 1))
    if (uncertain := _uncertain_bins(spectrum)) is not None and spectrum.background_error is not None:
        scale = spectrum.background_error[uncertain] ** 2 / means[uncertain]
        toy_means[:, uncertain] = rng.gamma(toy_means[:, uncertain] / scale, scale)
    toys, seen = misfit(rng.poisson(toy_means), means, spectrum), misfit(spectrum.observed, means, spectrum)
    scale = toys.var() / toys.mean() if toys.var() else 1.0
    if gammaincc(toys.mean() / scale, seen / scale) > 1e-3:
        return ""
    return (
        f"even with a signal the model does not fit: its deviance is {seen:,.0f}, against {toys.mean():,.0f} expected"
    )

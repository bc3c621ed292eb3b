"""`hepnest.resonance_search`."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hepnest.errors import HepnestError
from hepnest.numerics.arrays import Array
from hepnest.numerics.streams import stream
from hepnest.significance.goodness import misfit_caveat
from hepnest.significance.hypotheses import is_resonance
from hepnest.significance.job import Job
from hepnest.significance.resonances.euler import characteristics, gross_vitells
from hepnest.significance.resonances.result import ResonanceSearch
from hepnest.significance.resonances.statistic import Discovery
from hepnest.significance.results import PValue
from hepnest.significance.search import YIELD, Search, spectrum_to_fit
from hepnest.storage.resuming import Checkpoint

_BLOCKS, _TOYS_IN_BLOCK = 20, 100  # for the goodness of fit and the Gross-Vitells value
_FITS_IN_BLOCK = 500


def resonance_search(
    observed: Any,
    background: Any = None,
    *,
    fit: str | Callable[..., Any] | None = None,
    signal: Any = None,
    masses: Any = None,
    width: Any = None,
    relative_width: Any = None,
    edges: Any = None,
    background_error: Any = None,
    systematics: Sequence[Any] = (),
    start: Sequence[float] | None = None,
    sqrt_s: float = 13_000,
    rtol: float = 0.1,
    seed: int | None = None,
    threads: int | None = None,
    progress: bool | None = None,
    executor: Any = None,
    checkpoint: Checkpoint = None,
) -> ResonanceSearch:
    """The signal that the data favour most, with its local and global p from pseudo-experiments.

    signal          "gaussian", "breit-wigner", a `CrystalBall` or `Template`, or yields by bin.
                    By default a Gaussian if a width is given, and otherwise the spectrum's own
    masses          a range, a list, or one mass; by default the whole spectrum
    width           in GeV: a number, a range to scan, or a function of the mass
    relative_width  in place of `width`
    fit             as for `bump_hunt`, except that for a shape a given background is scaled to the data
    """
    job = Job.of(rtol, seed, threads, progress, executor, checkpoint)
    if signal is None and width is None and relative_width is None:
        observed = spectrum_to_fit(observed, background, edges, background_error, fit or "none")
        signal, background, background_error = observed.signal, None, None
    signal = "gaussian" if signal is None else signal
    if fit is None:
        fit = "normalisation" if is_resonance(signal) else "none"
    search = Search.of(
        observed, background, edges=edges, fit=fit, signal=signal, masses=masses, width=width,
        relative_width=relative_width, background_error=background_error, systematics=systematics, start=start,
        sqrt_s=sqrt_s,
    )  # fmt: skip
    distinct = (search := _without_empty_bins(search)).hypotheses.distinct()
    discovery, signals = Discovery(search).only(distinct), np.arange(len(distinct))
    blocks = np.array_split(signals, 1 + len(signals) // _FITS_IN_BLOCK)
    q0, yields, deviances = np.hstack(job.runner.map(functools.partial(_scan, discovery), blocks, "Scanning"))
    best, shape = q0.argmax(keepdims=True), search.hypotheses.masses.shape
    work = functools.partial(_toys, discovery, distinct, shape, job.seed)
    toys = job.runner.map(work, list(range(_BLOCKS)), "Goodness of fit")
    toy_deviances, excursions = map(np.concatenate, zip(*toys, strict=True))
    global_p = discovery.p_value(job)
    return ResonanceSearch(
        search=search,
        best=distinct[best].item(),
        q0_scan=_on_grid(q0, distinct, shape),
        n_signal=yields[best].item(),
        with_signal=_fits(discovery, best)[1].means[0, : search.model.n_counts],
        deviance=(deviance := float(search.background.refit(search.data[None]).deviance[0])),
        goodness_of_fit=_share_above(deviance, toy_deviances),
        local_p=global_p if len(signals) == 1 else discovery.only(best).p_value(job.offshoot(1)),
        global_p=global_p,
        gross_vitells_p=gross_vitells(q0.max(), excursions, sum(n > 1 for n in shape)),
        caveat=misfit_caveat(deviances[best].item(), toy_deviances, "even with the signal"),
    )


def _without_empty_bins(search: Search) -> Search:
    """A bin with neither background nor events is as if absent."""
    shares = search.hypotheses.shares.copy()
    shares.data *= search.null.means[shares.indices] > 0
    shares.eliminate_zeros()
    if not shares.nnz:
        raise HepnestError("The signal lies only in bins that have no background and no events.")
    return replace(search, hypotheses=replace(search.hypotheses, shares=shares))


def _fits(discovery: Discovery, signals: Array) -> Any:
    data = discovery.search.data[None]
    return discovery.fitted(data, discovery.estimates(data), signals[None])


def _scan(discovery: Discovery, signals: Array) -> Array:
    q0, found = _fits(discovery, signals)
    return np.array([q0, found.parameters[:, YIELD], found.deviance])


def _on_grid(q0: Array, distinct: Array, shape: tuple[int, ...]) -> Array:
    return np.interp(np.arange(math.prod(shape)), distinct, q0).reshape(shape)


def _toys(discovery: Discovery, distinct: Array, shape: tuple[int, ...], seed: int, index: int) -> tuple[Array, Array]:
    toys = discovery.search.null.draw(_TOYS_IN_BLOCK, stream(seed, "goodness", index))
    q0, _, background = discovery.estimates(toys)
    return background.deviance, characteristics(np.array([_on_grid(each, distinct, shape) for each in q0]))


def _share_above(value: float, of_toys: Array) -> PValue:
    n, n_above = len(of_toys), np.count_nonzero(of_toys >= value - 1e-6)
    if n_above < 3:
        return PValue(log_value=np.log(0.004), method="toys", is_bound=True)  # 95% confidence takes 6.3 of 2,000
    return PValue(log_value=np.log(n_above / n), log_error=np.sqrt(1 / n_above - 1 / n), method="toys")

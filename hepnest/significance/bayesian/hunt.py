"""`hepnest.bayesian_bump_hunt`."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from hepnest.errors import HepnestError, positive_number
from hepnest.evidence.sample import sample
from hepnest.numerics.arrays import Array
from hepnest.numerics.runner import Runner
from hepnest.numerics.streams import offshoot
from hepnest.sampling.weighted import condensed
from hepnest.significance.bayesian.backgrounds import (
    TERMS,
    Backgrounds,
    Families,
    GivenBackground,
    SmoothBackgrounds,
    prior_odds,
)
from hepnest.significance.bayesian.hypothesis import Hypothesis
from hepnest.significance.bayesian.likelihood import fit_caveat
from hepnest.significance.bayesian.priors import SignalPrior
from hepnest.significance.bayesian.result import BackgroundOdds, BayesianHunt
from hepnest.significance.shapes import Signal
from hepnest.significance.spectrum import Spectrum, as_spectrum
from hepnest.storage.resuming import Checkpoint, resuming

MAX_BINS = 5000
_POINTS_KEPT, _POINTS_IN_CURVES, _LIVE_POINTS = 30_000, 3000, 300


class _Evidence(NamedTuple):
    log_z: float
    error: float
    shares: Array  # of the models
    points: Array
    weights: Array
    curves: Array  # the mean background and signal
    n_calls: int
    caveat: str


def bayesian_bump_hunt(
    observed: Any,
    background: Any = None,
    *,
    edges: Any = None,
    background_error: Any = None,
    families: Families = None,
    sqrt_s: float = 13_000,
    signal: Signal = "gaussian",
    masses: Any = None,
    width: Any = None,
    relative_width: Any = None,
    signal_yield: Any = None,
    term_scale: float = 10.0,
    atol: float = 0.03,
    seed: int | None = None,
    threads: int | None = None,
    progress: bool | None = None,
    checkpoint: Checkpoint = None,
) -> BayesianHunt:
    """The Bayes factor for one resonance, summed over models of the background (Yallup and Handley, arXiv:2211.10391).

    The background is one of `families`, each with several numbers of terms, unless `background` gives it.
    A spectrum's own background is used only with `background=True`, since most were fitted to the same data.
    The priors `masses`, `width` or `relative_width`, and `signal_yield` are each a number, a pair (low, high) or a
    frozen `scipy.stats` distribution. `atol` is the error wanted on ln B. docs/bayesian.md has the defaults.

    >>> hunt = bayesian_bump_hunt("diphotons.csv", width=1.7, masses=(110, 150))
    >>> hunt.log_bayes_factor, hunt.mass, hunt.signal_yield, hunt.models
    """
    (seed, runner), atol = resuming(checkpoint, seed, Runner(threads, progress)), positive_number("atol", atol)
    spectrum = _spectrum(observed, background, edges, background_error, families)
    backgrounds: Backgrounds
    if spectrum.background is None:
        odds, term_scale = prior_odds(spectrum, families, sqrt_s), positive_number("term_scale", term_scale)
        backgrounds = SmoothBackgrounds.of(spectrum, list(odds), sqrt_s, term_scale)
        priors = {"background": f"term k is normal, with a width of {term_scale:g} / k² in ln(counts)"}
    else:
        odds, backgrounds, priors = {"as given": 1.0}, GivenBackground(spectrum, spectrum.background), {}
    edges = spectrum.finite_edges("A Bayesian bump hunt")
    if len(edges) == 2 and masses is None and width is None and relative_width is None:  # a count holds all the signal
        masses, width = edges.mean(), 1e-6 * np.ptp(edges)
    signals = SignalPrior(signal, edges, backgrounds.reference, masses, width, relative_width, signal_yield)

    null = Hypothesis(spectrum, np.array(list(odds.values())), backgrounds)
    without, found = (
        _evidence(hypothesis, atol / math.sqrt(2), offshoot(seed, k), runner, checkpoint and f"{checkpoint}.{k}")
        for k, hypothesis in enumerate([null, null.with_signal(signals, runner)])
    )
    log_b = found.log_z - without.log_z
    overall = without.shares + (found.shares - without.shares) * (1 + math.tanh(log_b / 2)) / 2
    rows = np.transpose([null.odds, overall, without.shares, found.shares]).tolist()
    models = {name: BackgroundOdds(*row) for name, row in zip(odds, rows, strict=True)}
    caveat = fit_caveat(spectrum, found.curves.sum(axis=0), seed)
    if not caveat and log_b >= 1 and spectrum.background is None:
        caveat = _stand_in_caveat(models, *found.curves)
    return BayesianHunt(
        log_bayes_factor=log_b,
        log_bayes_factor_error=math.hypot(found.error, without.error),
        models=models,
        priors=signals.descriptions | priors,
        points=found.points,
        weights=found.weights,
        spectrum=spectrum,
        background=found.curves[0],
        signal=found.curves[1],
        caveat=caveat or found.caveat or without.caveat,
        n_calls=found.n_calls + without.n_calls,
        seed=seed,
    )


def _spectrum(observed: Any, background: Any, edges: Any, background_error: Any, families: Any) -> Spectrum:
    if background is not None and background is not False and families is not None:
        raise HepnestError("Give a background that is known, or families for one that is not, but not both.")
    own = None if background is True else False if background is None else background
    spectrum = as_spectrum(observed, own, edges, background_error)
    if background is True and spectrum.background is None:
        raise HepnestError("The spectrum has no background of its own. Give one, or leave it to be fitted.")
    if spectrum.observed.size > MAX_BINS:
        raise HepnestError(f"A Bayesian bump hunt takes {MAX_BINS:,} bins, not {spectrum.observed.size:,}. Merge some.")
    if spectrum.edges is None and spectrum.background is not None:
        return replace(spectrum, edges=np.arange(len(spectrum.observed) + 1.0), label="Bin")
    return spectrum


def _evidence(hypothesis: Hypothesis, atol: float, seed: int, runner: Runner, checkpoint: Checkpoint) -> _Evidence:
    n_bins, n_models = len(hypothesis.spectrum.observed), len(hypothesis.odds)
    if hypothesis.n_dim:
        options: dict[str, Any] = {"seed": seed, "threads": runner.threads, "progress": runner.shows_progress}
        options |= {
            "n_live": _LIVE_POINTS if hypothesis.signals else 100,
            "atol": atol,
            "cost": 1e-8 * (n_bins + 50) * (n_models + 3),
        }
        run = sample(hypothesis, hypothesis.n_dim, vectorized=True, checkpoint=checkpoint, **options)
        rows, weights = condensed(run.weights, _POINTS_KEPT)
        cube, log_z, error, n_calls, caveat = run.points[rows], run.log_z, run.log_z_error, run.n_calls, run.caveat
    else:
        cube, weights, error, n_calls, caveat = np.empty((1, 0)), np.ones(1), 0.0, 1, ""
        log_z = float(hypothesis(cube)[0])
    found = [(terms.parameters, terms.log_values.T) for terms in hypothesis.terms(cube)]
    points, log_values = map(np.concatenate, zip(*found, strict=True))
    rows, few = condensed(weights, _POINTS_IN_CURVES)
    shares, curves = weights @ softmax(log_values, axis=1), hypothesis.mean_curves(cube[rows], few)
    return _Evidence(log_z, error, shares, points, weights, curves, n_calls, caveat.partition(": ")[2])


def _stand_in_caveat(models: dict[str, BackgroundOdds], background: Array, signal: Array) -> str:
    if np.mean(signal > background) > 0.5:
        return "the signal is above the background in most bins, so it may stand in for it: allow only narrower widths"
    longest = [f"{family}{terms[-1]}" for family, terms in TERMS.items() if f"{family}{terms[-1] + 1}" not in models]
    if len(models) == 1 or sum(models[name].with_signal for name in longest if name in models) < 0.8:
        return ""
    return "the background wants all the terms that it has, so the signal may stand in for more: add some to families"

"""Telling whether a likelihood is the same as before, by its values at a few points."""

import numpy as np

from hepnest.errors import HepnestError
from hepnest.numerics.arrays import Array, fit_in_float32
from hepnest.numerics.streams import stream
from hepnest.sampling.likelihood import Likelihood
from hepnest.sampling.record import Record
from hepnest.sampling.weighted import Weighted

N_WITNESSES = 8
_N_SPREAD, _LAST = 200, 1000


def fingerprint(likelihood: Likelihood) -> Array:
    """The parameters and log L at fixed points of the cube."""
    cube = stream(0, "fingerprint").random((N_WITNESSES, likelihood.prior.n_dim))
    parameters, log_l = likelihood.prior.transform(cube), likelihood(cube)
    check_repeatable(likelihood, Weighted.even(cube, log_l))
    return np.column_stack([parameters, log_l])


def is_same_problem(first: Array, second: Array) -> bool:
    """Of two fingerprints."""
    if first.shape != second.shape:
        return False
    return np.allclose(first[:, :-1], second[:, :-1], rtol=1e-9, atol=0) and bool(
        _same(first[:, -1], second[:, -1]).all()
    )


def confirms(likelihood: Likelihood, record: Record) -> bool:
    """At points throughout the posterior, or the last live points if it is unfinished: a new cut may spare the peak."""
    assert record.states is not None
    n = len(record.log_l)
    first = min(int(np.searchsorted(record.posterior_weights.cumsum(), 1e-3)), max(n - _LAST, 0))
    rows = np.unique(np.linspace(first, n - 1, _N_SPREAD).astype(int))
    return bool(_same(likelihood(record.states[rows]), record.log_l[rows]).all())


def check_repeatable(likelihood: Likelihood, witnesses: Weighted) -> None:
    """In two batches, which also exposes a vectorised function that mixes its rows."""
    again = np.concatenate([likelihood(half) for half in np.array_split(witnesses.states, 2) if len(half)])
    if not (same := _same(again, witnesses.log_l)).all():
        row = same.argmin()
        point = likelihood.prior.transform(witnesses.states)[row].tolist()
        raise HepnestError(
            f"The log-likelihood differs between two calls at {point}: {witnesses.log_l[row]}, then {again[row]}. "
            "It and the prior must depend on the point alone. Fix any random seed inside them, and if they are "
            "vectorized, write p[:, 0] and sum(axis=1), not p[0] and sum()."
        )


def _same(first: Array, second: Array) -> Array:
    """To well within the error of log Z, or to rounding, which for a batch may differ from that of its rows."""
    return np.isclose(first, second, rtol=1e-6 if fit_in_float32(first) else 1e-13, atol=3e-4)

"""A lifetime from a detector that can be simulated but has no likelihood: approximate Bayesian computation."""

import numpy as np
from scipy import stats

from hepnest import inference

N_DECAYS = 12


def detector(parameters, noise):
    """The mean of the measured decay times, which are smeared and saturate. All randomness comes in through `noise`."""
    times = parameters[:, :1] * noise[:, :N_DECAYS] + 0.2 * noise[:, N_DECAYS:]
    return (6 * np.tanh(times / 6)).mean(axis=1)


result = inference.abc(
    detector,
    {"lifetime": stats.loguniform(0.1, 10)},
    observed=1.4,
    noise=[stats.expon()] * N_DECAYS + [stats.norm()] * N_DECAYS,
    tolerance=1e-5,
    vectorized=True,
    n_live=500,
    seed=1,
)
print(result)
for tolerance in (1, 0.1, 1e-5):
    low, high = result.at(tolerance).central_interval("lifetime")
    print(f"Within {tolerance:g}, the lifetime is between {low:.2f} and {high:.2f} at 68%")
print(f"Rejection would have taken {result.n_eff / np.exp(result.log_z):.1e} simulations")
result.plot("lifetime", output="simulator.png")

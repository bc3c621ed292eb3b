"""The sampler on its own: does a counting experiment favour a signal?"""

from scipy import stats

import hepnest

OBSERVED = 21
priors = {"signal": stats.uniform(0, 30), "background": stats.gamma(100, scale=0.1)}

with_signal = hepnest.sample(lambda x: stats.poisson.logpmf(OBSERVED, x.sum(axis=1)), priors, vectorized=True)
without = hepnest.sample(lambda x: stats.poisson.logpmf(OBSERVED, x[:, 0]), [priors["background"]], vectorized=True)

low, high = with_signal.central_interval("signal")
print(with_signal, without, sep="\n")
print(f"log Bayes factor = {with_signal.log_z - without.log_z:.2f}")
print(f"signal = {with_signal.marginal_mode('signal'):.1f}, and between {low:.1f} and {high:.1f} at 68%")
with_signal.plot_corner(output="evidence.png")

"""Pulls of the Bayesian bump hunt's ln B against quadrature: python validation/bayesian.py [N_SEEDS]"""

import sys
import time
from pathlib import Path

import numpy as np

import hepnest

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from bayesian_problems import known_background, unknown_background

n_seeds = int(sys.argv[1]) if len(sys.argv) > 1 else 50
problems = {
    "known background, default priors": known_background(),
    "four models, 100 events": unknown_background(100),
    "four models, 10⁷ events": unknown_background(1e7),
}
for name, problem in problems.items():
    start = time.process_time()
    hunts = [hepnest.bayesian_bump_hunt(problem.observed, seed=k, threads=1, **problem.options) for k in range(n_seeds)]
    values, errors = np.transpose([(hunt.log_bayes_factor, hunt.log_bayes_factor_error) for hunt in hunts])
    pulls = (values - problem.log_b) / errors
    print(
        f"{name}: ln B = {problem.log_b:.4f} ± {errors.mean():.4f}, pulls {pulls.mean():+.2f} ± {pulls.std():.2f}, "
        f"{sum(bool(hunt.caveat) for hunt in hunts)} cautions, {(time.process_time() - start) / n_seeds:.2f} s a run"
    )

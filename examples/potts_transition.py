"""A first-order transition from one run: the Potts model with ten colours."""

import numpy as np

from hepnest import lattice

z = lattice.partition_function(lattice.Potts(shape=(12, 12), q=10), beta_max=1.6, atol=0.2)
peak = z.transition()
print(z, peak, sep="\n")
for beta in (1.3, peak.beta, 1.5):
    print(f"β = {beta:.4f}: ln Z = {z.log_z(beta):.2f} ± {z.log_z_error(beta):.2f}, |m| = {z.magnetisation(beta):.3f}")

print("Spins six sites apart agree:", z.expectation(lambda s: np.mean(s == np.roll(s, 6, axis=0)), beta=1.5))
z.plot("potts.png")

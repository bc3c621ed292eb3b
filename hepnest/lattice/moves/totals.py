"""The columns of the statistics that moves add up, for each walker."""

# Summed over updates: the slack, and how often it was 0 (for spins) or a step was taken.
SLACK, HITS = 0, 1
# Summed over measurements of the order parameter m: 1, |m|, m² and m⁴.
MEASUREMENTS, ABSOLUTE, SQUARE, FOURTH = 2, 3, 4, 5
N_SHARED = 6

# Fields also sum two *balances*, slack × div(p v)/p − v·∇h, for the prior p and the height h. Integration by parts
# shows that their means are 0. The vector field v is ∇h in the first, and the scalar field itself in the second.
BALANCE, VIRIAL = N_SHARED, N_SHARED + 1
N_FIELD_COLUMNS = VIRIAL + 1

# Spins instead count the proposals that would raise, or lower, the height by 1 to 4.
N_CHANGES = 4
RISES, FALLS = N_SHARED, N_SHARED + N_CHANGES
N_SPIN_COLUMNS = FALLS + N_CHANGES

SWEEPS_PER_MEASUREMENT = 8

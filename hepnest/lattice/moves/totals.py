"""The columns of the statistics that moves add up, for each walker."""

# Summed over updates: the slack, and how often it was 0 (for spins) or a step was taken.
SLACK, HITS = 0, 1
# Summed over measurements of the order parameter m: 1, |m|, m² and m⁴.
MEASUREMENTS, ABSOLUTE, SQUARE, FOURTH = 2, 3, 4, 5
N_COLUMNS = 6

# Spins also count the proposals that would raise, or lower, the height by 1 to 4.
N_CHANGES = 4
RISES, FALLS = N_COLUMNS, N_COLUMNS + N_CHANGES
N_SPIN_COLUMNS = FALLS + N_CHANGES

SWEEPS_PER_MEASUREMENT = 8

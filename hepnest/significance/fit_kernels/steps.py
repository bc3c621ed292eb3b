"""One turn of many fits: Fisher scoring, with a secant correction, damping, and repairs of failed steps."""

import math

from hepnest.numerics.arrays import Array, Floats2, Floats3, Ints1
from hepnest.numerics.jit import inline, kernel, subroutine
from hepnest.significance.fit_kernels.moves import correct, descend, lift
from hepnest.significance.fit_kernels.score import FLOOR, row_deviance, score, weigh, weigh_squares

# What a fit remembers: its best deviance, that of a while ago, its best sum of squares, the share of a full step that
# it takes, the gain that its last step promised, how often it has mended that, and which parameter scales the counts.
DEVIANCE, EARLIER, MISFIT, REACH, PROMISED, MENDED, SCALE, N_MARKS = range(8)

_TOLERANCE = 1e-9  # on the deviance
_PATIENCE = 50  # turns between checks on a fit that creeps toward an optimum at infinity


@inline
def _copy(source: Array, target: Array) -> None:
    for i in range(len(source)):
        target[i] = source[i]


@inline
def _touches_zero(means: Array) -> bool:
    n_low = 0
    for mean in means:
        n_low += 0 < mean < FLOOR
    return n_low > 0


@subroutine
def _find_scale(parameters: Array, means: Array, slopes: Array, free: Array) -> int:
    """A factor in front of most counts, or -1. It moves in its logarithm, which can save a thousand turns."""
    for k in free:
        n_scaled = 0
        for i in range(len(means)):
            n_scaled += abs(parameters[k] * slopes[k, i] - means[i]) < 1e-3 * means[i]
        if n_scaled > max(len(means) / 2, 2):
            return k
    return -1


@subroutine
def _step(
    origin: Array, gradient: Array, matrix: Array, reach: float, scale: int,
    bounds: Array, free: Array, work: Array, trial: Array,
) -> float:  # fmt: skip
    before = origin[scale]
    _copy(origin, trial)
    gain = descend(gradient, matrix, reach, bounds, free, work, trial)
    if scale >= 0 and before != 0 and trial[scale] != before:
        trial[scale] = min(max(before * math.exp(trial[scale] / before - 1), bounds[scale, 0]), bounds[scale, 1])
    return gain


@subroutine
def _accept(
    trial: Array, best: Array, gradient: Array, matrix: Array, new: Array, scale: int, free: Array, step: Array
) -> None:
    """Take over the new matrix and gradient, and leave the changes in `step` and in place of the new gradient."""
    for p, k in enumerate(free):
        step[p] = trial[k] - best[k]
        if k == scale and trial[k] * best[k] > 0:
            step[p] = trial[k] * math.log(trial[k] / best[k])
            gradient[p] *= best[k] / trial[k]
        gradient[p], new[-2, p], best[k] = new[-2, p], new[-2, p] - gradient[p], trial[k]
        _copy(new[p, : p + 1], matrix[p])


@kernel
def advance(
    turn: int, rows: Ints1, trials: Floats2, all_means: Floats2, all_slopes: Floats3,
    all_data: Floats2, n_counts: int, bounds: Floats2, free: Ints1,
    best: Floats2, best_means: Floats2, marks: Floats2, gradients: Floats2, matrices: Floats3,
    work: Floats2, new: Floats2, columns: Floats2, used: Ints1,
) -> int:  # fmt: skip
    """Judge the trials. The unfinished rows and their next trials move to the front, and their number is returned."""
    n_left = 0
    for asked in range(len(rows)):
        row, trial, means, slopes = rows[asked], trials[n_left], all_means[asked], all_slopes[asked]
        data, mark, gradient, matrix = all_data[row], marks[row], gradients[row], matrices[row]
        _copy(trials[asked], trial)
        if turn == 0:
            mark[DEVIANCE], mark[EARLIER], mark[MISFIT], mark[REACH] = math.inf, math.inf, math.inf, 1.0
            mark[SCALE] = _find_scale(trial, means[:n_counts], slopes, free)
        deviance, misfit, scale = row_deviance(data, means, n_counts), 0.0, int(mark[SCALE])
        better, mended, gain = deviance < mark[DEVIANCE], False, math.inf
        if mark[DEVIANCE] == math.inf and (turn > 0 or deviance == math.inf):
            misfit = weigh_squares(data, means, n_counts, columns[0], columns[1])
            better = misfit < mark[MISFIT] and deviance <= math.inf
        if better and deviance < math.inf:
            weigh(data, means, n_counts, columns[0], columns[1])
        better = better and score(slopes, free, columns, used, new[-2], new)

        if better:
            _accept(trial, best[row], gradient, matrix, new, scale, free, new[-1])
            _copy(means, best_means[row])
            if turn > 2 and mark[DEVIANCE] - deviance < 1 and not mark[MENDED]:
                correct(matrix, new[-1], new[-2], work[-1])
            # A step that overshoots and is mended back to about its start would otherwise be repeated without end.
            is_poor = mark[DEVIANCE] - deviance < 0.2 * mark[PROMISED]
            mark[REACH] = mark[REACH] / 2 if is_poor else min(2 * mark[REACH], 1.0)
            # Against a wall, each step promises a gain that lies beyond it.
            is_at_wall = mark[MENDED] > 0 and mark[DEVIANCE] - deviance < _TOLERANCE and _touches_zero(means[:n_counts])
            mark[DEVIANCE], mark[MISFIT] = deviance, misfit
            if is_at_wall:
                continue
        elif turn == 0:
            mark[DEVIANCE] = math.nan
            continue
        elif mark[MENDED] < 3 and mark[DEVIANCE] + 1e-6 < deviance < math.inf:
            # A straight step leaves a curved valley. From there, aim again for the means that it was meant to reach.
            for i in range(len(data)):
                columns[2, i] = best_means[row, i] + mark[REACH] * (data[i] - best_means[row, i])
            weigh(columns[2], means, n_counts, columns[0], columns[1])
            if score(slopes, free, columns, used, new[-2], new):
                regained = _step(trial, new[-2], new, 1.0, scale, bounds, free, work, trial)
                mended = 2 * regained > deviance - mark[DEVIANCE]
        elif mark[MENDED] < 6 and mark[DEVIANCE] < deviance == math.inf:
            mended = lift(best_means[row, :n_counts], means, slopes, matrix, bounds, free, work, trial)

        if mended:
            mark[MENDED] += 1
        else:
            mark[MENDED], mark[REACH] = 0, mark[REACH] / (1 if better else 3)
            gain = _step(best[row], gradient, matrix, mark[REACH], scale, bounds, free, work, trial)
            if better and gain < _TOLERANCE and mark[REACH] < 1:
                mark[REACH] = 1.0
                gain = _step(best[row], gradient, matrix, 1.0, scale, bounds, free, work, trial)
            mark[PROMISED] = gain
        if turn % _PATIENCE == 0:
            if turn > _PATIENCE and mark[EARLIER] - mark[DEVIANCE] < 1e-6 * (turn / _PATIENCE) ** 2:
                continue
            mark[EARLIER] = mark[DEVIANCE]
        if not gain < _TOLERANCE:
            rows[n_left] = row
            n_left += 1
    return n_left

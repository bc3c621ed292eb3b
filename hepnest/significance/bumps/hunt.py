"""`hepnest.bump_hunt`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hepnest.errors import HepnestError
from hepnest.significance.backgrounds import Background, uses_template
from hepnest.significance.bumps.channel import Channel, of_channel
from hepnest.significance.bumps.result import Bump, BumpHunt
from hepnest.significance.bumps.statistic import BumpStatistic
from hepnest.significance.job import Job
from hepnest.significance.search import spectrum_to_fit
from hepnest.storage.resuming import Checkpoint


def bump_hunt(
    observed: Any,
    background: Any = None,
    widths: Any = None,
    rtol: float = 0.1,
    *,
    edges: Any = None,
    masses: Sequence[float] | None = None,
    width_step: Any = 1,
    scan_step: Any = 1,
    deficit: bool = False,
    sideband: bool = False,
    sideband_width: Any = 0,
    fit: str | Callable[..., Any] | Mapping[str, Any] | None = None,
    start: Any = None,
    sqrt_s: float = 13_000,
    background_error: Any = None,
    systematics: Any = (),
    seed: int | None = None,
    threads: int | None = None,
    progress: bool | None = None,
    executor: Any = None,
    checkpoint: Checkpoint = None,
) -> BumpHunt:
    """The window of bins that is least probable under the background, and the chance of one like it anywhere.

    observed          counts in one or two dimensions, a histogram, `Unbinned` values, a `Spectrum` or a file
    widths            the fewest and most bins in a window; by default from 2 to half of them
    masses            the range to scan, if not all
    scan_step         from one window to the next: bins, or "half" or "full" of its width
    deficit           look for too few events
    sideband          scale the background to the counts outside each window; `sideband_width` bins at each end stay so
    fit               "normalisation", "dijet", "diphoton" or "exponential" (with a number of terms, as in "dijet5"),
                      or a function f(mass, *parameters) with its `start`. Each pseudo-experiment is refitted
    background_error  absolute, and independent from bin to bin
    systematics       relative shifts of the background at 1σ, each a number or one for each bin

    For several channels, `observed` is a dict. So may be the background, its errors, the edges and the fit.
    """
    job = Job.of(rtol, seed, threads, progress, executor, checkpoint)
    scan = {"widths": widths, "width_step": width_step, "scan_step": scan_step, "masses": masses}
    scan |= {"deficit": deficit, "sideband": sideband, "sideband_width": sideband_width}
    inputs = {"observed": observed, "background": background, "edges": edges, "background_error": background_error}
    inputs |= {"fit": fit, "start": start, "systematics": systematics}
    channels = {}
    for name in observed if isinstance(observed, Mapping) else [None]:
        try:
            channels[name] = _channel(scan, sqrt_s, **{key: of_channel(key, inputs[key], name) for key in inputs})
        except HepnestError as error:
            if name is None:
                raise
            raise HepnestError(f"In the channel '{name}': {error}") from error
    _check_comparable(list(channels.values()))
    statistic = BumpStatistic(tuple(channels.values()))
    value = float(statistic(statistic.data[None])[0])
    local_p, first = statistic.local_p(value), statistic.channels[0]
    if len(channels) == 1 and first.is_fixed and first.windows.n_windows == 1:
        global_p = replace(local_p, method="exact")
    else:
        global_p = statistic.global_p(value, job)
    bumps = {name: Bump.of(channel, job.offshoot(k)) for k, (name, channel) in enumerate(channels.items())}
    return BumpHunt(bumps, value, local_p, global_p, job.seed)


def _channel(
    scan: dict[str, Any], sqrt_s: float, observed: Any, background: Any, edges: Any, background_error: Any,
    fit: Any, start: Any, systematics: Any,
) -> Channel:  # fmt: skip
    if scan["sideband"] and fit is not None and not uses_template(fit):
        raise HepnestError("A fitted curve is already scaled to the data, so give fit or sideband, but not both.")
    fit = "normalisation" if scan["sideband"] else "none" if fit is None else fit
    spectrum = spectrum_to_fit(observed, background, edges, background_error, fit)
    return Channel.of(
        spectrum, Background.of(spectrum, fit, start=start, sqrt_s=sqrt_s, systematics=systematics), **scan
    )


def _check_comparable(channels: list[Channel]) -> None:
    if not channels:
        raise HepnestError("observed has no channels.")
    kinds = {np.shape(c.spectrum.observed) if c.spectrum.edges is None else c.spectrum.observed.ndim for c in channels}
    if len(kinds) > 1:
        raise HepnestError(
            "Windows are compared between channels, so all need edges on the same axes, or the same bins."
        )

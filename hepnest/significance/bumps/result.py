"""What a bump hunt found."""

import os
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from hepnest.errors import HepnestError, finite_number
from hepnest.numerics.arrays import Array
from hepnest.numerics.streams import stream
from hepnest.significance.backgrounds import FROM_FIT
from hepnest.significance.bumps.channel import Channel, of_channel
from hepnest.significance.bumps.injection import Injection, inject
from hepnest.significance.bumps.statistic import BumpStatistic, masses_of
from hepnest.significance.fitting import deviance
from hepnest.significance.goodness import misfit_caveat
from hepnest.significance.hypotheses import signal_yields
from hepnest.significance.job import Job
from hepnest.significance.poisson import signed_sigmas
from hepnest.significance.results import PValue, for_json
from hepnest.storage.resuming import Checkpoint

_GOODNESS_TOYS = 200


@dataclass(frozen=True, repr=False)
class Bump:
    """A channel's least probable window, as (first bin, last bin + 1), or a pair of those. None if there is none."""

    window: Any
    mass_range: Any
    n_observed: float
    n_background: float
    local_p: PValue
    background: Array  # in each bin, after any fit
    caveat: str
    channel: Channel = field(compare=False)

    @classmethod
    def of(cls, channel: Channel, job: Job) -> Bump:
        spectrum, data = channel.spectrum, channel.data[None]
        (surprise,), windows, ((count, mean),) = channel.scan(data)
        bins = windows[0, -spectrum.observed.ndim :]
        window = _nested(bins) if surprise else None
        masses = _nested(masses_of(channel, windows)[0]) if surprise and spectrum.edges is not None else None
        background = channel.backgrounds(data).reshape(spectrum.observed.shape)
        caveat = _caveat(channel, bins, stream(job.seed, "goodness"))
        return cls(
            window, masses, float(count), float(mean), PValue.exact(-surprise, "local"), background, caveat, channel
        )

    @property
    def significances(self) -> Array:
        """Of each bin alone: negative for a deficit, and 0 where p is over a half."""
        dispersions = self.channel.dispersions.reshape(self.background.shape)
        return signed_sigmas(self.channel.spectrum.observed, self.background, dispersions)

    def as_dict(self) -> dict[str, Any]:
        names = ("window", "mass_range", "n_observed", "n_background")
        return {name: for_json(getattr(self, name)) for name in names} | {"local_p": self.local_p.as_dict()}

    def __repr__(self) -> str:
        kind = "Excess" if self.channel.windows.sign > 0 else "Deficit"
        if self.window is None:
            return f"No window has any {kind.lower()}"
        spans = [f"{a} to {b - 1}" if b > a + 1 else f"{a}" for a, b in np.reshape(self.window, (-1, 2))]
        place = f"bin {spans[0]}" if len(spans) == 1 and spans[0].isdigit() else f"bins {' × '.join(spans)}"
        if self.mass_range:
            masses = " × ".join(f"{low:g} to {high:g}" for low, high in np.reshape(self.mass_range, (-1, 2)))
            place = f"{masses} ({place})"
        return f"{kind} in {place}: {self.n_observed:.0f} events, against {self.n_background:.6g}"


@dataclass(frozen=True, repr=False)
class BumpHunt:
    """With several channels, `window` and `mass_range` are dicts, and `local_p` is Fisher's combination."""

    channels: dict[Any, Bump]
    statistic: float  # −ln of the local p, summed over channels
    local_p: PValue
    global_p: PValue
    seed: int

    @property
    def window(self) -> Any:
        return self._by_channel("window")

    @property
    def mass_range(self) -> Any:
        return self._by_channel("mass_range")

    @property
    def background(self) -> Any:
        return self._by_channel("background")

    @property
    def caveat(self) -> str:
        caveats = [self.global_p.caveat, *(_titled(name, b.caveat) for name, b in self.channels.items() if b.caveat)]
        return "; ".join(filter(None, caveats))

    def inject(
        self,
        signal: Any = None,
        sigma: float = 5.0,
        *,
        rtol: float = 0.1,
        seed: int | None = None,
        threads: int | None = None,
        progress: bool | None = None,
        executor: Any = None,
        checkpoint: Checkpoint = None,
    ) -> Injection:
        """The expected global significance of a signal against its strength. By default it is the spectrum's own."""
        signals = []
        for name, bump in self.channels.items():
            spectrum = bump.channel.spectrum
            if (given := spectrum.signal if signal is None else of_channel("signal", signal, name)) is None:
                raise HepnestError("Give the signal to inject: its events in each bin.")
            signals.append(signal_yields(given, spectrum))
        statistic = BumpStatistic(tuple(bump.channel for bump in self.channels.values()))
        job = Job.of(rtol, self.seed if seed is None else seed, threads, progress, executor, checkpoint)
        return inject(statistic, signals, finite_number("sigma", sigma), job)

    def plot(self, output: str | os.PathLike | None = None) -> Any:
        """Each spectrum with its window and the significance of its bins, and the statistic's tail."""
        from hepnest.plot.significance import draw_spectrum, draw_tail, panels
        from hepnest.storage.pictures import picture_writer

        curve, n = self.global_p.curve, len(self.channels) + bool(self.global_p.curve)
        with picture_writer(output) as write:
            figure, pictures = panels(min(n, 3), -(-n // 3))
            for panel, (name, bump) in zip(pictures, self.channels.items(), strict=False):
                draw_spectrum(panel, _binned(bump), _titled(name, f"Local {bump.local_p}"))
            if curve:
                draw_tail(pictures[n - 1], curve, self.statistic, "−ln(local p)", f"Global {self.global_p}")
            return write(figure)

    def plot_windows(self, output: str | os.PathLike | None = None) -> Any:
        """The least probable window of each width."""
        from hepnest.plot.significance import draw_windows, panels
        from hepnest.storage.pictures import picture_writer

        with picture_writer(output) as write:
            figure, pictures = panels(len(self.channels))
            for panel, (name, bump) in zip(pictures, self.channels.items(), strict=True):
                channel, (row, axis) = bump.channel, bump.channel.windows.axes
                if channel.spectrum.observed.ndim != 1:
                    raise HepnestError("plot_windows needs a spectrum of one dimension.")
                widths = (replace(channel.windows, axes=(row, axis.only(width))) for width in axis.widths)
                found = [channel.scan(channel.data[None], windows) for windows in widths]
                bins = np.array([each.windows[0, 1] for each in found])
                log_p = -np.concatenate([each.surprises for each in found])
                draw_windows(panel, _binned(bump), bins, log_p, _titled(name, "The best window of each width"))
            return write(figure)

    def as_dict(self) -> dict[str, Any]:
        bumps = {name: bump.as_dict() for name, bump in self.channels.items()}
        places = {key: {name: bump[key] for name, bump in bumps.items()} for key in ("window", "mass_range")}
        found = bumps.get(None) or places | {"channels": bumps}
        p_values = {"local_p": self.local_p.as_dict(), "global_p": self.global_p.as_dict()}
        return (
            found
            | p_values
            | {"statistic": self.statistic, "toys": self._toys, "caveat": self.caveat, "seed": self.seed}
        )

    def __repr__(self) -> str:
        lines = [_titled(name, repr(bump)) for name, bump in self.channels.items()]
        if not self.statistic and len(lines) > 1:
            lines.append("The channels' windows do not overlap")
        lines += [f"Local  {self.local_p}", f"Global {replace(self.global_p, caveat=self.caveat)!r}"]
        return "\n".join([*lines, f"Toys come from {self._toys}"])

    @property
    def _toys(self) -> str:
        channels = [bump.channel for bump in self.channels.values()]
        sources = (c.background.source_of_toys if c.is_fixed or c.background.is_fitted else FROM_FIT for c in channels)
        return "; ".join(dict.fromkeys(sources))

    def _by_channel(self, attribute: str) -> Any:
        values = {name: getattr(bump, attribute) for name, bump in self.channels.items()}
        return values.get(None, values)


def _caveat(channel: Channel, window: Array, rng: np.random.Generator) -> str:
    """Whether the background fails away from the window too."""
    is_away = np.ones(channel.spectrum.observed.shape, bool)
    is_away[tuple(slice(max(2 * first - end, 0), 2 * end - first) for first, end in window)] = False
    bins, states = np.flatnonzero(is_away), np.vstack([channel.data, channel.null.draw(_GOODNESS_TOYS, rng)])
    dispersions = channel.dispersions[bins]
    means = channel.backgrounds(states)[:, bins] + dispersions  # a measured background may be 0
    misfits = deviance(states[:, bins, None], means[..., None], 1) @ (1 / (1 + dispersions))
    return misfit_caveat(misfits[0], misfits[1:], "away from the window")


def _binned(bump: Bump) -> Any:
    from hepnest.plot.significance import Binned

    spectrum = bump.channel.spectrum
    shown = spectrum.observed, bump.background, bump.significances, spectrum.label
    return Binned.of(spectrum.edges, *shown, window=bump.window)


def _nested(limits: Array) -> Any:
    pairs = tuple(tuple(pair) for pair in limits.tolist())
    return pairs if len(pairs) > 1 else pairs[0]


def _titled(channel: Any, text: str) -> str:
    return text if channel is None else f"{channel}: {text}"

"""What generation returns: events in memory, or the name of their file."""

import os
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hepnest.errors import HepnestError
from hepnest.events.histograms import Bins, histogram, plot_events
from hepnest.events.output import event_writer
from hepnest.events.record import CrossSection, EventBatch, RunInfo
from hepnest.numerics.arrays import Array
from hepnest.numerics.runner import Runner


class _Summary:
    run: RunInfo

    @property
    def cross_section(self) -> CrossSection:
        """In pb. For a decay it is the partial width, in GeV."""
        return self.run.cross_section

    @property
    def n_calls(self) -> int:
        return self.cross_section.n_calls

    @property
    def seed(self) -> int:
        return self.cross_section.seed

    @property
    def title(self) -> str:
        process = self.run.setup["process"]
        return process if isinstance(process, str) else " + ".join(process)


@dataclass(frozen=True, repr=False, eq=False)
class Events(EventBatch, _Summary):
    run: RunInfo

    @classmethod
    def of(cls, batch: EventBatch, run: RunInfo) -> Events:
        return cls(**vars(batch), run=run)

    @property
    def named_weights(self) -> dict[str, Array]:
        """Scale and PDF variations, in the units of `weights`."""
        return dict(zip(self.run.weight_names, self.variations.T, strict=False))

    def selected(self, mask: Array) -> Events:
        """The events where a boolean mask holds, as a sample of their own: its σ and weights are scaled to match."""
        if np.shape(mask) != (len(self),) or np.asarray(mask).dtype != bool or not np.any(mask):
            raise HepnestError(f"A selection needs {len(self):,} booleans, of which at least one is true.")
        kept = self[np.asarray(mask)].scaled(float(np.mean(mask)))
        sigma = self.cross_section.reweighted(self.weights, self.weights * mask, self.variations[mask].sum(axis=0))
        run = replace(
            self.run, cross_section=sigma, n_events=len(kept), largest_weight=float(np.abs(kept.weights).max())
        )
        return Events.of(kept, replace(run, setup=run.setup | {"selected": True}))

    def __getitem__(self, rows: slice | Array) -> EventBatch:
        """Events are in random order, so a slice is a sample of the same σ. For a mask, see `selected`."""
        batch = super().__getitem__(rows)
        return Events.of(batch, replace(self.run, n_events=len(batch))) if isinstance(rows, slice) else batch

    def write(self, path: str | os.PathLike, *, threads: int | None = None, progress: bool | None = None) -> None:
        """The suffix picks the format: .lhe, .lhe.gz, .root, .hepmc or .hepmc.gz."""
        with event_writer(path, self.run.has_colour_flows, Runner(threads, progress)) as write:
            write(self.run, [self])

    def histogram(
        self,
        observable: str,
        bins: Bins = 40,
        range: tuple[float, float] | None = None,
        *,
        luminosity: float | None = None,
        weight: str | None = None,
    ) -> Any:
        """A `hist.Hist` in pb per unit or, given a luminosity in fb⁻¹, in events per unit. `weight` names a variation.

        Each particle that a name matches makes an entry. The flow bins are not divided by a width.
        """
        return histogram(self, observable, bins, range, luminosity, weight)

    def plot(self, observable: str, **options: Any) -> Any:
        """See `hepnest.plot_events`."""
        return plot_events(self, observable, **options)

    def __repr__(self) -> str:
        return f"Events({len(self):,} of '{self.title}', {self.cross_section!r})"


@dataclass(frozen=True, repr=False)
class EventFile(_Summary):
    """Events that went straight to a file."""

    path: str | os.PathLike
    run: RunInfo

    def __len__(self) -> int:
        return self.run.n_events

    def __repr__(self) -> str:
        return f"EventFile('{self.path}', {len(self):,} of '{self.title}', {self.cross_section!r})"

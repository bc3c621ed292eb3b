"""ROOT files with the trees and branch names of CMS's NanoAOD."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from hepnest.errors import HepnestError
from hepnest.events.record import EventBatch, RunInfo, weight_kind
from hepnest.events.run_text import run_from_text, run_text
from hepnest.numerics.arrays import Array
from hepnest.numerics.runner import Runner

_EVENTS_READ_AT_ONCE = 100_000


def write_root(path: Path, run: RunInfo, batches: Iterable[EventBatch], runner: Runner) -> None:
    import uproot

    n_events, total, total_squares = 0, 0.0, 0.0
    compression = uproot.ZLIB(3)
    compression.library = "isal"  # the same format, several times faster
    with (
        path.open("w+b") as stream,  # given a name, uproot would read a colon in it as part of an address
        uproot.recreate(stream, compression=compression) as file,
        runner.results(lambda batch: (batch.weights, _branches(run, batch)), batches) as chunks,
    ):
        for weights, branches in chunks:
            numbers = np.arange(n_events + 1, n_events + len(weights) + 1, dtype=np.uint64)
            _append(file, "Events", {"event": numbers} | branches)
            n_events += len(weights)
            total, total_squares = total + weights.sum(), total_squares + np.square(weights).sum()
        summary = {
            "genEventCount": n_events,
            "genEventSumw": total,
            "genEventSumw2": total_squares,
            "crossSection": run.cross_section.value,
            "crossSectionError": run.cross_section.error,
        }
        _append(file, "Runs", {name: np.array([value]) for name, value in summary.items()})
        file["setup"] = run_text(run)


def _append(file: Any, name: str, branches: dict[str, Any]) -> None:
    if name not in file:  # plain assignment would write an RNTuple
        file.mktree(
            name, {key: a.dtype if isinstance(a, np.ndarray) else a.type.content for key, a in branches.items()}
        )
    file[name].extend(branches)


def _weight_branches(run: RunInfo) -> dict[str, list[int]]:
    """The columns of the named weights, which NanoAOD holds as ratios to the nominal one."""
    branches: dict[str, list[int]] = {}
    for column, name in enumerate(run.weight_names):
        branches.setdefault(f"LHE{weight_kind(name)}Weight", []).append(column)
    return branches


def _branches(run: RunInfo, batch: EventBatch) -> dict[str, Any]:
    n_incoming = len(run.beam_pdg)
    _, px, py, pz = np.moveaxis(batch.momenta, -1, 0)
    pt, is_incoming = np.sqrt(px * px + py * py), np.arange(batch.pdg.shape[1]) < n_incoming
    # A particle along the beam has no finite η. A small pT keeps its pz recoverable.
    pt = np.where(is_incoming, 0.0, np.maximum(pt, 1e-12 * np.abs(pz)))
    particles = {
        "pt": pt,
        "eta": np.arcsinh(np.divide(pz, pt, out=np.zeros_like(pt), where=pt > 0)),
        "phi": np.where(is_incoming, 0.0, np.arctan2(py, px)),
        "mass": batch.masses,
        "incomingpz": np.where(is_incoming, pz, 0.0),
        "pdgId": batch.pdg,
        "status": np.broadcast_to(np.where(is_incoming, -1, 1), pt.shape),
        "spin": batch.helicities,
        "color": batch.colours[..., 0],
        "anticolor": batch.colours[..., 1],
    }
    scalars = {
        "genWeight": batch.weights,
        "LHEWeight_originalXWGTUP": batch.weights,
        "LHE_AlphaS": batch.alpha_s,
        "Generator_weight": batch.weights,
        "Generator_x1": batch.x[:, 0],
        "Generator_x2": batch.x[:, 1],
        "Generator_id1": batch.pdg[:, 0],
        "Generator_id2": batch.pdg[:, 1] * (n_incoming == 2),
        "Generator_scalePDF": batch.mu_f,
        "Generator_scaleR": batch.mu_r,
    }
    ratios = batch.variations / np.where(batch.weights != 0, batch.weights, np.inf)[:, None]
    decayed, products = np.moveaxis(batch.resonances, -1, 0)
    return {
        "LHEPart": _jagged(particles, batch.pdg != 0),
        "LHEResonance": _jagged({"pdgId": decayed, "products": products}, decayed != 0),
        **{name: _narrowed(values) for name, values in scalars.items()},
        **{
            name: _jagged(ratios[:, k], np.ones((len(batch), len(k)), bool))
            for name, k in _weight_branches(run).items()
        },
    }


def _jagged(values: dict[str, Array] | Array, present: Array) -> Any:
    import awkward as ak

    is_record = isinstance(values, dict)
    flat = ak.zip({k: _narrowed(v)[present] for k, v in values.items()}) if is_record else _narrowed(values)[present]  # type: ignore[union-attr, arg-type]
    return ak.unflatten(flat, present.sum(axis=1))


def _narrowed(values: Array) -> Array:
    return values.astype(np.float32 if values.dtype.kind == "f" else np.int32)


class RootReader:
    """For files that hepnest wrote. Their numbers have seven digits."""

    def __init__(self, path: Path) -> None:
        import uproot

        self._path = path
        with path.open("rb") as stream, uproot.open(stream) as file:
            if "setup" not in file or "Events" not in file:
                raise HepnestError("it was not written by hepnest")
            if file.file.fEND > path.stat().st_size:
                raise HepnestError("it is cut short")
            self.run = run_from_text(str(file["setup"]))

    def __iter__(self) -> Iterator[EventBatch]:
        import uproot

        with self._path.open("rb") as stream, uproot.open(stream) as file:
            yield from map(self._batch, file["Events"].iterate(step_size=_EVENTS_READ_AT_ONCE))

    def completed(self, events: EventBatch) -> tuple[EventBatch, RunInfo]:
        return events, self.run

    def _batch(self, arrays: Any) -> EventBatch:
        import awkward as ak

        def column(name: str) -> Array:
            values = arrays[name]
            if values.ndim > 1:
                values = ak.fill_none(ak.pad_none(values, max(int(ak.max(ak.num(values))), 1), clip=True), 0)
            return ak.to_numpy(values).astype(float if "float" in str(arrays[name].type) else int)

        def stacked(*names: str) -> Array:
            return np.stack([column(name) for name in names], axis=-1)

        pt, eta, phi, masses, pz = (column(f"LHEPart_{name}") for name in ("pt", "eta", "phi", "mass", "incomingpz"))
        pz += pt * np.sinh(eta)
        weights, variations = column("genWeight"), np.zeros((len(pt), len(self.run.weight_names)))
        for name, columns in _weight_branches(self.run).items():
            variations[:, columns] = column(name) * weights[:, None]
        return EventBatch(
            momenta=np.stack([np.sqrt(masses**2 + pt**2 + pz**2), pt * np.cos(phi), pt * np.sin(phi), pz], axis=-1),
            pdg=column("LHEPart_pdgId"),
            masses=masses,
            colours=stacked("LHEPart_color", "LHEPart_anticolor"),
            helicities=column("LHEPart_spin").astype(np.int8),
            resonances=stacked("LHEResonance_pdgId", "LHEResonance_products"),
            weights=weights,
            variations=variations,
            x=stacked("Generator_x1", "Generator_x2"),
            mu_r=column("Generator_scaleR"),
            mu_f=column("Generator_scalePDF"),
            alpha_s=column("LHE_AlphaS"),
        )

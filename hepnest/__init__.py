"""Cross sections, events, small p-values and lattice partition functions from nested sampling."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hepnest.amplitudes.matrix_element import MatrixElement as MatrixElement
    from hepnest.beams.pdf import PDF as PDF
    from hepnest.collider.integral import phase_space_integral as phase_space_integral
    from hepnest.collider.process import Process as Process
    from hepnest.collider.reweighting import reweight as reweight
    from hepnest.errors import HepnestError as HepnestError
    from hepnest.events.histograms import plot_events as plot_events
    from hepnest.events.input import merge as merge
    from hepnest.events.input import read_events as read_events
    from hepnest.events.samples import Events as Events
    from hepnest.evidence.merging import merge_runs as merge_runs
    from hepnest.evidence.run import Run as Run
    from hepnest.evidence.sample import sample as sample
    from hepnest.loading import load as load
    from hepnest.phasespace.rambo import Rambo as Rambo
    from hepnest.significance.any_statistic import p_value as p_value
    from hepnest.significance.bayesian.hunt import bayesian_bump_hunt as bayesian_bump_hunt
    from hepnest.significance.binned import Unbinned as Unbinned
    from hepnest.significance.bumps.hunt import bump_hunt as bump_hunt
    from hepnest.significance.histfactory.discovery import workspace_p_value as workspace_p_value
    from hepnest.significance.inputs.reading import read_spectrum as read_spectrum
    from hepnest.significance.limits.expected import expected_significance as expected_significance
    from hepnest.significance.limits.upper import upper_limit as upper_limit
    from hepnest.significance.resonances.search import resonance_search as resonance_search
    from hepnest.significance.shapes import CrystalBall as CrystalBall
    from hepnest.significance.shapes import Template as Template
    from hepnest.significance.spectrum import Spectrum as Spectrum

__version__ = "0.4.0"

# Imported on first use, so that `hepnest --help` does not wait for Numba.
_HOMES = {
    "CrystalBall": "significance.shapes",
    "Events": "events.samples",
    "HepnestError": "errors",
    "MatrixElement": "amplitudes.matrix_element",
    "PDF": "beams.pdf",
    "Process": "collider.process",
    "Rambo": "phasespace.rambo",
    "Run": "evidence.run",
    "Spectrum": "significance.spectrum",
    "Template": "significance.shapes",
    "Unbinned": "significance.binned",
    "expected_significance": "significance.limits.expected",
    "bayesian_bump_hunt": "significance.bayesian.hunt",
    "bump_hunt": "significance.bumps.hunt",
    "load": "loading",
    "merge": "events.input",
    "merge_runs": "evidence.merging",
    "p_value": "significance.any_statistic",
    "phase_space_integral": "collider.integral",
    "plot_events": "events.histograms",
    "read_events": "events.input",
    "read_spectrum": "significance.inputs.reading",
    "resonance_search": "significance.resonances.search",
    "reweight": "collider.reweighting",
    "sample": "evidence.sample",
    "upper_limit": "significance.limits.upper",
    "workspace_p_value": "significance.histfactory.discovery",
}
_SUBPACKAGES = ("inference", "lattice")
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return import_module(f"hepnest.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'hepnest' has no attribute {name!r}")
    return getattr(import_module(f"hepnest.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, *_SUBPACKAGES, "__version__"]

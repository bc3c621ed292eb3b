"""`hepnest.merge_runs`."""

from collections.abc import Iterable

from hepnest.errors import HepnestError
from hepnest.evidence.findings import Discoveries, Findings, Sharpened
from hepnest.evidence.identity import is_same_problem
from hepnest.evidence.run import Run
from hepnest.sampling.record import Record
from hepnest.sampling.weighted import Weighted


def merge_runs(runs: Iterable[Run]) -> Run:
    """Independent runs on one likelihood and prior, as one run with all their live points and draws."""
    runs = list(runs) if isinstance(runs, Iterable) else []
    if not runs or not all(isinstance(run, Run) for run in runs):
        raise HepnestError("merge_runs takes a list of runs, from hepnest.sample or hepnest.load.")
    parts = [run.findings for run in runs]
    first, sources = parts[0], tuple(source for part in parts for source in part.sources)
    for k, part in enumerate(parts):
        if part.origin:
            raise HepnestError(f"Run {k} was imported, so there is no telling that it had the same likelihood.")
        if not is_same_problem(part.fingerprint, first.fingerprint) or part.space.n_dim != first.space.n_dim:
            raise HepnestError(f"Run {k} was made with another likelihood or prior than run 0.")
        if part.space.names != first.space.names:
            raise HepnestError(f"Run {k} has the columns {part.space.names}, but run 0 has {first.space.names}.")
    if repeated := [source for source in sources if sources.count(source) > 1]:
        raise HepnestError(
            f"Two of the runs share the points of seed {repeated[0].split('/')[0]}, so they are not independent."
        )
    sharpened = [part.found.sharpened for part in parts if part.found.sharpened]
    found = Discoveries(
        Record.merged([part.found.record for part in parts]),
        Weighted.pooled([part.found.summits for part in parts]),
        Sharpened.combined(sharpened) if sharpened else None,
    )
    space = next((part.space for part in parts if part.space.supports is None), first.space)
    findings = Findings(space, found, first.fingerprint, sources, sum(part.n_calls for part in parts))
    return Run(findings, next((run.likelihood for run in runs if run.likelihood), None))

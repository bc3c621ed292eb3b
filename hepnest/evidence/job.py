"""A whole job: explore, check, work harder if a check fails, and sharpen."""

import itertools
from dataclasses import dataclass, replace

import numpy as np

from hepnest.errors import HepnestError
from hepnest.evidence.exploring import Explorer
from hepnest.evidence.findings import Discoveries, Sharpened, disagree
from hepnest.evidence.ledger import Ledger
from hepnest.evidence.peaks import climb
from hepnest.evidence.sharpening import Sharpener
from hepnest.numerics.runner import Runner
from hepnest.sampling.insertion import InsertionTest
from hepnest.sampling.likelihood import Likelihood
from hepnest.sampling.moves.choice import MoveChoice
from hepnest.sampling.record import Record
from hepnest.sampling.weighted import Weighted

_EFFORTS = (1, 3, 9)  # times that each move is made
_MOST_NUMBERS = 3e8  # in the dead points, for a precision that is asked of them
_EXACT = 1e-9
_COSTLY = 1e-5  # seconds a call


@dataclass(frozen=True)
class Settings:
    n_live: int
    n_steps: int | None
    move: MoveChoice
    method: str
    goal: str | None
    atol: float | None


@dataclass(frozen=True)
class Job:
    likelihood: Likelihood
    settings: Settings
    ledger: Ledger
    runner: Runner

    def run(self, earlier: Discoveries | None) -> Discoveries:
        sharpened, summits = None, []
        for effort in _EFFORTS:
            found, own = self._explore(effort, earlier)
            summits.append(found.summits)
            if effort < _EFFORTS[-1] and not all(InsertionTest.of(record).passed for record in own):
                continue
            found, is_retry = replace(found, summits=Weighted.pooled(summits)), sharpened is not None
            sharpened = self._sharpen(effort, found, sharpened or (earlier.sharpened if earlier else None))
            # Moves cannot reach a mode that only a climb has found, so a disagreement gets one more try, not two.
            if sharpened is None or is_retry or not disagree(sharpened.estimate, found.record.evidence):
                break
        found = replace(found, sharpened=sharpened)
        return replace(found, summits=self.ledger.once("summits", Weighted, lambda _: self._summits(found)))

    def _explore(self, effort: int, earlier: Discoveries | None) -> tuple[Discoveries, list[Record]]:
        """All that is known, and the runs that were made for it here."""
        settings = self.settings
        # The last nats are the dearest, and draws have no need of them.
        tolerance = 0.3 if settings.method == "importance" and self.likelihood.cost > _COSTLY else 0.01
        explorer = Explorer(
            self.likelihood, settings.move, settings.n_steps, effort, tolerance, self.ledger, self.runner
        )
        found, own = earlier, []
        if not (earlier and settings.goal):
            found = explorer.whole_run(f"run {effort}", settings.n_live)
            own.append(found.record)
            if earlier:
                found = Discoveries(
                    Record.merged([earlier.record, found.record]), Weighted.pooled([earlier.summits, found.summits])
                )
        assert found is not None
        for batch in itertools.count():
            if settings.goal and batch == 0:
                goal, n_live = settings.goal, settings.n_live
            else:
                goal, n_live = "evidence", self._n_live_lacking(found.record)
            if not n_live:
                break
            own.append(explorer.threads(f"threads {effort} {batch}", found.record, goal, n_live))
            found = replace(found, record=Record.merged([found.record, own[-1]]))
        return found, own

    def _n_live_lacking(self, record: Record) -> int:
        """For the plain estimate to reach `atol`."""
        atol = self.settings.atol
        if self.settings.method != "nested" or atol is None or record.evidence[1] <= atol:
            return 0
        growth = 1.1 * (record.evidence[1] / atol) ** 2
        if growth * len(record.log_l) * (self.likelihood.prior.n_dim + 2) > _MOST_NUMBERS:
            raise HepnestError(
                f"atol={atol:g} would take about {growth * len(record.log_l):.0e} dead points, too many to hold. "
                "Ask for less precision, or use the default method."
            )
        return max(int((growth - 1) * np.sum(record.log_l_birth == -np.inf)), self.settings.n_live)

    def _sharpen(self, effort: int, found: Discoveries, before: Sharpened | None) -> Sharpened | None:
        if self.settings.method == "nested" or found.record.evidence[1] < _EXACT:
            return before
        sharpener = Sharpener(self.likelihood, found, self.settings.atol, self.ledger, self.runner)
        sharpened = sharpener.sharpen(f"draws {effort}", [before.draws] if before else [])
        if sharpened and (misfit := self.likelihood.prior.misfit):
            sharpened = sharpened.reweighted(misfit)
        if sharpened is None or before is None or disagree(sharpened.estimate, before.estimate):
            return sharpened or before  # the later fit knew all that the earlier did
        return Sharpened.combined([before, sharpened])

    def _summits(self, found: Discoveries) -> Weighted:
        """Adds the top of the likelihood and the top of the posterior's density."""
        prior, sample = self.likelihood.prior, found.sharpened.draws if found.sharpened else found.record.posterior
        summits, sample = found.summits, sample.thinned(2000)
        scales = np.sqrt(sample.weights @ (sample.states - sample.weights @ sample.states) ** 2)
        if sample.log_l.max() > summits.log_l.max():
            summits = Weighted.pooled([summits, climb(self.likelihood, sample.states[sample.log_l.argmax()], scales)])
        if (product := prior.product) and product.standard:
            known = Weighted.pooled([summits, sample])
            start = known.states[np.argmax(known.log_l + product.log_density(prior.transform(known.states)))]
            top = climb(lambda u: self.likelihood(u) + product.log_density(prior.transform(u)), start, scales).states
            summits = Weighted.pooled([summits, Weighted.even(top, self.likelihood(top))])
        return summits

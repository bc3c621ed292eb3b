"""`hepnest.Process`."""

import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, overload

from hepnest.collider.generator import Generator
from hepnest.collider.options import Options
from hepnest.collider.saving import read_generator, write_generator
from hepnest.collider.scan import Scan, scan
from hepnest.collider.setup import Setup
from hepnest.collider.summary import summary
from hepnest.errors import HepnestError, whole_number
from hepnest.events.output import event_writer
from hepnest.events.record import CrossSection, EventBatch
from hepnest.events.samples import EventFile, Events
from hepnest.events.spool import Spool, check_fits_in_memory
from hepnest.numerics.runner import Runner
from hepnest.storage.atomic import atomic_path, remove_leftovers
from hepnest.storage.resuming import Checkpoint, check_apart, resuming


class Process:
    """A scattering or a decay at leading order, in MadGraph's syntax, or a list of them to add. Units are GeV and pb.

    beam_energies     in place of `sqrt_s`, if they differ
    polarisation      of each beam, from −1 (left-handed) to 1
    isr               initial-state radiation from electron or muon beams
    pdf               an LHAPDF6 set, by name or folder
    cuts              text such as "pt(j) > 30", or functions of laboratory momenta, (n, legs, 4) -> (n,)
    scale             a number, an expression such as "ht/2", or a function; `mu_r` and `mu_f` set one each
    fixed_alpha_s     freezes α_s, which otherwise follows the PDF or runs from the parameter aS
    scale_variations  named weights for each scale halved and doubled
    pdf_members       named weights for "all" members, or for a list of numbers and sets
    bias              an expression or function that favours some events, whose weights undo it
    model             "sm", "heft", or a TOML file of new particles
    parameters        by MadGraph's names, such as {"MT": 172.5}, or the path of a param_card
    param_card        a card that `parameters` then change
    flavours          5 makes the b quark massless, and puts it in p and j
    labels            multi-particle labels, such as {"v": "w+ w- z"}
    complex_mass      the complex-mass scheme
    matrix_element    your own |M|², (n, legs, 4) -> (n,); for protons, a dict by subprocess
    colour_flow       its (colour, anticolour) tags by leg, if they are not unique

    >>> process = Process("p p > t t~", sqrt_s=13_000)
    >>> process.cross_section(rtol=1e-3)
    >>> process.generate(100_000, output="ttbar.lhe.gz")
    """

    def __init__(self, process: str | Sequence[str], sqrt_s: float | None = None, **options: Any) -> None:
        self._generator = Generator(Setup(Options.of({"process": process, "sqrt_s": sqrt_s, **options})))
        self._farm_seed: int | None = None

    def cross_section(
        self,
        rtol: float | None = None,
        *,
        method: str = "importance",
        seed: int | None = None,
        threads: int | None = None,
        progress: bool | None = None,
        executor: Any = None,
        checkpoint: Checkpoint = None,
    ) -> CrossSection:
        """σ in pb, to a relative error `rtol`: by default 1e-3, or 1e-2 for the plain estimate, `method="nested"`."""
        if self.is_decay:
            raise HepnestError(f"'{self._generator.setup.text}' is a decay, which has a width() and no cross section.")
        seed, runner = resuming(checkpoint, seed, self._runner(threads, progress, executor))
        return self._generator.integrate(rtol, method, seed, runner)

    def width(
        self,
        rtol: float | None = None,
        *,
        method: str = "importance",
        seed: int | None = None,
        threads: int | None = None,
        progress: bool | None = None,
        executor: Any = None,
        checkpoint: Checkpoint = None,
    ) -> CrossSection:
        """The partial width in GeV. The options are those of `cross_section`."""
        if not self.is_decay:
            raise HepnestError(
                f"'{self._generator.setup.text}' is a collision, which has a cross_section() and no width."
            )
        seed, runner = resuming(checkpoint, seed, self._runner(threads, progress, executor))
        return self._generator.integrate(rtol, method, seed, runner)

    def scan(
        self,
        name: str,
        values: Iterable[float],
        rtol: float | None = None,
        *,
        seed: int | None = None,
        threads: int | None = None,
        progress: bool | None = None,
        executor: Any = None,
        checkpoint: Checkpoint = None,
    ) -> Scan:
        """σ, or the width, at several values of a parameter or of "sqrt_s". Each starts from what the last learned."""
        seed, runner = resuming(checkpoint, seed, self._runner(threads, progress, executor))
        return scan(self._generator, name, values, rtol, seed, runner)

    @overload
    def generate(self, n: float, *, output: None = None, **options: Any) -> Events: ...

    @overload
    def generate(self, n: float, *, output: str | os.PathLike, **options: Any) -> EventFile: ...

    def generate(  # type: ignore[misc]
        self,
        n: float,
        *,
        output: str | os.PathLike | None = None,
        weighted: bool = False,
        seed: int | None = None,
        job: int | None = None,
        threads: int | None = None,
        progress: bool | None = None,
        executor: Any = None,
        checkpoint: Checkpoint = None,
    ) -> Events | EventFile:
        """Exactly n events, whose mean weight is σ. With `output`, they stream to that file in bounded memory.

        Each `job` has a random stream of its own. The jobs of a saved process share the seed that it was saved with.
        """
        job = None if job is None else whole_number("job", job, minimum=0)
        seed = self._farm_seed if seed is None and job is not None else seed
        n, generator = whole_number("The number of events", n), self._generator
        if output is not None:
            check_apart(checkpoint, output)
        seed, runner = resuming(checkpoint, seed, self._runner(threads, progress, executor))
        if output is None:
            check_fits_in_memory(n, generator.n_legs)
            run, batches = generator.generate(n, weighted, seed, job, runner, [])
            return Events.of(EventBatch.joined(list(batches)), run)
        if checkpoint is not None:
            remove_leftovers(Path(output).expanduser())
        # A file opens with σ, which is known only at the end, so the events wait in a spool.
        with event_writer(output, generator.has_colour_flows, runner.here) as write, Spool(output) as spool:
            run, batches = generator.generate(n, weighted, seed, job, runner, spool)
            write(run, batches)
        return EventFile(output, run)

    def save(
        self,
        path: str | os.PathLike,
        *,
        n: float = 100_000,
        seed: int | None = None,
        threads: int | None = None,
        progress: bool | None = None,
        checkpoint: Checkpoint = None,
    ) -> None:
        """Save the set-up and all that was learned, after learning enough for jobs of n events. See `hepnest.load`."""
        check_apart(checkpoint, path)
        seed, runner = resuming(checkpoint, self._farm_seed if seed is None else seed, self._runner(threads, progress))
        with atomic_path(Path(path).expanduser()) as partial:
            self._generator.prepare(whole_number("The number of events", n), runner)
            self._farm_seed = seed
            write_generator(partial, self._generator, self._farm_seed)

    @property
    def is_decay(self) -> bool:
        return self._generator.setup.is_decay

    @property
    def setup(self) -> dict[str, Any]:
        """All that defines the process, defaults included, as event files record it."""
        return self._generator.description()

    def _runner(self, threads: int | None, progress: bool | None, executor: Any = None) -> Runner:
        """Whoever watches the progress is first shown what is in force."""
        runner = Runner(threads, progress, executor)
        if runner.shows_progress:
            print(self, file=sys.stderr)
        return runner

    def __str__(self) -> str:
        return summary(self.setup)

    def __repr__(self) -> str:
        setup = self.setup
        origin = setup.get("orders") or setup["matrix_element"]
        return f"Process('{self._generator.setup.text}', sqrt_s={setup['sqrt_s']:g}, {origin})"


def load(path: str | os.PathLike, **options: Any) -> Process:
    """A saved process. Functions are not saved, so pass any again, such as `cuts=` or `matrix_element=`."""
    process = Process.__new__(Process)
    process._generator, process._farm_seed = read_generator(Path(path).expanduser(), options)
    return process

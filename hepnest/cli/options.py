"""The options that several commands share, and the process that they define."""

import contextlib
import functools
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import hepnest
from hepnest.cli.display import one_message
from hepnest.errors import HepnestError, extra

if TYPE_CHECKING:
    from hepnest.collider.process import Process


def all_of(*options: Callable) -> Callable:
    def decorate(command: Callable) -> Callable:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


parameter_option = click.option(
    "--set", "parameters", multiple=True, metavar="NAME=VALUE", help="A parameter, such as MT=172.5."
)
process_options = all_of(
    click.argument("process", nargs=-1, required=True),
    click.option("--sqrt-s", type=float, metavar="GEV", help="Collision energy."),
    click.option("--beam-energies", type=float, nargs=2, metavar="GEV GEV", help="In place of --sqrt-s."),
    click.option("--polarisation", type=float, nargs=2, metavar="P1 P2", help="From -1 (left-handed) to 1."),
    click.option("--isr", is_flag=True, default=None, help="Initial-state radiation from lepton beams."),
    click.option("--pdf", metavar="SET", help="An LHAPDF6 set, by name or folder.  [default: NNPDF23_lo_as_0130_qed]"),
    click.option("--cut", "cuts", multiple=True, metavar="TEXT", help='Such as "pt(j) > 30". Repeat for more.'),
    click.option("--scale", metavar="S", help='Both scales: a number, or an expression such as "ht/2".'),
    click.option("--mu-r", metavar="S", help="The renormalisation scale alone."),
    click.option("--mu-f", metavar="S", help="The factorisation scale alone."),
    click.option("--fixed-alpha-s", type=float, help="Freeze the strong coupling."),
    click.option("--scale-variations", is_flag=True, default=None, help="Named weights for halved and doubled scales."),
    click.option(
        "--pdf-member", "pdf_members", multiple=True, metavar="M", help="A named weight: a number, a set, or all."
    ),
    click.option("--bias", metavar="TEXT", help='Favour events by this factor, such as "pt(j[1])^4".'),
    click.option("--model", metavar="NAME", help="sm, heft, or a TOML file of new particles.  [default: sm]"),
    parameter_option,
    click.option("--param-card", metavar="FILE", help="Parameters as MadGraph writes them."),
    click.option("--flavours", type=int, metavar="4|5", help="5 puts a massless b quark in p and j."),
    click.option("--label", "labels", multiple=True, metavar="NAME=PARTICLES", help='Such as "v = w+ w- z".'),
    click.option("--complex-mass", is_flag=True, default=None, help="The complex-mass scheme."),
)
job_options = all_of(
    click.option("--threads", type=int, help="The result does not depend on it.  [default: all cores]"),
    click.option("--progress/--no-progress", default=None, help="[default: on in a terminal]"),
    click.option("--json", "as_json", is_flag=True, help="Print the result as one JSON object."),
)


def checkpoint_option(command: Callable) -> Callable:
    @functools.wraps(command)
    def checked(**options: Any) -> None:
        if options["checkpoint"] and options.get("picture"):
            from hepnest.storage.resuming import check_apart

            with one_message():
                check_apart(options["checkpoint"], options["picture"])
        command(**options)

    return click.option("--checkpoint", metavar="FILE", help="Saves the run as it goes, and resumes it.")(checked)


def _client(context: click.Context, parameter: click.Parameter, address: str | None) -> Any:
    if address is None:
        return None
    with one_message():
        return context.with_resource(extra("distributed", "cluster").Client(address, set_as_default=False))


scheduler_option = click.option(
    "--scheduler", "executor", metavar="ADDRESS", callback=_client, help="Run on the workers of a Dask scheduler."
)
seed_option = click.option("--seed", type=int, help="Drawn and reported if not given.")
plot_option = click.option("--plot", "picture", metavar="FILE", help="Ends in .pdf, .png or .svg.")
event_output_option = click.option(
    "-o", "--output", required=True, metavar="FILE", help="Ends in .lhe, .lhe.gz, .root, .hepmc or .hepmc.gz."
)


def build_process(process: tuple[str, ...], **given: Any) -> Process:
    """From strings to add, a card, or a saved process."""
    from hepnest.collider.card import overridden, read_card
    from hepnest.storage.text import blaming

    options: dict[str, Any] = {
        key: list(value) if isinstance(value, tuple) else value
        for key, value in given.items()
        if value not in (None, ())
    }
    options |= {
        key: read(options[key]) for key, read in (("parameters", parameters), ("labels", _labels)) if key in options
    }
    path = Path(process[0])
    if len(process) > 1 or ">" in process[0] or not (path.suffix or path.is_file()):
        return hepnest.Process(list(process), **options)
    if path.suffix.lower() in (".h5", ".hdf5"):
        return hepnest.load(path, **options)
    card = read_card(path)
    with contextlib.nullcontext() if options.keys() & {"cuts", "parameters", "labels"} else blaming(path):
        return hepnest.Process(**overridden(card, options))


def parameters(settings: list[str] | tuple[str, ...]) -> dict[str, float | str]:
    values: dict[str, float | str] = {}
    for name, _, value in (text.partition("=") for text in settings):
        try:
            values[name.strip()] = "auto" if value.strip().lower() == "auto" else float(value)
        except ValueError:
            raise HepnestError(f"--set takes a name and a number, as in MT=172.5, not '{name}={value}'.") from None
    return values


def scan_points(text: str) -> tuple[str, list[float]]:
    name, _, values = text.partition("=")
    try:
        if ":" not in values:
            return name.strip(), [float(value) for value in values.split(",")]
        first, last, count = values.split(":")
        step = (float(last) - float(first)) / (int(count) - 1)
        return name.strip(), [float(first) + k * step for k in range(int(count))]
    except ValueError, ZeroDivisionError:
        raise HepnestError(f"--scan takes NAME=170,172,175 or NAME=FIRST:LAST:COUNT, not '{text}'.") from None


def _labels(definitions: list[str]) -> dict[str, str]:
    return {name.strip(): particles for name, _, particles in (text.partition("=") for text in definitions)}

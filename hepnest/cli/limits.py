"""The commands `hepnest pvalue` and `hepnest limit`."""

import functools
from typing import Any

import click

import hepnest
from hepnest.cli.display import one_message, show_result
from hepnest.cli.options import checkpoint_option, job_options, plot_option, scheduler_option, seed_option
from hepnest.cli.significance import rtol_option
from hepnest.cli.spectra import (
    background_options,
    given_options,
    reading_options,
    resonance_options,
    take_reading_options,
)
from hepnest.errors import HepnestError

_measurement_option = click.option("--measurement", metavar="NAME", help="Of a workspace.  [default: its first]")


@click.command()
@click.argument("workspace")
@_measurement_option
@click.option("--expected", is_flag=True, help="Give the median significance if the signal is there.")
@rtol_option
@plot_option
@seed_option
@job_options
@scheduler_option
@checkpoint_option
@one_message()
def pvalue(workspace: str, expected: bool, picture: str | None, as_json: bool, **options: Any) -> None:
    """Compute the discovery p-value of a pyhf workspace."""
    if expected and picture:
        raise HepnestError("An expected significance has no plot.")
    compute: Any = hepnest.expected_significance if expected else hepnest.workspace_p_value
    show_result(functools.partial(compute, workspace, **options), picture, as_json)


@click.command()
@click.argument("source")
@click.option("--cl", type=float, default=0.95, show_default=True, help="The confidence level.")
@click.option("--method", type=click.Choice(["auto", "asymptotic", "toys"]), default="auto", show_default=True)
@_measurement_option
@resonance_options
@background_options
@reading_options
@click.option("--luminosity", type=float, metavar="FB-1", help="Limit σ × BR in pb, in place of events.")
@click.option("--efficiency", type=float, help="Acceptance × efficiency, with --luminosity.  [default: 1]")
@click.option("--rtol", type=float, default=0.02, show_default=True, help="The relative error of a limit from toys.")
@plot_option
@seed_option
@job_options
@scheduler_option
@checkpoint_option
@one_message()
def limit(
    source: str, luminosity: float | None, efficiency: float | None, picture: str | None, as_json: bool, **given: Any
) -> None:
    """Set CLs upper limits, with their expected bands.

    SOURCE is a workspace, the file of a spectrum, or a count, whose background and signal are then numbers too.

    \b
    hepnest limit workspace.json
    hepnest limit 3 --background 1.2 --background-error 0.3
    hepnest limit dijets.csv --fit dijet --relative-width 0.05 --masses 1500,6000 --plot limit.pdf
    """
    options = given_options(given)
    if efficiency is not None and luminosity is None:
        raise HepnestError("--efficiency needs --luminosity.")
    if "shape" in options and not options.keys() & {"width", "relative_width"}:
        raise HepnestError("--shape needs --width or --relative-width.")

    def compute() -> Any:
        observed = _observed(source, options)
        shape = {"signal": options.pop("shape")} if "shape" in options else {}
        found = hepnest.upper_limit(observed, **options, **shape)
        return found if luminosity is None else found.cross_section(luminosity, 1 if efficiency is None else efficiency)

    show_result(compute, picture, as_json)


def _observed(source: str, options: dict[str, Any]) -> Any:
    """Takes the options that say how to read it out of `options`."""
    from hepnest.significance.histfactory.reading import is_workspace

    if is_workspace(source):
        return source
    try:
        count = float(source)
    except ValueError:
        return hepnest.read_spectrum(source, **take_reading_options(options))
    for name, text in take_reading_options(options).items():
        if name not in ("background", "background_error", "signal"):
            raise HepnestError(f"--{name} is for a file, not a count.")
        options[name] = click.FLOAT.convert(text, None, None)
    return count

"""The commands `hepnest pvalue` and `hepnest limit`."""

import contextlib
import json
from collections.abc import Callable
from typing import Any

import click

import hepnest
from hepnest.cli.display import one_message
from hepnest.cli.options import job_options, seed_option
from hepnest.errors import HepnestError

_measurement_option = click.option("--measurement", metavar="NAME", help="Of a workspace.  [default: its first]")
_plot_option = click.option("--plot", "picture", metavar="FILE", help="Ends in .pdf, .png or .svg.")
_COLUMNS = ("observed", "background", "background_error", "signal")
_SHAPES = ("gaussian", "breit-wigner", "crystal-ball")


class _Numbers(click.ParamType):
    name = "numbers"

    def convert(self, value: Any, parameter: Any, context: Any) -> list[float]:
        return [click.FLOAT.convert(word, parameter, context) for word in value.split(",")]


@click.command()
@click.argument("workspace")
@_measurement_option
@click.option("--rtol", type=float, default=0.1, show_default=True, help="The relative error of p.")
@_plot_option
@seed_option
@job_options
@one_message()
def pvalue(workspace: str, picture: str | None, as_json: bool, **options: Any) -> None:
    """Compute the discovery p-value of a pyhf workspace."""
    _show(lambda: hepnest.workspace_p_value(workspace, **options), picture, as_json)


@click.command()
@click.argument("source")
@click.option("--cl", type=float, default=0.95, show_default=True, help="The confidence level.")
@click.option("--method", type=click.Choice(["auto", "asymptotic", "toys"]), default="auto", show_default=True)
@_measurement_option
@click.option("--observed", metavar="COLUMN", help="Where the headers do not tell.")
@click.option("--background", metavar="B|COLUMN", help="Events, or a column, histogram or file.")
@click.option("--background-error", metavar="ERROR|COLUMN", help="Absolute, and independent from bin to bin.")
@click.option("--signal", metavar="S|COLUMN", help="The same for a signal, to limit the factor in front of it.")
@click.option("--systematic", "systematics", type=float, multiple=True, help="A relative error of the background.")
@click.option("--fit", metavar="NAME", help="dijet, diphoton or exponential, as in dijet5; or normalisation.")
@click.option("--sqrt-s", type=float, metavar="GEV", help="For the fitted function.  [default: 13000]")
@click.option("--between", type=float, nargs=2, metavar="LOW HIGH", help="Use only these bins.")
@click.option("--decimal", type=click.Choice([".", ","]), help="If the table does not tell.")
@click.option("--shape", type=click.Choice(_SHAPES), help="Of a resonance.  [default: gaussian]")
@click.option("--width", type=float, metavar="GEV", help="Scan the mass of a resonance of this width.")
@click.option("--relative-width", type=float, metavar="SHARE", help="Or of this share of its mass.")
@click.option("--masses", type=_Numbers(), metavar="M,...", help="One, a range LOW,HIGH, or a longer list.")
@click.option("--luminosity", type=float, metavar="FB-1", help="Limit σ × BR in pb, in place of events.")
@click.option("--efficiency", type=float, help="Acceptance × efficiency, with --luminosity.  [default: 1]")
@click.option("--rtol", type=float, default=0.02, show_default=True, help="The relative error of a limit from toys.")
@_plot_option
@seed_option
@job_options
@one_message()
def limit(
    source: str, luminosity: float | None, efficiency: float | None, picture: str | None, as_json: bool, **given: Any
) -> None:
    """Set CLs upper limits, with their expected bands.

    SOURCE is a workspace, an observed count, or the file of a spectrum.

    \b
    hepnest limit workspace.json
    hepnest limit 3 --background 1.2 --background-error 0.3
    hepnest limit dijets.csv --fit dijet --relative-width 0.05 --masses 1500,6000 --plot limit.pdf
    """
    options = {name: value for name, value in given.items() if value not in (None, ())}
    if efficiency is not None and luminosity is None:
        raise HepnestError("--efficiency needs --luminosity.")
    if {"shape", "signal"} <= options.keys():
        raise HepnestError("Give --shape for a resonance or --signal for a template, but not both.")

    def compute() -> Any:
        found = hepnest.upper_limit(_observed(source, options), signal=options.pop("shape", None), **options)
        return found if luminosity is None else found.cross_section(luminosity, 1 if efficiency is None else efficiency)

    _show(compute, picture, as_json)


def _observed(source: str, options: dict[str, Any]) -> Any:
    """Takes the options that say how to read it out of `options`."""
    from hepnest.significance.backgrounds import uses_template
    from hepnest.significance.histfactory.reading import is_workspace
    from hepnest.significance.inputs.reading import read_spectrum
    from hepnest.significance.spectrum import Spectrum

    if is_workspace(source):
        return source
    reading = {name: options.pop(name) for name in (*_COLUMNS, "between", "decimal") if name in options}
    try:
        count = float(source)
    except ValueError:
        if not uses_template(options.get("fit", "none")):
            if reading.keys() & {"background", "background_error"}:
                raise HepnestError("A curve is fitted in place of a background: give --fit or --background.") from None
            reading["background"] = False
        return read_spectrum(source, **reading)
    for name in reading.keys() - _COLUMNS[1:]:
        raise HepnestError(f"--{name} is for a file, not a count.")
    values: dict[str, Any] = {name: click.FLOAT.convert(text, None, None) for name, text in reading.items()}
    options |= {name: values.pop(name) for name in list(values) if name != "signal"}
    return Spectrum(count, **values)  # type: ignore[arg-type]


def _show(compute: Callable[[], Any], picture: str | None, as_json: bool) -> None:
    from hepnest.storage.pictures import picture_writer

    with picture_writer(picture) if picture else contextlib.nullcontext() as write:  # refuses a bad name first
        result = compute()
        click.echo(json.dumps(result.as_dict()) if as_json else repr(result))
        if write:
            write(result.plot())

"""The command `hepnest bayes`."""

from typing import Any

import click

import hepnest
from hepnest.cli.display import one_message
from hepnest.cli.limits import _SHAPES, _Numbers, _plot_option, _show
from hepnest.cli.options import job_options, seed_option
from hepnest.errors import HepnestError

_READING = ("observed", "background", "background_error", "column", "edges", "between", "decimal")


@click.command()
@click.argument("spectrum")
@click.option("--observed", metavar="COLUMN", help="Where the headers do not tell.")
@click.option("--column", metavar="COLUMN", help="Of unbinned values, with --bins.")
@click.option(
    "--bins", type=(click.IntRange(1, 10**6), float, float), metavar="N LOW HIGH", help="For unbinned values."
)
@click.option("--between", type=float, nargs=2, metavar="LOW HIGH", help="Use only these bins.")
@click.option("--decimal", type=click.Choice([".", ","]), help="If the table does not tell.")
@click.option(
    "--family", "families", multiple=True, metavar="NAME", help="Such as dijet or exponential4. Repeat for more."
)
@click.option("--sqrt-s", type=float, metavar="GEV", help="For the families.  [default: 13000]")
@click.option("--term-scale", type=float, help="The width of the terms' priors.  [default: 10]")
@click.option("--background", metavar="COLUMN", help="A column, histogram or file that is known, in place of families.")
@click.option("--background-error", metavar="COLUMN", help="Absolute, and independent from bin to bin.")
@click.option("--shape", "signal", type=click.Choice(_SHAPES), help="Of the resonance.  [default: gaussian]")
@click.option("--masses", type=_Numbers(), metavar="M[,M]", help="Fixed, or a uniform prior.  [default: all bins]")
@click.option("--width", type=_Numbers(), metavar="GEV[,GEV]", help="Fixed, or a log-uniform prior.")
@click.option("--relative-width", type=_Numbers(), metavar="R[,R]", help="The same, as a share of the mass.")
@click.option("--signal-yield", type=_Numbers(), metavar="N[,N]", help="Events: fixed, or a uniform prior.")
@click.option("--atol", type=float, default=0.03, show_default=True, help="The error wanted on ln B.")
@_plot_option
@seed_option
@job_options
@one_message()
def bayes(spectrum: str, picture: str | None, as_json: bool, **given: Any) -> None:
    """Compute the Bayes factor for a resonance in a spectrum.

    \b
    hepnest bayes dijets.csv --relative-width 0.02,0.15 --plot bayes.pdf
    hepnest bayes data.root:region/myy --width 1.7 --masses 110,150 --family exponential
    """
    import numpy as np

    options = {name: value for name, value in given.items() if value not in (None, ())}
    if bins := options.pop("bins", None):
        options["edges"] = np.linspace(bins[1], bins[2], bins[0] + 1)
    reading = {name: options.pop(name) for name in _READING if name in options}
    is_known = "background" in reading
    if "background_error" in reading and not is_known:
        raise HepnestError("--background-error needs --background.")

    def compute() -> Any:
        counts = hepnest.read_spectrum(spectrum, background=reading.pop("background", False), **reading)
        return hepnest.bayesian_bump_hunt(counts, is_known, **options)

    _show(compute, picture, as_json)

"""The command `hepnest bayes`."""

from typing import Any

import click

import hepnest
from hepnest.cli.display import one_message, show_result
from hepnest.cli.options import checkpoint_option, job_options, plot_option, seed_option
from hepnest.cli.spectra import NUMBERS, given_options, reading_options, take_reading_options
from hepnest.errors import HepnestError

_SHAPES = ("gaussian", "breit-wigner", "crystal-ball")


@click.command()
@click.argument("spectrum")
@reading_options
@click.option(
    "--family", "families", multiple=True, metavar="NAME", help="Such as dijet or exponential4. Repeat for more."
)
@click.option("--sqrt-s", type=float, metavar="GEV", help="For the families.  [default: 13000]")
@click.option("--term-scale", type=float, help="The width of the terms' priors.  [default: 10]")
@click.option("--background", metavar="COLUMN", help="A column, histogram or file that is known, in place of families.")
@click.option("--background-error", metavar="COLUMN", help="Absolute, and independent from bin to bin.")
@click.option("--shape", type=click.Choice(_SHAPES), default="gaussian", show_default=True)
@click.option("--masses", type=NUMBERS, metavar="M[,M]", help="Fixed, or a uniform prior.  [default: all bins]")
@click.option("--width", type=NUMBERS, metavar="GEV[,GEV]", help="Fixed, or a log-uniform prior.")
@click.option("--relative-width", type=NUMBERS, metavar="R[,R]", help="The same, as a share of the mass.")
@click.option("--signal-yield", type=NUMBERS, metavar="N[,N]", help="Events: fixed, or a uniform prior.")
@click.option("--atol", type=float, default=0.03, show_default=True, help="The error wanted on ln B.")
@plot_option
@seed_option
@job_options
@checkpoint_option
@one_message()
def bayes(spectrum: str, shape: str, picture: str | None, as_json: bool, **given: Any) -> None:
    """Compute the Bayes factor for a resonance in a spectrum.

    \b
    hepnest bayes dijets.csv --relative-width 0.02,0.15 --plot bayes.pdf
    hepnest bayes data.root:region/myy --width 1.7 --masses 110,150 --family exponential
    """
    options = given_options(given)
    reading = take_reading_options(options)
    is_known = "background" in reading
    if "background_error" in reading and not is_known:
        raise HepnestError("--background-error needs --background.")

    def compute() -> Any:
        counts = hepnest.read_spectrum(spectrum, background=reading.pop("background", False), **reading)
        return hepnest.bayesian_bump_hunt(counts, is_known, signal=shape, **options)

    show_result(compute, picture, as_json)

"""The commands `hepnest bumphunt` and `hepnest search`."""

import os
from typing import Any

import click

import hepnest
from hepnest.cli.display import one_message, show_result
from hepnest.cli.options import checkpoint_option, job_options, plot_option, scheduler_option, seed_option
from hepnest.cli.spectra import (
    NUMBERS,
    background_options,
    given_options,
    reading_options,
    resonance_options,
    take_reading_options,
)
from hepnest.errors import HepnestError

rtol_option = click.option("--rtol", type=float, default=0.1, show_default=True, help="The relative error of p.")


@click.command()
@click.argument("spectra", nargs=-1, required=True)
@click.option("--widths", type=int, nargs=2, metavar="MIN MAX", help="In bins.  [default: 2 to half of them]")
@click.option("--masses", type=NUMBERS, metavar="LOW,HIGH", help="Scan only this range.")
@click.option("--width-step", type=int, help="Skip widths.")
@click.option("--scan-step", metavar="N|half|full", help="From one window to the next.")
@click.option("--deficit", is_flag=True, help="Look for too few events.")
@click.option("--sideband", is_flag=True, help="Scale the background to the counts outside each window.")
@click.option("--sideband-width", type=int, help="Bins at each end that no window covers.")
@background_options
@reading_options
@rtol_option
@plot_option
@seed_option
@job_options
@scheduler_option
@checkpoint_option
@one_message()
def bumphunt(spectra: tuple[str, ...], picture: str | None, as_json: bool, **given: Any) -> None:
    """Find the least probable window of a spectrum, and its global p.

    Each of the SPECTRA is a table, or a histogram as FILE.root:NAME. Several are channels of one hunt.

    \b
    hepnest bumphunt spectrum.csv --widths 2 6 --plot bump.pdf
    hepnest bumphunt data.root:region/mjj --fit dijet
    """
    options = given_options(given)
    reading = take_reading_options(options)
    if options.get("scan_step", "").isdecimal():
        options["scan_step"] = int(options["scan_step"])
    if len(set(map(os.path.realpath, spectra))) < len(spectra):
        raise HepnestError("A spectrum is named twice, but channels must be independent.")

    def hunt() -> Any:
        channels = {path: hepnest.read_spectrum(path, **reading) for path in spectra}
        return hepnest.bump_hunt(channels if len(spectra) > 1 else channels[spectra[0]], **options)

    show_result(hunt, picture, as_json)


@click.command()
@click.argument("spectrum")
@resonance_options
@background_options
@reading_options
@rtol_option
@plot_option
@seed_option
@job_options
@scheduler_option
@checkpoint_option
@one_message()
def search(spectrum: str, picture: str | None, as_json: bool, **given: Any) -> None:
    """Search a spectrum for a resonance, by the profile likelihood.

    \b
    hepnest search diphotons.csv --width 1.7 --masses 110,150 --plot higgs.pdf
    hepnest search dijets.csv --fit dijet --relative-width 0.03,0.15
    """
    options = given_options(given)
    reading = take_reading_options(options)

    def compute() -> Any:
        found = hepnest.read_spectrum(spectrum, **reading)
        signal = found.signal if "signal" in reading else options.pop("shape", None)
        return hepnest.resonance_search(found, signal=signal, **options)

    show_result(compute, picture, as_json)

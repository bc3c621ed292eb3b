"""The options of commands that read a spectrum, fit its background and lay a signal on it."""

from typing import Any

import click

from hepnest.cli.options import all_of
from hepnest.errors import HepnestError

COLUMNS = ("observed", "background", "background_error", "signal")


class _Numbers(click.ParamType):
    name = "numbers"

    def convert(self, value: Any, parameter: Any, context: Any) -> list[float]:
        return [click.FLOAT.convert(word, parameter, context) for word in value.split(",")]


NUMBERS = _Numbers()

reading_options = all_of(
    click.option("--observed", metavar="COLUMN", help="Where the headers do not tell."),
    click.option("--between", type=float, nargs=2, metavar="LOW HIGH", help="Use only these bins."),
    click.option("--decimal", type=click.Choice([".", ","]), help="If the table does not tell."),
    click.option("--column", metavar="COLUMN", help="Of unbinned values."),
    click.option("--edges", type=NUMBERS, metavar="LOW,HIGH,N", help="Equal bins to count them in."),
)
background_options = all_of(
    click.option("--background", metavar="COLUMN", help="A column, a histogram or a file."),
    click.option("--background-error", metavar="COLUMN", help="Absolute, and independent from bin to bin."),
    click.option("--systematic", "systematics", type=float, multiple=True, help="A relative error of the background."),
    click.option("--fit", metavar="NAME", help="dijet, diphoton or exponential, as in dijet5; normalisation; or none."),
    click.option("--sqrt-s", type=float, metavar="GEV", help="For the fitted function.  [default: 13000]"),
)
resonance_options = all_of(
    click.option("--signal", metavar="COLUMN", help="A template, in place of a resonance."),
    click.option(
        "--shape", type=click.Choice(["gaussian", "breit-wigner", "crystal-ball"]), help="[default: gaussian]"
    ),
    click.option("--width", type=NUMBERS, metavar="GEV", help="Of the resonance, or a range LOW,HIGH."),
    click.option("--relative-width", type=NUMBERS, metavar="SHARE", help="The same, as a share of its mass."),
    click.option("--masses", type=NUMBERS, metavar="M,...", help="One, a range LOW,HIGH, or a longer list."),
)


def given_options(options: dict[str, Any]) -> dict[str, Any]:
    given = {name: value for name, value in options.items() if value not in (None, ())}
    if {"shape", "signal"} <= given.keys():
        raise HepnestError("Give --shape for a resonance or --signal for a template, but not both.")
    return given


def take_reading_options(options: dict[str, Any]) -> dict[str, Any]:
    """Moves the arguments of `read_spectrum` out of `options`."""
    import numpy as np

    from hepnest.errors import whole_number
    from hepnest.significance.backgrounds import uses_template
    from hepnest.significance.binned import check_size

    reading = {
        name: options.pop(name) for name in (*COLUMNS, "between", "decimal", "column", "edges") if name in options
    }
    if "edges" in reading:
        if len(reading["edges"]) != 3:
            raise HepnestError("--edges takes the two ends and the number of bins, as in 70,180,37.")
        low, high, n = reading["edges"]
        check_size((whole_number("The number of bins", n),))
        reading["edges"] = np.linspace(low, high, int(n) + 1)
    if not uses_template(options.get("fit", "none")):
        if reading.keys() & {"background", "background_error"}:
            raise HepnestError("A curve is fitted in place of a background: give --fit or --background.")
        reading["background"] = False
    return reading

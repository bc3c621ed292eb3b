"""The command `hepnest lattice`."""

import dataclasses
import json
from typing import Any

import click

from hepnest.cli.display import one_message
from hepnest.cli.options import checkpoint_option, job_options, scheduler_option, seed_option
from hepnest.errors import HepnestError

_LISTS = ("--shape", "--beta")
_OPTIONS = {"ising": (), "potts": ("q",), "phi4": ("m2", "lam"), "gauge": ("group",), "u1": (), "su2": (), "su3": ()}


class _ListCommand(click.Command):
    """Reads `--shape 4 4` as `--shape 4 --shape 4`, since click's options take a fixed number of values."""

    def parse_args(self, context: click.Context, args: list[str]) -> list[str]:
        words: list[str] = []
        option = ""
        for word in args:
            if not word.lstrip("-.")[:1].isdigit():
                option = word.partition("=")[0]
            elif option in _LISTS and words[-1] != option:
                words.append(option)
            words.append(word)
        return super().parse_args(context, words)


@click.command(cls=_ListCommand, epilog="For example: hepnest lattice ising --shape 32 32 --beta 0.44")
@click.argument("model", type=click.Choice(list(_OPTIONS), case_sensitive=False))
@click.option("--shape", type=int, multiple=True, required=True, metavar="SIDE...", help="1 to 4 sides.")
@click.option("--beta", type=float, multiple=True, metavar="BETA...", help="Where to report.  [default: --beta-max]")
@click.option("--beta-max", type=float, help="How far the run reaches.  [default: the largest --beta]")
@click.option("--atol", type=float, default=0.1, show_default=True, help="The error wanted on ln Z.")
@click.option("--q", type=int, help="The colours of potts.  [default: 10]")
@click.option("--m2", type=float, help="The squared mass of phi4.  [default: 1]")
@click.option("--lam", type=float, help="The coupling of phi4.  [default: 1]")
@click.option("--group", metavar="U1|SU2|SU3", help="The group of gauge.  [default: SU3]")
@click.option("--plot", "picture", metavar="FILE", help="Ends in .pdf, .png or .svg.")
@checkpoint_option
@seed_option
@job_options
@scheduler_option
@one_message()
def lattice(
    model: str, shape: tuple[int, ...], beta: tuple[float, ...], picture: str | None, as_json: bool, **options: Any
) -> None:
    """Compute a lattice's ln Z and thermal averages."""
    from hepnest.lattice import partition_function
    from hepnest.storage.pictures import picture_writer

    built, beta_max = _model(model, shape, options), options.pop("beta_max")
    if beta_max is None and not beta:
        raise HepnestError("Give --beta, or --beta-max.")
    beta_max = max(beta) if beta_max is None else beta_max
    for value in beta:
        if not 0 <= value <= beta_max:
            raise HepnestError(f"--beta must lie between 0 and --beta-max, not at {value:g}.")
        built.tilt(value)
    if picture:
        with picture_writer(picture) as write:  # which refuses a bad name before the run
            z = partition_function(built, beta_max, **options)
            write(z.plot())
    else:
        z = partition_function(built, beta_max, **options)
    _show(z, [z.summary(value) for value in beta or (beta_max,)], as_json)


def _model(name: str, shape: tuple[int, ...], options: dict[str, Any]) -> Any:
    """Takes the options of models out of `options`."""
    from hepnest.lattice import Gauge, Ising, Phi4, Potts

    given = {key: value for key in ("q", "m2", "lam", "group") if (value := options.pop(key)) is not None}
    if stray := sorted(given.keys() - _OPTIONS[name]):
        raise HepnestError(f"{name} takes no --{stray[0]}.")
    models: dict[str, Any] = {"ising": Ising, "potts": Potts, "phi4": Phi4, "gauge": Gauge}
    return models[name](shape, **given) if name in models else Gauge(shape, group=name)


def _show(z: Any, rows: list[dict[str, float]], as_json: bool) -> None:
    from hepnest.sampling.estimate import with_error

    peak = z.transition()
    if as_json:
        values = rows[0] if len(rows) == 1 else {name: [row[name] for row in rows] for name in rows[0]}
        facts = {name: getattr(z, name) for name in ("beta_max", "n_calls", "seed", "caveat")}
        model = {"model": type(z.model).__name__, **z.model.arguments}
        click.echo(json.dumps(model | values | facts | {"transition": peak and dataclasses.asdict(peak)}))
        return
    click.echo(repr(z))
    for row in rows:
        click.echo(f"At β = {row['beta']:g}:")
        for name in (name for name in row if f"{name}_error" in row):
            click.echo(f"  {name:27}{with_error(row[name], row[f'{name}_error'])}")
    if peak:
        click.echo(repr(peak))

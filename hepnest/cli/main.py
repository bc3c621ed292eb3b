"""The `hepnest` command. The library is imported only once a command runs, which keeps --help instant."""

import gc
import json
from pathlib import Path
from typing import Any

import click

import hepnest
from hepnest.cli.bayesian import bayes
from hepnest.cli.display import one_message, show_cross_section, show_file, show_result
from hepnest.cli.lattice import lattice
from hepnest.cli.limits import limit, pvalue
from hepnest.cli.options import (
    build_process,
    checkpoint_option,
    event_output_option,
    job_options,
    parameter_option,
    parameters,
    process_options,
    scan_points,
    scheduler_option,
    seed_option,
)
from hepnest.cli.significance import bumphunt, search
from hepnest.errors import HepnestError

_PROCESS_HELP = 'PROCESS is a string such as "p p > t t~", several strings to add, a TOML card, or a saved .h5 file.'


def _process_and_job(options: dict[str, Any]) -> tuple[hepnest.Process, dict[str, Any], bool]:
    import hepnest.collider.process  # noqa: F401
    from hepnest.numerics.runner import Runner

    gc.freeze()  # the libraries' objects, and none of the user's: collecting them on the way out takes 0.2 s
    job = {
        name: options.pop(name) for name in options.keys() & {"seed", "threads", "progress", "executor", "checkpoint"}
    }
    as_json = options.pop("as_json")
    process = build_process(**options)
    if not Runner(progress=job["progress"]).shows_progress:  # otherwise the process shows itself
        click.echo(process, err=True)
    return process, job, as_json


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(hepnest.__version__, prog_name="hepnest")
def main() -> None:
    """Cross sections and events at leading order, in GeV and pb; significances and limits; lattices.

    \b
    hepnest generate "p p > t t~" --sqrt-s 13000 -n 100000 -o ttbar.lhe.gz
    hepnest xsec "p p > e+ e-" --sqrt-s 13000 --cut "60 < m(e+, e-) < 120"
    hepnest plot ttbar.lhe.gz "pt(t)"
    hepnest bumphunt dijets.csv --fit dijet
    hepnest lattice ising --shape 32 32 --beta 0.44
    """


@main.command(epilog=_PROCESS_HELP)
@process_options
@click.option("--rtol", type=float, help="Relative error.  [default: 1e-3, or 1e-2 if nested]")
@click.option("--method", type=click.Choice(["importance", "nested"]), default="importance", show_default=True)
@click.option("--scan", metavar="NAME=VALUES", help="Such as MT=170,172.5,175 or sqrt_s=88:94:13.")
@click.option("--plot", "picture", metavar="FILE", help="A plot of the scan.")
@seed_option
@job_options
@scheduler_option
@checkpoint_option
@one_message()
def xsec(rtol: float | None, method: str, scan: str | None, picture: str | None, **options: Any) -> None:
    """Compute a cross section, or the width of a decay."""
    if (picture and not scan) or (scan and method == "nested"):
        raise HepnestError("--plot needs --scan, and --scan uses the default method.")
    name, points = scan_points(scan) if scan else ("", [])
    if name.lower().replace("-", "_") == "sqrt_s" and options["sqrt_s"] is None and points:
        options["sqrt_s"] = max(points)
    process, job, as_json = _process_and_job(options)
    if not scan:
        sigma = (process.width if process.is_decay else process.cross_section)(rtol, method=method, **job)
        return (
            click.echo(json.dumps(sigma.as_dict() | {"setup": process.setup})) if as_json else show_cross_section(sigma)
        )
    show_result(lambda: process.scan(name, points, rtol, **job), picture, as_json)


@main.command(epilog=_PROCESS_HELP)
@click.option(
    "-n", "--events", "n", type=float, default=10_000, show_default=True, metavar="N", help="Number of events."
)
@event_output_option
@process_options
@click.option("--weighted", is_flag=True, help="Keep every point, with its weight.")
@click.option("--job", "number", type=int, help="Each job has a random stream of its own.")
@seed_option
@job_options
@scheduler_option
@checkpoint_option
@one_message()
def generate(n: float, output: str, weighted: bool, number: int | None, **options: Any) -> None:
    """Write unweighted events to a file."""
    process, job, as_json = _process_and_job(options)
    show_file(process.generate(n, output=output, weighted=weighted, job=number, **job), as_json)


@main.command(epilog=_PROCESS_HELP)
@click.option(
    "-n", "--events", "n", type=float, default=100_000, show_default=True, metavar="N", help="Events in each job."
)
@click.option("-o", "--output", required=True, metavar="FILE", help="Ends in .h5.")
@checkpoint_option
@process_options
@seed_option
@job_options
@one_message()
def explore(n: float, output: str, **options: Any) -> None:
    """Learn a process once, and save it for many jobs."""
    if not output.lower().endswith((".h5", ".hdf5")):
        raise HepnestError(f"End the name '{output}' with .h5.")
    process, job, as_json = _process_and_job(options)
    process.save(output, n=n, **job)
    click.echo(json.dumps({"path": output, "setup": process.setup}) if as_json else f"Saved the process to {output}")


@main.command()
@click.argument("files", nargs=-1, required=True)
@event_output_option
@job_options
@one_message()
def merge(files: tuple[str, ...], output: str, as_json: bool, **job: Any) -> None:
    """Join the event files of several jobs."""
    show_file(hepnest.merge(files, output, **job), as_json)


@main.command()
@click.argument("file")
@event_output_option
@parameter_option
@job_options
@one_message()
def reweight(file: str, output: str, as_json: bool, **options: Any) -> None:
    """Give events the weights of other parameters."""
    from hepnest.events.formats import format_of
    from hepnest.events.samples import EventFile
    from hepnest.storage.atomic import check_writable

    changes = parameters(options.pop("parameters"))
    format_of(output)
    check_writable(Path(output).expanduser())
    events = hepnest.reweight(hepnest.read_events(file, progress=options["progress"]), changes, **options)
    events.write(output, **options)
    show_file(EventFile(output, events.run), as_json)


@main.command()
@click.argument("files", nargs=-1, required=True)
@click.argument("observable")
@click.option(
    "-o", "--output", default="plot.pdf", show_default=True, metavar="FILE", help="Ends in .pdf, .png or .svg."
)
@click.option("--bins", type=int, default=40, show_default=True)
@click.option("--range", type=float, nargs=2, metavar="LOW HIGH", help="[default: all but the far tails]")
@click.option("--luminosity", type=float, metavar="FB-1", help="Show expected events.")
@click.option("--log", is_flag=True, help="A logarithmic vertical axis.")
@one_message()
def plot(files: tuple[str, ...], observable: str, **options: Any) -> None:
    """Plot an observable, with a ratio to the first file."""
    from hepnest.storage.pictures import picture_writer

    with picture_writer(output := options.pop("output")) as write:
        write(hepnest.plot_events({file: hepnest.read_events(file) for file in files}, observable, **options))
    click.echo(f"Wrote {output}")


main.add_command(bayes)
main.add_command(bumphunt)
main.add_command(search)
main.add_command(lattice)
main.add_command(limit)
main.add_command(pvalue)

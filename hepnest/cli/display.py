"""What commands print."""

import contextlib
import json
import signal
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import click

from hepnest.errors import HepnestError

if TYPE_CHECKING:
    from hepnest.events.record import CrossSection
    from hepnest.events.samples import EventFile


@contextlib.contextmanager
def one_message() -> Iterator[None]:
    """A user's mistake ends in its message alone."""
    # A batch system's SIGTERM then unwinds like Ctrl-C, and leaves no partial file.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *details, **more: click.echo(f"Warning: {message}", err=True)
        try:
            yield
        except (HepnestError, OSError) as error:
            raise click.ClickException(str(error)) from error


def show_result(compute: Callable[[], Any], picture: str | None, as_json: bool) -> None:
    from hepnest.storage.pictures import picture_writer

    with picture_writer(picture) if picture else contextlib.nullcontext() as write:  # refuses a bad name first
        result = compute()
        click.echo(json.dumps(result.as_dict()) if as_json else repr(result))
        if write:
            write(result.plot())


def show_cross_section(sigma: CrossSection) -> None:
    click.echo(repr(sigma))
    for name, value in sigma.variations.items():
        click.echo(f"  {name:16} {value:.5g} {sigma.unit}")


def show_file(file: EventFile, as_json: bool) -> None:
    if as_json:
        summary = {"path": str(file.path), "n_events": len(file), "n_calls": file.n_calls, "seed": file.seed}
        click.echo(json.dumps(summary | {"cross_section": file.cross_section.as_dict(), "setup": file.run.setup}))
    else:
        show_cross_section(file.cross_section)
        click.echo(f"Wrote {len(file):,} events to {file.path}")

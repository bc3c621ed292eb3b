"""A process in a file: its options as JSON, and what it has learned as arrays."""

import json
import os
from pathlib import Path
from typing import Any

from hepnest.beams.pdf import PDF
from hepnest.collider.generator import Generator
from hepnest.collider.migration import from_version_1
from hepnest.collider.options import Options
from hepnest.collider.setup import Setup
from hepnest.errors import HepnestError
from hepnest.sampling.integrator import Integrator
from hepnest.storage.archive import read_archive, write_archive

KIND, FORMAT_VERSION = "process", 2
_FUNCTION = "<function>"
_MAY_CHANGE = ("pdf", "pdf_members", "scale_variations")  # a PDF may move; its values are checked


def write_generator(path: Path, generator: Generator, seed: int) -> None:
    options = _options_text(generator.setup)
    learned = {name: integrator.state() for name, integrator in _integrators(generator).items()}
    write_archive(path, KIND, FORMAT_VERSION, {"options": options, "seed": str(seed), "learned": learned})


def read_generator(path: Path, overrides: dict[str, Any]) -> tuple[Generator, int]:
    tree = read_archive(path, KIND, FORMAT_VERSION)
    if tree["format_version"] == 1:
        tree = from_version_1(tree)
    options = json.loads(tree["options"])
    for name, value in options.items():
        if name not in overrides and json.dumps(_FUNCTION) in json.dumps(value):
            raise HepnestError(
                f"{path} used a function as '{name}', and code is never saved. Pass {name}= to hepnest.load."
            )
    generator = Generator(Setup(Options.of(options | overrides)))
    now = json.loads(_options_text(generator.setup))
    if changed := [name for name in overrides if name not in _MAY_CHANGE and now[name] != options[name]]:
        raise HepnestError(f"{path} was learned with another {' and '.join(changed)}. Save the changed process anew.")
    for name, integrator in _integrators(generator).items():
        if not integrator.restore(tree["learned"].get(name, {})):
            raise HepnestError(
                f"{path} was learned from another integrand: its PDF, or a function, differs. "
                "Keep the set-up as it was saved, or save the process anew."
            )
    return generator, int(tree["seed"])


def _options_text(setup: Setup) -> str:
    members = [variation.pdf for variation in setup.variations if variation.pdf is not setup.pdf]
    return json.dumps(vars(setup.options) | {"pdf": setup.pdf, "pdf_members": members}, default=_plain)


def _integrators(generator: Generator) -> dict[str, Integrator]:
    return {"plain": generator.integrator} | (
        {} if generator.setup.bias is None else {"biased": generator.event_integrator}
    )


def _plain(value: Any) -> Any:
    if isinstance(value, PDF):
        return value.source
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return _FUNCTION if callable(value) else value.tolist() if hasattr(value, "tolist") else dict(value)

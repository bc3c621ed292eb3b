"""Parsing and checking a workspace. What pyhf would pass and then turn into NaN is refused here, by name."""

import json
import os
import warnings
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hepnest.errors import HepnestError, extra, suggestion
from hepnest.storage.text import read_text


class Parsed(NamedTuple):
    channels: list[dict[str, Any]]  # in pyhf's order
    observations: dict[str, list[float]]
    config: Any  # pyhf's, with the parameters
    measurement: str


def is_workspace(source: object) -> bool:
    if isinstance(source, str | os.PathLike):
        return Path(source).suffix.lower() == ".json"
    return isinstance(source, Mapping)


def parse(source: Any, measurement: str | None) -> Parsed:
    """`source` is a path, a dict or a pyhf.Workspace. The measurement defaults to the first, as in pyhf."""
    pyhf = extra("pyhf", "histfactory")
    spec = _loaded(Path(source)) if isinstance(source, str | os.PathLike) else source
    if not isinstance(spec, Mapping) or "channels" not in spec:
        raise HepnestError(
            "This is not a HistFactory workspace, which has channels, observations and measurements. "
            "Apply a patch to its background-only workspace first, with pyhf patchset apply."
        )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # pyhf uses deprecated parts of jsonschema
        try:
            # Only this version's schema ships with pyhf, so nothing is looked up elsewhere.
            workspace = pyhf.Workspace(dict(spec), version="1.0.0")
        except pyhf.exceptions.InvalidSpecification as error:
            cause = extra("jsonschema.exceptions", "histfactory").best_match([error.parent])
            raise HepnestError(f"The workspace is not valid at {cause.json_path}: {cause.message:.300}") from None
        name = workspace.measurement_names[0] if measurement is None else measurement
        if name not in workspace.measurement_names:
            raise HepnestError(
                f"There is no measurement '{name}'. {suggestion(str(name), workspace.measurement_names)}"
            )
        _check(workspace, workspace.get_measurement(name)["config"])
        try:
            config = workspace.model(measurement_name=name, validate=False).config
        except Exception as error:  # pyhf's own have no common base, and it also asserts
            raise HepnestError(f"pyhf cannot build a model from the workspace: {error or repr(error)}") from error
    channels = sorted(workspace["channels"], key=lambda channel: channel["name"])
    return Parsed(channels, workspace.observations, config, name)


def _loaded(path: Path) -> Any:
    try:
        return json.loads(read_text(path, "workspace"))
    except (json.JSONDecodeError, RecursionError) as error:
        advice = "" if is_workspace(path) else " For a spectrum, use hepnest bumphunt or hepnest search."
        raise HepnestError(f"The workspace {path} is not valid JSON: {error}.{advice}") from None


def _check(workspace: Any, settings: dict[str, Any]) -> None:
    for kind in ("channels", "observations", "measurements"):
        _check_unique(workspace[kind], kind)
    for channel in workspace["channels"]:
        name, n_bins = channel["name"], len(channel["samples"][0]["data"])
        _check_unique(channel["samples"], f"samples in the channel '{name}'")
        if name not in workspace.observations:
            raise HepnestError(f"The channel '{name}' has no observation.")
        _check_numbers(workspace.observations[name], n_bins, f"The observation of '{name}'", lowest=0)
        for sample in channel["samples"]:
            place = f"sample '{sample['name']}' in the channel '{name}'"
            _check_numbers(sample["data"], n_bins, f"The {place}")
            for modifier in sample["modifiers"]:
                _check_modifier(modifier, n_bins, f"The {modifier['type']} '{modifier['name']}' of the {place}")
    if settings["poi"] not in (names := [name for name, _ in workspace.modifiers]):
        raise HepnestError(
            f"No sample has the parameter of interest '{settings['poi']}', so there is no signal. "
            f"If the workspace is background-only, apply a signal's patch. {suggestion(settings['poi'], names[:20])}"
        )
    lumi = {key for entry in settings["parameters"] if entry["name"] == "lumi" for key in entry}
    if ("lumi", "lumi") in workspace.modifiers and not {"auxdata", "sigmas", "inits", "bounds"} <= lumi:
        raise HepnestError("The measurement must give auxdata, sigmas, inits and bounds for the parameter 'lumi'.")


def _check_modifier(modifier: dict[str, Any], n_bins: int, what: str) -> None:
    data = modifier["data"]
    if modifier["type"] == "normsys" and not all(0 < data[side] < np.inf for side in ("lo", "hi")):
        raise HepnestError(f"{what} needs positive factors, not {data['lo']:g} and {data['hi']:g}.")
    if modifier["type"] == "histosys":
        for side in ("lo_data", "hi_data"):
            _check_numbers(data[side], n_bins, what)
    if modifier["type"] in ("shapesys", "staterror"):
        _check_numbers(data, n_bins, what, lowest=0)


def _check_unique(entries: list[dict[str, Any]], kind: str) -> None:
    for name, count in Counter(entry["name"] for entry in entries).items():
        if count > 1:
            raise HepnestError(f"The workspace has {count} {kind} named '{name}'. Give each a name of its own.")


def _check_numbers(values: Any, n_bins: int, what: str, lowest: float = -np.inf) -> None:
    if len(values) != n_bins:
        raise HepnestError(f"{what} has {len(values)} entries, but the channel has {n_bins} bins.")
    for i, value in enumerate(values):
        if not (abs(value) < 1e15 and value >= lowest):
            raise HepnestError(f"{what} is {value} in bin {i}.")

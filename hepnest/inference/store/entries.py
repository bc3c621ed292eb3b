"""What a store records of each run, and the names of its files. No user's text is ever part of a path."""

import dataclasses
import datetime
import hashlib
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import hepnest
from hepnest.errors import HepnestError
from hepnest.evidence.run import Run
from hepnest.inference.approximate.result import Abc
from hepnest.inference.marginals.likelihoods import MarginalLikelihood
from hepnest.sampling.estimate import with_error

Storable = Run | MarginalLikelihood | Abc

FORMAT_VERSION = 1
FOLDER = re.compile(r"[a-z0-9-]{0,49}_[0-9a-f]{24}")
VERSION = re.compile(r"[0-9]{6,}-[0-9a-f]{16}")


@dataclass(frozen=True, repr=False)
class Entry:
    """`setup` is what the writer gave, and `run` what the run says of itself."""

    model: str
    data_set: str
    version: str
    sha256: str
    size: int
    created: str
    log_z: float
    log_z_error: float
    setup: dict
    run: dict

    @classmethod
    def of(cls, result: Storable, model: str, data_set: str, version: str, setup: dict, file: Path) -> Entry:
        now = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
        evidence, described = (float(result.log_z), float(result.log_z_error)), _described(result)
        return cls(model, data_set, version, checksum(file), file.stat().st_size, now, *evidence, setup, described)

    @classmethod
    def parsed(cls, text: bytes) -> Entry | None:
        """None if the text is damaged, or was never written to its end."""
        try:
            fields = json.loads(text)
            if fields.pop("format_version") > FORMAT_VERSION:
                raise HepnestError("This store was written by a later hepnest. Upgrade to read it.")
            entry = cls(**fields)
        except HepnestError:
            raise
        except ValueError, TypeError, KeyError, AttributeError, RecursionError:
            return None
        is_typed = all(isinstance(getattr(entry, field.name), field.type) for field in dataclasses.fields(cls))  # type: ignore[arg-type]
        return (
            entry
            if is_typed and VERSION.fullmatch(entry.version) and re.fullmatch("[0-9a-f]{64}", entry.sha256)
            else None
        )

    @property
    def text(self) -> bytes:
        return json.dumps({"format_version": FORMAT_VERSION} | vars(self), indent=1).encode()

    def __repr__(self) -> str:
        evidence = with_error(self.log_z, self.log_z_error)
        return f"Entry({self.model!r}, {self.data_set!r}, version {self.version}, log Z = {evidence})"


def folder_of(model: str, data_set: str) -> str:
    """A hint of the names for people who browse, and a hash that tells all names apart on any file system."""
    for role, name in (("model", model), ("data set", data_set)):
        if not isinstance(name, str) or not name:
            raise HepnestError(f"The name of a {role} must be text, not {name!r}.")
    hint = "-".join(re.sub("[^a-z0-9]+", "-", name.lower()).strip("-")[:24] for name in (model, data_set)).strip("-")
    return f"{hint}_{hashlib.sha256(json.dumps([model, data_set]).encode()).hexdigest()[:24]}"


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def plain_setup(setup: Any) -> dict:
    """As it will be read back."""
    try:
        return json.loads(json.dumps(dict(setup or {}), default=_plain))
    except (TypeError, ValueError, AttributeError) as error:
        raise HepnestError(f"setup must be a dict of text, numbers, arrays, lists and dicts: {error}.") from error


def _plain(value: Any) -> Any:
    return str(value) if isinstance(value, Path | datetime.date) else value.tolist()


def _described(result: Storable) -> dict:
    facts = {
        "hepnest": hepnest.__version__,
        "parameters": list(result.names),
        "caveat": result.caveat,
    }
    if isinstance(result, MarginalLikelihood):
        return {"kind": "marginal likelihood"} | facts
    if isinstance(result, Abc):
        return {"kind": "approximate posterior", "tolerance": float(result.tolerance), "seed": result.seed} | facts
    product = result.likelihood.prior.product if result.likelihood else None
    priors = dict(zip(result.names, map(_prior_text, product.factors if product else ()), strict=False))
    return (
        {"kind": "run", "sampler": result.findings.origin or "hepnest", "method": result.method}
        | facts
        | {
            "priors": priors,
            "n_live": int(result.record.n_live[0]),
            "n_calls": int(result.n_calls),
            "seed": result.seed,
        }
    )


def _prior_text(factor: Any) -> str:
    if not hasattr(factor, "dist"):
        return str(factor)
    arguments = [*map(str, factor.args), *(f"{name}={value}" for name, value in factor.kwds.items())]
    return f"{factor.dist.name}({', '.join(arguments)})"

"""The kinds of file that inference saves, besides runs."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from hepnest.inference.approximate import result
from hepnest.inference.marginals import likelihoods

READERS: dict[str | None, Callable[[Path], Any]] = {
    likelihoods.KIND: likelihoods.read_marginal_likelihood,
    result.KIND: result.read_abc,
}

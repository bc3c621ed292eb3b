"""What a header says: the role of its column, and its unit."""

import re

import numpy as np

from hepnest.errors import HepnestError
from hepnest.numerics.arrays import Array

_GEV = {"kev": 1e-6, "mev": 1e-3, "gev": 1.0, "tev": 1e3}
_UNIT = re.compile(r"(?<![a-z])[kmgt]ev(?![a-z])|(?-i:[kMGT]eV)", re.I)
_DENSITY = re.compile(
    rf"(?:/|(?<![a-z])per)[\s_(]*(\d*\.?\d*)[\s_]*({_UNIT.pattern})|ev\W*-1|\bd\w+ ?/ ?d\w|density|/ ?bin.?width", re.I
)
_WORDS = {
    "derived": "ratio residual residuals pull pulls significance difference diff cumulative",
    "error": "error errors err unc uncert uncertainty uncertainties sigma std stat sys syst up down",
    "background": "background backgrounds bkg bkgd bkgs bg bck b nbkg expected expectation exp nexp fit fitted "
    "prediction predicted pred sm mc",
    "observed": "observed observation obs data nobs ndata measured",
    "signal": "signal nsig",
    "low": "low lo lower min left from start xlow xlo xmin mlow mmin lowedge binlow",
    "high": "high hi upper max right to end stop xhigh xhi xmax mhigh mmax upedge highedge binhigh",
    "count": "count counts n events entries nevents content contents yield frequency",
    "edge": "edge edges",
    "width": "width widths",
    "weight": "weight weights w",
    "centre": "centre center centres centers mid midpoint mass masses m x mjj mll mgg myy minv kev mev gev tev",
    "index": "bin index idx row id no unnamed",
}


def role_of(header: str) -> str:
    """The first of `_WORDS` that the header mentions. Empty if it is unknown, and "derived" if it is of no use."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", header)
    words = set(re.findall(r"[a-z]+", spaced.lower())) - ({"to"} if re.search(r"\w to \w", header) else set())
    roles = [role for role, known in _WORDS.items() if words & set(known.split())]
    is_mix = re.search(r"[/+−]| - |minus|plus|over", re.sub(r"\[.*\]|\(.*\)", "", header), re.I)
    if "background" in roles:
        if "derived" in roles or ("observed" in roles and is_mix) or ("signal" in roles and "region" not in words):
            return "derived"
        return "background_error" if "error" in roles else "derived" if {"low", "high"} & set(roles) else "background"
    if "up" in words and "edge" in words:
        return "high"
    return {"count": "observed"}.get(roles[0], roles[0]) if roles else ""


def unit_of(header: str) -> float | None:
    """In GeV."""
    found = _UNIT.findall(header)
    return _GEV[found[-1].lower()] if found else None


def in_gev(values: Array, unit: float | None) -> Array:
    """Rounded, so that 1.133 TeV is exactly 1133 GeV."""
    return values if unit in (None, 1.0) else np.round(values * unit, 9)


def axis_label(header: str) -> str:
    text = re.sub(r"(?<![a-z])(bin|low|lower|min|edges?|cent(re|er)s?)(?![a-z])", "", header, flags=re.I).strip(" _")
    return _UNIT.sub("GeV", text) if _UNIT.sub("", text).strip("[]()/ _") else ""


def check_not_density(header: str, edges: Array | None) -> None:
    """ "Events / 2 GeV" are counts only where every bin is 2 GeV wide."""
    if not (match := _DENSITY.search(re.sub(r"\\\w+|[${}~]", "", header))):
        return
    if match[2] and match[1] != ".":
        width = float(match[1] or 1) * _GEV[match[2].lower()]
        if bool(match[1]) if edges is None else np.allclose(np.diff(edges), width, rtol=0.01):
            return
    raise HepnestError(
        f"'{header}' is a density, such as counts per GeV. A Poisson likelihood needs the counts in each bin: "
        "multiply by the widths of the bins, and change the header."
    )

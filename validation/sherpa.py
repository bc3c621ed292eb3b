"""Driving Sherpa 3 with Comix, at parton level, for gluon scattering at a fixed energy."""

import re

import wheels
import yaml
from madgraph import timed

_LIBRARIES = str(wheels.PACKAGES / "lib64/SHERPA-MC")
_ENVIRONMENT = wheels.ENVIRONMENT | {
    "SHERPA_SHARE_PATH": str(wheels.PACKAGES / "share/SHERPA-MC"),
    "SHERPA_LIBRARY_PATH": _LIBRARIES,
    "LD_LIBRARY_PATH": _LIBRARIES,
}
_PARTON_LEVEL = {
    "ME_GENERATORS": ["Comix"],
    "PDF_LIBRARY": "None",
    "SHOWER_GENERATOR": "None",
    "FRAGMENTATION": "None",
    "MI_HANDLER": "None",
    "BEAM_REMNANTS": False,
    "ME_QED": {"ENABLED": False},
    "YFS": {"MODE": "None"},
    "EVENT_GENERATION_MODE": "Unweighted",
    "EVENT_OUTPUT": "LHEF[events]",
}


def gluon_events(n_gluons, sqrt_s, least_pt, least_mass, alpha_s, n):
    """σ, its error, and the CPU seconds of n events alone. The integration is not timed, and is kept for next time."""
    folder = wheels.PREFIX / f"sherpa_runs/{n_gluons}_{sqrt_s}_{least_pt}_{least_mass}_{alpha_s}"
    folder.mkdir(parents=True, exist_ok=True)
    card = _PARTON_LEVEL | {
        "BEAMS": 21,
        "BEAM_ENERGIES": sqrt_s / 2,
        "ALPHAS(MZ)": alpha_s,
        "SCALES": "VAR{sqr(91.1876)}",
        "PROCESSES": [{f"21 21 -> {' '.join(['21'] * n_gluons)}": {"Order": {"QCD": n_gluons, "EW": 0}}}],
        "SELECTORS": [["PT", 21, least_pt, "E_CMS"], ["Mass", 21, 21, least_mass, "E_CMS"]],
    }
    (folder / "Sherpa.yaml").write_text(yaml.safe_dump(card))

    def run(n_events):
        return timed([wheels.PACKAGES / "bin/Sherpa", "-e", str(n_events)], cwd=folder, env=_ENVIRONMENT)

    run(0)
    (log, start_up), (_, seconds) = run(0), run(n)
    value, error = re.findall(r"(\S+) pb \+- \( (\S+) pb", re.sub(r"\x1b\[[\d;]*m", "", log))[-1]
    return float(value), float(error), seconds - start_up

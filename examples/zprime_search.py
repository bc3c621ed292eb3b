"""From a Z′ model to a plot of signal over background, and on to the masses that 300 fb⁻¹ would exclude.

This is at leading order and with no detector. The limits leave out the interference with the Standard Model.
"""

from pathlib import Path

import numpy as np

import hepnest

MODEL = Path(__file__).parents[1] / "processes/models/zprime.toml"
LUMINOSITY, COUPLING, MASS = 300, 0.5, "m(l+, l-)"
EDGES = np.geomspace(1000, 7000, 61)
common = {"sqrt_s": 13_600, "cuts": [f"1000 < {MASS} < 7000", "abs(eta(l)) < 2.5"]}
spectrum = {"scale_variations": True, "bias": f"{MASS}^5"}  # fills the tail as well as the start


def generate(process: str, mass: float, n: int, **options: object) -> hepnest.Events:
    parameters = {"MZP": mass, "gZP": COUPLING}
    return hepnest.Process(process, model=MODEL, parameters=parameters, **common, **options).generate(n, seed=1)


def expected_counts(events: hepnest.Events) -> np.ndarray:
    return events.histogram(MASS, EDGES, luminosity=LUMINOSITY).values() * np.diff(EDGES)


standard = hepnest.Process("p p > l+ l-", **common, **spectrum).generate(50_000, seed=1)
samples = {"Standard Model": standard, "with a 3 TeV Z′": generate("p p > l+ l-", 3000, 50_000, **spectrum)}
hepnest.plot_events(samples, MASS, bins=70, range=(1000, 4500), luminosity=LUMINOSITY, log=True, output="zprime.png")
for label, events in samples.items():
    print(f"{label}: {events.cross_section}")

# Each mass has the shape of its own events: the PDFs give a heavy Z′ a long tail of lighter pairs.
masses = np.arange(2000, 6001, 500)
signals = {mass: expected_counts(generate("p p > zp > l+ l-", mass, 5000)) for mass in masses}
background = expected_counts(standard)
limit = hepnest.upper_limit(
    np.random.default_rng(1).poisson(background),  # data with no Z′
    background,
    edges=EDGES,
    signal=lambda edges, mass, width: signals[mass] / signals[mass].sum(),
    masses=masses,
    width=1,  # unused by this shape
    systematics=[0.1],
    seed=1,
).cross_section(LUMINOSITY)
theory = [signals[mass].sum() / (1000 * LUMINOSITY) for mass in masses]  # in pb, within the cuts
for kind, expected in (("Observed", False), ("Expected", True)):
    ranges = [f"{low:.0f} to {high:.0f} GeV" for low, high in limit.excluded(theory, expected)]
    print(f"{kind} exclusion at 95% CL:", ", ".join(ranges) or "none")
limit.plot("zprime_limit.png", theory)

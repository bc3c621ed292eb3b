import numpy as np
import pytest
from scipy import stats

from hepnest.errors import HepnestError
from hepnest.significance.shapes import CrystalBall, Template, signal_shapes

EDGES = np.geomspace(80, 180, 41)
MASSES, WIDTHS = np.array([90.0, 125.0, 179.0]), np.array([0.1, 2.0, 15.0])


@pytest.mark.parametrize(
    ("signal", "cdf"),
    [
        ("gaussian", stats.norm.cdf),
        ("Breit Wigner", stats.cauchy(scale=0.5).cdf),
        ("crystal_ball", stats.crystalball(1.5, 5).cdf),
        (CrystalBall(0.4, 1.2), stats.crystalball(0.4, 1.2).cdf),
        (CrystalBall(-1, 3), lambda z: 1 - stats.crystalball(1, 3).cdf(-z)),
        (Template([7], [10, 14], mass=11, width=2), stats.uniform(-0.5, 2).cdf),
        (Template(([3, 3], [0, 1, 2])), stats.uniform(-(3**0.5), 12**0.5).cdf),
        (lambda edges, mass, width: np.diff(stats.laplace.cdf(edges, mass, width)), stats.laplace.cdf),
    ],
)
def test_shapes_are_scipys_integrated_over_bins(signal, cdf):
    expected = np.diff(cdf((EDGES - MASSES[:, None]) / WIDTHS[:, None]))
    assert signal_shapes(signal, EDGES, MASSES, WIDTHS) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: signal_shapes("gausian", EDGES, 100, 1), "Did you mean 'gaussian'"),
        (lambda: signal_shapes("gaussian", EDGES, 100, 0), "positive width"),
        (lambda: signal_shapes(np.ones(40), EDGES, 100, 1), "Template"),
        (lambda: signal_shapes(lambda edges, mass, width: edges, EDGES, 100, 1), "each of 40 bins"),
        (lambda: CrystalBall(1, 1), "n > 1"),
        (lambda: Template([1, 2]), "edges"),
        (lambda: Template([1, -2], [0, 1, 2]), "negative"),
    ],
)
def test_bad_signals_are_refused(make, message):
    with pytest.raises(HepnestError, match=message):
        make()

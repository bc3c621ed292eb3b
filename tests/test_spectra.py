import hist
import numpy as np
import pytest

from hepnest.errors import HepnestError
from hepnest.significance.binned import Unbinned
from hepnest.significance.spectrum import as_spectrum

EDGES = [100, 110, 130, 160]
COUNTS, BACKGROUND = [3, 2, 1], [2.5, 1.5, 0.75]
MASSES = [99.5, 101.5, 102.5, 103.5, 111.5, 112.5, 131.5, 170.5]


def histogram(weight=None, storage=None):
    return hist.Hist(hist.axis.Variable(EDGES, label="m"), storage=storage).fill(MASSES, weight=weight)


@pytest.mark.parametrize(
    ("observed", "edges"),
    [
        (COUNTS, EDGES),
        (np.histogram(MASSES, EDGES), None),
        (histogram(), None),
        (histogram(storage=hist.storage.Weight()), EDGES),
        (MASSES, EDGES),
        (Unbinned(np.floor(MASSES)), EDGES),
        (as_spectrum(COUNTS, 1, EDGES), None),
    ],
)
def test_every_form_gives_the_same_spectrum(observed, edges):
    spectrum = as_spectrum(observed, BACKGROUND, edges)
    assert (list(spectrum.observed), list(spectrum.background), list(spectrum.edges)) == (COUNTS, BACKGROUND, EDGES)


def test_two_dimensions():
    points, edges = np.random.default_rng(1).random((50, 2)), ([0, 0.5, 1], [0, 0.2, 0.4, 1])
    counted = np.histogram2d(*points.T, edges)
    filled = hist.Hist(*map(hist.axis.Variable, edges)).fill(*points.T)
    for observed in (counted, np.histogramdd(points, edges), filled, points, counted[0].tolist()):
        spectrum = as_spectrum(observed, 8, edges)
        assert np.array_equal(spectrum.observed, counted[0])
        assert list(spectrum.edges[1]) == edges[1]


def test_single_numbers_and_empty_bins():
    assert as_spectrum(60, 10).background.tolist() == [10]
    assert as_spectrum([0, 2], [0, 1], [0, 1, np.inf]).observed.tolist() == [0, 2]
    assert as_spectrum([[1, 2], [3, 4]]).observed.shape == (2, 2)
    assert as_spectrum(COUNTS, BACKGROUND, EDGES).between(105, 160).background.tolist() == BACKGROUND[1:]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, 50], [1, 0]), "0 in bin 1, where the count is 50"),
        (([1, np.nan], [1, 1]), "nan in bin 1"),
        (([1, 1], np.ma.array([1, 1], mask=[0, 1])), "nan in bin 1"),
        (([1, 1], [1, -1]), "bin 1, which is negative"),
        (([[1, 1], [1, 20.5]], 1), r"20.5 in bin \(1, 1\)"),
        ((COUNTS / np.diff(EDGES), 1, EDGES), r"bin 0 \(100 to 110\).*look like counts per GeV"),
        ((COUNTS, [1, 2]), "2 entries, but observed has 3"),
        ((COUNTS, 1, EDGES[1:]), "edges make 2 bins"),
        ((np.floor(MASSES), 1, EDGES), r"Unbinned\(values\)"),
        ((MASSES[:4], 1, EDGES), r"Unbinned\(values\)"),
        ((MASSES, 1, [0.1, 0.2]), "units"),
        ((histogram(), (BACKGROUND, [100, 110, 140, 160])), "edge 2 is 140, not 130"),
        ((COUNTS, 1, [1, 2, 2, 3]), "bin 1 runs from 2 to 2"),
        ((histogram(2), 1), "weighted"),
        ((histogram(2, hist.storage.Weight()), 1), "weighted"),
        ((np.ones(100_001), 1), "100,000 bins"),
        ((COUNTS, None, None, 1), "no background"),
        (([], []), "shape"),
        ((None,), "must be numbers"),
        ((["a", "b"],), "must be numbers"),
        (([[1, 2], [1], [3]],), "must be numbers"),
    ],
)
def test_bad_spectra_are_refused(arguments, message):
    with pytest.raises(HepnestError, match=message):
        as_spectrum(*arguments)

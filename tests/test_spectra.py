import csv
import io
from pathlib import Path

import hist
import numpy as np
import pytest
import uproot
from hypothesis import given, settings
from hypothesis import strategies as st

from hepnest.errors import HepnestError
from hepnest.significance.binned import Unbinned
from hepnest.significance.inputs.reading import read_spectrum
from hepnest.significance.spectrum import as_spectrum

PUBLIC = Path(__file__).parents[2] / "shared" / "public-data"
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


def written(tmp_path, text, name="spectrum.csv"):
    (tmp_path / name).write_text(text, encoding="utf-8", newline="")
    return tmp_path / name


def contents(spectrum):
    return [
        None if each is None else each.tolist() for each in (spectrum.observed, spectrum.background, spectrum.edges)
    ]


HEPDATA_CSV = """#: description: Events, with a "stray quote
#: Kind,,,Observed
"m(a,b) [TEV]","m(a,b) [TEV] LOW","m(a,b) [TEV] HIGH",high mass
0.105,0.1,0.11,3.0
0.12,0.11,0.13,2.0
0.145,0.13,0.16,1.0

#: Kind,,,Fit
'm(a,b) [TEV]','m(a,b) [TEV] LOW','m(a,b) [TEV] HIGH','high mass','sys,fit +','sys,fit -'
0.105,0.1,0.11,2.5,5%,-5%
0.12,0.11,0.13,1.5,5%,-5%
0.145,0.13,0.16,0.75,5%,-5%
"""
HEPDATA_YAML = """
independent_variables:
- header: {name: m, units: MeV}
  values: [{low: 1e5, high: 11e4}, {low: 11e4, high: 13e4}, {low: 13e4, high: 16e4}]
dependent_variables:
- header: {name: Background}
  values: [{value: 2.5, errors: [{symerror: 5%}]}, {value: 1.5}, {value: 0.75}]
- header: {name: Data, units: Events / bin}
  values: [{value: 3}, {value: 2}, {value: 1}]
"""


@pytest.mark.parametrize(
    "text",
    [
        "Run 2, 13 TeV\nLuminosity,139\n\nBkg,Data,m_max,m_min\n2.5,3,110,100\n1.5,2,130,110\n.75,1,160,130\nTotal,6",
        "low;high;events;fit\nTeV;TeV;;\n0,13;0,16;1;0,75\n0,11;0,13;2;1,5\n0,1;0,11;3;2,5\nFrom my notes",
        "# xlow xhigh nobs nexp\n 1e2  110 3 2.5\n 110  130 2 1.5\n 130  160 1 0.75\n",
        ",edges,counts,expected,data/fit\n0,100,3,2.5,1.2\n1,110,2,1.5,1.3\n2,130,1,0.75,1.3\n3,160,,,\n",
        "mass\twidth\tdimuons\tbackground\n105\t10\t3\t2.5\n120\t20\t2\t1.5\n145\t30\t1\t0.75\n",
        "Mass (GeV),Observed,Background\n100-110,3,2.5\n110 – 130,2,1.5\n130-160,1,0.75\n",
        HEPDATA_CSV,
        HEPDATA_YAML,
    ],
)
def test_layouts_of_one_table(tmp_path, text):
    spectrum = as_spectrum(written(tmp_path, text, "t.yaml" if text is HEPDATA_YAML else "t.csv"))
    assert contents(spectrum) == [COUNTS, BACKGROUND, EDGES]
    assert spectrum.background_error is None


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(
    counts=st.lists(st.integers(0, 10**7), min_size=1, max_size=5),
    order=st.permutations(range(4)),
    delimiter=st.sampled_from(",;\t"),
    marks=st.sampled_from([(".", ""), (",", ""), (".", ","), (",", "."), (",", "\u00a0"), (".", "'")]),
    title=st.sampled_from([[], [["Dijets, 13 TeV", "", "", ""]], [["Year", "2024"], []]]),
    case=st.sampled_from([str.lower, str.upper, str.title]),
    ending=st.sampled_from(["\n", "\r\n", "\r\n\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_a_table_reads_alike_however_it_is_saved(
    tmp_path_factory, counts, order, delimiter, marks, title, case, ending, quoting
):
    edges, background = 990 + 12.5 * np.arange(len(counts) + 1), np.add(counts, 0.25)
    rows = [[case(name) for name in ("low", "high", "observed", "background")]]
    for row in zip(edges[:-1].tolist(), edges[1:].tolist(), counts, background.tolist(), strict=True):
        rows.append([f"{value:,}".translate(str.maketrans({".": marks[0], ",": marks[1]})) for value in row])
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator=ending, quoting=quoting)
    writer.writerows(title + [[row[k] for k in order] for row in rows])
    path = written(tmp_path_factory.getbasetemp(), "\ufeff" + text.getvalue())
    assert contents(read_spectrum(path)) == [counts, background.tolist(), edges.tolist()]


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(
    rows=st.permutations(range(3)),
    columns=st.permutations(range(5)),
    unit=st.sampled_from([("GeV", 1), ("TEV", 1e3), ("MeV", 1e-3)]),
    names=st.sampled_from([("m", "m LOW", "m HIGH"), ("Mass", "Lower edge", "Upper edge"), ("x", "x_min", "x_max")]),
    gaps=st.lists(st.tuples(st.integers(0, 4), st.sampled_from(["", ",,,,", " "])), max_size=3),
)
def test_order_units_and_blank_rows_change_nothing(tmp_path_factory, rows, columns, unit, names, gaps):
    low, high = np.divide([EDGES[:-1], EDGES[1:]], unit[1])
    header = [f"{name[0]} [{unit[0]}]{name[1:]}" if name[0] == "m" else f"{name} [{unit[0]}]" for name in names]
    body = np.transpose([(low + high) / 2, low, high, COUNTS, BACKGROUND])[list(rows)].tolist()
    lines = [",".join(str(row[k]) for k in columns) for row in ([*header, "Data", "Fit"], *body)]
    for place, gap in gaps:
        lines.insert(place, gap)
    path = written(tmp_path_factory.getbasetemp(), "\n".join(lines))
    assert contents(read_spectrum(path)) == [COUNTS, BACKGROUND, EDGES]


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(
    row=st.integers(0, 2),
    column=st.integers(0, 3),
    cell=st.sampled_from(
        ["", "nan", "n/a", "#DIV/0!", "#REF!", "#NAME?", "?", "3 events", "<1", "1-2", "5%", "--", "3;4", "1e", "TRUE"]
    ),
    delimiter=st.sampled_from(",;\t"),
)
def test_a_spoilt_cell_is_never_passed_over(tmp_path_factory, row, column, cell, delimiter):
    body = np.transpose([EDGES[:-1], EDGES[1:], COUNTS, BACKGROUND]).astype(str).tolist()
    body[row][column] = cell
    text = "\n".join(delimiter.join(cells) for cells in (["low", "high", "observed", "background"], *body))
    with pytest.raises(HepnestError, match=rf"line {row + 2}|bin {row}"):
        read_spectrum(written(tmp_path_factory.getbasetemp(), text))


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(
    st.sampled_from(["", "low,high,observed\n", "mass;counts\n", "#: a\nm,m LOW,m HIGH,data\n", "edges,n,fit\n"]),
    st.lists(st.sampled_from([*"12,,,;\n\n\t \"'#-.", "0", "3.5", "inf", "1e999", "low", "mass", "data", "TeV", "\0"])),
    st.sampled_from([None, [0, 2, 30]]),
)
def test_any_text_is_a_spectrum_or_a_clear_error(tmp_path_factory, header, pieces, edges):
    path = written(tmp_path_factory.getbasetemp(), header + "".join(pieces))
    try:
        observed = read_spectrum(path, edges=edges).observed
    except HepnestError as error:
        assert path.name in str(error)
    else:
        assert np.all(observed % 1 == 0)


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("3\n2\n1\n", {}, [COUNTS, None, None]),
        ("100,110,3\n110,130,2\n130,160,1\n", {}, [COUNTS, None, EDGES]),
        ("100,110,3,0\n110,130,2,1\n130,160,1,2\n", {"observed": 3, "background": 4, "between": (105, 200)},
         [[2, 1], [1, 2], EDGES[1:]]),
        ("centre,Events / 2 GeV\n1,3\n3,2\n5,1\n", {}, [COUNTS, None, [0, 2, 4, 6]]),
        ("centre,counts\n105,3\n120,2\n145,1\n", {}, [COUNTS, None, None]),
        ("centre,counts\n105,3\n120,2\n145,1\n", {"edges": EDGES}, [COUNTS, None, EDGES]),
        ("n;top bkg;qcd bkg\n1.050;1.000;1\n", {"decimal": ",", "background": ["top", "qcd"]}, [[1050], [1001], None]),
        ("data,background\n3,0\n", {"background": False}, [[3], None, None]),
        ("year,n,M [MeV]\n2011,2,101500\n2011,3,131500\n2012,1,100000", {"edges": EDGES}, [[2, 0, 1], None, EDGES]),
        ("run,pt\n1,101\n2,102\n3,140\n", {"edges": EDGES, "column": "pt"}, [[2, 0, 1], None, EDGES]),
        ("\n".join(map(str, MASSES)), {"edges": EDGES}, [COUNTS, None, EDGES]),
    ],
)  # fmt: skip
def test_tables_with_less_or_other_than_usual(tmp_path, text, options, expected):
    assert contents(read_spectrum(written(tmp_path, text), **options)) == expected


def test_a_table_of_two_dimensions(tmp_path):
    text = "x low,x high,y low,y high,counts\n0,1,5,6,1\n1,3,5,6,2\n0,1,6,8,3\n1,3,6,8,4\n"
    spectrum = read_spectrum(written(tmp_path, text))
    assert (spectrum.observed.tolist(), spectrum.edges[1].tolist()) == ([[1, 3], [2, 4]], [5, 6, 8])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("counts;fit\n1.050;1.040\n", "line 2 has '1.050', whose mark could set off decimals or thousands"),
        ("counts;fit\n1;1,5\n2;2.5\n", "line 3 has '2.5', though the decimal mark is ','"),
        ("counts,fit\n1,1,5\n2,2,5\n", "line 2 has 3 cells"),
        ("low,high,n\n0,1,5\n2,3,4\n", "line 2 ends at 1, but the next starts at 2"),
        ("low,high,n\n0,1,5\n0,1,4\n", "given again on line 3"),
        ("low,high,n\n0,1,5\n1,2,\n", "bin 1 .* missing"),
        ("0,1,5\n1,2,4\nn/a,n/a,n/a\n3,4,2\n4,5,1\n", "no header says"),
        ("low,high,Events / GeV\n0,2,5\n2,4,4\n", "density"),
        ("n\n1.07E+06\n8.99E+05\n7.79E+05\n", "rounded"),
        ("data 2015,data 2016\n1,2\n", "several columns could be observed"),
        ("0,1,5,2.2\n1,2,4,2\n", "no header says which column is observed"),
        ("year,mass\n2011,91.2\n2012,93.1\n2012,125.3\n", "unbinned values. Give the edges"),
        (HEPDATA_CSV[: HEPDATA_CSV.rindex("0.145")], "cut short"),
        ("low,high,n\n0,1,5\n1,2,4\n#REF!,3,1\n", "line 4 has '#REF!'"),
        ("low,0,1,2\nhigh,1,2,3\nobserved,5,4,3\n", "Transpose"),
        ("Dear colleague,\n", "no table"),
    ],
)
def test_doubtful_tables_are_refused(tmp_path, text, message):
    with pytest.raises(HepnestError, match=message):
        read_spectrum(written(tmp_path, text))


@pytest.mark.parametrize(
    ("name", "piece", "n", "message"),
    [
        ("a.csv", "1\n", 100_001, "may have 100,000 bins"),
        ("a.csv", "1\n", 300_001, "300,001 lines"),
        ("a.csv", "1,", 1001, "over 1,000 cells"),
        ("a.yaml", "#", 5_000_001, "exceeds 5 MB"),
    ],
)
def test_limits(tmp_path, name, piece, n, message):
    with pytest.raises(HepnestError, match=message):
        read_spectrum(written(tmp_path, piece * n, name))


def test_root_files(tmp_path):
    path, in_tev = tmp_path / "data.root", hist.axis.Variable(np.divide(EDGES, 1000), label="m [TeV]")
    with uproot.recreate(path) as file:
        file["region/mjj"] = hist.Hist(in_tev).fill(np.divide(MASSES, 1000))
        file["region/fit"] = (np.array(BACKGROUND), np.array(EDGES, float))
        file["weighted"] = histogram(2, hist.storage.Weight())
        file["map"] = np.histogram2d(MASSES, MASSES, (EDGES, [0, 120, 200]))
        file.mktree("tree", {"m": float, "other": int}).extend({"m": np.array(MASSES), "other": np.arange(8)})
        file["tuple"] = {"m_MeV": 1000 * np.array(MASSES)}
    for spectrum in (
        as_spectrum(f"{path}:region/mjj", "fit"),
        as_spectrum(COUNTS, f"{path}:region/fit"),
        as_spectrum(f"{path}:tree/m", f"{path}:region/fit", EDGES),
        read_spectrum(f"{path}:region", observed="mjj", background="fit"),
        read_spectrum(f"{path}:tuple", edges=EDGES, background="region/fit"),
    ):
        assert contents(spectrum) == [COUNTS, BACKGROUND, EDGES]
    assert read_spectrum(f"{path}:region/mjj").label == "m [GeV]"
    assert read_spectrum(f"{path}:map").observed.tolist() == [[3, 0], [2, 0], [0, 1]]
    (tmp_path / "short.root").write_bytes(path.read_bytes()[:3000])
    for name, message in {
        f"{path}": "name one of its objects",
        f"{path}:region/mj": "Did you mean 'region/mjj'",
        f"{path}:weighted": "weighted",
        f"{path}:tree": "name a branch",
        f"{path}:tree/m": "Give the edges",
        f"{tmp_path}/short.root:map": "cut short|damaged",
        f"{tmp_path}/absent.root:map": "No such file",
    }.items():
        with pytest.raises(HepnestError, match=message):
            read_spectrum(name)


@pytest.mark.skipif(not PUBLIC.exists(), reason="needs the public data")
def test_public_files():
    downloaded = read_spectrum(PUBLIC / "hepdata/HEPData-ins1519428-v2-Table_1.csv")
    columns = np.loadtxt(PUBLIC / "spectra/atlas_dijet_37fb.csv", delimiter=",", skiprows=1).T
    assert [*contents(downloaded)[::2]] == [columns[2].tolist(), [*columns[0], columns[1, -1]]]
    assert downloaded.background == pytest.approx(columns[3], rel=1e-9)
    later = read_spectrum(PUBLIC / "hepdata/HEPData-ins1759712-v1-Table_2.yaml")
    assert (later.observed[0], later.background[0], later.edges[-1]) == (4.05992e6, 4.061156e6, 8208)
    masses = np.loadtxt(PUBLIC / "spectra/cms_4lepton_masses.csv", delimiter=",", skiprows=1, usecols=2)
    counted = as_spectrum(PUBLIC / "spectra/cms_4lepton_masses.csv", edges=EDGES)
    assert np.array_equal(counted.observed, np.histogram(masses, EDGES)[0])
    with pytest.raises(HepnestError, match="not a spectrum"):
        read_spectrum(PUBLIC / "hepdata/format_example_data1.yaml")

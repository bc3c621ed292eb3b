"""Any text is understood, or refused with a message. Cuts and tables have such tests among their own."""

import contextlib
import tempfile
from pathlib import Path

from helpers import ROOT, build_model
from hypothesis import given, settings
from hypothesis import strategies as st

from hepnest import HepnestError
from hepnest.collider.card import read_card
from hepnest.collider.options import NAMES, Options
from hepnest.collider.setup import Setup
from hepnest.model.syntax import parse_process

MODEL = build_model()
PARTICLES = st.sampled_from(["p", "j", "e+", "e-", "t", "t~", "w+", "z", "h", "a", "b", "vl", "Z", "W-"])
MARKS = [">", ",", "(", ")", "/", "$$", "$", "|", "QED", "QCD^2", "=", "<=", "==", "2", "-1", "²", "٣", " ", "\t", "\n"]


def seeded(n):
    return settings(deadline=None, derandomize=True, database=None, max_examples=n)


def check_process(text):
    try:
        process = parse_process(text, MODEL)
    except HepnestError:
        return False
    assert parse_process(str(process), MODEL) == process
    return True


@seeded(600)
@given(
    st.lists(PARTICLES | st.sampled_from(MARKS) | st.text(max_size=2), max_size=12), st.sampled_from(["", "p p > t t~"])
)
def test_any_text_is_a_process_that_prints_as_itself_or_a_clear_error(words, start):
    check_process(" ".join([start, *words]))


@seeded(200)
@given(
    st.lists(PARTICLES, min_size=2, max_size=2),
    st.lists(PARTICLES, min_size=1, max_size=5),
    st.sampled_from(["", "QED=2", "QCD <= 1 QED^2==4", "/ h z", "$$ t QED=0"]),
    st.sampled_from([" ", "  ", "\t"]),
)
def test_well_formed_processes_are_read_however_they_are_spaced(incoming, outgoing, rest, space):
    assert check_process(space.join([*incoming, ">", *outgoing, rest]))


SCALARS = st.sampled_from(
    [
        "0",
        "-1",
        "5",
        "13000",
        "1e400",
        "nan",
        "true",
        "2027-01-01",
        '""',
        '"all"',
        '"ht/2"',
        '"pt(t) > 1"',
        '"a:b"',
        '"\\u0000"',
    ]
)
VALUES = st.recursive(
    SCALARS,
    lambda inner: (
        st.lists(inner, max_size=3).map(lambda items: f"[{', '.join(items)}]")
        | st.tuples(st.sampled_from(["MT", "v", "base", "particles"]), inner).map(
            lambda pair: "{{{} = {}}}".format(*pair)
        )
    ),
    max_leaves=4,
)


def read(text):
    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(HepnestError):
        (path := Path(folder, "card.toml")).write_text(text, encoding="utf-8")
        return Setup(Options.of(read_card(path)))


@seeded(500)
@given(st.sampled_from(NAMES), VALUES)
def test_any_value_in_a_card_is_taken_or_refused_clearly(key, value):
    entries = {"process": '"p p > t t~"', "sqrt_s": "13000"} | {key: value}
    setup = read("\n".join(f"{key} = {value}" for key, value in entries.items()))
    assert setup is None or setup.description()["process"] == "p p > t t~"


CARD = (ROOT / "processes" / "w_2jets.toml").read_text()


@seeded(300)
@given(st.integers(0, len(CARD)), st.integers(0, 12), st.text(max_size=3))
def test_a_slip_of_the_keyboard_in_a_card_is_taken_or_refused_clearly(at, n_lost, typed):
    setup = read(CARD[:at] + typed + CARD[at + n_lost :])
    assert setup is None or setup.beams.sqrt_s > 0

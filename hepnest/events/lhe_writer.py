"""Les Houches event files, version 3.0, in the subset that Pythia, Herwig, MadAnalysis and pylhe all read."""

import html
import itertools
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from isal import igzip_lib

from hepnest.events.lines import HELICITY, lines_of
from hepnest.events.number_text import FLOAT_WIDTH, INTEGER_WIDTH, OVERSHOOT, put_float, put_integer, put_text
from hepnest.events.record import EventBatch, RunInfo, weight_kind
from hepnest.events.run_text import run_text
from hepnest.numerics.arrays import Array, Bytes1, Floats2, Ints1, Ints2, floats
from hepnest.numerics.jit import inline, kernel
from hepnest.numerics.runner import Runner

FIRST_WEIGHT_ID = 1001
_DIGITS, _WEIGHT_DIGITS = 12, 8
_OPEN, _CLOSE, _LINE_END = map(tuple, (b"<event>\n", b"</event>\n", b"\n"))
_OPEN_WEIGHTS, _CLOSE_WEIGHTS = map(tuple, (b"<rwgt>\n", b"</rwgt>\n"))
_OPEN_WEIGHT, _AFTER_ID, _CLOSE_WEIGHT = map(tuple, (b'<wgt id="', b'">', b" </wgt>\n"))
_LONGEST_LINE = 8 * INTEGER_WIDTH + 5 * FLOAT_WIDTH + OVERSHOOT


def write_lhe(path: Path, run: RunInfo, batches: Iterable[EventBatch], runner: Runner, compressed: bool) -> None:
    pack = _gzip_member if compressed else memoryview
    with path.open("wb") as file, runner.results(lambda batch: pack(_event_text(run, batch)), batches) as chunks:
        file.write(pack(_preamble(run).encode("ascii", "xmlcharrefreplace")))
        file.writelines(chunks)
        file.write(pack(b"</LesHouchesEvents>\n"))


def _gzip_member(text: bytes | memoryview) -> bytes:
    """Each batch is one, so threads can compress. Only recent events match, so a short window is faster and smaller."""
    return igzip_lib.compress(text, level=1, flag=igzip_lib.COMP_GZIP, hist_bits=12)


def _preamble(run: RunInfo) -> str:
    """Weight strategy −4: the mean weight is the cross section, and weights may be negative."""
    record = run_text(run).replace("&", "&amp;").replace("<", "&lt;").replace("]]>", "]]&gt;")
    (id1, id2, *_), (e1, e2, *_) = (*run.beam_pdg, 0), (*run.beam_energies, 0.0)
    set1, set2 = (run.pdf_id if abs(pdg) > 100 else 0 for pdg in (id1, id2))
    sigma = run.cross_section
    return (
        f'<LesHouchesEvents version="3.0">\n<header>\n<hepnest>\n{record}</hepnest>\n'
        f"{_new_particles(run)}{_weight_list(run)}</header>\n"
        f"<init>\n{id1} {id2} {e1:.11e} {e2:.11e} 0 0 {set1} {set2} -4 1\n"
        f"{sigma.value:.11e} {sigma.error:.11e} {run.largest_weight:.11e} 1\n</init>\n"
    )


def _new_particles(run: RunInfo) -> str:
    """Pythia rejects events with a coloured particle that it has not been told of."""
    if not run.new_particles:
        return ""
    lines = []
    for p in run.new_particles:
        numbers = (round(3 * p.charge), p.spin, p.colour, int(p.anti != p.pdg))
        lines += [f"BLOCK QNUMBERS {p.pdg} # {p.name}", *(f" {k} {n}" for k, n in enumerate(numbers, start=1))]
    lines += ["BLOCK MASS", *(f" {p.pdg} {p.mass:.11e}" for p in run.new_particles)]
    lines += [f"DECAY {p.pdg} {p.width:.11e}" for p in run.new_particles]
    return "\n".join(["<slha>", *lines, "</slha>\n"])


def _weight_list(run: RunInfo) -> str:
    groups = []
    for name, weights in itertools.groupby(
        enumerate(run.weight_names, start=FIRST_WEIGHT_ID), lambda w: weight_kind(w[1])
    ):
        entries = "".join(f'<weight id="{number}"> {html.escape(text)} </weight>\n' for number, text in weights)
        groups.append(f'<weightgroup name="{name.lower()}_variation">\n{entries}</weightgroup>\n')
    return f"<initrwgt>\n{''.join(groups)}</initrwgt>\n" if groups else ""


def _event_text(run: RunInfo, batch: EventBatch) -> memoryview:
    lines = lines_of(batch, len(run.beam_pdg))
    text = np.empty((len(lines.codes) + 2 * len(batch)) * _LONGEST_LINE + 60 * batch.variations.size, dtype=np.uint8)
    heads = np.stack([batch.weights, batch.mu_f, np.full(len(batch), run.alpha_qed), batch.alpha_s], axis=1)
    return text[: _put_events(*lines, heads, floats(batch.variations), text)].data


@kernel
def _put_events(
    counts: Ints1, codes: Ints2, numbers: Floats2, heads: Floats2, variations: Floats2, text: Bytes1
) -> int:
    at, line = 0, np.uint64(0)
    for event in range(len(counts)):
        at = put_integer(text, put_integer(text, put_text(text, at, _OPEN), counts[event]), 1)
        for value in heads[event]:
            at = put_float(text, at, value, _DIGITS)
        at = put_text(text, at, _LINE_END)
        for _ in range(counts[event]):
            for k in range(HELICITY):
                at = put_integer(text, at, codes[line, k])
            for value in numbers[line]:
                at = put_float(text, at, value, _DIGITS)
            at = put_text(text, put_integer(text, put_integer(text, at, 0), codes[line, HELICITY]), _LINE_END)
            line += np.uint64(1)
        if variations.shape[1]:
            at = _put_weights(text, at, variations[event])
        at = put_text(text, at, _CLOSE)
    return at


@inline
def _put_weights(text: Array, at: int, weights: Array) -> int:
    at = put_text(text, at, _OPEN_WEIGHTS)
    for k in range(len(weights)):
        end = put_integer(text, at + len(_OPEN_WEIGHT) - 1, FIRST_WEIGHT_ID + k)
        put_text(text, at, _OPEN_WEIGHT)  # over the space before the id
        at = put_text(text, put_float(text, put_text(text, end, _AFTER_ID), weights[k], _WEIGHT_DIGITS), _CLOSE_WEIGHT)
    return put_text(text, at, _CLOSE_WEIGHTS)

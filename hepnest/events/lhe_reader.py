"""Les Houches event files from any generator."""

import html
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import IO

import numpy as np

from hepnest.errors import HepnestError
from hepnest.events.lhe_parser import CLOSE, parsed
from hepnest.events.lines import legs_from
from hepnest.events.record import CrossSection, EventBatch, RunInfo
from hepnest.events.run_text import run_from_text
from hepnest.model.parameters import DEFAULTS
from hepnest.model.particles import particles_of
from hepnest.model.standard_model import FIELDS, standard_labels
from hepnest.numerics.arrays import Array
from hepnest.storage.compressed import open_unzipped

_BLOCK = 2**23
_LONGEST_HEADER, _LONGEST_EVENT = 2**27, 2**20
_COMMENT = re.compile(rb"(?s)<!--.*?-->")
_WHOLE_EVENTS = re.compile(rb"(?s).*</event\s*>")
_INIT_END = re.compile(rb"(?s)<!--.*?(?:-->|\Z)|<!\[CDATA\[.*?(?:]]>|\Z)|(</init\s*>)")  # or text that may quote it
_FORTRAN = bytes.maketrans(b"Dd", b"ee")


class LheReader:
    """For another generator's file, `run` lacks what only the events can tell, until `completed` adds it."""

    def __init__(self, path: Path) -> None:
        self._path, self._n_trials = path, 0.0
        with open_unzipped(self._path) as file:
            header, _ = _header(file)
        own = re.search(rb"(?s)<hepnest>(.*?)</hepnest>", header)
        self.is_ours = bool(own)
        self.run = run_from_text(html.unescape(own[1].decode())) if own else self._foreign_run(header)

    def __iter__(self) -> Iterator[EventBatch]:
        with open_unzipped(self._path) as file:
            text = bytearray(_header(file)[1])
            while True:
                text += (block := file.read(_BLOCK))
                if (limit := text.find(b"<!--")) >= 0:
                    text = bytearray(_COMMENT.sub(b"", text))
                    limit = text.find(b"<!--")  # one that ends in a later block
                if whole := _WHOLE_EVENTS.match(text, 0, len(text) if limit < 0 else limit):
                    yield self._batch(np.frombuffer(text, np.uint8, whole.end()))
                    text = text[whole.end() :]
                if not block or len(text) > _LONGEST_HEADER:
                    break
        if b"</LesHouchesEvents" not in text or re.search(rb"<event[\s>]", text):
            raise HepnestError("it is cut short: the closing </LesHouchesEvents> is missing")

    def completed(self, events: EventBatch) -> tuple[EventBatch, RunInfo]:
        """Another generator's weights are rescaled, if need be, so that their mean is the cross section."""
        if self.is_ours:
            return events, self.run
        sigma, total, n = self.run.cross_section, float(events.weights.sum()), len(events)
        if self._n_trials and sigma.value == sigma.error == 1:  # Sherpa leaves it to the reader
            value, error = total / self._n_trials, float(np.linalg.norm(events.weights)) / self._n_trials
            sigma = replace(
                sigma, value=value, error=error, caveat="the file states no cross section, so this is its events'"
            )
        if total and (self._strategy in (2, 3) or abs(total - sigma.value) < 1e-3 * abs(total)):
            events = events.scaled(sigma.value * n / total)
        means = (sigma.value * events.variations.sum(axis=0) / (events.weights.sum() or np.inf)).tolist()
        sigma = replace(sigma, variations=dict(zip(sigma.variations, means, strict=False)))
        largest, coloured = float(np.abs(events.weights).max()), np.isin(np.abs(events.pdg), (1, 2, 3, 4, 5, 6, 21))
        has_flows = bool(events.colours[coloured].any(axis=1).all())
        return events, replace(
            self.run, cross_section=sigma, n_events=n, largest_weight=largest, has_colour_flows=has_flows
        )

    def _foreign_run(self, header: bytes) -> RunInfo:
        init = re.split(rb"[<#]", re.split(rb"<init(?:\s[^>]*)?>", _COMMENT.sub(b"", header))[-1])[0]
        numbers = np.array(init.translate(_FORTRAN).split(), dtype=float)
        if len(numbers) < 14 or len(numbers) < 10 + 4 * numbers[9]:
            raise HepnestError("its <init> block is incomplete")
        processes, self._strategy = numbers[10 : 10 + 4 * int(numbers[9])].reshape(-1, 4), abs(numbers[8])
        named = dict.fromkeys(_ids(b"weight", header), 0.0)
        n_beams = 2 if numbers[1] else 1
        symbol, unit = ("σ", "pb") if n_beams == 2 else ("Γ", "GeV")
        value, error = float(processes[:, 0].sum()), float(np.linalg.norm(processes[:, 1]))
        particles = particles_of(FIELDS, DEFAULTS)
        return RunInfo(
            CrossSection(value, error, 0, 0, "file", "", symbol, unit, named),
            n_events=0,
            streams=(),
            beam_pdg=tuple(int(pdg) for pdg in numbers[:n_beams]),
            beam_energies=tuple(numbers[2 : 2 + n_beams].tolist()),
            pdf_id=max(int(numbers[6]), int(numbers[7]), 0),
            alpha_qed=1 / DEFAULTS["aEWM1"],
            largest_weight=0.0,
            has_colour_flows=True,
            names={particle.name: (pdg,) for pdg, particle in particles.items()} | standard_labels(particles),
            invisible=(12, -12, 14, -14, 16, -16),
            new_particles=(),
            setup={"process": self._path.name},
        )

    def _batch(self, text: Array) -> EventBatch:
        heads, lines, n_weights, varied, n_trials = parsed(text)
        if n_weights.any() and (n_listed := len(self.run.weight_names)) and (n_weights != n_listed).any():
            raise HepnestError(f"an event does not have the {n_listed} named weights that the header lists")
        self._n_trials += float(n_trials)
        legs, (_, _, weight, scale, _, alpha_s) = legs_from(lines), heads.T.copy()
        return EventBatch(
            **legs,
            weights=weight,
            variations=self._in_listed_order(varied.reshape(len(heads), -1), text),
            x=self.run.momentum_fractions(legs["momenta"]),
            mu_r=scale,
            mu_f=scale,
            alpha_s=alpha_s,
        )

    def _in_listed_order(self, varied: Array, text: Array) -> Array:
        """Events may name their weights in another order than the header's. The first speaks for the rest."""
        listed, ids = list(self.run.weight_names), _ids(b"wgt", text[:_LONGEST_EVENT].tobytes().partition(CLOSE)[0])
        if ids != listed and sorted(ids) == sorted(listed):
            return varied[:, [ids.index(name) for name in listed]]
        return varied if listed else np.empty((len(varied), 0))


def _ids(tag: bytes, text: bytes) -> list[str]:
    found = re.findall(rb"""<%s\s[^>]*?\bid\s*=\s*["']([^"']*)""" % tag, text)
    return [html.unescape(name.decode(errors="replace")) for name in found]


def _header(file: IO[bytes]) -> tuple[bytes, bytes]:
    """The text up to the end of the <init> block, and what was read past it."""
    text = file.read(_BLOCK)
    if b"<LesHouchesEvents" not in text[:4096]:
        raise HepnestError("it does not start as a Les Houches file does")
    while not (end := next((found for found in _INIT_END.finditer(text) if found[1]), None)):
        block = file.read(_BLOCK)
        if not block or len(text) > _LONGEST_HEADER:
            raise HepnestError("it is cut short, or has no <init> block outside a comment")
        text += block
    return b"\n".join(text[: end.start()].splitlines()), text[end.end() :]

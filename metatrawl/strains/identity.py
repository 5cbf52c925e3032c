"""Samples that are not whose their labels say: duplicates and swaps."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
import polars as pl
from numpy.typing import NDArray

from metatrawl.strains.people import Codes, People
from metatrawl.strains.sharing import Tally

_LEAST_SPECIES = 3
_ONE_PERSON, _ONE_SPECIMEN = 0.75, 0.9
"""The least sharing rates of two samples of one person, and of one specimen."""
_CLEARLY_CLOSER = 0.4
_ALIKE = 0.03
"""The Bray-Curtis distance between the species' shares of the coverage, in two libraries of one specimen."""


@dataclass(frozen=True)
class Finding:
    check: str
    first: int
    second: int
    evidence: str


class Identities:
    def __init__(self, tally: Tally, people: People, coverage: pl.DataFrame) -> None:
        self._tally, self._people = tally, people
        self._shares = _shares(people, coverage)
        profiled = np.flatnonzero(self._shares.any(axis=1))
        usual = np.median(self._distance(profiled[1:], profiled[:-1])) if len(profiled) > 1 else 0
        # Where all samples have much the same species, likeness says nothing.
        self._alike = min(_ALIKE, usual / 10)
        self._matches = [self._sharing(sample, _ONE_PERSON) for sample in range(len(people.samples))]

    def findings(self) -> list[Finding]:
        swaps = list(self._swaps())
        subject, group = self._people.subject.copy(), self._people.group.copy()
        for swap, labels in product(swaps, (subject, group)):
            labels[[swap.first, swap.second]] = labels[[swap.second, swap.first]]
        return [*self._duplicates(subject, group), *swaps]

    def _sharing(self, sample: int, rate: float) -> Codes:
        shared, comparable = self._tally.shared[sample], self._tally.comparable[sample]
        partners = np.flatnonzero(shared >= _LEAST_SPECIES)
        control = self._people.control
        return partners[(shared[partners] >= rate * comparable[partners]) & ~control[partners] & ~control[sample]]

    def _rate(self, sample: int, others: Codes) -> float:
        """With all the others together; NaN if too little is comparable."""
        comparable = self._tally.comparable[sample, others]
        enough = comparable.max(initial=0) >= _LEAST_SPECIES
        return self._tally.shared[sample, others].sum() / comparable.sum() if enough else np.nan

    def _distance(self, first: Codes | int, second: Codes) -> NDArray[np.float64]:
        ones, others = self._shares[first], self._shares[second]
        return np.where(ones.any(axis=-1) & others.any(axis=-1), np.abs(ones - others).sum(axis=-1) / 2, 1)

    def _duplicates(self, subject: Codes, group: Codes) -> Iterator[Finding]:
        """By the labels as they are once swaps are undone."""
        people, closest, copies = self._people, dict[frozenset, tuple](), set()
        for sample in range(len(subject)):
            twins = self._sharing(sample, _ONE_SPECIMEN)
            for twin, distance in zip(twins.tolist(), self._distance(sample, twins), strict=True):
                if twin > sample and distance < self._alike:
                    copies.add(frozenset(subject[[sample, twin]]))
                    yield Finding("duplicate", sample, twin, "They have the same strains, in the same proportions.")
                elif twin > sample and group[sample] != group[twin] and people.has_subject[[sample, twin]].all():
                    subjects = frozenset(subject[[sample, twin]])
                    closest[subjects] = min(closest.get(subjects, (np.inf,)), (distance, sample, twin))
        for subjects, (_, sample, twin) in closest.items():
            if len(subjects) == 2 and subjects not in copies and self._same_species(sample, twin):
                names = " and ".join(people.subject_names.gather([sample, twin]))
                yield Finding("duplicate", sample, twin, f"They have one person's strains, but are labelled {names}.")

    def _same_species(self, first: int, second: int) -> bool:
        """Not so for a sample that was only contaminated by the other, and has species of its own."""
        return bool(self._tally.shared[first, second] >= _ONE_PERSON * self._tally.comparable[[first, second]].max())

    def _swaps(self) -> Iterator[Finding]:
        people, candidates = self._people, defaultdict(list)
        for sample in np.flatnonzero(people.has_subject).tolist():
            matches = self._matches[sample]
            for subject in set(people.subject[matches[people.has_subject[matches]]]) - {people.subject[sample]}:
                for other in np.flatnonzero(people.subject == subject).tolist():
                    if gain := self._gain_of_swapping(sample, other):
                        pair = min(sample, other), max(sample, other)
                        candidates[frozenset(people.subject[[*pair]])].append((gain, pair))
        for found in candidates.values():
            (gain, pair), *rest = sorted(set(found), reverse=True)
            names = people.subject_names.gather([*pair])
            evidence = f"Their strains fit better with the subjects {names[0]} and {names[1]} exchanged."
            for first, second in (other for other_gain, other in rest if other_gain == gain):
                evidence += f" Exchanging {people.samples[first]} and {people.samples[second]} fits as well."
            yield Finding("swap", *pair, evidence)

    def _gain_of_swapping(self, sample: int, other: int) -> tuple[int, int] | None:
        """The strains that they would then share with their subjects, and with their groups, less those shared now."""
        people, pair = self._people, [sample, other]
        own, theirs = (np.setdiff1d(np.flatnonzero(people.subject == people.subject[s]), pair) for s in pair)
        now, then = (
            (self._rate(sample, own), self._rate(other, theirs)),
            (self._rate(sample, theirs), self._rate(other, own)),
        )
        # NaN, for a subject with no other sample, objects to nothing.
        if other in self._matches[sample] or not then[0] - now[1] >= _CLEARLY_CLOSER:
            return None
        if then[1] - now[0] < _CLEARLY_CLOSER or then[0] - now[0] < _CLEARLY_CLOSER:
            return None
        if np.isnan(then[1]) and (self._distance(sample, theirs) < self._alike).any():
            return None  # a copy of one of their samples
        shared = self._tally.shared[sample].astype(np.int64) - self._tally.shared[other]
        shared[pair] = 0
        gains = [
            shared[codes == codes[other]].sum() - shared[codes == codes[sample]].sum()
            for codes in (people.subject, people.group)
        ]
        return int(gains[0]), int(gains[1])


def _shares(people: People, coverage: pl.DataFrame) -> NDArray[np.float32]:
    """(samples, genomes): each genome's share of a sample's coverage."""
    known = coverage.filter(pl.col("sample_id").is_in(people.samples))
    genomes = known["genome"].rank("dense").to_numpy()
    shares = np.zeros((len(people.samples), genomes.max(initial=0) + 1), np.float32)
    shares[[people.rows[sample] for sample in known["sample_id"]], genomes] = known["coverage"].to_numpy()
    return shares / np.maximum(shares.sum(axis=1, keepdims=True), 1e-9)

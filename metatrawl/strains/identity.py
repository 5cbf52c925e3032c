"""Samples that are not whose their labels say: duplicates and swaps."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np
import polars as pl
from numpy.typing import NDArray

from metatrawl.strains.people import Codes, People
from metatrawl.strains.sharing import Tally

Pair = tuple[int, int]

_LEAST_SPECIES, _LEAST_FAMILY_STRAINS = 3, 2
_ONE_PERSON, _ONE_SPECIMEN = 0.75, 0.9
"""The least sharing rates of two samples of one person, and of one specimen."""
_CLEARLY_CLOSER, _ESTRANGED = 0.4, 0.25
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
        usual = np.quantile(self._distance(profiled[1:], profiled[:-1]), 0.75) if len(profiled) > 1 else 0
        # Where all samples have much the same species, likeness says nothing.
        self._alike = min(_ALIKE, usual / 10)
        self._samples = np.flatnonzero(~people.control).tolist()

    def findings(self) -> list[Finding]:
        subject, group = self._people.subject.copy(), self._people.group.copy()
        swaps = list(self._best_swaps(self._swaps_of_subjects(), subject, "subjects"))
        settled = {group[sample] for swap in swaps for sample in (swap.first, swap.second)}
        swaps += self._best_swaps((p for p in self._swaps_of_groups() if group[p[0]] not in settled), group, "groups")
        for swap, labels in product(swaps, (subject, group)):
            labels[[swap.first, swap.second]] = labels[[swap.second, swap.first]]
        return [*self._duplicates(subject, group), *swaps]

    def _duplicates(self, subject: Codes, group: Codes) -> Iterator[Finding]:
        """Each sample with its closest earlier twin, by the labels as they are once swaps are undone."""
        people, strangers, copies = self._people, dict[frozenset, tuple](), set()
        for sample in self._samples:
            twins = self._sharing(sample, _ONE_SPECIMEN)
            twins = twins[twins < sample]
            distances = self._distance(sample, twins)
            if distances.min(initial=1) < self._alike:
                copies.add(frozenset(subject[[sample, twin := int(twins[distances.argmin()])]]))
                yield Finding("duplicate", twin, sample, "They have the same strains, in the same proportions.")
                continue
            unrelated = (group[twins] != group[sample]) & (subject[twins] != subject[sample])
            if people.has_subject[sample] and (unrelated := unrelated & people.has_subject[twins]).any():
                twin = int(twins[unrelated][distances[unrelated].argmin()])
                subjects, found = frozenset(subject[[sample, twin]]), (distances[unrelated].min(), twin, sample)
                strangers[subjects] = min(strangers.get(subjects, found), found)
        for subjects, (_, *pair) in strangers.items():
            # A sample that was only contaminated by the other has species of its own.
            most = self._tally.comparable[pair].max()
            if subjects not in copies and self._tally.shared[pair[0], pair[1]] >= _ONE_PERSON * most:
                names = " and ".join(people.subject_names.gather(pair))
                yield Finding(
                    "duplicate", pair[0], pair[1], f"They have one person's strains, but are labelled {names}."
                )

    def _swaps_of_subjects(self) -> Iterator[Pair]:
        """A sample that is unlike its subject's others, with each sample of someone else that would fit there."""
        people = self._people
        for stray in self._samples:
            mates = self._mates(stray, people.subject)
            if not (fit := self._rate(stray, mates)) <= 1 - _CLEARLY_CLOSER:
                continue
            matches = {match for mate in mates for match in self._sharing(mate, _ONE_PERSON).tolist()}
            for other in sorted(matches - {stray, *mates, *self._sharing(stray, _ONE_PERSON)}):
                if (better := self._rate(other, mates)) - fit < _CLEARLY_CLOSER or not people.has_subject[other]:
                    continue
                if np.isnan(own := self._rate(other, its_mates := self._mates(other, people.subject))):
                    # With nothing to confirm it, the other may be a relative of the subject, or a copy of a sample.
                    copy = (self._distance(other, mates) < self._alike).any()
                    confirmed = fit <= _ESTRANGED and not (copy or people.related(stray, other))
                else:
                    confirmed = min(better, self._rate(stray, its_mates)) - own >= _CLEARLY_CLOSER
                if confirmed:
                    yield stray, other

    def _swaps_of_groups(self) -> Iterator[Pair]:
        """Samples that share nothing with their own groups but several strains with each other's, if that is rare."""
        group = self._people.group
        rates = np.array([self._rate(sample, self._mates(sample, group)) for sample in self._samples])
        if np.count_nonzero(rates > 0) <= np.count_nonzero(rates == 0):
            return
        strays = [sample for sample, rate in zip(self._samples, rates, strict=True) if rate == 0]
        homes = {stray: set(group[self._tally.shared[stray] >= _LEAST_FAMILY_STRAINS]) for stray in strays}
        for one, other in combinations([stray for stray in strays if homes[stray]], 2):
            if group[one] in homes[other] and group[other] in homes[one] and not self._tally.shared[one, other]:
                yield one, other

    def _best_swaps(self, pairs: Iterable[Pair], labels: Codes, what: str) -> Iterator[Finding]:
        """At most one for each sample and each two labels: with two samples each, either exchange would fit."""
        candidates, names = defaultdict(set), self._people.samples
        for pair in pairs:
            candidates[frozenset(labels[[*pair]])].add((self._gain(*pair), min(pair), max(pair)))
        moved = set[int]()
        for (gain, first, second), *rest in sorted(
            (sorted(c, reverse=True) for c in candidates.values()), reverse=True
        ):
            if moved & {first, second}:
                continue
            moved |= {first, second}
            ties = (f" Exchanging {names[a]} and {names[b]} fits as well." for other, a, b in rest if other == gain)
            yield Finding(
                "swap", first, second, f"Their strains fit better with their {what} exchanged.{''.join(ties)}"
            )

    def _gain(self, one: int, other: int) -> tuple[int, ...]:
        """How many more strains the two would share with their subjects, and with their groups, if exchanged."""
        excess = self._tally.shared[one].astype(np.int64) - self._tally.shared[other]
        return tuple(
            int(excess[self._mates(other, labels)].sum() - excess[self._mates(one, labels)].sum())
            for labels in (self._people.subject, self._people.group)
        )

    def _mates(self, sample: int, labels: Codes) -> Codes:
        mates = np.flatnonzero((labels == labels[sample]) & ~self._people.control)
        return mates[mates != sample]

    def _sharing(self, sample: int, rate: float) -> Codes:
        shared, comparable = self._tally.shared[sample], self._tally.comparable[sample]
        partners = np.flatnonzero(shared >= _LEAST_SPECIES)
        return partners[(shared[partners] >= rate * comparable[partners]) & ~self._people.control[partners]]

    def _rate(self, sample: int, others: Codes) -> float:
        """With all the others together; NaN if too little is comparable."""
        comparable = self._tally.comparable[sample, others]
        enough = comparable.max(initial=0) >= _LEAST_SPECIES
        return self._tally.shared[sample, others].sum() / comparable.sum() if enough else np.nan

    def _distance(self, first: Codes | int, second: Codes) -> NDArray[np.float64]:
        ones, others = self._shares[first], self._shares[second]
        return np.where(ones.any(axis=-1) & others.any(axis=-1), np.abs(ones - others).sum(axis=-1) / 2, 1)


def _shares(people: People, coverage: pl.DataFrame) -> NDArray[np.float32]:
    """(samples, genomes): each genome's share of a sample's coverage."""
    known = coverage.filter(pl.col("sample_id").is_in(people.samples))
    genomes = known["genome"].rank("dense").to_numpy()
    shares = np.zeros((len(people.samples), genomes.max(initial=0) + 1), np.float32)
    shares[[people.rows[sample] for sample in known["sample_id"]], genomes] = known["coverage"].to_numpy()
    shares /= np.maximum(shares.sum(axis=1, keepdims=True), 1e-9)
    return shares

"""Samples that are not whose their labels say: duplicates and swaps. Engraftment is neither."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, product

import numpy as np
import polars as pl
from numpy.typing import NDArray

from metatrawl.strains.compositions import Compositions
from metatrawl.strains.people import Codes, People
from metatrawl.strains.sharing import SharingTally

Pair = tuple[int, int]

_LEAST_SPECIES, _LEAST_FAMILY_STRAINS = 3, 2
_ONE_PERSON, _ONE_SPECIMEN = 0.75, 0.9
"""The least sharing rates of two samples of one person, and of one specimen."""
_CLEARLY_CLOSER = 0.4
"""How much higher a sharing rate must be after an exchange of labels."""
_ESTRANGED = 0.25
"""A sample with at most this sharing rate with its subject's others does not seem to be that subject's."""
_ALIKE = 0.03
"""The Bray-Curtis distance between the species' shares of the coverage, in two libraries of one specimen."""
_SHIFTED = 0.05
"""How far the shares of a species' strains differ in two such libraries, at most."""


@dataclass(frozen=True)
class Suspicion:
    """Two samples, as rows of the metadata, that one of the checks has picked out, and a sentence on why."""

    check: str
    first: int
    second: int
    evidence: str


class Identities:
    """The checks for duplicates and swaps. A person keeps their strains, so samples are recognised by them."""

    def __init__(self, tally: SharingTally, people: People, coverage: pl.DataFrame) -> None:
        self._tally, self._people = tally, people
        self._shares = _shares(people, coverage)
        profiled = np.flatnonzero(self._shares.any(axis=1))
        usual = np.quantile(self._distance(profiled[1:], profiled[:-1]), 0.75) if len(profiled) > 1 else 0
        # Where all samples have much the same species, likeness says nothing.
        self._alike = min(_ALIKE, usual / 10) if usual > _ALIKE else 0
        self._dates = people.metadata["date"].to_list()
        self._samples = np.flatnonzero(~people.set_aside).tolist()

    def findings(self) -> list[Suspicion]:
        """Find the swaps, and then the duplicates that remain once those are undone."""
        subject, group = self._people.subject.copy(), self._people.group.copy()
        swaps = list(self._best_swaps(self._swaps_of_subjects(), subject, "subjects"))
        settled = {group[sample] for swap in swaps for sample in (swap.first, swap.second)}
        swaps += self._best_swaps((p for p in self._swaps_of_groups() if group[p[0]] not in settled), group, "groups")
        for swap, labels in product(swaps, (subject, group)):
            labels[[swap.first, swap.second]] = labels[[swap.second, swap.first]]
        return [*self._duplicates(subject, group), *swaps]

    @cached_property
    def _compositions(self) -> Compositions:
        return Compositions(self._tally.compositions)

    def _duplicates(self, subject: Codes, group: Codes) -> Iterator[Suspicion]:
        """Find samples that repeat an earlier specimen, or that are one person's under two subjects' labels.

        `subject` and `group` are the labels as they are once swaps are undone.
        """
        people, strangers, copies = self._people, dict[frozenset, tuple](), set()
        for sample in self._samples:
            twins = self._sharing(sample, _ONE_SPECIMEN)
            if not len(twins := twins[twins < sample]):
                continue
            distances = self._distance(sample, twins)
            if (copy := self._copy_among(sample, twins, distances)) is not None:
                copies.add(frozenset(subject[[sample, copy]]))
                yield Suspicion("duplicate", copy, sample, "They have the same strains, in the same proportions.")
                continue
            unrelated = (group[twins] != group[sample]) & (subject[twins] != subject[sample])
            unrelated &= people.has_subject[twins] & people.has_subject[sample]
            unrelated[unrelated] = self._are_one_person(sample, twins[unrelated])
            if unrelated.any():
                twin = int(twins[unrelated][distances[unrelated].argmin()])
                subjects, found = frozenset(subject[[sample, twin]]), (distances[unrelated].min(), twin, sample)
                strangers[subjects] = min(strangers.get(subjects, found), found)
        for subjects, (_, first, second) in strangers.items():
            if subjects not in copies:
                yield from self._two_labels(first, second, subject)

    def _copy_among(self, sample: int, twins: Codes, distances: NDArray[np.float64]) -> int | None:
        """The nearest twin that has the sample's proportions of species, and of each species' strains.

        Several mixtures that agree mark a specimen even in a study whose samples all have much the same species.
        """
        near = np.flatnonzero(distances < _ALIKE)
        near = near[distances[near].argsort(kind="stable")]
        likeness = self._compositions.likeness(sample, twins[near])
        is_telling = (distances[near] < self._alike) | (likeness.mixed_in_both >= _LEAST_SPECIES)
        return next(iter(twins[near][is_telling & (likeness.shifted <= _SHIFTED)].tolist()), None)

    def _are_one_person(self, sample: int, others: Codes) -> NDArray[np.bool_]:
        """Whether samples have the same strains in most of all their species.

        A contaminated sample, or a recipient, has further species or strains of its own.
        """
        comparable = self._tally.comparable
        most_species = np.maximum(comparable[others].max(axis=1), comparable[sample].max())
        alike = self._tally.shared[sample, others] - self._compositions.likeness(sample, others).with_extra_strain
        return alike >= _ONE_PERSON * (most_species + self._tally.unresolved[sample, others])

    def _two_labels(self, first: int, second: int, subject: Codes) -> Iterator[Suspicion]:
        """Explain samples of two subjects that have one person's strains, unless a subject is seen to take them on."""
        ways = (first, second), (second, first)
        if any(self._took_over_gradually(taker, giver, subject) for taker, giver in ways):
            return
        names = self._people.subject_names
        for taker, giver in ways:
            if self._took_over_by_the_dates(taker, giver, subject):
                change = f"{names[taker]} has the strains of {names[giver]} in place of its earlier ones"
                yield Suspicion("replacement", giver, taker, f"{change}, as after a transplant or a wrong label.")
                return
        labels = f"{names[first]} and {names[second]}"
        yield Suspicion("duplicate", first, second, f"They have one person's strains, but are labelled {labels}.")

    def _took_over_gradually(self, taker: int, giver: int, subject: Codes) -> bool:
        """Whether a sample of the taker's subject has both strains of the giver and strains of the subject's own."""
        shared, samples = self._tally.shared, np.append(self._mates(taker, subject), taker)
        for own in self._unlike(giver, samples):
            of_both = np.minimum(shared[samples, own], shared[samples, giver])
            if (of_both >= int(shared[own, giver]) + _LEAST_FAMILY_STRAINS).any():
                return True
        return False

    def _took_over_by_the_dates(self, taker: int, giver: int, subject: Codes) -> bool:
        """Whether the taker's subject had other strains at first, and has had the giver's ever since."""
        samples = np.append(self._mates(taker, subject), taker)
        before, after = self._unlike(giver, samples), np.intersect1d(samples, self._sharing(giver, _ONE_PERSON))
        return len(before) > 0 and all(self._is_earlier(*pair) for pair in product(before, after))

    def _unlike(self, sample: int, others: Codes) -> Codes:
        """Those of the others that have enough species in common with the sample, but mostly other strains."""
        shared, comparable = self._tally.shared[sample, others], self._tally.comparable[sample, others]
        unresolved = self._tally.unresolved[sample, others]
        is_unlike = shared + unresolved <= (1 - _CLEARLY_CLOSER) * (comparable + unresolved)
        return others[(comparable >= _LEAST_SPECIES) & is_unlike]

    def _is_earlier(self, first: int, second: int) -> bool:
        """False if a date is missing, or if one is only the month or year of the other."""
        one, other = self._dates[first], self._dates[second]
        return bool(one and other and one < other and not other.startswith(one))

    def _swaps_of_subjects(self) -> Iterator[Pair]:
        """Pair each sample that is unlike its subject's others with the samples that would fit in its place."""
        people = self._people
        for stray in self._samples:
            mates = self._mates(stray, people.subject)
            if not (fit := self._rate(stray, mates)) <= 1 - _CLEARLY_CLOSER:
                continue
            matches = {match for mate in mates for match in self._sharing(mate, _ONE_PERSON).tolist()}
            for other in sorted(matches - {stray, *mates, *self._sharing(stray, _ONE_PERSON)}):
                if (better := self._rate(other, mates)) - fit < _CLEARLY_CLOSER or not people.has_subject[other]:
                    continue
                if self._swap_is_confirmed(stray, other, mates, fit, better):
                    yield stray, other

    def _swap_is_confirmed(self, stray: int, other: int, mates: Codes, fit: float, better: float) -> bool:
        """Whether the exchange also fits the other's subject. `mates` are the further samples of the stray's subject.

        `fit` and `better` are the sharing rates of the stray and of the other with those. If the other's subject has
        nothing to compare with, the other may be a relative, a copy of a sample or a donor, so all must be ruled out.
        """
        its_mates = self._mates(other, self._people.subject)
        its_fit = self._rate(other, its_mates)
        if np.isnan(its_fit):
            people = self._people
            is_copy = (self._distance(other, mates) < self._alike).any()
            belongs_elsewhere = not people.related(self._sharing(stray, _ONE_PERSON), other).all()
            is_donor = any(
                took_over(stray, other, people.subject)
                for took_over in (self._took_over_gradually, self._took_over_by_the_dates)
            )
            return fit <= _ESTRANGED and not (is_copy or belongs_elsewhere or is_donor or people.related(stray, other))
        return min(better, self._rate(stray, its_mates)) - its_fit >= _CLEARLY_CLOSER

    def _swaps_of_groups(self) -> Iterator[Pair]:
        """Pair samples that share nothing with their own groups, but several strains with each other's.

        In a study where most samples share nothing with their groups, that is no sign of a swap.
        """
        group = self._people.group
        rates = np.array([self._rate(sample, self._mates(sample, group)) for sample in self._samples])
        if np.count_nonzero(rates > 0) <= np.count_nonzero(rates == 0):
            return
        strays = [sample for sample, rate in zip(self._samples, rates, strict=True) if rate == 0]
        homes = {stray: set(group[self._tally.shared[stray] >= _LEAST_FAMILY_STRAINS]) for stray in strays}
        for one, other in combinations([stray for stray in strays if homes[stray]], 2):
            if group[one] in homes[other] and group[other] in homes[one] and not self._tally.shared[one, other]:
                yield one, other

    def _best_swaps(self, pairs: Iterable[Pair], labels: Codes, what: str) -> Iterator[Suspicion]:
        """Keep one swap at most for each sample and each two labels: with two samples each, both exchanges fit."""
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
            yield Suspicion(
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
        """The other samples with this one's label, without controls and isolates."""
        mates = np.flatnonzero((labels == labels[sample]) & ~self._people.set_aside)
        return mates[mates != sample]

    def _sharing(self, sample: int, rate: float) -> Codes:
        """The samples that share several strains with this one, at a sharing rate of at least `rate`."""
        shared, comparable = self._tally.shared[sample], self._tally.comparable[sample] + self._tally.unresolved[sample]
        partners = np.flatnonzero(shared >= _LEAST_SPECIES)
        return partners[(shared[partners] >= rate * comparable[partners]) & ~self._people.set_aside[partners]]

    def _rate(self, sample: int, others: Codes) -> float:
        """The sample's sharing rate with all the others together; NaN if species are too few, or unresolved."""
        comparable = self._tally.comparable[sample, others]
        enough = comparable.max(initial=0) >= _LEAST_SPECIES and not self._tally.unresolved[sample, others].any()
        return self._tally.shared[sample, others].sum() / comparable.sum() if enough else np.nan

    def _distance(self, first: Codes | int, second: Codes) -> NDArray[np.float64]:
        """The Bray-Curtis distance between samples' shares of species; 1 if either has no coverage."""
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

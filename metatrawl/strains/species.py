"""Verdicts for a species that the project holds on several genomes.

Verdicts by genome would inflate its sharing: samples with different strains lie on different copies and never meet, and
a sample whose reads are split shares its strain once on each copy. So each sample's counts on all copies are pooled on
the fullest one, and the strain model judges those, as if the reads had been mapped to it alone.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from metatrawl.genomes.reference import Reference
from metatrawl.io.files import file_name
from metatrawl.io.fingerprints import digest
from metatrawl.matrix.axis import on_axis
from metatrawl.project.catalog import Project
from metatrawl.project.profiles import GenomeProfile
from metatrawl.store.counts import GenomeCounts
from metatrawl.strains.comparisons import Holding
from metatrawl.strains.copies import Copy, sequence_of
from metatrawl.strains.genome import PAIRS, GenomeStrains
from metatrawl.strains.lifting import Alignment, align, pool
from metatrawl.strains.mixtures import Alleles
from metatrawl.strains.settings import Criteria
from metatrawl.strains.tracked import TrackedStrains
from metatrawl.strains.tracking import TrackedMembers, least_reads_of, track_cached
from metatrawl.strains.verdicts import (
    DIFFERENT,
    INSUFFICIENT,
    PROBABLE,
    SAME,
    Flags,
    PairCounts,
    Verdicts,
    difference_rate,
)
from metatrawl.tracking.bounds import Threshold
from metatrawl.tracking.evidence import Evidence, weigh
from metatrawl.tracking.genotypes import Genotype
from metatrawl.tracking.pairs import Pairs

_EVIDENCE = ("distance_per_mb", "distance_low", "distance_high", "share_1", "share_2", "detection_limit")
SPECIES_PAIRS = pl.Schema(
    dict.fromkeys(("species", "sample_1", "sample_2", "verdict"), pl.String) | {name: PAIRS[name] for name in _EVIDENCE}
)
"""`verdict` is one of VERDICTS, or `unresolved`."""

_WELL_ALIGNED = 0.6
"""Two copies that each align with this share of the fullest genome have at least a fifth of it in common."""
_NEARLY_ALL = 0.9
"""A verdict on single copies holds for the species if both samples have this share of their reads on them, alike."""
_LEAST_BREADTH = 0.1
"""A sample that covers less would have had no verdict on a single reference either."""


@dataclass(frozen=True, eq=False)
class SpeciesStrains:
    """`strains` has the verdicts of all samples that hold the species, on whichever copy.

    An `unresolved` pair has no verdict, perhaps only because of the copies. Leaving it out could bias a rate.
    """

    strains: GenomeStrains
    unresolved: Flags

    def pair_frames(self) -> Iterator[pl.DataFrame]:
        """The rows of SPECIES_PAIRS, a bounded number at a time."""
        samples = pl.Enum(self.strains.samples)
        for frame in self.strains.pair_frames():
            first, second = (frame[name].cast(samples).to_physical().to_numpy() for name in ("sample_1", "sample_2"))
            is_unresolved = pl.Series(self.unresolved[first, second])
            verdict = pl.when(is_unresolved).then(pl.lit("unresolved")).otherwise("verdict")
            yield frame.with_columns(species="genome", verdict=verdict).select(SPECIES_PAIRS.names())


@dataclass(frozen=True, eq=False)
class SplitSpecies:
    """A species' copies, the fullest first, and what each sample that holds it has of them."""

    project: Project
    copies: Sequence[Copy]
    holdings: Mapping[str, Holding]

    def call(
        self, settings: Criteria, compare_dir: Path, by_genome: Callable[[], Iterator[GenomeStrains]], threads: int
    ) -> SpeciesStrains:
        """`by_genome` gives the verdicts on each copy, which are needed only where counts cannot be pooled."""
        profiles = {name: self._poolable(name) for name in self.holdings} if settings.method == "markers" else {}
        profiles = {name: own for name, own in profiles.items() if own}
        strains = self._track(profiles, settings, compare_dir, threads)
        shares = self._shares()
        is_pooled = strains.modelled & (shares @ [copy.aligned for copy in self.copies] >= _WELL_ALIGNED)
        if is_pooled.all():
            return SpeciesStrains(strains, np.zeros(strains.verdicts.shape, bool))
        undecided = (strains.verdicts == INSUFFICIENT) & ~np.outer(is_pooled, is_pooled)
        verdicts, have_met = self._verdicts_on_copies(by_genome(), shares)
        strains.verdicts[undecided] = verdicts[undecided]
        is_covered = np.array([holding.breadth >= _LEAST_BREADTH for holding in self.holdings.values()])
        unresolved = undecided & ~have_met & np.outer(is_covered, is_covered)
        np.fill_diagonal(unresolved, False)
        return SpeciesStrains(strains, unresolved)

    def _poolable(self, sample: str) -> list[tuple[Copy, GenomeProfile]]:
        """The sample's profiles that have counts, and lie on their copies' sequences."""
        own = self.holdings[sample].profiles
        return [
            (copy, profile)
            for copy in self.copies
            if (profile := own.get(copy.genome))
            and profile.provenance.counts_kind != "alleles"
            and profile.stored.reference_id in copy.reference_ids
        ]

    def _shares(self) -> NDArray[np.float64]:
        """(samples, copies): the share of each sample's depth that lies on each copy."""
        depths = np.array([[own.depths.get(c.genome, 0.0) for c in self.copies] for own in self.holdings.values()])
        return depths / np.maximum(depths.sum(axis=1, keepdims=True), 1e-9)

    def _verdicts_on_copies(
        self, genomes: Iterator[GenomeStrains], shares: NDArray[np.float64]
    ) -> tuple[Verdicts, Flags]:
        """The verdicts on which the copies agree, and the pairs whose reads met on copies that do not disagree.

        Reads go to the copy that they are most like, so on one copy alone even two different strains can look alike.
        """
        rows = {sample: row for row, sample in enumerate(self.holdings)}
        columns = {copy.genome: column for column, copy in enumerate(self.copies)}
        # For each verdict, the share of their reads that both samples have on copies with that verdict.
        support = np.zeros((4, len(rows), len(rows)), np.float32)
        for strains in genomes:
            places = np.array([rows.get(sample, -1) for sample in strains.samples])
            held = np.flatnonzero(places >= 0)
            places, own = places[held], shares[places[held], columns[strains.genome]]
            support[strains.verdicts[np.ix_(held, held)], places[:, None], places] += np.minimum.outer(own, own)
        is_shared = support[SAME] + support[PROBABLE] >= _NEARLY_ALL
        cases = [support[SAME] >= _NEARLY_ALL, is_shared, support[DIFFERENT] >= _NEARLY_ALL]
        verdicts = np.select(cases, [SAME, PROBABLE, DIFFERENT], INSUFFICIENT).astype(np.uint8)
        return verdicts, (verdicts != INSUFFICIENT) | (support[INSUFFICIENT] >= _NEARLY_ALL)

    def _track(
        self,
        profiles: Mapping[str, list[tuple[Copy, GenomeProfile]]],
        settings: Criteria,
        compare_dir: Path,
        threads: int,
    ) -> GenomeStrains:
        """Run the model on the pooled counts. Pairs with a sample that has none are left `insufficient`."""
        fullest, everyone = self.copies[0], list(self.holdings)
        target = self._sequence(fullest)
        counts = _without_counts(fullest.genome, target, everyone)
        verdicts, mixed = np.zeros(counts.positions.shape, np.uint8), np.zeros(len(everyone), bool)
        if not profiles:
            return GenomeStrains(counts, settings, verdicts, mixed, np.full(len(everyone), np.nan))
        threshold = Threshold(difference_rate(settings.threshold_of(fullest.genome)), target.genome_length)
        sequences = {copy.genome: digest(copy.reference_ids, target.id) for copy in self.copies}
        contents = [
            digest([(p.stored.digest, p.provenance.counts_kind, sequences[copy.genome]) for copy, p in own])
            for own in profiles.values()
        ]
        beside = compare_dir / f"{file_name(fullest.genome)}.pooled"
        tracked = track_cached(
            beside, contents, target, self._weigher([*profiles.values()], target), threshold, threads
        )

        pairs, none = Pairs(tracked, threshold), np.zeros(len(profiles), np.int64)
        pooled = TrackedStrains.of(
            _without_counts(fullest.genome, target, list(profiles)),
            Alleles(none, none, none, lambda _: []),
            settings,
            TrackedMembers(pairs, np.arange(len(profiles))),
            earlier=[],
        )
        places = np.flatnonzero([sample in profiles for sample in everyone])
        verdicts[np.ix_(places, places)], mixed[places] = pooled.verdicts, pooled.mixed
        return replace(pooled, counts=counts, verdicts=verdicts, mixed=mixed, members=TrackedMembers(pairs, places))

    def _weigher(
        self, samples: Sequence[list[tuple[Copy, GenomeProfile]]], target: Reference
    ) -> Callable[[int], tuple[Evidence, Genotype]]:
        copies, store = {copy.genome: copy for copy in self.copies}, self.project.store

        @cache
        def placed(genome: str) -> tuple[Reference, Alignment | None]:
            sequence = self._sequence(copies[genome])
            alignment = None if genome == copies[genome].species else align(sequence, target)
            return replace(sequence, bases=np.broadcast_to(np.uint8(0), len(sequence.bases))), alignment  # cells only

        def part(copy: Copy, profile: GenomeProfile) -> tuple[GenomeCounts, Alignment | None]:
            axis, alignment = placed(copy.genome)
            return on_axis(store.counts(profile.file, profile.stored), axis), alignment

        def weigh_sample(sample: int) -> tuple[Evidence, Genotype]:
            own = samples[sample]
            return weigh(pool((part(*each) for each in own), target), least_reads_of(own[0][1]))

        return weigh_sample

    def _sequence(self, copy: Copy) -> Reference:
        return sequence_of(self.project, copy.genome, copy.reference_ids)[0]


def _without_counts(genome: str, sequence: Reference, samples: list[str]) -> PairCounts:
    """No matrix holds the pooled counts, so there is no popANI."""
    zeros = np.zeros((len(samples), len(samples)), np.int32)
    return PairCounts(genome, sequence.genome_length, 0, samples, zeros, zeros, zeros)

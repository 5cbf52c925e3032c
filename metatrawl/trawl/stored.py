"""A project's samples of one genome, as a search reads them."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from metatrawl.compare.database import work_file
from metatrawl.genomes.reference import Reference
from metatrawl.io.files import file_name
from metatrawl.project.folders import COMPARISONS, Memory
from metatrawl.project.profiles import GenomeProfile
from metatrawl.store.lookup import counts_at
from metatrawl.store.store import Store
from metatrawl.strains.tracking import StoredCohort, least_reads_of
from metatrawl.tracking.genotypes import Bases
from metatrawl.tracking.places import Cells, Flags
from metatrawl.tracking.saved import Weigh, borrowed_evidence
from metatrawl.trawl.inquiry import Weighed

_WELL_COVERED = 0.9
"""The part of the positions that the best covered sample has."""


@dataclass(frozen=True, eq=False)
class StoredSamples:
    """The `Samples` of a search, whose numbers are their places in `profiles`."""

    store: Store
    profiles: Sequence[GenomeProfile]
    axis: Reference
    weigher: Weigh

    @property
    def reference(self) -> Bases:
        return self.axis.bases

    def __len__(self) -> int:
        return len(self.profiles)

    def weigh(self, sample: int) -> Weighed:
        return self.weigher(sample)

    def least_reads(self, sample: int) -> int:
        return least_reads_of(self.profiles[sample])

    def reader(self, cells: Cells) -> Callable[[int], NDArray[np.int64]]:
        @cache
        def placed_on(reference_id: str) -> tuple[Flags, Cells, Bases]:
            own = self.store.reference(reference_id)
            is_held, own_cells = _cells_on(own, self.axis, cells)
            return is_held, own_cells, own.bases[own_cells]

        def read(sample: int) -> NDArray[np.int64]:
            profile, counts = self.profiles[sample], np.zeros((len(cells), 4), np.int64)
            is_held, own_cells, bases = placed_on(profile.stored.reference_id)
            counts[is_held] = counts_at(self.store.encoded_counts(profile.file, profile.stored), own_cells, bases)
            return counts

        return read


def _cells_on(own: Reference, axis: Reference, cells: Cells) -> tuple[Flags, Cells]:
    """Which of the axis' cells a sample's own reference has, and where. An import's may lack some."""
    scaffolds, positions = axis.locate(cells)
    numbers = np.array([own.scaffold_index.get(name, -1) for name in axis.scaffolds])[scaffolds]
    is_held = (numbers >= 0) & (positions <= own.lengths[numbers])
    return is_held, (own.starts[numbers] + positions - 1)[is_held]


@contextmanager
def stored_samples(memory: Memory, profiles: Sequence[GenomeProfile], axis: Reference) -> Iterator[StoredSamples]:
    """They borrow what `strains call` has weighed. That is keyed by content, and so never out of date."""
    project, profiles = memory.project, _well_covered_first(profiles)
    cohort = StoredCohort(project, profiles, axis)
    comparison = memory.folder(COMPARISONS).path / f"{file_name(profiles[0].stored.genome)}.duckdb"
    with borrowed_evidence(work_file(comparison, "evidence"), cohort.contents, axis.bases, cohort.weigh) as weigh:
        yield StoredSamples(project.store, profiles, axis, weigh)


def _well_covered_first(profiles: Sequence[GenomeProfile]) -> list[GenomeProfile]:
    """Those are shuffled by a hash of their names, so that the first few are not all of one study or one lineage."""
    enough = _WELL_COVERED * max(profile.stored.positions for profile in profiles)
    return sorted(profiles, key=lambda p: (-min(p.stored.positions, enough), zlib.crc32(p.sample_id.encode())))

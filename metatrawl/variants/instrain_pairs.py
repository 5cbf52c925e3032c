"""inStrain's filter of reads. It judges whole pairs, and needs the sample's median insert, so it reads a BAM first."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from metatrawl.errors import InputError, UnsupportedReadsError
from metatrawl.profile.alignments import PROPER_PAIR, UNMAPPED
from metatrawl.profile.bam import BATCH_BYTES
from metatrawl.reads.bam import BamStream
from metatrawl.reads.batch import LONG_READS, MAX_READ_LENGTH, Bytes, Integers
from metatrawl.variants.instrain_pairs_kernels import CONTIG, EDITS, FIRST, LAST, LENGTH, MAPQ, describe_records
from metatrawl.variants.instrain_settings import InStrainFilters


@dataclass(frozen=True)
class JudgedPairs:
    """`flags` has SAM's flags to add to each record. The other arrays have a sum for each of our scaffolds.

    A record that fails becomes unmapped. Mates that pass and lie apart become a proper pair, so that they are linked.
    """

    flags: Bytes
    reads: Integers
    pairs: Integers
    passed: Integers
    identity: NDArray[np.float64]
    """Of the pairs, whether they passed or not."""

    def totals(self, scaffolds: slice) -> dict[str, float | None]:
        """The columns of genome_info.tsv for the genome that has these scaffolds."""
        pairs = int(self.pairs[scaffolds].sum())
        return {
            "filtered_read_pair_count": int(self.passed[scaffolds].sum()),
            "reads_unfiltered_pairs": pairs,
            "reads_mean_PID": float(self.identity[scaffolds].sum()) / pairs if pairs else None,
            "reads_unfiltered_reads": int(self.reads[scaffolds].sum()),
        }


@dataclass(frozen=True)
class RecordFacts:
    """What `describe_records` tells of all the records of a file."""

    path: Path
    keys: Integers
    facts: NDArray[np.int32]

    @classmethod
    def read(cls, path: Path, stream: BamStream) -> "RecordFacts":
        keys, facts = [np.empty(0, np.int64)], [np.empty((MAPQ + 1, 0), np.int32)]
        while not stream.ended or len(keys) == 1:
            records = stream.read(b"", BATCH_BYTES)
            if records.heads["length"].max(initial=0) > MAX_READ_LENGTH:
                raise UnsupportedReadsError(f"{path} {LONG_READS}")
            keys.append(np.empty(len(records), np.int64))
            facts.append(np.empty((MAPQ + 1, len(records)), np.int32))
            describe_records(records.text, records.starts, records.heads, keys[-1], facts[-1])
        return cls(path, np.concatenate(keys), np.concatenate(facts, axis=1))

    def judge(self, scaffolds: Sequence[int], count: int, filters: InStrainFilters) -> JudgedPairs:
        """`scaffolds` gives, for each of the file's, its index among our `count` scaffolds, or -1."""
        scaffold = np.array([*scaffolds, -1], np.int32)[self.facts[CONTIG]]
        placed = np.flatnonzero(scaffold >= 0)
        if np.any(self.facts[EDITS][placed] < 0):
            raise InputError(f"{self.path} has alignments with no NM tag. Add them with `samtools calmd -b`.")
        first, second, alone = (placed[chosen] for chosen in _by_name(self.keys[placed]))
        if len(placed) and not len(first) and filters.pairing_filter == "paired_only":
            raise InputError(f"{self.path} has no mates of one name on one scaffold. Give --pairing-filter all_reads.")

        identity, passes = self._identity_and_quality(first, second, filters)
        starts, ends = ((self.facts[end][first], self.facts[end][second]) for end in (FIRST, LAST))
        insert, is_apart = np.maximum(*ends) - np.minimum(*starts), np.minimum(*ends) < np.maximum(*starts)
        if len(insert):
            passes &= (insert > filters.min_insert) & (insert < filters.max_insert_relative * np.median(insert))
        flags, passed = np.full(len(scaffold), UNMAPPED, np.uint8), first[passes]
        flags[passed] = flags[second[passes]] = PROPER_PAIR * is_apart[passes]
        if filters.pairing_filter == "all_reads":
            alone = alone[self._identity_and_quality(alone, alone, filters)[1]]
            flags[alone], passed = 0, np.concatenate([passed, alone])
        reads, pairs, kept = (np.bincount(scaffold[records], minlength=count) for records in (placed, first, passed))
        return JudgedPairs(flags, reads, pairs, kept, np.bincount(scaffold[first], identity, count).astype(float))

    def _identity_and_quality(
        self, first: Integers, second: Integers, filters: InStrainFilters
    ) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        """Each pair's identity, and whether that and its mapping quality pass. A lone read is given twice."""
        edits, lengths, mapq = self.facts[EDITS], self.facts[LENGTH], self.facts[MAPQ]
        identity = 1 - (edits[first] + edits[second]) / (lengths[first] + lengths[second])
        return identity, (identity > filters.min_read_ani) & (np.maximum(mapq[first], mapq[second]) > filters.min_mapq)


def _by_name(keys: Integers) -> tuple[Integers, Integers, Integers]:
    """The two records of each key that has just two, and the records of the keys that have just one."""
    order = np.argsort(keys)
    ordered = keys[order]
    bounds = np.flatnonzero(np.concatenate([[True], ordered[1:] != ordered[:-1], [True]]))
    begins, sizes = bounds[:-1], np.diff(bounds) * bool(len(keys))
    return order[begins[sizes == 2]], order[begins[sizes == 2] + 1], order[begins[sizes == 1]]

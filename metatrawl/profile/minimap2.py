"""minimap2, through mappy, straight into arrays. mappy is optional, so it is imported only when this engine starts."""

from __future__ import annotations

import tempfile
import threading
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from metatrawl.errors import ToolError
from metatrawl.genomes.reference import decode_bases
from metatrawl.process.dependencies import require_minimap2
from metatrawl.process.interrupts import abrupt
from metatrawl.profile.alignment_kernels import measure_identity
from metatrawl.profile.alignments import (
    PAIRED,
    PROPER_PAIR,
    RECORD,
    REVERSE,
    SECOND,
    SOFT_CLIP,
    Alignments,
    Records,
    reach_identity,
)
from metatrawl.profile.distant_reads import mapped_identity
from metatrawl.profile.pairing import FACING_BONUS, is_proper_fragment
from metatrawl.profile.target import MappingTarget
from metatrawl.reads.batch import FIRST_MATE, SECOND_MATE, SINGLE, Integers, Reads

if TYPE_CHECKING:
    import mappy

_OPTIONS = {
    "preset": "sr",
    # Match, mismatch, and opening and extending a gap. The preset's harsher penalties clip reads
    # at clustered differences, which favours the reference allele; these place gaps as bowtie2 does.
    "scoring": (1, 2, 4, 1),
    "min_dp_score": 20,
    # One seed is enough: a short read often has no second.
    "min_cnt": 1,
    "min_chain_score": 21,
    # Rival places that are aligned in full. The preset's 20 make tandem repeats several times slower.
    "best_n": 8,
}


class Minimap2:
    def __init__(self, target: MappingTarget, folder: Path, threads: int) -> None:
        require_minimap2()
        import mappy

        self.target = target
        self._buffers, self._new_buffer = threading.local(), mappy.ThreadBuffer
        with tempfile.NamedTemporaryFile(dir=folder, suffix=".fna") as fasta:
            target.write_fasta(Path(fasta.name))
            with abrupt():
                self._aligner = mappy.Aligner(fasta.name, n_threads=threads, **_OPTIONS)
        if not self._aligner:
            raise ToolError(f"minimap2 could not index the reference in {folder}")

    def align(self, reads: Reads, min_read_ani: float) -> Iterator[Alignments]:
        rows, steps = self._map(reads, np.flatnonzero(reads.roles != SECOND_MATE))
        read, scaffold, start, strand, query_start, query_end, mapq, facing, step_count = rows.T
        length, reverse, second = reads.lengths[read], strand < 0, reads.roles[read] == SECOND_MATE
        left_clip = np.where(reverse, length - query_end, query_start)
        right_clip = length - left_clip - (query_end - query_start)

        records = np.zeros(len(rows), RECORD)
        records["scaffold"], records["mapq"] = scaffold, mapq
        records["start"] = self.target.axis.starts[scaffold] + start
        records["offset"] = np.where(reverse, 2 * reads.size - reads.starts[read] - length, reads.starts[read])
        records["name_hash"] = reads.name_hashes[read - second]
        records["flags"] = PAIRED * (reads.roles[read] != SINGLE) | REVERSE * reverse | SECOND * second
        records["cigar_end"] = np.cumsum(step_count)
        records["cigar_begin"] = records["cigar_end"] - step_count
        steps[records["cigar_begin"]] = left_clip << 4 | SOFT_CLIP
        steps[records["cigar_end"] - 1] = right_clip << 4 | SOFT_CLIP
        alignments = Alignments(records, steps, reads.bases, reads.qualities)
        measure_identity(alignments, self.target.axis)

        mapped = reach_identity(records, mapped_identity(min_read_ani))
        records = records[mapped]
        _link_mates(records, read[mapped], facing[mapped] > 0)
        yield alignments._replace(records=records)

    def _map(self, reads: Reads, firsts: Integers) -> tuple[Integers, np.ndarray]:
        """One row for each read's best alignment, and their CIGAR steps with room for a clip at both ends."""
        if not hasattr(self._buffers, "own"):
            self._buffers.own = self._new_buffer()
        align, buffer, bases = self._aligner.map, self._buffers.own, reads.bases
        lasts, ends = firsts + (reads.roles[firsts] == FIRST_MATE), reads.starts + reads.lengths
        spans = np.column_stack([firsts, reads.starts[firsts], ends[firsts], reads.starts[lasts], ends[lasts]])
        rows: list[int] = []
        steps: list[int] = []
        for first, start, end, mate_start, mate_end in spans.tolist():
            # One at a time: given a pair, mappy 2.31 never frees its copy of the second mate.
            own = list(align(decode_bases(bases[start:end]), buf=buffer))
            mates = list(align(decode_bases(bases[mate_start:mate_end]), buf=buffer)) if mate_start != start else []
            pair = _facing_pair(own, mates)
            for read, hits in enumerate((own, mates), first):
                if hits:
                    hit = pair[read - first] if pair else hits[0]
                    # A sure mate settles its partner.
                    cigar, mapq = hit.cigar, max(pair[0].mapq, pair[1].mapq) if pair else hit.mapq
                    rows += read, int(hit.ctg), hit.r_st, hit.strand, hit.q_st, hit.q_en
                    rows += mapq, bool(pair), len(cigar) + 2
                    steps += 0, *[length << 4 | operation for length, operation in cigar], 0
        return np.array(rows, np.int64).reshape(-1, 9), np.array(steps, np.uint32)


def _facing_pair(own: list[mappy.Alignment], mates: list[mappy.Alignment]) -> tuple[mappy.Alignment, ...]:
    """Choose the hit of each mate that makes the best proper pair; none if their best hits apart score far better."""
    chosen: tuple[mappy.Alignment, ...] = ()
    best = _score(own[0]) + _score(mates[0]) - FACING_BONUS if own and mates else 0
    for one, other in product(own, mates):
        if _face_each_other(one, other) and (score := _score(one) + _score(other)) > best:
            best, chosen = score, (one, other)
    return chosen


def _score(hit: mappy.Alignment) -> int:
    return hit.mlen - 2 * hit.NM


def _face_each_other(one: mappy.Alignment, other: mappy.Alignment) -> bool:
    forward, reverse = (one, other) if one.strand > 0 else (other, one)
    return is_proper_fragment(forward.r_st, reverse.r_en) and one.strand != other.strand and one.ctg == other.ctg


def _link_mates(records: Records, read: Integers, facing: NDArray[np.bool_]) -> None:
    """Mark the mates that lie on one scaffold, and point the proper pairs at each other."""
    flags, scaffold = records["flags"], records["scaffold"]
    first = np.flatnonzero((flags[1:] & SECOND != 0) & (read[1:] == read[:-1] + 1) & (scaffold[1:] == scaffold[:-1]))
    records["mate_on_scaffold"][first] = records["mate_on_scaffold"][first + 1] = True
    proper = first[facing[first]]
    flags[proper] |= PROPER_PAIR
    flags[proper + 1] |= PROPER_PAIR
    records["mate"] = -1
    records["mate"][proper], records["mate"][proper + 1] = proper + 1, proper

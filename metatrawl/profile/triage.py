"""The default engine. Most reads are placed at a glance, and only the doubtful ones are aligned with gaps."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from metatrawl.profile.alignments import MATCH, RECORD, Alignments
from metatrawl.profile.distant_reads import mapped_identity
from metatrawl.profile.doubtful_kernels import settle_doubtful
from metatrawl.profile.fit_kernels import Fits, most_steps
from metatrawl.profile.seed_table_kernels import Table
from metatrawl.profile.seeds import build_table, look_up, seed_marks
from metatrawl.profile.target import Axis, MappingTarget
from metatrawl.profile.triage_kernels import settle
from metatrawl.reads.batch import Reads


def triage(reads: Reads, axis: Axis, table: Table, min_read_ani: float) -> Alignments:
    """Align a batch. Unmapped reads get no record, and mates' records follow each other."""
    identities = float(mapped_identity(min_read_ani)), float(min_read_ani)
    marks, left = seed_marks(reads.bases[: reads.size]), np.arange(len(reads.starts))
    records, clear = np.empty(len(left), RECORD), 0
    for first_look in (True, False):
        found = look_up(reads, marks, left, table, axis.bases, apart=first_look)
        doubtful = np.empty(len(left), np.bool_)
        clear = settle(reads, axis, found, first_look, identities, records, clear, doubtful)
        left = left[doubtful]

    longest = int(reads.lengths[left].max(initial=0))
    cigars = np.empty(clear + len(left) * most_steps(longest), np.uint32)
    cigars[:clear] = records["span"][:clear] << 4 | MATCH
    alignments = Alignments(records, cigars, reads.bases, reads.qualities)
    room = Fits.for_reads(longest)
    count, steps = settle_doubtful(reads, axis, found, doubtful, identities[0], room, alignments, clear)
    return alignments._replace(records=records[:count], cigars=cigars[:steps])


class Triage:
    def __init__(self, target: MappingTarget, folder: Path, threads: int) -> None:
        self.target = target
        self._table = build_table(target.axis.bases, threads)

    def align(self, reads: Reads, min_read_ani: float) -> Iterator[Alignments]:
        yield triage(reads, self.target.axis, self._table, min_read_ani)

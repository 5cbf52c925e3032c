"""Which genomes sylph's profiler has to see, and all that it needs to know of them and of the sample.

sylph first keeps the genomes that reach its least ANI, each judged alone. Only those then compete for shared k-mers. So
a genome that cannot pass that first stage has no bearing on the result, nor has a k-mer that no passing genome has.
"""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from metatrawl.screen.contents import SketchedGenome
from metatrawl.screen.lookup import SampleKmers
from metatrawl.screen.opened import OpenDatabases
from metatrawl.screen.sylph_files import ENTRY, write_genome, write_genome_count, write_sample

_LEAST_ANI = 0.94  # under sylph's 95%, and under the 94.5% that is asked of a thinned sketch
_FEWEST_FOR_RATIO = 3
_HIGHEST_COUNT = 255


def may_pass(counts: NDArray[np.uint32], k: int) -> bool:
    """Whether a genome whose k-mers the sample has this often could pass sylph's first stage.

    Its ANI is the k-th root of the share of k-mers seen, divided by 1 - exp(-depth) if the depth is low. That depth is
    (a + 1) n[a + 1] / n[a], where n[a] k-mers were seen a times, and both must be 3 at least. sylph takes the commonest
    count for a; here the one that is best for the genome is taken.
    """
    if not len(seen := counts[counts > 0]):
        return False
    n = np.bincount(np.minimum(seen, _HIGHEST_COUNT))
    a = np.flatnonzero(np.minimum(n[:-1], n[1:]) >= _FEWEST_FOR_RATIO)
    depth = np.min((a + 1) * n[a + 1] / n[a], initial=math.inf)
    return bool(len(seen) / len(counts) >= _LEAST_ANI**k * -math.expm1(-depth))


def candidates(
    databases: OpenDatabases, sample: SampleKmers, genomes: Iterable[SketchedGenome]
) -> list[SketchedGenome]:
    """Those of the genomes that could pass, by all their k-mers."""
    return [
        genome
        for genome in genomes
        if may_pass(sample.counts_of(databases.counted_kmers(genome, sample.sampling)), genome.k)
    ]


def write_for_sylph(
    databases: OpenDatabases, sample: SampleKmers, genomes: Sequence[SketchedGenome], folder: Path
) -> tuple[Path, Path]:
    """Write a database of these genomes, and a sketch of the sample's k-mers that they have.

    Of a genome's k-mers that the sample lacks, only the number matters. They are all written as one that no sample has,
    which keeps sylph's table of who owns each k-mer small.
    """
    sampling, seen = sample.sampling, []
    absent = np.uint64(sampling.limit)
    with (database := folder / "candidates.syldb").open("wb") as file:
        write_genome_count(file, len(genomes))
        for genome in genomes:
            counted, spare = databases.counted_kmers(genome, sampling), databases.spare_kmers(genome, sampling)
            is_seen = sample.counts_of(counted) > 0
            seen.append(counted[is_seen])
            write_genome(file, genome, np.where(is_seen, counted, absent), spare[sample.counts_of(spare) > 0], sampling)
    hashes = np.sort(np.concatenate(seen))
    hashes = hashes[np.append(True, hashes[1:] != hashes[:-1])]  # np.unique hashes them, which is slower
    entries = np.empty(len(hashes), ENTRY)
    entries["hash"], entries["count"] = hashes, sample.counts_of(hashes)
    with (sketch := folder / "candidates.sylsp").open("wb") as file:
        write_sample(file, [entries], sampling)
    return database, sketch

"""Whether a sample holds genomes that came after its screen, told by sylph's profiler from the kept sketch."""

import io
import math
from collections.abc import Sequence

import numpy as np
import pysylph
from numpy.typing import NDArray

from metatrawl.screen.contents import Sampling, SketchedGenome
from metatrawl.screen.kept import KeptSketch
from metatrawl.screen.sylph_files import ENTRY, counted_kmers, thinned_database, write_sample

_FEWEST_THINNED_KMERS = 1000  # at 0.3x, about a dozen of these are read twice, and sylph needs three
_ANI_IF_THINNED = 94.5  # fewer k-mers give a rougher ANI, which must not lose a strain just above sylph's 95


def can_tell(sampling: Sampling, genome: SketchedGenome) -> bool:
    """Whether a sketch has all of the genome's k-mers in view, or enough of them to find it at 0.3x."""
    has_enough = sampling.c <= genome.c or genome.kmers * genome.c / sampling.c >= _FEWEST_THINNED_KMERS
    return sampling.k == genome.k and has_enough


def genomes_held(
    sketch: KeptSketch, new: Sequence[SketchedGenome], own: Sequence[SketchedGenome]
) -> list[SketchedGenome]:
    """Those of the `new` genomes that a screen would find. The sample's `own` compete with them for shared k-mers."""

    def found(genome: SketchedGenome) -> NDArray[np.uint64]:
        hashes = np.sort(counted_kmers(genome, sketch.sampling))
        return hashes[sketch.counts_of(hashes) > 0]

    def is_candidate(genome: SketchedGenome) -> bool:
        """With fewer k-mers, no depth that sylph could estimate lifts a genome to 95% ANI."""
        in_view = genome.kmers * min(1, genome.c / sketch.sampling.c)
        return len(found(genome)) > math.sqrt(in_view) / 2

    if not (candidates := list(filter(is_candidate, new))):
        return []
    hashes = np.unique(np.concatenate(list(map(found, candidates))))
    rivals = [genome for genome in own if _share_any(hashes, counted_kmers(genome, sketch.sampling))]
    hashes = np.unique(np.concatenate([hashes, *map(found, rivals)]))
    entries = np.empty(len(hashes), ENTRY)
    entries["hash"], entries["count"] = hashes, sketch.counts_of(hashes)
    write_sample(sample := io.BytesIO(), [entries], sketch.sampling)
    sample.seek(0)
    database = pysylph.Database.load(thinned_database([*rivals, *candidates], sketch.sampling))
    is_thinned = any(genome.c < sketch.sampling.c for genome in candidates)
    profiler = pysylph.Profiler(database, minimum_ani=_ANI_IF_THINNED if is_thinned else None, seq_id=None)
    hits = profiler.profile(pysylph.SampleSketch.load(sample))
    files = {hit.genome_sketch.name for hit in hits if hit.coverage > 0}
    return [genome for genome in candidates if genome.file in files]


def _share_any(ordered: NDArray[np.uint64], others: NDArray[np.uint64]) -> bool:
    return bool((ordered.take(np.searchsorted(ordered, others), mode="clip") == others).any())

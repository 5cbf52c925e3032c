"""Whether a sample holds genomes that came after its screen, told by sylph's profiler from the kept sketch."""

from collections.abc import Sequence

import numpy as np

from metatrawl.io.files import temporary_folder
from metatrawl.screen.candidates import candidates, write_for_sylph
from metatrawl.screen.contents import Sampling, SketchedGenome
from metatrawl.screen.kept import KeptSketch
from metatrawl.screen.opened import OpenDatabases
from metatrawl.screen.worker import profile

_FEWEST_THINNED_KMERS = 1000  # at 0.3x, about a dozen of these are read twice, and sylph needs three
_ANI_IF_THINNED = 94.5  # fewer k-mers give a rougher ANI, which must not lose a strain just above sylph's 95
_MOST_READ_WHOLE = 2000  # reading more genomes takes longer than a pass over a large index


def can_tell(sampling: Sampling, genome: SketchedGenome) -> bool:
    """Whether a sketch has all of the genome's k-mers in view, or enough of them to find it at 0.3x."""
    has_enough = sampling.c <= genome.c or genome.kmers * genome.c / sampling.c >= _FEWEST_THINNED_KMERS
    return sampling.k == genome.k and has_enough


def genomes_held(
    databases: OpenDatabases, sketch: KeptSketch, new: Sequence[SketchedGenome], own: Sequence[SketchedGenome]
) -> list[SketchedGenome]:
    """Those of the `new` genomes that a screen would find. The sample's `own` compete with them for shared k-mers."""
    sample, sampling = sketch.kmers(), sketch.sampling
    if len(new) > _MOST_READ_WHOLE:
        listed = {genome.name for genome in databases.shortlist(sample)}
        new = [genome for genome in new if genome.name in listed]
    if not (chosen := candidates(databases, sample, new)):
        return []
    hashes = np.concatenate([databases.counted_kmers(genome, sampling) for genome in chosen])
    seen = np.sort(hashes[sample.counts_of(hashes) > 0])

    def shares_any(genome: SketchedGenome) -> bool:
        others = databases.counted_kmers(genome, sampling)
        return bool((seen.take(np.searchsorted(seen, others), mode="clip") == others).any())

    is_thinned = any(genome.c < sampling.c for genome in chosen)
    with temporary_folder() as folder:
        database, reads = write_for_sylph(databases, sample, [*filter(shares_any, own), *chosen], folder)
        with database.open("rb") as genomes, reads.open("rb") as kmers:
            hits = profile(genomes, kmers, _ANI_IF_THINNED if is_thinned else None)
    files = {file for file, _, coverage in hits if coverage > 0}
    return [genome for genome in chosen if genome.file in files]

"""Near-duplicate assemblies of one species, and projects whose samples lie on them."""

import numpy as np
from cohorts import Cohort

from metatrawl import add_metadata
from metatrawl.genomes.reference import Genome, Reference
from metatrawl.project.profiles import Provenance

LENGTH = 60_000
RAW = Provenance("triage")
ANCESTOR, STRANGER = np.random.default_rng(0).integers(0, 4, (2, LENGTH), np.uint8)
CARRIES = {"m1": "a", "i1": "a", "m2": "b", "i2": "b", "m3": "c", "i3": "d"}
"""Two of three mothers have passed their strain on."""


def strain(name, rate=0.005):
    rng = np.random.default_rng(ord(name))
    return ((ANCESTOR + (rng.random(LENGTH) < rate) * rng.integers(1, 4, LENGTH)) % 4).astype(np.uint8)


class Mag:
    """An assembly of a strain: shuffled contigs, every other one reversed, with a gap and a few deletions."""

    def __init__(self, name, bases, seed=0, part=slice(None)):
        rng = np.random.default_rng(seed)
        places = np.delete(np.arange(LENGTH), rng.integers(0, LENGTH, 5))[part]
        contigs = np.array_split(places, 12)
        self.contigs = [(contigs[k][:: -1 if n % 2 else 1], n % 2) for n, k in enumerate(rng.permutation(12)[1:])]
        scaffolds = {f"k{n:02}": self.laid(bases, n) for n in range(len(self.contigs))}
        self.genome = Genome(name, Reference.from_scaffolds(scaffolds))

    def laid(self, bases, contig):
        places, is_reverse = self.contigs[contig]
        return 3 - bases[places] if is_reverse else bases[places]

    def counts(self, bases, depths):
        """Of reads of the strain with these bases, at each place's depth."""
        reference = self.genome.reference
        counts = np.zeros((len(reference.bases), 4), np.uint32)
        for contig, (places, _) in enumerate(self.contigs):
            counts[reference.starts[contig] + np.arange(len(places)), self.laid(bases, contig)] = depths[places]
        return counts

    def mapped(self, name, depth=20):
        return self.genome, self.counts(strain(name), np.random.default_rng(depth).poisson(depth, LENGTH))


MAGS = {name: Mag(f"bin_{name}", strain(name), seed) for seed, name in enumerate("abcd")}


def project(folder, samples, provenance=RAW, **filters):
    cohort = Cohort(folder)
    for name, genomes in samples.items():
        cohort.add(name, *genomes, provenance=provenance)
    (folder / "people.csv").write_text("sample_id,family\n" + "".join(f"{name},{name[1]}\n" for name in samples))
    add_metadata(cohort.db, folder / "people.csv")
    cohort.build(**filters)
    cohort.compare()
    return cohort.db

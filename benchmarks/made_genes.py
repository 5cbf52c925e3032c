"""A project with real numbers of genes, written through the library of whichever release runs this.

    python made_genes.py FOLDER SAMPLES GENOMES

Every sample has all the genomes, and is committed on its own as in a sync. Depths are log-normal around 0.7x, as in a
gut sample, and the statistics of genomes and genes are random numbers that fit them. There are no reads and no counts.
"""

import sys
from pathlib import Path

import numpy as np
import pyarrow as pa

from metatrawl.genomes.reference import Genes, Genome, Reference
from metatrawl.project.catalog import Project
from metatrawl.project.profiles import Provenance, ReadTotals, SampleProfile, commit_profiles
from metatrawl.store.records import ProfileFile, StoredGenome

GENES = 3500
FRACTIONS = ["coverage", "breadth", "ber", "ref_ani", "coverage_median", "coverage_std", "gap_mean", "gap_std"]
FRACTIONS += ["heterogeneity", "fug", "conANI_reference"]
COUNTS = ["genome_length", "5x_cov_sites", "reads_mapped", "SNS_count", "SNV_count"]


def stored_genome(store, number):
    """Its sequence is a stub, which no query of statistics reads."""
    name, rng = f"genome{number}", np.random.default_rng(number)
    bounds = np.cumsum(3 * rng.integers(50, 600, GENES + 1)).tolist()
    ranges = [(f"{name}_c_{gene}", "c", bounds[gene] + 1, bounds[gene + 1]) for gene in range(GENES)]
    reference = Reference.from_scaffolds({"c": rng.integers(0, 4, 100, np.uint8)})
    store.add_genome(genome := Genome(name, reference, Genes.from_ranges(ranges)))
    return genome


def gene_rows(genome, rng):
    lengths, depth = genome.genes.last - genome.genes.first + 1, rng.lognormal(-0.35, 1.6)
    bases = rng.binomial(150 * rng.poisson(depth * lengths / 150), 0.97)
    called = rng.binomial(lengths, min(1, (depth / 7) ** 4))
    identity = 100 * rng.binomial(called, 0.99) / np.maximum(called, 1)
    columns = {
        "genome": pa.repeat(genome.name, GENES),
        "gene": genome.genes.names,
        "length": lengths,
        "coverage": bases / lengths,
        "breadth": np.rint(lengths * -np.expm1(-bases / lengths)) / lengths,
        "ref_ani": pa.array(identity, mask=called == 0),
    }
    return pa.table(columns)


def sample(number, genomes):
    rng, names = np.random.default_rng([1, number]), [genome.name for genome in genomes]
    stored = tuple(
        StoredGenome(
            g.name, g.reference.id, g.genes.id, slot, rng.bytes(16).hex(), *rng.integers(1, 3_000_000, 2).tolist()
        )
        for slot, g in enumerate(genomes)
    )
    statistics = {name: rng.random(len(names)) for name in FRACTIONS}
    statistics |= {name: rng.integers(0, 3_000_000, len(names)) for name in COUNTS}
    return SampleProfile(
        f"SRR{10_000_000 + number}",
        ProfileFile(f"profiles/00/{rng.bytes(16).hex()}.parquet", stored),
        Provenance("triage"),
        ReadTotals(10_000_000, 9_000_000, 100_000),
        pa.table({"genome": names, **statistics}),
        pa.concat_tables([gene_rows(genome, rng) for genome in genomes]),
        pa.table({"genome": names, "accession": names, "abundance": rng.random(len(names))}),
    )


def make_project(folder: Path, samples: int, genome_count: int):
    """Writes p.duckdb, and in sizes.txt its size when empty and after each sample."""
    project = Project.create(folder / "p.duckdb")
    genomes, sizes = [stored_genome(project.store, number) for number in range(genome_count)], []
    for number in range(samples):
        sizes.append(project.path.stat().st_size)
        commit_profiles(project, [sample(number, genomes)])
    (folder / "sizes.txt").write_text(" ".join(map(str, [*sizes, project.path.stat().st_size])))


if __name__ == "__main__":
    make_project(Path(sys.argv[1]), *map(int, sys.argv[2:]))

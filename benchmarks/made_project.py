"""A project of many samples and many genomes, written directly through the library.

Real: the numbers of samples and of genomes in each, so the rows of every table of the catalog; each sample's files in
the store; and counts that agree with their statistics. Some genomes are in most samples, and most in few.

Scaled down: a genome has 2,000 random bases and 20 genes, where a real one has some 1,500 times the bases and 150 times
the genes. It has three strains, each with one profile at 10x and one at 40x, which samples share. One genome of each
sample is at 40x, so `--min-coverage 20` lets a hundredth of the rows into matrices.
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
from harness import genome_name, sample_name

from metatrawl.genomes.cache import GenomeCache
from metatrawl.genomes.parsing import read_genome
from metatrawl.genomes.reference import decode_bases
from metatrawl.profile.summary import describe_genome
from metatrawl.project.catalog import Project, remember
from metatrawl.project.profiles import Provenance, ReadTotals, SampleProfile, commit_profiles
from metatrawl.settings.counting import DEFAULT_ENGINE, ErrorModel, ReadFilters
from metatrawl.store.counts import GenomeCounts

LENGTH, GENES, STRAINS, DEPTHS = 2000, 20, 3, (10, 40)
PROVENANCE = Provenance(DEFAULT_ENGINE, asdict(ReadFilters()), "raw", ErrorModel())


def cached_genome(cache, name, rng):
    letters, step = decode_bases(rng.integers(0, 4, LENGTH, np.uint8)).decode(), LENGTH // GENES
    genes = (
        f">{name}c_{number} # {at + 1} # {at + step - 1} # 1 # ID=1_{number}\n{letters[at : at + step - 1]}\n"
        for number, at in enumerate(range(0, LENGTH, step), 1)
    )
    for path, text in ((cache.fasta(name), f">{name}c\n{letters}\n"), (cache.genes(name), "".join(genes))):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    cache.annotate(name)
    return read_genome(name, cache.fasta(name), cache.genes(name))


def profiles_of(store, genome, rng):
    """For each depth and strain: the encoded counts, the genome's statistics and its genes'."""
    strains = (genome.reference.bases + (rng.random((STRAINS, LENGTH)) < 0.01)) & 3
    for depth in DEPTHS:
        for bases in strains:
            dense = np.eye(4, dtype=np.uint32)[bases] * rng.poisson(depth, LENGTH // 20).repeat(20)[:, None]
            encoded = store.encode(genome, GenomeCounts.from_dense(genome.reference, dense))
            row, genes = describe_genome(store, encoded, encoded.blobs, PROVENANCE.error_model)
            yield encoded, {"genome": genome.name} | row, genes.append_column("genome", pa.repeat(genome.name, GENES))


def make_project(folder: Path, samples: int, genomes_each: int):
    """Writes p.duckdb and its cache. There are five times as many genomes as a sample has."""
    project, cache, rng = Project.create(folder / "p.duckdb"), GenomeCache(folder / "cache"), np.random.default_rng(1)
    names = [genome_name(number) for number in range(5 * genomes_each)]
    made = [made for name in names for made in profiles_of(project.store, cached_genome(cache, name, rng), rng)]
    genome_rows = pa.Table.from_pylist([row for _, row, _ in made])
    gene_rows = pa.concat_tables([genes for *_, genes in made]).combine_chunks()
    prevalence = 1 / (np.arange(len(names)) + 5)

    def sample(number):
        own = np.random.default_rng(number)
        genomes = own.choice(len(names), genomes_each, replace=False, p=prevalence / prevalence.sum())
        # The first two samples have the first genome at 40x, so that a benchmark can name them.
        genomes = np.array([0, *genomes[genomes != 0]][:genomes_each]) if number < 2 else genomes
        deep = np.arange(genomes_each) == 0
        chosen = (genomes * len(DEPTHS) + deep) * STRAINS + own.integers(0, STRAINS, genomes_each)
        chosen = np.array(sorted(chosen, key=lambda index: made[index][0].genome))
        stats, name = genome_rows.take(chosen), sample_name(number)
        shares = 100 * (coverage := stats["coverage"].to_numpy()) / coverage.sum()
        return SampleProfile(
            name,
            project.store.add_profile(name, [made[index][0] for index in chosen]),
            PROVENANCE,
            ReadTotals(2_000_000, 1_500_000, 100_000),
            stats,
            gene_rows.take((chosen[:, None] * GENES + np.arange(GENES)).ravel()),
            pa.table({"genome": stats["genome"], "accession": stats["genome"], "abundance": shares}),
        )

    with ThreadPoolExecutor(2) as pool:
        for batch in map(partial(pool.map, sample), np.array_split(range(samples), samples // 500 + 1)):
            commit_profiles(project, list(batch))
    with project.write() as connection:
        remember(connection, {"cache_dir": "cache"})


if __name__ == "__main__":
    make_project(Path(sys.argv[1]), *map(int, sys.argv[2:]))

"""One simulated genome with genes, and samples that carry known strains of it."""

import gzip

import numpy as np
import pyrodigal
from made_reads import fastq, substitute, tiled_pairs
from made_searches import fasta, make_database

from metatrawl.demo.community import _genome
from metatrawl.genomes.cache import GenomeCache
from metatrawl.genomes.reference import decode_bases
from metatrawl.screen.database import build_database

GENOME = "GCF_000012045.1"


def simulated_scaffolds(length):
    letters = decode_bases(_genome(0.5, np.random.default_rng(0))[:length]).decode()
    return {"left": letters[: length // 2], "right": letters[length // 2 :]}


def strain(scaffolds, differences):
    """Strains differ from each other by as many bases as their numbers do, all in the first scaffold."""
    return scaffolds | {"left": substitute(scaffolds["left"], range(400, 400 + 60 * differences, 60))}


def write_reads(prefix, *strains):
    """PREFIX_1.fastq.gz and PREFIX_2.fastq.gz, about ten deep for each strain."""
    pairs = [pair for scaffolds in strains for letters in scaffolds.values() for pair in tiled_pairs(letters, step=19)]
    files = [prefix.with_name(f"{prefix.name}_{mate}.fastq.gz") for mate in (1, 2)]
    for file, reads in zip(files, zip(*pairs, strict=True), strict=True):
        file.write_bytes(gzip.compress(fastq(reads).encode()))
    return files


def serve_genome(archive, scaffolds, sylph_db):
    """Put the genome at the stand-in for NCBI, and write a sylph database of it. Gives a cache that has it."""
    archive.add_genome(GENOME, fasta(scaffolds.items()).encode())
    cache = GenomeCache(archive.folder / "cache")
    cache.fetch([GENOME], archive.settings())
    build_database(cache, [GENOME], sylph_db, c=20)
    return cache


def write_proteins(prefix, scaffolds):
    """A BLAST database of the first scaffold's proteins."""
    genes = enumerate(pyrodigal.GeneFinder(meta=True).find_genes(scaffolds["left"]))
    make_database(prefix, "prot", [(f"P{n} enzyme {n % 2}", gene.translate(include_stop=False)) for n, gene in genes])

"""Making a sylph database of the genomes in a cache."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pysylph

from metatrawl.errors import InputError
from metatrawl.files import published
from metatrawl.genomes.cache import GenomeCache
from metatrawl.genomes.names import sketch_name
from metatrawl.genomes.parsing import fasta_records

_FEWEST_KMERS = 50  # sylph ignores a genome with fewer


def build_database(
    cache: GenomeCache, genomes: Sequence[str], output: Path, c: int = 200, threads: int | None = None
) -> None:
    """One k-mer in `c` is kept. A genome too small ever to be found is an error."""
    sketcher = pysylph.Sketcher(c=c)

    def sketch(genome: str) -> pysylph.GenomeSketch:
        contigs = [letters for _, letters in fasta_records(cache.fasta(genome))]
        result = sketcher.sketch_genome(sketch_name(genome), contigs)
        if len(result.kmers) < _FEWEST_KMERS:
            raise InputError(
                f"{genome} ({result.genome_size} bases) is too small for sylph to find with --subsampling {c}. "
                "Lower that, or leave the genome out with --accessions."
            )
        return result

    with ThreadPoolExecutor(threads or os.cpu_count()) as pool, published(output) as partial:
        pysylph.Database(pool.map(sketch, genomes)).dump(str(partial))

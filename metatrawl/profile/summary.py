"""The stage that turns a sample's stored counts into its statistics."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pyarrow as pa

from metatrawl.profile import statistics
from metatrawl.profile.specs import Counted
from metatrawl.project.profiles import SampleProfile
from metatrawl.settings.counting import ASSEMBLY_ENGINE, ErrorModel
from metatrawl.store.gene_stats import GeneStatsFiles
from metatrawl.store.records import StoredGenome
from metatrawl.store.store import EncodedGenome, Store


def summarise(counted: Counted, error_model: ErrorModel | None, threads: int) -> SampleProfile:
    """Stage profile: genome and gene statistics from the stored counts. The caller adds the abundances."""
    store = Store(counted.store)

    def describe(stored: StoredGenome) -> tuple[dict[str, object], pa.Table | None]:
        blobs = store.encoded_counts(str(counted.file.path), stored)
        row, genes = describe_genome(store, stored, blobs, error_model)
        if counted.provenance.engine == ASSEMBLY_ENGINE:
            row, genes = statistics.without_depths(row, genes)
        return (
            {"genome": stored.genome, **row, **counted.spacing[stored.genome]},
            genes.append_column("genome", pa.repeat(stored.genome, len(genes))) if genes else None,
        )

    with ThreadPoolExecutor(threads) as pool:
        described = list(pool.map(describe, counted.file.genomes))
    gene_tables = [genes for _, genes in described if genes]
    return SampleProfile(
        counted.sample_id,
        counted.file,
        replace(counted.provenance, error_model=error_model),
        counted.totals,
        genome_stats=pa.Table.from_pylist([row for row, _ in described]) if described else None,
        gene_stats=pa.concat_tables(gene_tables) if gene_tables else None,
        linkage=counted.linkage,
    )


def describe_genome(
    store: Store, genome: StoredGenome | EncodedGenome, blobs: dict[str, bytes], error_model: ErrorModel | None
) -> tuple[statistics.Statistics, pa.Table | None]:
    """The statistics of a genome's encoded counts, and those of its genes if it has any."""
    from metatrawl.profile.tally import tally  # numba loads only when there are counts

    reference, no_cells = store.reference(genome.reference_id), np.empty(0, np.int64)
    begins, ends = store.genes(genome.genes_id).cells(reference) if genome.genes_id else (no_cells, no_cells)
    names = GeneStatsFiles(store).stored_genes(genome.genes_id).names if genome.genes_id else None
    found = tally(blobs, reference.bases, genome.max_depth, error_model, begins, ends)
    row = statistics.coverage_statistics(found.cells_by_depth, reference.genome_length)
    row |= statistics.allele_statistics(found.alleles)
    return row, None if names is None else statistics.gene_statistics(names, found.ranges)

"""The stage that turns a sample's stored counts into its statistics."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pyarrow as pa

from metatrawl.profile import statistics
from metatrawl.profile.specs import Counted
from metatrawl.project.profiles import SampleProfile
from metatrawl.settings.counting import ASSEMBLY_ENGINE, ErrorModel
from metatrawl.store.records import StoredGenome
from metatrawl.store.store import Store


def summarise(counted: Counted, error_model: ErrorModel | None, threads: int) -> SampleProfile:
    """Stage profile: genome and gene statistics from the stored counts. The caller adds the abundances."""
    store = Store(counted.store)

    def describe(stored: StoredGenome) -> tuple[dict[str, object], pa.Table | None]:
        raw = store.counts(str(counted.file.path), stored)
        filtered = raw.without_errors(error_model)
        row = statistics.coverage_statistics(raw) | statistics.allele_statistics(filtered)
        genes = statistics.gene_statistics(raw, filtered, store.genes(stored.genes_id)) if stored.genes_id else None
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
    )

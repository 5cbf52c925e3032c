"""The table of genes, with their strands, genetic codes and products."""

from collections.abc import Iterator

import polars as pl

from metatrawl.genomes.reference import Gene
from metatrawl.project.genes import ProjectGenes, latest_genes
from metatrawl.query.base import Query, Scan
from metatrawl.query.scope import Scope

_GENES = pl.Schema(
    {
        "genome": pl.String,
        "gene": pl.String,
        "chrom": pl.String,
        "start": pl.Int64,
        "end": pl.Int64,
        "strand": pl.Int8,
        "kind": pl.String,
        "phase": pl.Int8,
        "partial_start": pl.Boolean,
        "partial_end": pl.Boolean,
        "genetic_code": pl.Int8,
        "symbol": pl.String,
        "product": pl.String,
        "parts": pl.String,
    }
)


def genes_query(scope: Scope) -> Query:
    def source(scan: Scan) -> Iterator[pl.DataFrame]:
        with scope.project.read() as connection:
            latest = latest_genes(connection, scope.genome)
        if not latest:
            scope.warn_of_unknown_names()
        listed = pl.DataFrame(latest, dict.fromkeys(("genome", "reference_id", "genes_id"), pl.String), orient="row")
        genes = ProjectGenes(scope.project)
        for genome, *ids in scan.prune(listed).rows():
            yield pl.DataFrame([(genome, *_cells(gene)) for gene in genes.stored(genome, *ids)], _GENES, orient="row")

    return Query(_GENES, source)


def _cells(gene: Gene) -> tuple[object, ...]:
    """The columns after `genome` are the gene's fields, in their order."""
    parts = ",".join(f"{first}..{last}" for first, last in gene.parts)
    return tuple((gene._asdict() | {"strand": gene.strand or None, "parts": parts or None}).values())

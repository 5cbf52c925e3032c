"""Genome, gene and Sylph tables, read a page at a time so that the catalog is free in between."""

from collections.abc import Iterator
from functools import partial

import polars as pl
import pyarrow as pa

from metatrawl.blast.annotations import Annotations
from metatrawl.project.gene_stats import count_gene_rows, read_gene_page
from metatrawl.project.names import read_taxa
from metatrawl.project.statistics import StatisticsTable, count_rows, empty_page, read_page
from metatrawl.project.stored import genes_used
from metatrawl.query.base import Query, Scan
from metatrawl.query.functions import schema_with_functions, with_functions
from metatrawl.query.scope import Scope, read_frame
from metatrawl.store.gene_codec import GENE_STATS
from metatrawl.store.gene_stats import GeneStatsFiles

PAGE_ROWS = 500_000
_OF_TAXA = {"taxon_id", "name", "genome_taxonomy"}
_GENE_COLUMNS = pl.Schema({"sample_id": pl.String(), **pl.DataFrame(GENE_STATS.empty_table()).schema})


def statistics_query(scope: Scope, table: StatisticsTable) -> Query:
    return Query(partial(_schema, scope, table), partial(_pages, scope, table))


def gene_statistics_query(scope: Scope, functions: bool) -> Query:
    """Query the genes' statistics and, with `functions`, each gene's best hit beside them."""
    if not functions:
        return Query(_GENE_COLUMNS, partial(_gene_pages, scope))

    def annotated_pages(scan: Scan) -> Iterator[pl.DataFrame]:
        annotations = Annotations.read(scope.project)
        genes_ids = read_frame(scope.project, genes_used, scope.genome, scope.sample_id)
        for page in _gene_pages(scope, Scan(_GENE_COLUMNS, scan.predicate)):
            yield with_functions(annotations, page, genes_ids)

    return Query(schema_with_functions(_GENE_COLUMNS), annotated_pages)


def _schema(scope: Scope, table: StatisticsTable) -> pl.Schema:
    return read_frame(scope.project, empty_page, table).schema


def _pages(scope: Scope, table: StatisticsTable, scan: Scan) -> Iterator[pl.DataFrame]:
    for samples, genomes in _paged(scope, scan, read_frame(scope.project, count_rows, table, scope.wanted)):
        taxa = read_taxa(scope.project, genomes) if _OF_TAXA & scan.schema.keys() else {}
        yield read_frame(scope.project, read_page, table, scope.wanted, scan.schema.names(), samples, genomes, taxa)


def _gene_pages(scope: Scope, scan: Scan) -> Iterator[pl.DataFrame]:
    files = GeneStatsFiles(scope.project.store)
    parts = scope.with_files(read_frame(scope.project, count_gene_rows, scope.wanted))
    for samples, genomes in _paged(scope, scan, parts):
        with scope.project.read() as connection:
            tables = read_gene_page(connection, files, scope.wanted, scan.schema.names(), samples, genomes)
        if tables:
            yield pl.DataFrame(pa.concat_tables(tables))


def _paged(scope: Scope, scan: Scan, parts: pl.DataFrame) -> Iterator[tuple[list[str], list[str]]]:
    """Yield the samples and genomes of about PAGE_ROWS rows at a time. A sample's rows on a genome stay together."""
    if parts.is_empty():
        scope.warn_of_unknown_names()
    number = pl.col("_rows").cum_sum() // PAGE_ROWS
    parts = scan.prune(parts).with_columns(_page=number)
    if scope.sample_id is None:
        parts = parts.with_columns(pl.col("_page").first().over("sample_id"))
    for _, page in parts.group_by("_page", maintain_order=True):
        # A page has one sample, or whole samples, so the two lists name no part of another page.
        yield page["sample_id"].unique().to_list(), page["genome"].unique().to_list()

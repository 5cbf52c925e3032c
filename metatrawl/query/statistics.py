"""Genome, gene and Sylph tables, read a page at a time so that the catalog is free in between."""

import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Literal

import polars as pl

from metatrawl.blast.annotations import Annotations
from metatrawl.query.base import Query, Scan, Source
from metatrawl.query.functions import schema_with_functions, with_functions
from metatrawl.query.selection import Selection, read_frame

PAGE_ROWS = 500_000
_KEYS = ("sample_id", "genome")
_IN_PAGE = " AND ".join(f"""{key} IN (SELECT unnest(from_json(?, '["VARCHAR"]')))""" for key in _KEYS)


Table = Literal["genome_stats", "gene_stats", "sylph_abundance"]


def statistics_query(selection: Selection, table: Table) -> Query:
    return Query(*_table(selection, table))


def _table(selection: Selection, table: Table) -> tuple[Callable[[], pl.Schema], Source]:
    project = selection.project
    condition, parameters = selection.condition()
    order = "sample_id, genome, gene" if table == "gene_stats" else "sample_id, genome"
    source = table if table == "gene_stats" else f"{table} LEFT JOIN genome_names USING (genome)"

    def pages(scan: Scan) -> Iterator[pl.DataFrame]:
        sizes = f"SELECT sample_id, genome, count(*) AS _rows FROM {table} WHERE {condition} GROUP BY ALL ORDER BY ALL"
        parts = read_frame(project, sizes, parameters)
        if parts.is_empty():
            selection.warn_of_unknown_names()
        columns = ", ".join(f'"{name}"' for name in scan.schema)
        # A selection fixes the sample or the genome, so the two lists name just the page's parts.
        sql = f"SELECT {columns} FROM {source} WHERE {condition} AND {_IN_PAGE} ORDER BY {order}"
        for _, page in scan.prune(parts).group_by(pl.col("_rows").cum_sum() // PAGE_ROWS, maintain_order=True):
            names = [json.dumps(page[column].unique().to_list()) for column in _KEYS]
            yield read_frame(project, sql, parameters + names)

    return lambda: read_frame(project, f"FROM {source} LIMIT 0").schema, pages


def gene_statistics_query(selection: Selection, functions: bool) -> Query:
    if not functions:
        return statistics_query(selection, "gene_stats")
    project, (schema, pages) = selection.project, _table(selection, "gene_stats")
    condition, parameters = replace(selection, gene=None).condition()

    def annotated_pages(scan: Scan) -> Iterator[pl.DataFrame]:
        sql = f"SELECT sample_id, genome, genes_id FROM sample_genomes WHERE {condition}"
        annotations, genes_ids = Annotations.read(project), read_frame(project, sql, parameters)
        for page in pages(Scan(schema(), scan.predicate)):
            yield with_functions(annotations, page, genes_ids)

    return Query(lambda: schema_with_functions(schema()), annotated_pages)

"""The genes' best hits, alone or beside other rows of genes. Hits that are no longer true are never given."""

import warnings
from collections.abc import Iterator, Mapping

import polars as pl

from metatrawl.blast.annotations import Annotations
from metatrawl.project.catalog import Project
from metatrawl.query.base import Query, Scan
from metatrawl.query.selection import read_frame

FUNCTIONS = pl.Schema(
    dict.fromkeys(("function", "hit_id", "hit_title"), pl.String)
    | dict.fromkeys(("hit_identity", "hit_coverage", "hit_evalue", "hit_bitscore"), pl.Float64)
)
_HITS = pl.Schema({"genome": pl.String, "gene": pl.String, "length": pl.Int64} | FUNCTIONS)


def functions_query(project: Project, genome: str | None) -> Query:
    def source(scan: Scan) -> Iterator[pl.DataFrame]:
        annotations = Annotations.read(project)
        listed = pl.DataFrame({"genome": [genome] if genome else sorted(annotations.genomes)}, {"genome": pl.String})
        for name in scan.prune(listed)["genome"]:
            yield hits_of(annotations, name)

    return Query(_HITS, source)


def hits_of(annotations: Annotations, genome: str, genes_id: str | None = None) -> pl.DataFrame:
    """No rows, and a warning, unless they are current and of the genes with this id."""
    if not (cause := annotations.why_unusable(genome)) and genes_id not in (None, annotations.genomes[genome].genes_id):
        cause = "these results have other genes than the cache, whose genes were annotated"
    elif cause:
        cause += ". Run: metatrawl genes annotate"
    if cause:
        warnings.warn(f"No functions for {genome}: {cause}", stacklevel=2)
        return pl.DataFrame(schema=_HITS)
    return read_frame(annotations.project, "FROM gene_functions WHERE genome = ? ORDER BY gene", [genome])


def with_functions(annotations: Annotations, stats: pl.DataFrame, genes_ids: pl.DataFrame) -> pl.DataFrame:
    """`genes_ids` has the sample_id, genome and genes_id of the rows. Imports may lack the id, but have lengths."""
    keyed = stats.join(genes_ids, ["sample_id", "genome"], "left", maintain_order="left")
    hits = (
        hits_of(annotations, genome, genes_id).with_columns(genes_id=pl.lit(genes_id, pl.String))
        for genome, genes_id in keyed.select("genome", "genes_id").unique(maintain_order=True).rows()
    )
    known = pl.concat([pl.DataFrame(schema=_HITS | {"genes_id": pl.String}), *hits])
    return keyed.join(known, ["genome", "genes_id", "gene", "length"], "left", nulls_equal=True, maintain_order="left")


def schema_with_functions(schema: Mapping[str, pl.DataType]) -> pl.Schema:
    return pl.Schema({**schema, **FUNCTIONS})

"""The genes' best hits, alone or beside other rows of genes. Hits that are no longer true are never given."""

import warnings
from collections.abc import Iterable, Iterator, Mapping

import polars as pl

from metatrawl.blast.annotations import Annotations
from metatrawl.project.catalog import Project
from metatrawl.project.functions import read_functions
from metatrawl.project.genes import ProjectGenes
from metatrawl.query.base import Query, Scan
from metatrawl.query.scope import read_frame

FUNCTIONS = pl.Schema(
    dict.fromkeys(("function", "hit_id", "hit_title"), pl.String)
    | dict.fromkeys(("hit_identity", "hit_coverage", "hit_evalue", "hit_bitscore"), pl.Float64)
)
_HITS = pl.Schema({"genome": pl.String, "gene": pl.String, "length": pl.Int64} | FUNCTIONS)
_PAGE_GENOMES = 100


def functions_query(project: Project, genome: str | None) -> Query:
    def source(scan: Scan) -> Iterator[pl.DataFrame]:
        annotations = Annotations.read(project)
        listed = pl.DataFrame({"genome": [genome] if genome else sorted(annotations.genomes)}, {"genome": pl.String})
        names = scan.prune(listed)["genome"].to_list()
        for first in range(0, len(names), _PAGE_GENOMES):
            yield _read_hits(project, [name for name in names[first:][:_PAGE_GENOMES] if _usable(annotations, name)])

    return Query(_HITS, source)


def hits_of(annotations: Annotations, genome: str) -> pl.DataFrame:
    """Return a genome's hits. If they are outdated, warn and return no rows."""
    return _read_hits(annotations.project, [genome] if _usable(annotations, genome) else [])


def hits_and_products(project: Project, genome: str, genes_id: str | None) -> pl.DataFrame:
    """Return a row for each of the genes with this id that has a hit or a product."""
    products = _products(project, [(genome, genes_id)]).drop("genes_id")
    usable = _usable(Annotations.read(project), genome, genes_id, warn=products.is_empty())
    return _read_hits(project, [genome] if usable else []).join(products, ["genome", "gene"], "full", coalesce=True)


def with_functions(annotations: Annotations, stats: pl.DataFrame, genes_ids: pl.DataFrame) -> pl.DataFrame:
    """Add each gene's best hit and product to its statistics.

    `genes_ids` has the sample_id, genome and genes_id of the rows. Imports may lack the id, but have lengths.
    """
    keyed = stats.join(genes_ids, ["sample_id", "genome"], "left", maintain_order="left")
    asked = keyed.select("genome", "genes_id").unique(maintain_order=True)
    products = _products(annotations.project, asked.rows())
    with_products = set(products["genome"].unique())
    is_usable = [_usable(annotations, name, genes, warn=name not in with_products) for name, genes in asked.rows()]
    usable = asked.filter(pl.Series(is_usable, dtype=pl.Boolean))
    known = usable.join(_read_hits(annotations.project, usable["genome"].to_list()), "genome")
    rows = keyed.join(known, ["genome", "genes_id", "gene", "length"], "left", nulls_equal=True, maintain_order="left")
    return rows.join(products, ["genome", "genes_id", "gene"], "left", maintain_order="left")


def _products(project: Project, genomes: Iterable[tuple[str, str | None]]) -> pl.DataFrame:
    """The products of genomes, each given with the id of its genes."""
    genes = ProjectGenes(project)
    rows = [
        (genome, genes_id, *named)
        for genome, genes_id in genomes
        if genes_id and project.store.path("genes", genes_id).exists()  # a matrix may have genes of its own
        for named in genes.products(genome, genes_id).items()
    ]
    return pl.DataFrame(rows, dict.fromkeys(("genome", "genes_id", "gene", "product"), pl.String), orient="row")


def _usable(annotations: Annotations, genome: str, genes_id: str | None = None, warn: bool = True) -> bool:
    """Without `warn`, a genome that was never searched is passed over in silence."""
    if not (cause := annotations.why_unusable(genome)) and genes_id not in (None, annotations.genomes[genome].genes_id):
        cause = "these results have other genes than the cache, whose genes were annotated"
    elif cause:
        cause += ". Run: metatrawl genes annotate"
    if cause and (warn or genome in annotations.genomes):
        warnings.warn(f"No functions for {genome}: {cause}", stacklevel=2)
    return not cause


def _read_hits(project: Project, genomes: list[str]) -> pl.DataFrame:
    if not genomes:
        return pl.DataFrame(schema=_HITS)
    return read_frame(project, read_functions, genomes)


def schema_with_functions(schema: Mapping[str, pl.DataType]) -> pl.Schema:
    return pl.Schema({**schema, **FUNCTIONS, "product": pl.String()})

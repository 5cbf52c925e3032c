"""Alleles as rows of a table: their places, their genes, and what they do to the protein."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from metatrawl.genomes.reference import BASES
from metatrawl.variants.alleles import Bases, Integers
from metatrawl.variants.coding import EFFECTS
from metatrawl.variants.cohorts import GenomeCohort
from metatrawl.variants.genetic_codes import CODONS

PLACE = pl.Schema({"chrom": pl.String, "pos": pl.Int64, "ref_base": pl.String, "alt_base": pl.String})
GENE_NAMES = pl.Schema(dict.fromkeys(("gene", "symbol", "product"), pl.String))
CONSEQUENCE = pl.Schema(
    {
        **GENE_NAMES,
        "strand": pl.Int8(),
        "residue": pl.Int64(),
        **dict.fromkeys(("ref_codon", "alt_codon", "amino_acid_change", "effect"), pl.String()),
    }
)
_LETTERS = [chr(letter) for letter in range(128)]


def annotated(
    cohort: GenomeCohort,
    cells: Integers,
    alleles: NDArray[np.integer],
    background: Bases | None = None,
    origin: Bases | None = None,
) -> pl.DataFrame:
    """The columns `row`, which indexes the cells, PLACE and CONSEQUENCE. An allele has a row for each gene over it.

    An allele's codon is completed from the bases of `background`, such as its sample's consensus.
    It is set against that of `origin`, which is the reference unless given.
    """
    reference, changes = cohort.reference, cohort.coding.changes(cells, alleles, background, origin)
    scaffolds, positions = reference.locate(cells)
    places = pl.DataFrame(
        {
            "row": np.arange(len(cells)),
            "chrom": named(reference.scaffolds, scaffolds),
            "pos": positions,
            "ref_base": base_letters(reference.bases[cells]),
            "alt_base": base_letters(alleles),
        }
    )
    hit, genes = np.unique(changes.genes, return_inverse=True)
    in_genes = gene_names(cohort, hit)[genes].with_columns(
        row=changes.rows,
        strand=pl.Series([cohort.genes[gene].strand or None for gene in hit.tolist()], dtype=pl.Int8).gather(genes),
        residue=changes.residues,
        ref_codon=named(CODONS, changes.old_codons),
        alt_codon=named(CODONS, changes.new_codons),
        before=residue_letters(changes.old_residues),
        after=residue_letters(changes.new_residues),
        effect=named(EFFECTS, changes.effects),
    )
    in_genes = in_genes.with_columns(amino_acid_change=pl.concat_str("before", "residue", "after")).with_columns(
        pl.when(pl.col("residue") > 0).then(pl.col("residue", "ref_codon", "alt_codon", "amino_acid_change"))
    )
    joined = places.join(in_genes, "row", "left", maintain_order="left_right")
    # With no genes to go by, nothing is known to lie between them.
    outside = "intergenic" if cohort.genes else "unknown"
    return joined.with_columns(pl.col("effect").fill_null(outside)).select("row", *PLACE, *CONSEQUENCE)


def gene_names(cohort: GenomeCohort, numbers: Integers) -> pl.DataFrame:
    """The GENE_NAMES of some of the cohort's genes."""
    genes = [cohort.genes[number] for number in numbers.tolist()]
    columns = [gene.name for gene in genes], [gene.symbol for gene in genes], [gene.product for gene in genes]
    return pl.DataFrame(dict(zip(GENE_NAMES, columns, strict=True)), GENE_NAMES)


def base_letters(bases: NDArray[np.integer]) -> pl.Series:
    return named([*BASES, "N"], bases)


def residue_letters(residues: NDArray[np.uint8]) -> pl.Series:
    return named(_LETTERS, residues)


def named(names: Sequence[str], numbers: NDArray[np.integer]) -> pl.Series:
    return pl.Series(names, dtype=pl.String).gather(numbers.astype(np.int64))

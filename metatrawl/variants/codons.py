"""The table of whole codons: the forms of each variant codon that a sample's fragments show."""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np
import polars as pl

from metatrawl.genomes.reference import UNKNOWN
from metatrawl.store.links import Links
from metatrawl.variants.alleles import Bases, Flags, Integers, Variants, call_variants, depths_of
from metatrawl.variants.annotation import GENE_NAMES, gene_names, named, residue_letters
from metatrawl.variants.coding import EFFECTS
from metatrawl.variants.cohorts import GenomeCohort
from metatrawl.variants.genetic_codes import CODONS, UNKNOWN_CODON, codon_numbers
from metatrawl.variants.linked_samples import LinkedSample

WHOLE_CODONS = pl.Schema(
    {
        **dict.fromkeys(("sample_id", "genome", "chrom"), pl.String()),
        "pos": pl.Int64(),
        **GENE_NAMES,
        "residue": pl.Int64(),
        **dict.fromkeys(("ref_codon", "codon", "ref_amino_acid", "amino_acid", "effect"), pl.String()),
        **dict.fromkeys(("fragments", "depth"), pl.Int64()),
        "frequency": pl.Float64(),
        "name": pl.String(),
    }
)


class CodonForms(NamedTuple):
    """Of the `depth` fragments that show the codon of `rows`, so many `fragments` have these three `bases`."""

    rows: Integers
    bases: Bases
    fragments: Integers
    depth: Integers


def codon_table(cohort: GenomeCohort, sample: LinkedSample) -> pl.DataFrame:
    coding, reference = cohort.coding, cohort.reference
    variants = call_variants(sample.counts, sample.rules)
    called = depths_of(variants.alleles) > 0
    changes = coding.changes(variants.cells[called], variants.consensus[called])
    keys = np.unique((changes.genes << 32 | changes.residues)[changes.residues > 0])
    genes, residues = keys >> 32, keys & 0xFFFFFFFF
    cells = coding.codon_cells(genes, residues)
    forms = codon_forms(cells, sample)

    genes, residues, cells = genes[forms.rows], residues[forms.rows], cells[forms.rows]
    old, new = (codon_numbers(bases, coding.is_reverse[genes]) for bases in (reference.bases[cells], forms.bases))
    before, after, effects = coding.translate(genes, residues, old, new)
    scaffolds, positions = reference.locate(cells[:, 0])
    hit, numbers = np.unique(genes, return_inverse=True)
    columns = {
        "chrom": named(reference.scaffolds, scaffolds),
        "pos": positions,
        **gene_names(cohort, hit)[numbers].to_dict(),
        "residue": residues,
        "ref_codon": named(CODONS, old),
        "codon": named(CODONS, new),
        "ref_amino_acid": residue_letters(before),
        "amino_acid": residue_letters(after),
        "effect": named(EFFECTS, effects),
        "fragments": forms.fragments,
        "depth": forms.depth,
    }
    is_known = new != UNKNOWN_CODON
    table = pl.DataFrame(columns).with_columns(
        pl.when(pl.Series(is_known)).then(pl.col("codon", "amino_acid", "fragments", "depth")),
        effect=pl.when(pl.Series(is_known & (old == new))).then(pl.lit("reference")).otherwise("effect"),
    )
    table = table.with_columns(frequency=pl.col("fragments") / pl.col("depth"))
    return cohort.labelled(table, sample_id=sample.sample_id)


def codon_forms(cells: Integers, sample: LinkedSample) -> CodonForms:
    """The forms of the codons that have these rows of three cells, by row and with the commonest first.

    A codon that too few fragments show has one form, of unknown bases.
    """
    found = CodonForms._make(map(np.concatenate, zip(*_seen_forms(cells, sample), strict=True)))
    unseen = np.setdiff1d(np.arange(len(cells)), found.rows)
    zeros = np.zeros_like(unseen)
    unknown = CodonForms(unseen, np.full((len(unseen), 3), UNKNOWN, np.uint8), zeros, zeros)
    forms = CodonForms._make(np.concatenate([seen, more]) for seen, more in zip(found, unknown, strict=True))
    order = np.lexsort((-forms.fragments, forms.rows))
    return CodonForms._make(column[order] for column in forms)


def _seen_forms(cells: Integers, sample: LinkedSample) -> Iterator[CodonForms]:
    """A codon is counted at those of its positions that have several alleles, and else at its shallowest."""
    sites = Variants.at(sample.counts, cells.ravel(), sample.rules)
    counts, is_allele = sites.counts.reshape(-1, 3, 4), sites.alleles.reshape(-1, 3, 4)
    alleles = depths_of(sites.alleles).reshape(-1, 3)
    is_counted = alleles > 1
    fixed = np.flatnonzero(~is_counted.any(axis=1))
    is_counted[fixed, sites.depth.reshape(-1, 3)[fixed].argmin(axis=1)] = True
    is_counted[alleles.min(axis=1) == 0] = False
    for places in (list(some) for number in (1, 2, 3) for some in combinations(range(3), number)):
        rows = np.flatnonzero((is_counted == np.isin(range(3), places)).all(axis=1))
        tables = counts[rows, places[0]] if len(places) == 1 else _joint_counts(sample.links, cells[rows][:, places])
        depth = tables.sum(axis=tuple(range(1, tables.ndim)))
        seen, *shown = where = np.nonzero(tables)
        rows, fragments, depth = rows[seen], tables[where], depth[seen]
        bases = sites.consensus.reshape(-1, 3)[rows]
        bases[:, places] = np.column_stack(shown)
        is_form: Flags = sample.rules.is_allele(fragments, depth, sample.rules.least_reads(depth))
        is_form &= is_allele[rows[:, None], np.arange(3), bases].all(axis=1)
        yield CodonForms(rows[is_form], bases[is_form], fragments[is_form], depth[is_form])


def _joint_counts(links: Links, cells: Integers) -> Integers:
    """The joint counts of each row of two or three cells, which ascend or descend. Zeros where none were kept."""
    first, last = cells.min(axis=1), cells.max(axis=1)
    if cells.shape[1] == 2:
        kept, tables = links.first << 32 | links.second, links.counts
    else:
        kept, tables = links.triples << 32 | links.triples + 2, links.triple_counts
    wanted = first << 32 | last
    places = np.searchsorted(kept, wanted)
    is_kept = np.append(kept, -1)[places] == wanted
    found = np.zeros((len(cells), *tables.shape[1:]), np.int64)
    found[is_kept] = tables[places[is_kept]]
    descends = cells[:, 0] > cells[:, -1]
    found[descends] = found[descends].swapaxes(1, -1)
    return found

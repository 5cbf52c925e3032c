"""The table of linkage: pairs of sites with several alleles that the same fragments show."""

import polars as pl

from metatrawl.variants.alleles import call_variants, depths_of
from metatrawl.variants.annotation import base_letters, named
from metatrawl.variants.cohorts import GenomeCohort
from metatrawl.variants.disequilibrium import linked_pairs, r2_and_d_prime
from metatrawl.variants.linked_samples import LinkedSample

_ALLELES = ("major_1", "minor_1", "major_2", "minor_2")
_COUNTS = ("major_major", "major_minor", "minor_major", "minor_minor")
LINKAGE = pl.Schema(
    {
        **dict.fromkeys(("sample_id", "genome", "chrom"), pl.String()),
        **dict.fromkeys(("pos_1", "pos_2", "distance"), pl.Int64()),
        **dict.fromkeys(_ALLELES, pl.String()),
        **dict.fromkeys((*_COUNTS, "fragments"), pl.Int64()),
        **dict.fromkeys(("r2", "d_prime"), pl.Float64()),
        "name": pl.String(),
    }
)


def linkage_table(cohort: GenomeCohort, sample: LinkedSample, min_fragments: int) -> pl.DataFrame:
    variants = call_variants(sample.counts, sample.rules)
    several = depths_of(variants.alleles) > 1
    pairs = linked_pairs(sample.links, variants.cells[several], variants.counts[several], min_fragments)
    scaffolds, positions = cohort.reference.locate(pairs.first)
    distances, (r2, d_prime) = pairs.second - pairs.first, r2_and_d_prime(pairs.counts)
    letters = map(base_letters, (*pairs.first_alleles.T, *pairs.second_alleles.T))
    columns = {
        "chrom": named(cohort.reference.scaffolds, scaffolds),
        "pos_1": positions,
        "pos_2": positions + distances,
        "distance": distances,
        **dict(zip(_ALLELES, letters, strict=True)),
        **dict(zip(_COUNTS, pairs.counts.reshape(-1, 4).T, strict=True)),
        "fragments": pairs.total,
        "r2": r2,
        "d_prime": d_prime,
    }
    return cohort.labelled(pl.DataFrame(columns, nan_to_null=True), sample_id=sample.sample_id)

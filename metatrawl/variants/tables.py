"""The tables of `variants` that are worked out from one genome's cohort at a time."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

import polars as pl

from metatrawl.errors import InputError
from metatrawl.log import left_out
from metatrawl.variants import diversity, selection, snvs
from metatrawl.variants.cohorts import GenomeCohort
from metatrawl.variants.settings import AlleleSettings


class CohortTable(NamedTuple):
    schema: pl.Schema
    frames: Callable[[GenomeCohort], Iterable[pl.DataFrame]]


def snv_table(settings: AlleleSettings) -> CohortTable:
    return CohortTable(snvs.SNVS, partial(snvs.snv_tables, settings=settings))


def frequency_table(settings: AlleleSettings) -> CohortTable:
    return CohortTable(snvs.FREQUENCIES, partial(snvs.frequency_tables, settings=settings))


def diversity_table(settings: AlleleSettings, by: str) -> CohortTable:
    if _is_by_gene(by):
        return CohortTable(diversity.GENE_DIVERSITY, _with_genes(partial(diversity.gene_diversity, settings=settings)))
    return CohortTable(diversity.GENOME_DIVERSITY, partial(diversity.genome_diversity, settings=settings))


def selection_table(settings: AlleleSettings, by: str, against: str | None) -> CohortTable:
    """The cohorts must hold the sample that the others are set `against`. A genome that it lacks has no rows."""
    by_gene = _is_by_gene(by)

    def frames(cohort: GenomeCohort) -> Iterator[pl.DataFrame]:
        other = next((profile for profile in cohort.profiles if profile.sample_id == against), None)
        if other or against is None:
            yield from selection.selection_tables(cohort, settings, by_gene, other)

    return CohortTable(selection.GENE_SELECTION if by_gene else selection.GENOME_SELECTION, _with_genes(frames))


def _is_by_gene(by: str) -> bool:
    if by not in ("genome", "gene"):
        raise InputError(f"by must be genome or gene, not {by!r}")
    return by == "gene"


def _with_genes(
    frames: Callable[[GenomeCohort], Iterable[pl.DataFrame]],
) -> Callable[[GenomeCohort], Iterator[pl.DataFrame]]:
    def checked(cohort: GenomeCohort) -> Iterator[pl.DataFrame]:
        if cohort.genes:
            yield from frames(cohort)
        else:
            left_out("it was profiled without genes; give --reference-genome-genes to a sync", genome=cohort.genome)

    return checked

"""Bringing stored samples' statistics in line with a changed error model or with other genes, without their reads."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from metatrawl.genomes.cache import GenomeCache
from metatrawl.log import step
from metatrawl.project.catalog import Connection, Project
from metatrawl.project.profiles import commit_profiles, read_profile, samples_by_provenance
from metatrawl.settings.counting import ErrorModel
from metatrawl.store.records import ProfileFile

if TYPE_CHECKING:
    from metatrawl.profile.target import StoredReference

_SPACING = ("reads_mapped", "gap_mean", "gap_std", "fug")


def outdated_samples(connection: Connection, error_model: ErrorModel) -> list[str]:
    """Live samples with raw counts whose statistics come from another model."""
    groups = samples_by_provenance(connection)
    return sorted(name for provenance, names in groups if provenance.error_model != error_model for name in names)


def restate(
    project: Project, samples: Mapping[str, Sequence[str]], cache: GenomeCache, model: ErrorModel, threads: int
) -> None:
    """`samples` gives each one's genomes whose genes are to be taken from the cache again.

    Each sample is committed on its own, so an interrupted call resumes.
    """

    @functools.cache
    def cached(name: str) -> "StoredReference":
        from metatrawl.profile.stages import prepare_cached_reference

        files = (name, cache.checked(name, cache.fasta(name)), cache.checked(name, cache.genes(name)))
        return prepare_cached_reference(project.store_folder, [files]).genomes[0]

    for sample_id, genomes in samples.items():
        with step("restate", sample=sample_id):
            genes = {(name, cached(name).reference_id): cached(name).genes_id for name in genomes}
            _restate_sample(project, sample_id, model, genes, threads)


def _restate_sample(
    project: Project, sample_id: str, error_model: ErrorModel, genes: Mapping[tuple[str, str], str | None], threads: int
) -> None:
    """`genes` has the id of the new genes of a genome's name and sequence."""
    from metatrawl.profile.specs import Counted  # a sync with nothing to do never loads NumPy
    from metatrawl.profile.summary import summarise

    with project.read() as connection:
        old = read_profile(connection, sample_id)
    if old is None:  # deleted or purged since the sync began
        return
    assert old.genome_stats is not None
    stored = (replace(s, genes_id=genes.get((s.genome, s.reference_id), s.genes_id)) for s in old.file.genomes)
    file = ProfileFile(old.file.path, tuple(stored))
    spacing = {row["genome"]: {name: row[name] for name in _SPACING} for row in old.genome_stats.to_pylist()}
    counted = Counted(sample_id, project.store_folder, file, old.provenance, old.totals, spacing)
    restated = replace(summarise(counted, error_model, threads), sylph_abundance=old.sylph_abundance)
    commit_profiles(project, [restated], only_if_live=True)

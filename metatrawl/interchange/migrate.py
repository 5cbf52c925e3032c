"""Copying an upstream project into one of ours. Each batch of samples is a checkpoint."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from metatrawl.errors import InputError
from metatrawl.interchange.allele_masks import masked_genomes
from metatrawl.interchange.committing import Importer, Outcome
from metatrawl.interchange.references import References
from metatrawl.interchange.statistics import abundance_table, typed_statistics
from metatrawl.interchange.upstream import UpstreamProject, open_upstream
from metatrawl.io.files import temporary_folder
from metatrawl.log import Progress, event
from metatrawl.project.catalog import Project, remember, remembered
from metatrawl.project.from_upstream import copy_profile_times, copy_run_states
from metatrawl.project.profiles import SampleProfile, commit_profiles, profiled_at
from metatrawl.project.register import NewSource, register
from metatrawl.project.runs import run_states
from metatrawl.project.statistics import statistics_schemas
from metatrawl.reads.sources import ReadFiles
from metatrawl.store.gene_codec import GENE_STATS
from metatrawl.store.store import EncodedGenome


def migrate_project(
    source_db: Path,
    db: Path,
    *,
    cache_dir: Path | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Outcome:
    """Copy the runs and samples that the new project lacks, or that upstream has changed since they were copied."""
    if db.resolve() == source_db.resolve():
        raise InputError(f"{db} is the project to be copied; name a new file for the copy")
    outcome = Outcome()
    with temporary_folder() as spill, open_upstream(source_db, spill) as source:
        project = Project.create(db)
        _claim(project, source)
        copier = _SampleCopier(project, source, cache_dir)
        _copy_runs(project, source)
        Importer(copier.prepare, copier.commit).run(copier.remaining, outcome, threads, progress)
    return outcome


def _claim(project: Project, source: UpstreamProject) -> None:
    """Note the source, and refuse a project with other runs: one of the same name would pass for a copied one."""
    with project.write() as connection:
        if run_states(connection) and remembered(connection).get("migrated_from") != source.identity:
            raise InputError(f"{project.path} has runs that did not come from {source.path}; name a new file")
        remember(connection, {"migrated_from": source.identity})


def _copy_runs(project: Project, source: UpstreamProject) -> None:
    runs = source.rows("sra_runs")
    with project.read() as connection:
        known = run_states(connection)
    new: dict[str, NewSource] = {run["run_id"]: () for run in runs if run["run_id"] not in known}
    for name, reads in _local_reads(source):
        if name in new:
            new[name] = reads
            if missing := [path for path in reads.paths if not path.exists()]:
                event(logging.WARNING, sample=name, step="migrate", status="warning", missing_reads=missing[0])
    register(project, new, missing_ok=True)  # without its files' names, a sample would be taken for a run accession
    if runs:
        _copy_states(project, runs)


def _copy_states(project: Project, runs: list[dict[str, Any]]) -> None:
    states = [
        {
            "run_id": run["run_id"],
            "state": "deleted" if run.get("deleted_at") else run.get("status"),
            **{time: run.get(time) or 0.0 for time in ("added_at", "updated_at", "deleted_at")},
        }
        for run in runs
    ]
    with project.write() as connection:
        copy_run_states(connection, states)


def _local_reads(source: UpstreamProject) -> Iterator[tuple[str, ReadFiles]]:
    for row in source.rows("sample_inputs"):
        if row["input_type"] == "local":
            files = [source.path.parent / row[column] for column in ("read_1_file", "read_2_file") if row[column]]
            pair = len(files) == 2
            yield row["sample_id"], ReadFiles(pairs=((files[0], files[1]),)) if pair else ReadFiles(singles=(files[0],))


class _SampleCopier:
    def __init__(self, project: Project, source: UpstreamProject, cache_dir: Path | None) -> None:
        self._project, self._source = project, source
        self._references = References(project, cache_dir)
        self._provenances = source.provenances()
        with project.read() as connection:
            self._schemas = statistics_schemas(connection) | {"gene_stats": GENE_STATS}
            copied = profiled_at(connection)
        self._samples: dict[str, dict[str, Any]] = {
            row["sample_id"]: {time: row.get(time) or 0.0 for time in ("created_at", "updated_at")}
            for row in source.rows("samples")
            if row.get("status", "complete") == "complete"
        }
        self.remaining = sorted(n for n, times in self._samples.items() if times["updated_at"] > copied.get(n, -1))
        if self.remaining:
            source.locate_samples()

    def prepare(self, sample_id: str) -> SampleProfile:
        try:
            file = self._project.store.add_profile(sample_id, self._genomes(sample_id))
            tables = self._statistics(sample_id)
        except (InputError, duckdb.IOException) as error:
            raise InputError(f"{self._source.path}: {error}") from error
        return SampleProfile(sample_id, file, self._provenances.get(sample_id, self._provenances[None]), **tables)

    def commit(self, profiles: list[SampleProfile]) -> None:
        commit_profiles(self._project, profiles)
        times = [{"sample_id": profile.sample_id, **self._samples[profile.sample_id]} for profile in profiles]
        with self._project.write() as connection:
            copy_profile_times(connection, times)

    def _genomes(self, sample_id: str) -> Iterator[EncodedGenome]:
        if self._source.mask_min_cov is None:
            for stretch in self._source.stretches.get(sample_id, ()):
                yield self._references.encode(sample_id, stretch.genome, self._source.positions(sample_id, stretch))
        else:
            for genome, observed in masked_genomes(self._source, sample_id, self._source.mask_min_cov):
                self._references.offer(genome)
                yield self._references.encode(sample_id, genome.name, observed)

    def _statistics(self, sample_id: str) -> dict[str, pa.Table]:
        tables = {}
        for name in ("genome_stats", "gene_stats"):
            if columns := self._source.of_sample(name, sample_id):
                tables[name] = typed_statistics(columns, self._schemas[name])
        if sylph := self._source.of_sample("sylph_abundance", sample_id):
            genomes = set(tables["genome_stats"]["genome"].to_pylist()) if "genome_stats" in tables else set()
            accessions = sylph.get("accession", sylph["genome"])
            names = [genome or accession for genome, accession in zip(sylph["genome"], accessions, strict=True)]
            rows = zip(names, sylph["abundance"], strict=True)
            tables["sylph_abundance"] = abundance_table(rows, self._schemas["sylph_abundance"], genomes)
        return tables

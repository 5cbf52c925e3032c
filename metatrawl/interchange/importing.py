"""Importing ZipStrain bundles into a project."""

import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from metatrawl.errors import InputError
from metatrawl.genomes.reference import BASES
from metatrawl.interchange.bundle import Bundle, provenance_beside
from metatrawl.interchange.committing import Importer, Outcome
from metatrawl.interchange.provenance import UNKNOWN_PROVENANCE, read_filters, read_provenance
from metatrawl.interchange.references import References
from metatrawl.interchange.rows import BITMASK, Observed, observe_genomes, text_codes
from metatrawl.interchange.statistics import read_abundances, read_statistics
from metatrawl.io.limits import check_name
from metatrawl.log import Progress, event
from metatrawl.project.catalog import Project
from metatrawl.project.profiles import Provenance, ReadTotals, SampleProfile, commit_profiles, settings_in_use
from metatrawl.project.register import register
from metatrawl.project.runs import run_states
from metatrawl.project.statistics import statistics_schemas
from metatrawl.settings.counting import ASSEMBLY_ENGINE
from metatrawl.store.gene_codec import GENE_STATS

_COLUMNS = ("chrom", "genome", "pos", *BASES)
# Small enough that a batch is still in the processor's cache when it is reduced.
_BATCH_ROWS = 1 << 17


@dataclass(frozen=True)
class ImportOptions:
    add_runs: bool = False
    allow_incompatible: bool = False
    cache_dir: Path | None = None
    threads: int | None = None


def import_bundles(
    project: Project, bundles: Sequence[Bundle], options: ImportOptions, progress: Progress | None = None
) -> Outcome:
    """Make each bundle's sample complete, replacing what it had. A bad bundle changes nothing and stops no other."""
    outcome = Outcome()
    gate = _Gate(project, {bundle.run_id for bundle in bundles}, options)
    admitted = {}
    for bundle in bundles:
        try:
            admitted[bundle.run_id] = bundle, *gate.admit(bundle)
        except (InputError, OSError) as error:
            outcome.fail(bundle.run_id, error)
    reader = _BundleReader(project, options.cache_dir)

    def commit(profiles: list[SampleProfile]) -> None:
        commit_profiles(project, profiles)
        if deleted := [p.sample_id for p in profiles if gate.states.get(p.sample_id) == "deleted"]:
            register(project, dict.fromkeys(deleted, ()))

    Importer(lambda run_id: reader.read(*admitted[run_id]), commit).run(
        list(admitted), outcome, options.threads, progress
    )
    return outcome


class _Gate:
    """The checks that need no counts. They run in the manifest's order, so threads cannot change who passes."""

    def __init__(self, project: Project, replaced: set[str], options: ImportOptions) -> None:
        self._options = options
        with project.read() as connection:
            self.states = run_states(connection)
            kept = settings_in_use(connection, ignoring=replaced)
        self._filters = [filters for settings in kept if (filters := read_filters(settings))]

    def admit(self, bundle: Bundle) -> tuple[Provenance, ReadTotals]:
        check_name(bundle.run_id, "sample")
        state = self.states.get(bundle.run_id, "not registered")
        if state in ("not registered", "deleted") and not self._options.add_runs:
            raise InputError(f"{bundle.run_id} is {state}; add it with `runs add`, or pass --add-run(s)")
        path = bundle.provenance_file or provenance_beside(bundle.profile_file)
        if bundle.provenance_file is None and not path.exists():
            return UNKNOWN_PROVENANCE, ReadTotals()
        provenance, totals = read_provenance(path)
        mixes_with_any = self._options.allow_incompatible or provenance.engine == ASSEMBLY_ENGINE
        if (filters := read_filters(provenance.settings)) and not mixes_with_any:
            self._require_known_filters(path, filters)
        return provenance, totals

    def _require_known_filters(self, path: Path, filters: dict[str, Any]) -> None:
        self._filters = self._filters or [filters]
        differences = [
            [
                f"{name} {filters[name]}, not {used[name]}"
                for name in filters
                if used.get(name, filters[name]) != filters[name]
            ]
            for used in self._filters
        ]
        if all(differences):
            nearest = min(differences, key=len)
            raise InputError(
                f"{path} has other read filters than the project's samples ({'; '.join(nearest)}). "
                "Pass --allow-incompatible-profiles to import it anyway."
            )


class _BundleReader:
    def __init__(self, project: Project, cache_dir: Path | None) -> None:
        self._store = project.store
        self._references = References(project, cache_dir)
        with project.read() as connection:
            self._schemas = statistics_schemas(connection)

    def read(self, bundle: Bundle, provenance: Provenance, totals: ReadTotals) -> SampleProfile:
        run_id, schemas = bundle.run_id, self._schemas
        genome_stats = read_statistics(bundle.genome_stats_file, schemas["genome_stats"], "genome")
        gene_stats = abundance = None
        described = set(genome_stats["genome"].to_pylist())
        if bundle.gene_stats_file:
            gene_stats = read_statistics(bundle.gene_stats_file, GENE_STATS, "gene", bundle.gene_info_file)
        if bundle.sylph_abundance_file:
            abundance = read_abundances(bundle.sylph_abundance_file, schemas["sylph_abundance"], described)
        encoded = [self._references.encode(run_id, *genome) for genome in _read_profile(bundle, described)]
        file = self._store.add_profile(run_id, encoded)
        return SampleProfile(run_id, file, provenance, totals, genome_stats, gene_stats, abundance)


def _read_profile(bundle: Bundle, described: set[str]) -> Iterator[tuple[str, Observed]]:
    path = bundle.profile_file
    try:
        _require_known_schema(pq.read_metadata(path).metadata or {})
        names = pq.read_schema(path).names
        if missing := [name for name in _COLUMNS if name not in names]:
            raise InputError(f"it has no {missing[0]} column")
        with pq.ParquetFile(path, read_dictionary=["chrom", "genome"], page_checksum_verification=True) as file:
            rows = _rows_by_genome(file)
            for genome in rows:
                check_name(genome, "genome")
            _check_described(bundle, set(rows), described)
            columns = [name for name in (*_COLUMNS, BITMASK) if name in names]
            yield from observe_genomes(_batches(file, columns), rows)
    except (InputError, pa.ArrowException, OSError) as error:
        raise InputError(f"{path} cannot be read as a ZipStrain profile: {error}") from error


def _require_known_schema(footer: dict[bytes, bytes]) -> None:
    """ZipStrain numbers its format since version 2, and gives it a new number when a column changes."""
    schema = footer.get(b"zipstrain_profile_schema", b"1").decode(errors="replace")
    if re.sub(r"\D", "", schema) not in ("1", "2"):
        raise InputError(f"its zipstrain_profile_schema is {schema!r}, and this release reads ZipStrain 1 and 2")


def _batches(file: pq.ParquetFile, columns: list[str]) -> Iterator[pa.RecordBatch]:
    # Over a whole file, Arrow keeps what it has read until the end.
    for group in range(file.num_row_groups):
        yield from filter(len, file.iter_batches(_BATCH_ROWS, [group], columns, use_threads=False))


def _rows_by_genome(file: pq.ParquetFile) -> Counter[str]:
    rows = Counter[str]()
    for batch in _batches(file, ["genome"]):
        names, codes = text_codes(batch, "genome")
        rows.update(dict(zip(names, [len(codes)] if len(names) == 1 else np.bincount(codes).tolist(), strict=False)))
    return +rows


def _check_described(bundle: Bundle, genomes: set[str], described: set[str]) -> None:
    if genomes and not genomes & described:
        raise InputError(f"{bundle.genome_stats_file} has none of its genomes, such as {min(genomes)}")
    for unmatched, cause in (
        (genomes - described, f"no row in {bundle.genome_stats_file}, so it cannot enter a matrix"),
        (described - genomes, f"statistics, but no rows in {bundle.profile_file}"),
    ):
        if unmatched:
            details = {"genome": min(unmatched), "others": len(unmatched) - 1, "cause": cause}
            event(logging.WARNING, sample=bundle.run_id, step="import", status="warning", **details)

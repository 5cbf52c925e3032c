"""Finished samples in the catalog: committing them, and finding their counts."""

import json
import sys
import time
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Any, Literal

from metatrawl import __version__
from metatrawl.project.catalog import Connection, Project
from metatrawl.project.gene_stats import add_parts, forget_parts
from metatrawl.project.inputs import ProfileInputs, note_file_ends, write_profile_inputs
from metatrawl.project.linkage import replace_linkage
from metatrawl.project.screens import replace_sketches
from metatrawl.project.sql import (
    ISOLATES,
    LIVE_RUNS,
    LIVE_SAMPLES,
    NAMES,
    bind_names,
    fetch_values,
    insert_table,
    rows_about,
)
from metatrawl.project.statistics import STATISTICS_TABLES, statistics_of_sample
from metatrawl.settings.counting import ErrorModel
from metatrawl.store.linkage import LinkageFiles
from metatrawl.store.records import ProfileFile, StoredGenome
from metatrawl.store.sketches import Sketches

if TYPE_CHECKING:
    import pyarrow as pa

CountsKind = Literal["raw", "filtered", "alleles"]

STORED_COLUMNS = "sample_id, genome, reference_id, genes_id, slot, digest, positions, max_depth"
_PROVENANCE_COLUMNS = "engine, settings, counts_kind, error_model"


@dataclass(frozen=True)
class Provenance:
    """How a sample's counts were made. `settings` holds the read filters, as far as they are known."""

    engine: str
    settings: dict[str, Any] = field(default_factory=dict)
    counts_kind: CountsKind = "raw"
    error_model: ErrorModel | None = None


@dataclass(frozen=True)
class ReadTotals:
    """How many reads a sample has, and what became of them.

    `reads_filtered` are mapped reads that a read filter left out. `flags` name oddities of the input.
    """

    reads_in: int | None = None
    reads_mapped: int | None = None
    reads_filtered: int | None = None
    flags: tuple[str, ...] = ()


@dataclass(frozen=True)
class SampleProfile:
    """All that a commit adds for one sample. Tables have any of their columns but `sample_id`.

    `inputs` is None for an import, and for new statistics of the same counts. `sketch` and `linkage` are paths in
    the store.
    """

    sample_id: str
    file: ProfileFile
    provenance: Provenance
    totals: ReadTotals = ReadTotals()
    genome_stats: "pa.Table | None" = None
    gene_stats: "pa.Table | None" = None
    sylph_abundance: "pa.Table | None" = None
    inputs: ProfileInputs | None = None
    sketch: str | None = None
    linkage: str | None = None


@dataclass(frozen=True, slots=True)
class GenomeProfile:
    """One genome of a live sample. Its counts are `store.counts(file, stored).without_errors(error_model)`."""

    sample_id: str
    file: str
    stored: StoredGenome
    provenance: Provenance


def commit_profiles(project: Project, profiles: Sequence[SampleProfile], *, only_if_live: bool = False) -> None:
    """Make samples complete in one transaction, replacing what they had. Unregistered ones are registered.

    With `only_if_live`, nothing is committed if one of them has been deleted or purged.
    """
    from metatrawl.store.gene_stats import GeneStatsFiles  # commands that commit nothing start without NumPy

    latest, now = {profile.sample_id: profile for profile in profiles}, time.time()
    names, gene_files = bind_names(latest), GeneStatsFiles(project.store)
    gene_stats = [
        gene_files.encode(name, profile.gene_stats, {stored.genome: stored.genes_id for stored in profile.file.genomes})
        for name, profile in latest.items()
        if profile.gene_stats
    ]
    with project.write() as connection:
        if only_if_live and not all(is_live(connection, name) for name in latest):
            return
        for encoded in gene_stats:  # only now, so that a purged sample leaves no file
            gene_files.write(encoded)
        before = connection.execute(
            f"DELETE FROM samples WHERE sample_id IN {NAMES} RETURNING sample_id, created_at, profile_file", names
        ).fetchall()
        for table in ("sample_genomes", *STATISTICS_TABLES) if before else ():
            connection.execute(f"DELETE FROM {table} WHERE sample_id IN {NAMES}", names)
        replaced_genes = (
            forget_parts(connection, latest) - {encoded.path for encoded in gene_stats} if before else set()
        )
        add_parts(connection, [part for encoded in gene_stats for part in encoded.parts])
        created = {name: created_at for name, created_at, _ in before}
        _insert(connection, {name: _rows(profile, created.get(name, now), now) for name, profile in latest.items()})
        sketches = _replace_inputs(connection, latest.values())
        linkage = _new_linkage(latest.values(), {name: file for name, _, file in before})
        replace_linkage(connection, linkage)
        # A run deleted while it was being profiled stays deleted.
        connection.execute(
            f"""
            INSERT INTO sra_runs (run_id, status, added_at, updated_at) SELECT *, 'complete', $now, $now FROM {NAMES}
            ON CONFLICT DO UPDATE SET status = 'complete', updated_at = $now, reason = NULL WHERE status != 'deleted'
            """,
            names | {"now": now},
        )
        if replaced := {file for _, _, file in before if file}:
            in_use = f"SELECT profile_file FROM samples WHERE profile_file IN {NAMES}"
            replaced -= set(fetch_values(connection, in_use, bind_names(replaced)))
    for file in replaced | replaced_genes:
        (project.store_folder / file).unlink(missing_ok=True)
    for name in sketches.keys() & created.keys():
        Sketches(project.store_folder).remove(name, but=sketches[name])
    for name, file in linkage.items():
        LinkageFiles(project.store_folder).remove(name, but=file)


def is_live(connection: Connection, sample_id: str) -> bool:
    """Tell whether the sample is registered and not deleted."""
    return bool(connection.execute(f"FROM {LIVE_RUNS} WHERE run_id = ?", [sample_id]).fetchall())


def has_profile(connection: Connection, sample_id: str) -> bool:
    """Tell whether the sample is live and has been profiled or imported."""
    return bool(connection.execute(f"SELECT 1 FROM {LIVE_SAMPLES} WHERE sample_id = ?", [sample_id]).fetchall())


def read_profile(connection: Connection, sample_id: str) -> SampleProfile | None:
    """Return a live sample's profile as it was committed, but for its gene statistics. None if it has none."""
    query = f"""
        SELECT profile_file, reads_in, reads_mapped, reads_filtered, flags, {_PROVENANCE_COLUMNS}
        FROM {LIVE_SAMPLES} WHERE sample_id = ?
    """
    if not (row := connection.execute(query, [sample_id]).fetchone()):
        return None
    path, reads_in, reads_mapped, reads_filtered, flags, *made = row
    file = ProfileFile(path, tuple(genome.stored for genome in genome_profiles(connection, sample_id=sample_id)))
    totals = ReadTotals(reads_in, reads_mapped, reads_filtered, tuple(flags))
    statistics: dict[str, Any] = {
        table: statistics_of_sample(connection, table, sample_id) for table in STATISTICS_TABLES
    }
    return SampleProfile(sample_id, file, parse_provenance(*made), totals, **statistics)


def genome_profiles(
    connection: Connection, *, genome: str | None = None, sample_id: str | None = None
) -> list[GenomeProfile]:
    """Return the stored genomes of live samples, by genome and then sample."""
    condition, parameters = rows_about(genome, sample_id)
    query = f"SELECT {STORED_COLUMNS} FROM sample_genomes WHERE {condition} ORDER BY genome, sample_id"
    rows, samples = connection.execute(query, parameters).fetchall(), LiveSamples(connection, sample_id)
    return [profile for row in rows if (profile := samples.profile(*row))]


def profiled_samples(connection: Connection) -> set[str]:
    """Return the samples that have a profile, deleted ones too."""
    return set(fetch_values(connection, "SELECT sample_id FROM samples"))


def profiled_at(connection: Connection) -> dict[str, float]:
    """Return when each sample's present profile was committed, for deleted samples too."""
    return dict(connection.execute("SELECT sample_id, updated_at FROM samples").fetchall())


def replaced_at(connection: Connection) -> dict[str, float]:
    """Like `profiled_at`, for only those samples whose profile has replaced an earlier one."""
    query = "SELECT sample_id, updated_at FROM samples WHERE updated_at > created_at"
    return dict(connection.execute(query).fetchall())


def settings_in_use(connection: Connection, ignoring: Iterable[str]) -> list[dict[str, Any]]:
    """Return each set of settings with which a live sample was made, but for isolates and those to ignore."""
    query = f"""
        SELECT DISTINCT settings FROM {LIVE_SAMPLES}
        WHERE sample_id NOT IN {NAMES} AND sample_id NOT IN {ISOLATES} ORDER BY settings
    """
    return list(map(json.loads, fetch_values(connection, query, bind_names(ignoring))))


def samples_by_provenance(connection: Connection) -> list[tuple[Provenance, list[str]]]:
    """Group the complete samples that have raw counts by how they were made."""
    query = f"""
        SELECT list(sample_id), {_PROVENANCE_COLUMNS} FROM {LIVE_SAMPLES}
        WHERE counts_kind = 'raw' AND r.status = 'complete' GROUP BY ALL
    """
    return [(parse_provenance(*made), names) for names, *made in connection.execute(query).fetchall()]


def how_samples_were_made(connection: Connection) -> list[tuple[str, dict[str, Any], list[str]]]:
    """Like `samples_by_provenance`, by the engine and the settings alone."""
    query = f"""
        SELECT engine, settings, list(sample_id) FROM {LIVE_SAMPLES}
        WHERE counts_kind = 'raw' AND r.status = 'complete' GROUP BY ALL
    """
    return [(engine, json.loads(settings), names) for engine, settings, names in connection.execute(query).fetchall()]


class LiveSamples:
    """The files and provenance of all live samples, or of one."""

    def __init__(self, connection: Connection, sample_id: str | None = None) -> None:
        condition, parameters = rows_about(None, sample_id)
        query = f"SELECT sample_id, profile_file, {_PROVENANCE_COLUMNS} FROM {LIVE_SAMPLES} WHERE {condition}"
        rows = connection.execute(query, parameters).fetchall()
        provenance = cache(parse_provenance)
        self._samples = {name: (name, file, provenance(*made)) for name, file, *made in rows}

    def profile(self, name: str, genome: str, reference: str, genes: str | None, *place: Any) -> GenomeProfile | None:
        """Make a profile of a row of STORED_COLUMNS, or return None if its sample is not live.

        There may be a million, so they share their equal parts.
        """
        if not (sample := self._samples.get(name)):
            return None
        stored = StoredGenome(sys.intern(genome), sys.intern(reference), genes and sys.intern(genes), *place)
        return GenomeProfile(sample[0], sample[1], stored, sample[2])


def parse_provenance(engine: str, settings: str, counts_kind: CountsKind, error_model: str | None) -> Provenance:
    """Make a Provenance of the columns of `samples` that have these names."""
    model = ErrorModel(**json.loads(error_model)) if error_model else None
    return Provenance(engine, json.loads(settings), counts_kind, model)


def _replace_inputs(connection: Connection, profiles: Iterable[SampleProfile]) -> dict[str, str | None]:
    """Record what new counts were made from, and return their sketches.

    Raw counts without `inputs` are not new, and keep their record.
    """
    new_counts = [profile for profile in profiles if profile.inputs or profile.provenance.counts_kind != "raw"]
    names = bind_names(profile.sample_id for profile in new_counts)
    connection.execute(f"DELETE FROM profile_inputs WHERE sample_id IN {NAMES}", names)
    for profile in new_counts:
        if profile.inputs:
            counted = {stored.genome for stored in profile.file.genomes}
            write_profile_inputs(connection, profile.sample_id, profile.inputs, counted)
            note_file_ends(connection, profile.sample_id)
    replace_sketches(connection, sketches := {profile.sample_id: profile.sketch for profile in new_counts})
    return sketches


def _new_linkage(profiles: Iterable[SampleProfile], old_files: dict[str, str | None]) -> dict[str, str | None]:
    """Return the linkage of the samples that bring some, and None for those whose old linkage no longer holds.

    New statistics of the same counts leave it as it is.
    """
    return {
        profile.sample_id: profile.linkage
        for profile in profiles
        if profile.linkage
        or (profile.sample_id in old_files and (profile.inputs or profile.file.path != old_files[profile.sample_id]))
    }


def _rows(profile: SampleProfile, created_at: float, now: float) -> dict[str, "pa.Table | None"]:
    """Return what a sample adds to each table, without `sample_id`."""
    import pyarrow as pa  # commands that commit nothing start without it

    provenance = profile.provenance
    sample = {
        "run_id": profile.sample_id,
        "status": "complete",
        "created_at": created_at,
        "updated_at": now,
        "profile_file": profile.file.path,
        "counts_kind": provenance.counts_kind,
        "error_model": json.dumps(asdict(provenance.error_model)) if provenance.error_model else None,
        "engine": provenance.engine,
        "settings": json.dumps(provenance.settings, sort_keys=True),
        "metatrawl_version": __version__,
    }
    genomes = {name: [getattr(genome, name) for genome in profile.file.genomes] for name in StoredGenome.__slots__}
    return {
        "samples": pa.Table.from_pylist([sample | vars(profile.totals)]),
        "sample_genomes": pa.table(genomes),
    } | {table: getattr(profile, table) for table in STATISTICS_TABLES}


def _insert(connection: Connection, samples: dict[str, dict[str, "pa.Table | None"]]) -> None:
    """Add the samples' rows with one statement a table, since a statement costs more than a small sample's rows."""
    import pyarrow as pa  # commands that commit nothing start without it

    for table in ("samples", "sample_genomes", *STATISTICS_TABLES):
        parts = [
            rows.append_column("sample_id", pa.repeat(name, len(rows)))
            for name, tables in samples.items()
            if (rows := tables[table])
        ]
        if parts:
            insert_table(connection, table, pa.concat_tables(parts, promote_options="permissive"))

"""Finished samples in the catalog: committing them, and finding their counts."""

import json
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from metatrawl import __version__
from metatrawl.project.catalog import Connection, Project
from metatrawl.settings import ErrorModel

if TYPE_CHECKING:
    import pyarrow as pa

CountsKind = Literal["raw", "filtered", "alleles"]

_STATISTICS = ("genome_stats", "gene_stats", "sylph_abundance")


@dataclass(frozen=True)
class StoredGenome:
    """Where one genome lies in a sample's file. `digest` changes whenever its counts or reference do."""

    genome: str
    reference_id: str
    genes_id: str | None
    slot: int
    digest: str
    positions: int
    max_depth: int


@dataclass(frozen=True)
class ProfileFile:
    """A sample's file, relative to the store. An empty sample has none."""

    path: str | None
    genomes: tuple[StoredGenome, ...]


@dataclass(frozen=True)
class Provenance:
    """How a sample's counts were made. `settings` holds the read filters, as far as they are known."""

    engine: str
    settings: dict[str, Any] = field(default_factory=dict)
    counts_kind: CountsKind = "raw"
    error_model: ErrorModel | None = None


@dataclass(frozen=True)
class ReadTotals:
    """`reads_filtered` are mapped reads that a read filter left out. `flags` name oddities of the input."""

    reads_in: int | None = None
    reads_mapped: int | None = None
    reads_filtered: int | None = None
    flags: tuple[str, ...] = ()


@dataclass(frozen=True)
class SampleProfile:
    """All that one sample adds to the catalog. Tables have any of the catalog's columns but `sample_id`."""

    sample_id: str
    file: ProfileFile
    provenance: Provenance
    totals: ReadTotals = ReadTotals()
    genome_stats: "pa.Table | None" = None
    gene_stats: "pa.Table | None" = None
    sylph_abundance: "pa.Table | None" = None


@dataclass(frozen=True)
class GenomeProfile:
    """One genome of a live sample. Its counts are `store.counts(file, stored).without_errors(error_model)`."""

    sample_id: str
    file: str
    stored: StoredGenome
    provenance: Provenance


def commit_profiles(project: Project, profiles: Sequence[SampleProfile]) -> None:
    """Make samples complete in one transaction, replacing what they had. Unregistered ones are registered."""
    with project.write() as connection:
        replaced = [_replace_profile(connection, profile) for profile in profiles]
        in_use = connection.execute(
            "SELECT profile_file FROM samples WHERE list_contains(?::VARCHAR[], profile_file)", [replaced]
        ).fetchall()
    for file in set(filter(None, replaced)) - {file for (file,) in in_use}:
        (project.store_folder / file).unlink(missing_ok=True)


def genome_profiles(
    connection: Connection, *, genome: str | None = None, sample_id: str | None = None
) -> list[GenomeProfile]:
    """The stored genomes of samples that are not deleted, by genome and then sample."""
    rows = connection.execute(
        """
        SELECT s.sample_id, profile_file, engine, settings, counts_kind, error_model,
               genome, reference_id, genes_id, slot, digest, positions, max_depth
        FROM sample_genomes JOIN samples s USING (sample_id) JOIN sra_runs r ON r.run_id = s.sample_id
        WHERE r.status != 'deleted' AND ($1::VARCHAR IS NULL OR genome = $1)
          AND ($2::VARCHAR IS NULL OR s.sample_id = $2)
        ORDER BY genome, s.sample_id
        """,
        [genome, sample_id],
    ).fetchall()
    provenances = {key: parse_provenance(*key) for key in {row[2:6] for row in rows}}
    return [GenomeProfile(row[0], row[1], StoredGenome(*row[6:]), provenances[row[2:6]]) for row in rows]


def parse_provenance(engine: str, settings: str, counts_kind: CountsKind, error_model: str | None) -> Provenance:
    """From the columns of `samples` of the same names."""
    model = ErrorModel(**json.loads(error_model)) if error_model else None
    return Provenance(engine, json.loads(settings), counts_kind, model)


def _replace_profile(connection: Connection, profile: SampleProfile) -> str | None:
    """Returns the file that the sample had before."""
    import pyarrow as pa

    sample_id, provenance, now = profile.sample_id, profile.provenance, time.time()
    before = connection.execute(
        "DELETE FROM samples WHERE sample_id = ? RETURNING profile_file, created_at", [sample_id]
    ).fetchone()
    if before:
        for table in ("sample_genomes", *_STATISTICS):
            connection.execute(f"DELETE FROM {table} WHERE sample_id = ?", [sample_id])
    sample = {
        "run_id": sample_id,
        "status": "complete",
        "created_at": before[1] if before else now,
        "updated_at": now,
        "profile_file": profile.file.path,
        "counts_kind": provenance.counts_kind,
        "error_model": json.dumps(asdict(provenance.error_model)) if provenance.error_model else None,
        "engine": provenance.engine,
        "settings": json.dumps(provenance.settings, sort_keys=True),
        "metatrawl_version": __version__,
    }
    tables = {
        "samples": pa.Table.from_pylist([sample | asdict(profile.totals)]),
        "sample_genomes": pa.Table.from_pylist([asdict(genome) for genome in profile.file.genomes]),
    } | {table: getattr(profile, table) for table in _STATISTICS}
    for table, rows in tables.items():
        if rows is not None and len(rows):
            connection.register("new_rows", rows)
            connection.execute(f"INSERT INTO {table} BY NAME SELECT ? AS sample_id, * FROM new_rows", [sample_id])
    # A run deleted while it was being profiled stays deleted.
    connection.execute(
        """
        INSERT INTO sra_runs (run_id, status, added_at, updated_at) VALUES ($1, 'complete', $2, $2)
        ON CONFLICT DO UPDATE SET status = 'complete', updated_at = $2, reason = NULL WHERE status != 'deleted'
        """,
        [sample_id, now],
    )
    return before[0] if before else None

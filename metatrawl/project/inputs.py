"""The catalog's record of what each profile was made from, and of what the input files held when last read."""

import json
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from metatrawl.project.catalog import Connection
from metatrawl.project.sql import (
    LIVE_SAMPLES,
    NAMES,
    as_json,
    bind_names,
    fetch_values,
    json_rows,
)
from metatrawl.settings.counting import ASSEMBLY_ENGINE


class SeenFile(NamedTuple):
    """A row of `seen_files`."""

    sample_id: str
    path: str
    stamp: str
    content: str


@dataclass(frozen=True)
class ProfileInputs:
    """What a new profile is made from.

    `reads` has a list for each run, file or pair of files, with the accession or the files' fingerprints.
    `genomes` gives the id of each genome's sequence, or None if no source had it. `seen` spares the next sync a read.
    """

    reads: list[list[str]]
    genomes: Mapping[str, str | None] = field(default_factory=dict)
    seen: tuple[SeenFile, ...] = ()


class RegisteredFiles(NamedTuple):
    """A file, or a pair of mates, with the size and the checksum of the ends that each had when it was registered."""

    paths: list[str]
    ends: list[str]


@dataclass(frozen=True)
class Profiled:
    """A live sample with a profile. `reads` is None if the profile has no record of them.

    `registered_since`: the sample was given other reads, or marked to be profiled again, after its profile was made.
    `unread`: 2.0.0 found no genome in it, and did not check that its files could be read.
    """

    sample_id: str
    reads: list[list[str]] | None
    registered_since: bool
    unread: bool


_ON_CACHED_GENOMES = f"""
    SELECT sample_id FROM {LIVE_SAMPLES} WHERE counts_kind = 'raw' AND (settings ->> 'reference') IS NULL
"""
_GENOMES_USED = f"""
    SELECT * FROM (
        SELECT sample_id, genome, reference_id, genes_id, true AS counted FROM sample_genomes
        UNION ALL SELECT sample_id, unnest(empty_genomes, recursive := true), NULL, false FROM profile_inputs
    ) SEMI JOIN ({_ON_CACHED_GENOMES}) USING (sample_id)
"""


def has_raw_profiles(connection: Connection) -> bool:
    return bool(connection.execute(f"SELECT 1 FROM {LIVE_SAMPLES} WHERE counts_kind = 'raw' LIMIT 1").fetchall())


def profiles_to_check(connection: Connection) -> list[Profiled]:
    """List the profiles whose reads may have changed. Those of archive runs change only by registering."""
    rows = connection.execute(
        f"""
        SELECT sample_id, reads, inputs_changed_at > s.updated_at,
               counts_kind = 'raw' AND profile_file IS NULL AND reads_in IS NULL
                   AND engine != '{ASSEMBLY_ENGINE}' AS unread
        FROM {LIVE_SAMPLES} LEFT JOIN profile_inputs USING (sample_id)
        WHERE r.status != 'complete' OR unread
           OR sample_id IN (SELECT sample_id FROM sample_inputs WHERE run_accession IS NULL)
        """
    ).fetchall()
    return [Profiled(name, reads and json.loads(reads), *flags) for name, reads, *flags in rows]


def registered_files(connection: Connection) -> dict[str, list[RegisteredFiles]]:
    rows = connection.execute(
        "SELECT sample_id, read_1, read_2, alignment, sizes, checksums FROM sample_inputs WHERE run_accession IS NULL"
    ).fetchall()
    files = defaultdict(list)
    for name, *paths, sizes, checksums in rows:
        ends = [f"{size}:{checksum}" for size, checksum in zip(sizes, checksums, strict=False)]
        files[name].append(RegisteredFiles([path for path in paths if path], ends))
    return dict(files)


def genome_versions(connection: Connection) -> list[tuple[str, str | None, str | None]]:
    """Return each genome, sequence id and genes id that a profile took from the cache."""
    return connection.execute(f"SELECT DISTINCT genome, reference_id, genes_id FROM ({_GENOMES_USED})").fetchall()


def users_of_genomes(connection: Connection, genomes: Iterable[str]) -> list[tuple[str, str, str | None, str | None]]:
    """Return the sample, genome, sequence id and genes id of each use of these cached genomes."""
    query = f"SELECT sample_id, genome, reference_id, genes_id FROM ({_GENOMES_USED}) WHERE genome IN {NAMES}"
    return connection.execute(f"{query} ORDER BY ALL", bind_names(genomes)).fetchall()


def users_of_references(connection: Connection, reference_ids: Iterable[str]) -> list[str]:
    """Return the samples that were mapped to one of these fixed references."""
    query = f"SELECT sample_id FROM {LIVE_SAMPLES} WHERE (settings ->> 'reference') IN {NAMES}"
    return fetch_values(connection, query, bind_names(reference_ids))


def genome_sets(connection: Connection) -> dict[str, str]:
    """Return for each screened or listed sample the MD5 of its genomes' names: sorted, one a line."""
    query = f"""
        SELECT sample_id, md5(coalesce(string_agg(genome, chr(10) ORDER BY genome), ''))
        FROM ({_ON_CACHED_GENOMES}) LEFT JOIN sylph_abundance USING (sample_id) GROUP BY sample_id
    """
    return dict(connection.execute(query).fetchall())


def read_seen_files(connection: Connection) -> list[SeenFile]:
    return list(map(SeenFile._make, connection.execute("FROM seen_files").fetchall()))


def write_seen_files(connection: Connection, files: Iterable[SeenFile]) -> None:
    """Note what these files hold now. The files of a sample that is no longer registered are left out."""
    if not (seen := [file._asdict() for file in files]):
        return
    new, rows = json_rows("rows", dict.fromkeys(SeenFile._fields, "VARCHAR")), as_json(seen)
    connection.execute(
        f"DELETE FROM seen_files old USING {new} new WHERE (old.sample_id, old.path) = (new.sample_id, new.path)",
        {"rows": rows},
    )
    connection.execute(
        f"INSERT INTO seen_files FROM {new} WHERE sample_id = '' OR sample_id IN (SELECT run_id FROM sra_runs)",
        {"rows": rows},
    )


def write_profile_inputs(connection: Connection, sample_id: str, inputs: ProfileInputs, counted: set[str]) -> None:
    """Record what a profile was made from. `counted` are the genomes that have rows in `sample_genomes`."""
    empty = [{"genome": name, "reference_id": id_} for name, id_ in inputs.genomes.items() if name not in counted]
    # The column's type tells DuckDB how to read the JSON.
    connection.execute(
        "INSERT INTO profile_inputs SELECT ?, ?, ?::JSON", [sample_id, as_json(inputs.reads), as_json(empty)]
    )
    write_seen_files(connection, inputs.seen)


def note_file_ends(connection: Connection, sample_id: str) -> None:
    """Register a sample's files as they were last seen, so that its sheet may be given again with no effect."""
    query = "SELECT path, content FROM seen_files WHERE sample_id = ?"
    seen = dict(connection.execute(query, [sample_id]).fetchall())
    query = "SELECT rowid, read_1, read_2, alignment, sizes, checksums FROM sample_inputs WHERE sample_id = ?"
    for row, *paths, sizes, checksums in connection.execute(query, [sample_id]).fetchall():
        if (contents := [seen.get(path, "") for path in paths if path]) and all(contents):
            now = [[int(content.split(":")[part]) for content in contents] for part in (0, 1)]
            if now != [sizes, checksums]:
                connection.execute("UPDATE sample_inputs SET sizes = ?, checksums = ? WHERE rowid = ?", [*now, row])


def mark_changed(connection: Connection, causes: Mapping[str, str], unchanged_since: Mapping[str, float]) -> None:
    """Make samples pending, but for those that another command has dealt with since they were looked at."""
    rows = [{"name": name, "cause": cause, "at": unchanged_since[name]} for name, cause in causes.items()]
    changed = json_rows("rows", {"name": "VARCHAR", "cause": "VARCHAR", "at": "DOUBLE"})
    connection.execute(
        f"""
        UPDATE sra_runs SET status = 'added', reason = cause, advice = NULL, inputs_changed_at = $now, updated_at = $now
        FROM {changed} AS changed WHERE run_id = changed.name AND updated_at = changed."at"
        """,
        {"rows": as_json(rows), "now": time.time()},
    )

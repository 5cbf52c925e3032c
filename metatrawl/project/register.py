"""Registering samples. Other reads than before make a sample pending again; the same reads change nothing."""

import logging
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from metatrawl.archives.runs import RUN, RunRecord, usable_runs
from metatrawl.errors import InputError, UnsupportedReadsError
from metatrawl.io.fingerprints import checksum_of_ends
from metatrawl.io.limits import MAX_PROJECT_SAMPLES, check_name
from metatrawl.log import event
from metatrawl.project.catalog import Connection, Project
from metatrawl.project.merging import KnownReads, merge_inputs
from metatrawl.project.runs import ASSEMBLY_PLATFORM
from metatrawl.project.sql import LIVE_RUNS, NAMES, bind_names, fetch_values, insert_table
from metatrawl.project.states import outcome
from metatrawl.reads.sources import AlignmentFile, AssemblyFile, LocalSource, ReadFiles

NewSource = Sequence[RunRecord] | LocalSource


@dataclass(frozen=True)
class _Input:
    """A row of sample_inputs."""

    run_accession: str | None = None
    platform: str = ""
    strategy: str = ""
    library_source: str = ""
    read_1: str | None = None
    read_2: str | None = None
    alignment: str | None = None
    sizes: list[int] = field(default_factory=list)
    checksums: list[int] = field(default_factory=list)

    @property
    def described(self) -> bool:
        return bool(self.platform or self.strategy or self.library_source)

    @property
    def is_assembly(self) -> bool:
        return bool(self.read_1) and self.platform == ASSEMBLY_PLATFORM

    @property
    def paths(self) -> list[str]:
        return [path for path in (self.read_1, self.read_2, self.alignment) if path]

    @property
    def identity(self) -> tuple:
        """What tells these reads from any others.

        Files are told by their content, so that moving them changes nothing. A sync checks all their bytes.
        """
        return self.run_accession, self.is_assembly, *((*self.sizes, *self.checksums) if self.sizes else self.paths)


@dataclass
class _Entry:
    """A row of sra_runs."""

    run_id: str
    added_at: float
    status: str = "added"
    reason: str | None = None
    advice: str | None = None
    include_held: bool = False
    inputs_changed_at: float = 0


def register(
    project: Project,
    samples: Mapping[str, NewSource],
    include_held: bool = False,
    *,
    missing_ok: bool = False,
    known_reads: KnownReads = "refuse",
) -> Counter[str]:
    """Register all or none. `merge_inputs` says what becomes of the reads that a sample already has.

    With an empty source, a known sample keeps its reads and a new one is the run of its name.
    With `missing_ok`, files that are not there are registered by their names alone.
    Counts the samples that were added, reactivated or changed, and those that are now held or skipped.
    """
    for name in samples:
        check_name(name, "sample")
    now, counts = time.time(), Counter[str]()
    with project.write() as connection:
        entries, inputs, profiled_at = _load(connection, list(samples))
        _require_room(project, connection, len(samples) - len(entries))
        for name, source in samples.items():
            known = name in entries
            entry = entries.setdefault(name, _Entry(name, now))
            deleted, before = entry.status == "deleted", inputs[name]
            if known and not before and source and RUN.fullmatch(name):
                before = [_Input(name)]
            choice = "replace" if deleted and known_reads == "refuse" else known_reads
            inputs[name] = merge_inputs(name, _as_inputs(project, source, missing_ok), before, choice)
            included = entry.include_held or include_held
            changed = _reads(name, inputs[name], included) != _reads(name, before, entry.include_held)
            if changed:
                entry.inputs_changed_at = now
            may_be_released = entry.status == "held" and (included or any(row.paths for row in inputs[name]))
            if changed or deleted or entry.status == "added" or may_be_released:
                entry.include_held = included
                _settle(entry, inputs[name], profiled_at.get(name))
            counts["added" if not known else "reactivated" if deleted else "changed" if changed else "same"] += 1
            counts.update({entry.status} & {"held", "skipped"})
        _save(connection, entries.values(), inputs, now)
        # What was seen under their paths before is no longer the latest word.
        with_other_reads = [name for name, entry in entries.items() if entry.inputs_changed_at == now]
        connection.execute(f"DELETE FROM seen_files WHERE sample_id IN {NAMES}", bind_names(with_other_reads))
        _keep_metadata(connection, {name: source for name, source in samples.items() if isinstance(source, Sequence)})
        _warn_of_shared_reads(connection, list(samples))
    return counts


def record_metadata(project: Project, sample_id: str, runs: Sequence[RunRecord]) -> None:
    """Keep what an archive said of a sample's runs when they were downloaded."""
    with project.write() as connection:
        _keep_metadata(connection, {sample_id: runs})


def _require_room(project: Project, connection: Connection, new: int) -> None:
    (live,) = fetch_values(connection, f"SELECT count(*) FROM {LIVE_RUNS}")
    if live + new > MAX_PROJECT_SAMPLES:
        raise InputError(
            f"{project.path} would have {live + new:,} samples; a project may have {MAX_PROJECT_SAMPLES:,}"
        )


def _as_inputs(project: Project, source: NewSource, missing_ok: bool) -> list[_Input]:
    def files(**paths: Path) -> _Input:
        named: dict[str, Any] = {column: project.portable(path) for column, path in paths.items()}
        if missing_ok and not all(path.exists() for path in paths.values()):
            return _Input(**named)
        sizes = [path.stat().st_size for path in paths.values()]
        return _Input(**named, sizes=sizes, checksums=list(map(checksum_of_ends, paths.values())))

    if isinstance(source, AlignmentFile):
        return [files(alignment=source.path)]
    if isinstance(source, AssemblyFile):
        return [replace(files(read_1=source.path), platform=ASSEMBLY_PLATFORM)]
    if isinstance(source, ReadFiles):
        rows = [files(read_1=one, read_2=two) for one, two in source.pairs] + [files(read_1=p) for p in source.singles]
        return [replace(row, strategy=source.strategy, library_source=source.library_source) for row in rows]
    return [_Input(run.accession, run.platform, run.strategy, run.library_source) for run in source]


def _records(inputs: list[_Input]) -> list[RunRecord]:
    return [RunRecord(i.run_accession, i.platform, i.strategy, i.library_source) for i in inputs if i.run_accession]


def _reads(name: str, inputs: list[_Input], include_held: bool) -> Counter[tuple]:
    """Return the identities of the runs or files that a profile of the sample is made from."""
    left_out = {run.accession for run in _records(inputs) if run.objection(include_held)}
    used = [row for row in inputs if row.run_accession not in left_out] or inputs or [_Input(name)]
    return Counter(row.identity for row in used)


def _settle(entry: _Entry, inputs: list[_Input], profiled_at: float | None) -> None:
    """Set the entry's state: complete if its profile is of these reads, held or skipped, or else added."""
    entry.status, entry.reason, entry.advice = "added", None, None
    if profiled_at is not None and profiled_at >= entry.inputs_changed_at:
        entry.status = "complete"
    elif objection := _objection(entry, inputs):
        entry.reason, (entry.status, entry.advice) = str(objection), outcome(objection)


def _objection(entry: _Entry, inputs: list[_Input]) -> UnsupportedReadsError | None:
    """Runs that are objected to are left out of their sample. Files are not, so one of them holds the whole sample."""
    if runs := _records(inputs):
        try:
            usable_runs(runs, entry.include_held)
        except UnsupportedReadsError as objection:
            return objection
        return None
    libraries = (RunRecord(entry.run_id, "", row.strategy, row.library_source) for row in inputs if row.described)
    return next(filter(None, (library.objection(entry.include_held) for library in libraries)), None)


def _load(
    connection: Connection, names: list[str]
) -> tuple[dict[str, _Entry], defaultdict[str, list[_Input]], dict[str, float]]:
    """Return the entries, the inputs and the times of profiling of those samples that have them."""

    def select(table: str, key: str, columns: Iterable[str]) -> list[tuple]:
        query = f"SELECT {key}, {', '.join(columns)} FROM {table} WHERE {key} IN {NAMES}"
        return connection.execute(query, bind_names(names)).fetchall()

    entries = {name: _Entry(*row) for name, *row in select("sra_runs", "run_id", (f.name for f in fields(_Entry)))}
    inputs = defaultdict(list)
    for name, *row in select("sample_inputs", "sample_id", (f.name for f in fields(_Input))):
        inputs[name].append(_Input(*row))
    return entries, inputs, dict(select("samples", "sample_id", ["updated_at"]))


def _save(connection: Connection, entries: Iterable[_Entry], inputs: Mapping[str, list[_Input]], now: float) -> None:
    names = bind_names(inputs)
    connection.execute(f"DELETE FROM sra_runs WHERE run_id IN {NAMES}", names)
    connection.execute(f"DELETE FROM sample_inputs WHERE sample_id IN {NAMES}", names)
    _insert(connection, "sra_runs", [vars(entry) | {"updated_at": now} for entry in entries])
    _insert(connection, "sample_inputs", [{"sample_id": name, **vars(row)} for name in inputs for row in inputs[name]])
    connection.execute(
        f"""
        DELETE FROM archive_metadata m WHERE sample_id IN {NAMES} AND sample_id IN (SELECT sample_id FROM sample_inputs)
        AND NOT EXISTS (FROM sample_inputs i WHERE i.sample_id = m.sample_id AND i.run_accession = m.run_accession)
        """,
        names,
    )


def _keep_metadata(connection: Connection, samples: Mapping[str, Sequence[RunRecord]]) -> None:
    """Store what the archives said of each run. A new value of a column replaces the old one."""
    rows = [
        {"sample_id": name, "run_accession": run.accession, "key": key, "value": value}
        for name, runs in samples.items()
        for run in runs
        for key, value in run.metadata.items()
        if value
    ]
    if rows:
        connection.execute("CREATE TEMP TABLE new_metadata AS FROM archive_metadata LIMIT 0")
        _insert(connection, "new_metadata", rows)
        connection.execute(
            """
            DELETE FROM archive_metadata a USING new_metadata n
            WHERE a.sample_id = n.sample_id AND a.run_accession = n.run_accession AND a.key = n.key;
            INSERT INTO archive_metadata SELECT DISTINCT ON (sample_id, run_accession, key) * FROM new_metadata
            """
        )


def _warn_of_shared_reads(connection: Connection, names: list[str]) -> None:
    """Log each run or file that is in several samples, since they would seem to share every strain."""
    rows = connection.execute(
        f"""
        WITH sources AS (
            SELECT run_id, if(coalesce(read_1, alignment) IS NULL, 'run', 'file') AS kind,
                unnest([coalesce(read_1, alignment, upper(coalesce(run_accession, run_id))), read_2]) AS source
            FROM {LIVE_RUNS} LEFT JOIN sample_inputs ON sample_id = run_id
        )
        SELECT kind, source, string_agg(run_id, ',' ORDER BY run_id) FROM sources WHERE source IS NOT NULL
        GROUP BY kind, source HAVING count(*) > 1 AND bool_or(run_id IN {NAMES}) ORDER BY source
        """,
        bind_names(names),
    ).fetchall()
    for kind, source, samples in rows:
        event(logging.WARNING, **{kind: source}, step="register", status="in-several-samples", samples=samples)


def _insert(connection: Connection, table: str, rows: list[dict[str, Any]]) -> None:
    import pyarrow as pa  # a sync with nothing to do starts without it

    if rows:
        insert_table(connection, table, pa.Table.from_pylist(rows))

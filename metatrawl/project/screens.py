"""The catalog's record of each sample's kept sketch, and of the sylph databases that its profile is complete for."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from metatrawl.project.sql import IS_LIVE, LIVE_SAMPLES, NAMES, Connection, as_json, bind_names, json_rows

Finding = Literal["holds", "unknown", "dropped", "nothing"]
"""The sample holds a new genome; whether it does is not known; the databases lack one of its own; none of these."""

LAST_DATABASES = "screened_with"
"""The setting with the id of the last sync's databases. Imported profiles are taken to be complete for those."""


@dataclass(frozen=True)
class Screened:
    """A sample whose profile is `complete_for` some databases, with what is known of it under the present ones.

    `finding` is None if it has not been examined. `genomes` are those that it holds, or some that it may hold.
    """

    sample_id: str
    profiled_at: float
    profile_file: str | None
    sketch: str | None
    complete_for: str
    finding: Finding | None
    genomes: list[str]


def screened_otherwise(connection: Connection, databases_id: str, last_id: str | None) -> list[Screened]:
    """List the complete samples that a screen against these databases might give other genomes."""
    rows = connection.execute(
        f"""
        SELECT sample_id, s.updated_at, profile_file, sketch,
               coalesce(complete_for, settings ->> 'sylph_db', if(counts_kind = 'raw', NULL, $last)) AS screened_with,
               if(examined_for = $now, finding, NULL) AS found, coalesce(genomes, [])
        FROM {LIVE_SAMPLES} LEFT JOIN sample_screens USING (sample_id)
        WHERE r.status = 'complete' AND (screened_with != $now OR found = 'dropped') ORDER BY sample_id
        """,
        {"now": databases_id, "last": last_id},
    ).fetchall()
    return [Screened(*row) for row in rows]


def genomes_of_samples(connection: Connection, sample_ids: Iterable[str]) -> dict[str, list[str]]:
    """Return the genomes that were found in each sample, with counts or without."""
    query = f"""
        SELECT sample_id, list(genome) FROM (
            SELECT sample_id, genome FROM sylph_abundance UNION SELECT sample_id, genome FROM sample_genomes
        ) WHERE sample_id IN {NAMES} GROUP BY sample_id
    """
    return dict(connection.execute(query, bind_names(sample_ids)).fetchall())


def record_findings(connection: Connection, samples: Iterable[Screened], databases_id: str) -> None:
    """Keep what was found, but not of a sample that has been deleted or profiled again since it was looked up."""
    columns = {"sample_id": "VARCHAR", "profiled_at": "DOUBLE", "genomes": "VARCHAR[]"}
    columns |= dict.fromkeys(("sketch", "complete_for", "finding"), "VARCHAR")
    found = f"""
        (FROM {json_rows("rows", columns)} AS found WHERE EXISTS (
            FROM {LIVE_SAMPLES} WHERE s.sample_id = found.sample_id AND s.updated_at = found.profiled_at
        ))
    """
    rows = {"rows": as_json(map(vars, samples))}
    connection.execute(f"DELETE FROM sample_screens WHERE sample_id IN (SELECT sample_id FROM {found})", rows)
    connection.execute(
        f"INSERT INTO sample_screens BY NAME SELECT * EXCLUDE (profiled_at), $now AS examined_for FROM {found}",
        rows | {"now": databases_id},
    )


def replace_sketches(connection: Connection, sketches: Mapping[str, str | None]) -> None:
    """Start afresh with samples that have new counts, each of which may have a sketch."""
    connection.execute(f"DELETE FROM sample_screens WHERE sample_id IN {NAMES}", bind_names(sketches))
    for sample_id, sketch in sketches.items():
        if sketch:
            connection.execute("INSERT INTO sample_screens (sample_id, sketch) VALUES (?, ?)", [sample_id, sketch])


def kept_sketches(connection: Connection, *, only_live: bool = True) -> dict[str, str]:
    """Return each sample's sketch, as a path in the store."""
    query = f"SELECT sample_id, sketch FROM sample_screens WHERE sketch IS NOT NULL AND ({IS_LIVE} OR NOT ?)"
    return dict(connection.execute(f"{query} ORDER BY sample_id", [only_live]).fetchall())


def forget_sketches(connection: Connection, sketches: Iterable[str]) -> None:
    connection.execute(f"UPDATE sample_screens SET sketch = NULL WHERE sketch IN {NAMES}", bind_names(sketches))

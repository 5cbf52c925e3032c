"""What the user says about samples, joined with what the archives said."""

from collections import defaultdict
from collections.abc import Iterable
from typing import TYPE_CHECKING

from metatrawl.project.catalog import Connection
from metatrawl.tables import heading_key

if TYPE_CHECKING:
    import polars as pl

STANDARD = ("subject", "group", "date", "plate", "well", "control")
"""Always there. `date` is ISO, `well` is like A01, and `control` is negative, positive or null."""


def read_metadata(connection: Connection, also: Iterable[str] = ()) -> "pl.DataFrame":
    """A row for each sample that is not deleted, and for `also`. An archive's cell fills in where the user gave none."""
    import polars as pl

    live = connection.execute("SELECT run_id FROM sra_runs WHERE status != 'deleted'").fetchall()
    samples = sorted({name for (name,) in live}.union(also))
    columns = defaultdict[str, dict[str, str]](dict, {name: {} for name in STANDARD})
    for sample, key, value in connection.execute(
        "SELECT sample_id, key, value FROM sample_metadata ORDER BY place, key"
    ).fetchall():
        columns[key][sample] = value
    # An archive's "group" or "date" may mean anything, so it never stands in for ours.
    names = {heading_key(key): key for key in columns} | {
        heading_key(k): f"archive_{k}" for k in ("sample_id", *STANDARD)
    }
    for sample, key, value in connection.execute(
        "SELECT sample_id, key, string_agg(DISTINCT value, '; ' ORDER BY value) FROM archive_metadata "
        "GROUP BY ALL ORDER BY key"
    ).fetchall():
        columns[names.get(heading_key(key), key)].setdefault(sample, value)
    cells = {"sample_id": samples} | {key: [values.get(name) for name in samples] for key, values in columns.items()}
    return pl.DataFrame(cells, dict.fromkeys(cells, pl.String))

"""What the catalog's queries share: which samples are live, and how lists and rows are handed to DuckDB."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import duckdb

from metatrawl.settings.counting import ASSEMBLY_ENGINE

if TYPE_CHECKING:
    import pyarrow as pa

Connection = duckdb.DuckDBPyConnection
Parameters = Mapping[str, Any]

# A sample is live unless it has been deleted. A deleted one keeps its rows, so that adding it again restores it.
LIVE_RUNS = "(FROM sra_runs WHERE status != 'deleted')"
"""A table: the rows of `sra_runs` that are live."""
LIVE_SAMPLES = f"samples s JOIN {LIVE_RUNS} r USING (run_id)"
"""A table: each live sample that has a profile, with its row of `samples` as `s` and of `sra_runs` as `r`."""
IS_LIVE = f"sample_id IN (SELECT run_id FROM {LIVE_RUNS})"
"""A condition, for any table that has a column `sample_id`."""
ISOLATES = f"(SELECT sample_id FROM samples WHERE engine = '{ASSEMBLY_ENGINE}')"
"""A table: the samples whose profile is of an assembly."""


def as_json(values: Iterable[Any]) -> str:
    """Make the value of a `json_list` or `json_rows` parameter. DuckDB binds it far faster than a long Python list."""
    return json.dumps(list(values))


def json_list(parameter: str) -> str:
    """Return a subquery that has a row for each text in the named parameter."""
    return f"""(SELECT unnest(from_json(${parameter}, '["VARCHAR"]')))"""


def json_rows(parameter: str, types: Mapping[str, str]) -> str:
    """Return a subquery that has a row for each dictionary in the named parameter. `types` gives its columns."""
    return f"(SELECT unnest(from_json(${parameter}, '{json.dumps([types])}'), recursive := true))"


NAMES = json_list("names")


def bind_names(names: Iterable[str]) -> dict[str, Any]:
    """Return the parameters of a query that uses NAMES."""
    return {"names": as_json(names)}


def rows_about(
    genome: str | Sequence[str] | None = None, sample_id: str | None = None, gene: str | None = None
) -> tuple[str, dict[str, Any]]:
    """Return a condition for one genome or several, one sample and one gene, and its parameters. None means any."""
    terms, parameters = ["true"], dict[str, Any]()
    for column, wanted in {"genome": genome, "sample_id": sample_id, "gene": gene}.items():
        if isinstance(wanted, str):
            terms.append(f"{column} = ${column}")
            parameters[column] = wanted
        elif wanted is not None:
            terms.append(f"{column} IN {json_list(column)}")
            parameters[column] = as_json(wanted)
    return " AND ".join(terms), parameters


def fetch_values(connection: Connection, query: str, parameters: Parameters | None = None) -> list[Any]:
    """Run a query of one column, and return its values."""
    return [value for (value,) in connection.execute(query, parameters).fetchall()]


def fetch_table(connection: Connection, query: str, parameters: Parameters | None = None) -> "pa.Table":
    """Run a query, and return its rows as an Arrow table. This imports Arrow."""
    return connection.sql(query, params=parameters).to_arrow_table()


def fetch_page(connection: Connection, query: str, parameters: Parameters) -> "pa.Table":
    """Like `fetch_table`, for a query that picks up to 1,000 samples or genomes from a large table by their names."""
    # DuckDB then skips row groups by each name, and not only by the first and the last.
    connection.execute("SET dynamic_or_filter_threshold = 1000")
    return fetch_table(connection, query, parameters)


def insert_table(connection: Connection, table: str, rows: "pa.Table") -> None:
    """Add rows to a table. Columns are matched by name, and those that are absent get their defaults."""
    connection.register("new_rows", rows)
    connection.execute(f"INSERT INTO {table} BY NAME FROM new_rows")

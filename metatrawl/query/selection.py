"""Which sample, genome and gene a query is about, and reading the catalog for it."""

import warnings
from dataclasses import dataclass
from typing import Any

import polars as pl

from metatrawl.project.catalog import Project

LIVE = "sample_id IN (SELECT run_id FROM sra_runs WHERE status != 'deleted')"


def read_frame(project: Project, sql: str, parameters: list[Any] | dict[str, str] | None = None) -> pl.DataFrame:
    """The catalog is free again when this returns."""
    with project.read() as connection:
        # A list of so many names, a page's for example, then skips row groups by each name, and not only by its ends.
        connection.execute("SET dynamic_or_filter_threshold = 1000")
        return pl.DataFrame(connection.sql(sql, params=parameters).to_arrow_table())


@dataclass(frozen=True)
class Selection:
    """None means any."""

    project: Project
    sample_id: str | None = None
    genome: str | None = None
    gene: str | None = None

    def condition(self) -> tuple[str, list[Any]]:
        """SQL and its parameters."""
        named = {"sample_id": self.sample_id, "genome": self.genome, "gene": self.gene}
        given = {column: value for column, value in named.items() if value is not None}
        return " AND ".join([LIVE, *(f"{column} = ?" for column in given)]), list(given.values())

    def warn_of_unknown_names(self) -> None:
        """An empty result must not pass for a finding when its cause is a misspelt name."""
        for what, name, table, column in (
            ("complete sample", self.sample_id, "samples", "sample_id"),
            ("genome", self.genome, "genome_stats", "genome"),
        ):
            sql = f"SELECT 1 FROM {table} WHERE {column} = ? AND {LIVE} LIMIT 1"
            if name is not None and read_frame(self.project, sql, [name]).is_empty():
                warnings.warn(f"{self.project.path} has no {what} {name!r}, so the result is empty", stacklevel=2)

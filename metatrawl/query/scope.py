"""Which sample, genome and gene a query is about, and reading the catalog for it."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Concatenate, ParamSpec

import polars as pl
import pyarrow as pa

from metatrawl.errors import ProfileCountsUnavailableError
from metatrawl.project.catalog import Connection, Project
from metatrawl.project.marked import FILES_ARE_GONE, marked_without_files
from metatrawl.project.profiles import has_profile
from metatrawl.project.statistics import Wanted, has_genome

P = ParamSpec("P")


def read_frame(
    project: Project, read: Callable[Concatenate[Connection, P], pa.Table], *args: P.args, **kwargs: P.kwargs
) -> pl.DataFrame:
    """Call one of the catalog's functions, and return its table as a frame. The catalog is then free again."""
    with project.read() as connection:
        return pl.DataFrame(read(connection, *args, **kwargs))


@dataclass(frozen=True)
class Scope:
    """The part of a project that a query is about. None means any."""

    project: Project
    sample_id: str | None = None
    genome: str | None = None
    gene: str | None = None

    @property
    def wanted(self) -> Wanted:
        return Wanted(self.genome, self.sample_id, self.gene)

    def with_files(self, parts: pl.DataFrame) -> pl.DataFrame:
        """Leave out, with a warning, the rows of marked samples whose files are gone. Asking for one is an error."""
        with self.project.read() as connection:
            gone = marked_without_files(self.project, connection)
        if not gone or not (names := sorted(gone.intersection(parts["sample_id"]))):
            return parts
        if self.sample_id is not None:
            raise ProfileCountsUnavailableError(f"{self.sample_id} cannot be read: {FILES_ARE_GONE}")
        others = f" The same holds for {len(names) - 1:,} more samples." if names[1:] else ""
        warnings.warn(f"{names[0]} is left out: {FILES_ARE_GONE}.{others}", stacklevel=2)
        return parts.filter(~pl.col("sample_id").is_in(names))

    def warn_of_unknown_names(self) -> None:
        """Warn of a sample or genome that the project lacks, so that a misspelt name does not pass for a finding."""
        unknown = []
        with self.project.read() as connection:
            if self.sample_id is not None and not has_profile(connection, self.sample_id):
                unknown.append(f"complete sample {self.sample_id!r}")
            if self.genome is not None and not has_genome(connection, self.genome):
                unknown.append(f"genome {self.genome!r}")
        for what in unknown:
            warnings.warn(f"{self.project.path} has no {what}, so the result is empty", stacklevel=2)

"""Erasing samples from the catalog. DuckDB leaves deleted rows in its free blocks, so the file is written anew."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from metatrawl.project.catalog import Project, remember
from metatrawl.project.known import note_purged
from metatrawl.project.ownership import IDENTITY, identity
from metatrawl.project.rewriting import rewrite_catalog
from metatrawl.project.sql import NAMES, bind_names, fetch_values

# A table may have described a sample before it was registered: by one of its runs, or in another letter case.
_OTHER_SPELLINGS = f"""
    SELECT DISTINCT sample_id FROM sample_metadata
    WHERE sample_id NOT IN (SELECT run_id FROM sra_runs) AND lower(sample_id) IN (
        SELECT lower(unnest([run_id, run_accession])) FROM sra_runs LEFT JOIN sample_inputs i ON i.sample_id = run_id
        WHERE run_id IN {NAMES}
    )
"""
_OF_THE_SAME_SUBJECTS = f"""
    SELECT sample_id FROM sample_metadata WHERE key = 'subject' AND sample_id NOT IN {NAMES}
    AND lower(value) IN (SELECT lower(value) FROM sample_metadata WHERE key = 'subject' AND sample_id IN {NAMES})
"""


@dataclass(frozen=True)
class Traces:
    """What the catalog knows of some names."""

    samples: list[str]
    """Those that are registered, or have metadata."""
    other_spellings: list[str]
    read_files: list[Path]
    of_the_same_subjects: list[str]
    counts: set[Path]
    counts_of_others: set[Path]

    @classmethod
    def of(cls, project: Project, names: Collection[str]) -> Self:
        def column(query: str) -> list[str]:
            return sorted(set(filter(None, fetch_values(connection, query, bind_names(names)))))

        def count_files(test: str) -> set[Path]:
            files = column(f"SELECT profile_file FROM samples WHERE sample_id {test} {NAMES}")
            return {project.store_folder / file for file in files}

        with project.read() as connection:
            known = "SELECT run_id FROM sra_runs UNION SELECT sample_id FROM sample_metadata"
            spellings = column(_OTHER_SPELLINGS)
            reads = column(f"SELECT unnest([read_1, read_2, alignment]) FROM sample_inputs WHERE sample_id IN {NAMES}")
            return cls(
                samples=column(f"FROM ({known}) WHERE run_id IN {NAMES}"),
                other_spellings=spellings,
                read_files=list(map(project.locate, reads)),
                of_the_same_subjects=[name for name in column(_OF_THE_SAME_SUBJECTS) if name not in spellings],
                counts=count_files("IN"),
                counts_of_others=count_files("NOT IN"),
            )


def erase_rows(project: Project, names: Collection[str]) -> None:
    """Erase the names from every table with a `sample_id` or `run_id`. A kill leaves the old catalog or the new."""
    with project.write() as connection:
        remember(connection, {IDENTITY: identity(connection) or None})  # it may follow from one of these samples
        note_purged(project, connection, names)
    rewrite_catalog(project, without_samples=names)

"""The search for an isolate's strain. It reads the catalog, so it runs in the flow's process."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from prefect import task

from metatrawl.prefect_support.task_calls import TASK_OPTIONS
from metatrawl.trawl.output import summary_of, write_search


@task(tags=["strains"], retries=0, **TASK_OPTIONS)
def search(
    db: Path, queries: Sequence[Path], output_file: Path, threshold: float | None, threads: int | None
) -> list[dict[str, Any]]:
    """Write the table, and count the samples with each verdict for each query."""
    return summary_of(write_search(db, queries, output_file, threshold, threads)).to_dicts()

"""Writing a search's table, over nothing but an earlier one."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import polars as pl

from metatrawl.errors import InputError
from metatrawl.io.files import published
from metatrawl.strains.formats import write_table
from metatrawl.strains.settings import TableFormat
from metatrawl.trawl.findings import CARRIERS_FIRST, FINDINGS
from metatrawl.trawl.search import search_strains

_FORMATS: dict[str, TableFormat] = {".parquet": "parquet", ".xlsx": "xlsx"}
"""By the file's suffix. Any other file is CSV."""


def write_search(
    db: Path, queries: Sequence[Path], output_file: Path, threshold: float | None, threads: int | None
) -> pl.DataFrame:
    """Search, write the table and return it."""
    kind = _FORMATS.get(output_file.suffix.lower(), "csv")
    _require_free(output_file, kind)
    table = search_strains(db, queries, threshold=threshold, threads=threads)
    texts = pl.concat([table[column] for column in ("query", "sample_id", "genome", "name")]).drop_nulls().unique()
    _require_free(output_file, kind)
    with published(output_file) as partial:
        write_table(partial, kind, [table], texts)
    return table


def summary_of(table: pl.DataFrame) -> pl.DataFrame:
    """For each query and genome, the number of samples with each verdict."""
    counts = {verdict: (pl.col("verdict") == verdict).sum() for verdict in CARRIERS_FIRST}
    return table.group_by("query", "genome", maintain_order=True).agg(pl.first("name"), **counts)


def _require_free(path: Path, kind: TableFormat) -> None:
    if path.exists() and not (path.is_file() and _is_replaceable(path, kind)):
        raise InputError(f"{path} exists and may be your own, so it is left as it is. Choose another file.")


def _is_replaceable(path: Path, kind: TableFormat) -> bool:
    """An empty file, or a table with just our columns. A workbook may hold notes that its columns do not show."""
    if not path.stat().st_size:
        return True
    if kind == "parquet":
        with suppress(pl.exceptions.PolarsError), path.open("rb") as file:
            return pl.read_parquet_schema(file) == FINDINGS
    if kind == "csv":
        header = ",".join(FINDINGS).encode() + b"\n"
        with path.open("rb") as file:
            return file.read(len(header)) == header
    return False

"""Writing tables frame by frame, as CSV in which every name stays text, or as Parquet."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import BinaryIO, Literal

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from metatrawl.errors import InputError
from metatrawl.io.own_files import replacing_own
from metatrawl.io.tables import as_text

_NUMBER = re.compile(r"[-+]?[\d.]+(e[-+]?\d+)?", re.IGNORECASE)
_ROW_GROUP = 100_000


def write_rows(file: BinaryIO, frames: Iterable[pl.DataFrame], texts: list[str]) -> None:
    """Write CSV rows in which no name runs as a formula, and quotes mark a name like 007 as text.

    Removing one leading apostrophe gives any name back.
    """
    guarded = {text: f"'{text}" for text in texts if as_text(text) != text or text.startswith("'")}
    quoting: Literal["non_numeric", "necessary"] = "non_numeric" if any(map(_NUMBER.fullmatch, texts)) else "necessary"
    for frame in frames:
        shown = frame.with_columns(pl.col(pl.String).replace(guarded)) if guarded else frame
        shown.write_csv(file, include_header=False, quote_style=quoting)


def write_frames(frames: Iterable[pl.DataFrame], path: Path, flag: str = "--output-file") -> int:
    """Write one or more frames as one table, over nothing but an earlier one. Return the number of rows.

    The file's ending chooses the format, and `flag` is the option by which the user chose the file.
    """
    heights = []

    def counted() -> Iterator[pl.DataFrame]:
        for frame in frames:
            heights.append(len(frame))
            yield frame

    write_together({path: counted()}, flag)
    return sum(heights)


def write_together(tables: Mapping[Path, Iterable[pl.DataFrame]], flag: str) -> None:
    """Like `write_frames`, for several files of one folder. If one may not be replaced, none is."""
    writers = {".csv": write_csv, ".parquet": _write_parquet}
    if unknown := [path for path in tables if path.suffix.lower() not in writers]:
        raise InputError(f"{flag} must end in .csv or .parquet, which {unknown[0]} does not")
    with replacing_own(list(tables), flag) as partials:
        for partial, (path, frames) in zip(partials, tables.items(), strict=True):
            writers[path.suffix.lower()](partial, iter(frames))


def write_csv(path: Path, frames: Iterable[pl.DataFrame]) -> None:
    first = next(frames := iter(frames))
    with path.open("wb") as file:
        write_rows(file, [pl.DataFrame([first.columns], orient="row")], first.columns)
        for frame in map(_flattened, chain([first], frames)):
            texts = [text for column in frame.select(pl.col(pl.String)) for text in column.unique().drop_nulls()]
            write_rows(file, [frame], texts)


def _flattened(frame: pl.DataFrame) -> pl.DataFrame:
    """CSV has no lists, and only plain text is guarded."""
    lists = (name for name, dtype in frame.schema.items() if dtype == pl.List)
    categories = (name for name, dtype in frame.schema.items() if dtype in (pl.Categorical, pl.Enum))
    return frame.with_columns(
        *(pl.col(name).cast(pl.List(pl.String)).list.join(",") for name in lists),
        *(pl.col(name).cast(pl.String) for name in categories),
    )


def _write_parquet(path: Path, frames: Iterator[pl.DataFrame]) -> None:
    """Small frames are gathered, since each row group costs its readers time."""
    waiting = [next(frames).to_arrow()]
    rows = len(waiting[0])
    with pq.ParquetWriter(path, waiting[0].schema, compression="zstd") as writer:
        for frame in frames:
            if rows >= _ROW_GROUP:
                writer.write_table(pa.concat_tables(waiting))
                waiting, rows = [], 0
            waiting.append(frame.to_arrow())
            rows += len(frame)
        writer.write_table(pa.concat_tables(waiting))

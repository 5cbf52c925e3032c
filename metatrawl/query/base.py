"""A query: a schema and a source of batches, read only when its rows are asked for."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

import polars as pl
from polars.io.plugins import register_io_source

from metatrawl.io.files import published, user_path

Compression = Literal["zstd", "snappy", "gzip", "brotli", "lz4", "uncompressed"]


@dataclass(frozen=True)
class Scan:
    """What a reader wants. A source may use it to skip work: the query filters and projects each batch anyway."""

    schema: pl.Schema
    """The columns that every batch must have."""
    predicate: pl.Expr | None = None

    def prune(self, parts: pl.DataFrame) -> pl.DataFrame:
        """Return the rows of `parts` that the filter does not rule out.

        A row stands for a part of the result, such as a sample. Columns that it shares by name with the result
        must hold the value that the whole part has.
        """
        terms = [] if self.predicate is None else _terms(self.predicate)
        decidable = [term for term in terms if set(term.meta.root_names()) <= set(parts.columns)]
        return parts.filter(decidable) if decidable else parts


BatchSource = Callable[[Scan], Iterable[pl.DataFrame]]
"""Yields batches of bounded size, in the result's order. It may hold no lock or connection while it yields."""


class Query:
    """Rows that are read only when they are asked for. Each read sees the data as it is then."""

    def __init__(self, schema: pl.Schema | Callable[[], pl.Schema], source: BatchSource) -> None:
        self._schema = schema if callable(schema) else lambda: schema
        self._source = source

    def collect(self) -> pl.DataFrame:
        """Read all rows into memory."""
        schema = self._schema()
        return pl.concat([pl.DataFrame(schema=schema), *self._batches(schema)], rechunk=False)

    def batches(self, where: pl.Expr | None = None) -> Iterator[pl.DataFrame]:
        """Yield the rows that pass a filter, in frames of bounded size. The first is empty, and shows the columns."""
        schema = self._schema()
        yield pl.DataFrame(schema=schema)
        yield from self._batches(schema, predicate=where)

    def lazy(self) -> pl.LazyFrame:
        """Return a lazy frame, whose filters, column choices and `head` decide what is read."""
        schema = cache(self._schema)

        def read(
            columns: list[str] | None, predicate: pl.Expr | None, limit: int | None, _: int | None
        ) -> Iterator[pl.DataFrame]:
            return self._batches(schema(), columns, predicate, limit)

        return register_io_source(read, schema=schema, explain_name="metatrawl")

    def sink_parquet(
        self, output_file: str | Path, *, compression: Compression = "zstd", overwrite: bool = False
    ) -> Path:
        """Write the rows batch by batch, and return the file's full path. The file appears only when whole."""
        path = user_path(output_file).resolve()
        if path.exists() and not overwrite:
            raise FileExistsError(f"{path} exists; pass overwrite=True to replace it")
        with published(path) as partial:
            self.lazy().sink_parquet(partial, compression=compression)
        return path

    def _batches(
        self,
        schema: pl.Schema,
        columns: list[str] | None = None,
        predicate: pl.Expr | None = None,
        limit: int | None = None,
    ) -> Iterator[pl.DataFrame]:
        shown = schema.names() if columns is None else columns
        # A batch with no column would have no height to count.
        needed = {*shown, *([] if predicate is None else predicate.meta.root_names())} or {schema.names()[0]}
        wanted = pl.Schema({name: dtype for name, dtype in schema.items() if name in needed})
        # Polars counts the limit before the filter, so under a limit no part may be skipped.
        batches = self._source(Scan(wanted, predicate if limit is None else None))
        for batch in batches if limit is None else _first_rows(batches, limit):
            typed = batch.select(pl.col(name).cast(dtype) for name, dtype in wanted.items())
            yield (typed if predicate is None else typed.filter(predicate)).select(shown or wanted.names())


def _first_rows(batches: Iterable[pl.DataFrame], limit: int) -> Iterator[pl.DataFrame]:
    for batch in batches:
        yield batch.head(limit)
        if (limit := limit - len(batch)) <= 0:
            return


def _terms(predicate: pl.Expr) -> list[pl.Expr]:
    """Split a filter into the conditions that `&` joins."""
    inputs = predicate.meta.pop()
    if len(inputs) == 2 and any(predicate.meta.eq(a & b) for a, b in (inputs, inputs[::-1])):
        return [term for side in inputs for term in _terms(side)]
    return [predicate]

"""The lineages that a genome cache or a project's store keeps, in its folder `taxonomy`.

They are Parquet files that DuckDB reads, so that a few genomes are looked up quickly among all of GTDB's.
"""

import glob
import json
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from metatrawl.errors import DamagedFileError, require_version
from metatrawl.io.files import locked, published

FORMAT_VERSION = 1

Source = Literal["given", "found"]
"""A table that the user named, or a summary that lay among the genomes."""
SOURCES: tuple[Source, ...] = get_args(Source)
"""Best first."""


@dataclass(frozen=True)
class KeptLineages:
    """The lineages of one source, by a genome's name or its `public_id`."""

    home: Path
    source: Source

    @property
    def path(self) -> Path:
        return self.home / "taxonomy" / f"{self.source}.parquet"

    def read(self, keys: Iterable[str] | None = None) -> dict[str, str]:
        """Return the lineages of these keys, or all."""
        if not self.path.exists():
            return {}
        import duckdb  # most commands of the cache start without it

        file = {"file": _without_wildcards(self.path)}
        wanted = {} if keys is None else {"keys": json.dumps(list(keys))}
        condition = """key IN (SELECT unnest(from_json($keys, '["VARCHAR"]')))""" if wanted else "true"
        try:
            with duckdb.connect() as connection:
                stated = connection.execute("SELECT key, value FROM parquet_kv_metadata($file)", file).fetchall()
                require_version(self.path, dict(stated).get(b"format_version", b"").decode(), FORMAT_VERSION)
                query = f"SELECT key, lineage FROM read_parquet($file, hive_partitioning = false) WHERE {condition}"
                return dict(connection.execute(query, file | wanted).fetchall())
        except duckdb.Error as error:
            raise DamagedFileError(
                f"{self.path} is damaged. Delete it, and give the tables again with `metatrawl names add`."
            ) from error

    def update(self, lineages: Mapping[str, str]) -> None:
        """Keep these in the place of what was known of them. Nothing is written if nothing is new."""
        if lineages:
            with self._locked():
                if (known := self.read()) != (new := known | dict(lineages)):
                    self._write(new)

    def remove(self, keys: Iterable[str]) -> None:
        if unwanted := self.read(keys):
            with self._locked():
                self._write({key: lineage for key, lineage in self.read().items() if key not in unwanted})

    def _locked(self) -> AbstractContextManager[None]:
        return locked(self.path.with_name(".lock"))

    def _write(self, lineages: Mapping[str, str]) -> None:
        import pyarrow as pa  # it loads NumPy, which a command with nothing to do goes without
        import pyarrow.parquet as pq

        schema = pa.schema({"key": pa.string(), "lineage": pa.string()}, {"format_version": str(FORMAT_VERSION)})
        table = pa.table([list(lineages), list(lineages.values())], schema=schema)
        with published(self.path) as partial:
            pq.write_table(table.sort_by("key"), partial, compression="zstd", row_group_size=20_000)


def _without_wildcards(path: Path) -> str:
    """DuckDB takes a path for a pattern."""
    return glob.escape(str(path.absolute()))

"""Each sample's file of gene statistics. The catalog says where a genome's part lies, so no other is read."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from metatrawl.errors import VERIFY_ADVICE, DamagedFileError, require_version
from metatrawl.io.files import published
from metatrawl.store.gene_codec import GENE_STATS, GeneList, decode_part, encode_part
from metatrawl.store.records import GenePart
from metatrawl.store.store import Store

FORMAT_VERSION = 1
_SIGNATURE = b"metatrawl gene statistics "


@dataclass(frozen=True)
class EncodedGeneStats:
    """A sample's file, ready to be written. Its `path` is relative to the store."""

    path: str
    content: bytes
    parts: list[GenePart]


@dataclass(frozen=True)
class GeneStatsFiles:
    """Reads and writes these files in a store. Each is named by a hash of its sample's name and one of its content."""

    store: Store

    def encode(self, sample_id: str, rows: pa.Table, genes_ids: Mapping[str, str | None]) -> EncodedGeneStats:
        """`rows` have `genome`, `gene` and any other columns of GENE_STATS. `genes_ids` are by genome."""
        index, parts = [], []
        for genome, of_genome in _by_genome(with_all_columns(rows)):
            genes_id, stored = genes_ids.get(genome), None
            with suppress(DamagedFileError):  # the part then names its genes itself
                stored = self.stored_genes(genes_id) if genes_id else None
            part, needs_stored = encode_part(of_genome, stored)
            index.append([genome, genes_id if needs_stored else None, len(of_genome), len(part)])
            parts.append(part)
        content = b"".join([_first_line(), json.dumps(index).encode(), b"\n", *parts])
        path = f"{_prefix(sample_id)}{_digest(content)}.stats"
        return EncodedGeneStats(path, content, _list_parts(sample_id, path, content))

    def write(self, encoded: EncodedGeneStats) -> None:
        with published(self.store.folder / encoded.path, via=self.store.folder) as partial:
            partial.write_bytes(encoded.content)

    def read(self, part: GenePart, columns: Sequence[str], *, by_name: bool = False) -> pa.Table:
        """Return one genome's rows as they were written, or `by_name`. `columns` may include `sample_id`."""
        with self._opened(part.file) as file:
            if file.readline(100) != _first_line():
                self.check(part.file)
            file.seek(part.start)
            self._require(_digest(content := file.read(part.size)) == part.digest, part.file)
        genes, found = decode_part(content, self.stored_genes(part.genes_id) if part.genes_id else None, columns)
        if by_name:
            found = {name: values.take(genes.name_order) for name, values in found.items()}
        same = {"sample_id": part.sample_id, "genome": part.genome}
        return pa.table({name: pa.repeat(same[name], part.genes) if name in same else found[name] for name in columns})

    def read_all(self, parts: Sequence[GenePart]) -> pa.Table:
        """Return the rows of these parts as they were written, with the columns of GENE_STATS."""
        return pa.concat_tables([GENE_STATS.empty_table(), *(self.read(part, GENE_STATS.names) for part in parts)])

    def check(self, path: str) -> bytes:
        """Check a whole file against its name, and return its content."""
        with self._opened(path) as file:
            content = file.read()
        self._require(path.endswith(f"-{_digest(content)}.stats"), path)
        version = content[len(_SIGNATURE) : content.index(b"\n")].decode()
        require_version(self.store.folder / path, version, FORMAT_VERSION)
        return content

    def list_parts(self, sample_id: str, path: str) -> list[GenePart]:
        """Make the catalog's rows for a sample's file from the file itself."""
        return _list_parts(sample_id, path, self.check(path))

    def of_sample(self, sample_id: str) -> list[str]:
        """List a sample's files, also those that a killed run has left and the catalog never named."""
        folder = self.store.folder
        return sorted(path.relative_to(folder).as_posix() for path in folder.glob(f"{_prefix(sample_id)}*"))

    def stored_genes(self, genes_id: str) -> GeneList:
        return _stored_genes(self.store, genes_id)

    @contextmanager
    def _opened(self, path: str) -> Iterator[BinaryIO]:
        try:
            with (self.store.folder / path).open("rb") as file:
                yield file
        except FileNotFoundError as error:
            raise self._damage(path, "is missing") from error

    def _require(self, content_matches: bool, path: str) -> None:
        if not content_matches:
            raise self._damage(path, "is damaged: its content does not match its checksum")

    def _damage(self, path: str, cause: str) -> DamagedFileError:
        return DamagedFileError(f"{self.store.folder / path} {cause}.{VERIFY_ADVICE}")


def with_all_columns(rows: pa.Table) -> pa.Table:
    """Give rows the columns of GENE_STATS. Those that they lack are null."""
    columns = [rows[name] if name in rows.column_names else pa.nulls(len(rows)) for name in GENE_STATS.names]
    return pa.table(columns, schema=GENE_STATS)


def _by_genome(rows: pa.Table) -> Iterator[tuple[str, pa.Table]]:
    """Yield each genome's rows in the order that they have, and the genomes by name."""
    genomes = pc.dictionary_encode(rows["genome"]).combine_chunks()
    codes = genomes.indices.to_numpy()
    if (codes[1:] < codes[:-1]).any():
        rows = rows.take(np.argsort(codes, kind="stable"))
    counts = np.bincount(codes)
    places = zip(genomes.dictionary.to_pylist(), np.cumsum(counts) - counts, counts, strict=True)
    for genome, start, count in sorted(places):
        yield genome, rows.slice(start, count)


def _list_parts(sample_id: str, path: str, content: bytes) -> list[GenePart]:
    index_start = content.index(b"\n") + 1
    start, parts = content.index(b"\n", index_start) + 1, []
    for genome, genes_id, genes, size in json.loads(content[index_start:start]):
        digest = _digest(content[start : start + size])
        parts.append(GenePart(sample_id, genome, path, start, size, digest, genes_id, genes))
        start += size
    return parts


# Enough for the genomes of a sample, whose names its statistics need and then its commit. Each takes about 200 kB.
@lru_cache(maxsize=256)
def _stored_genes(store: Store, genes_id: str) -> GeneList:
    genes = store.genes(genes_id)
    return GeneList(pa.array(genes.names, pa.string()), pa.array(genes.last - genes.first + 1))


def _first_line() -> bytes:
    return b"%s%d\n" % (_SIGNATURE, FORMAT_VERSION)


def _prefix(sample_id: str) -> str:
    name = _digest(sample_id.encode())[:16]
    return Path("gene_stats", name[:2], f"{name}-").as_posix()


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]

"""Cached genomes as the store keeps them. The cache has such a copy of each, so that no project parses one again.

A copy is the cache's `parsed_key` on one line, a line of JSON, the store's files of bases and of genes, and a CRC-32.
"""

import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from isal.isal_zlib import crc32

from metatrawl.genomes.cache import GenomeCache
from metatrawl.genomes.parsing import read_genome
from metatrawl.io.files import published, temporary_folder
from metatrawl.store import store as stores
from metatrawl.store.store import Store

_CHECKSUM_BYTES = 4


@dataclass(frozen=True)
class ParsedGenome:
    """`cells` is the length of the genome's axis."""

    reference_id: str
    genes_id: str
    cells: int
    reference_file: bytes
    genes_file: bytes

    @classmethod
    def of(cls, cache: GenomeCache, genome: str) -> Self:
        """Read the cache's copy. If that is missing, outdated or damaged, make it again."""
        key, path = cache.parsed_key(genome), cache.parsed(genome)  # before the parsing, so that a change shows
        with suppress(OSError, ValueError):
            return cls.from_bytes(key, path.read_bytes())
        parsed = cls._parse(cache, genome)
        with suppress(OSError), published(path, durable=False) as partial:  # the cache may be read-only
            partial.write_bytes(parsed.to_bytes(key))
        return parsed

    def add_to(self, store: Store) -> None:
        """As in `Store.add_genome`, the file of genes is replaced if it has other details."""
        reference, genes = store.path("references", self.reference_id), store.path("genes", self.genes_id)
        if not reference.exists():
            _write(store, reference, self.reference_file)
        if not genes.exists() or genes.read_bytes() != self.genes_file:
            _write(store, genes, self.genes_file)

    @classmethod
    def _parse(cls, cache: GenomeCache, name: str) -> Self:
        genome = read_genome(name, cache.checked(name, cache.fasta(name)), cache.checked(name, cache.genes(name)))
        assert genome.genes is not None
        ids = {"references": genome.reference.id, "genes": genome.genes.id}
        with temporary_folder() as folder:
            Store(folder).add_genome(genome)
            bases, genes = (Store(folder).path(kind, content_id).read_bytes() for kind, content_id in ids.items())
        return cls(genome.reference.id, genome.genes.id, len(genome.reference.bases), bases, genes)

    def to_bytes(self, key: bytes) -> bytes:
        head = [stores.FORMAT_VERSION, self.reference_id, self.genes_id, self.cells, len(self.reference_file)]
        content = b"".join([key, json.dumps(head).encode(), b"\n", self.reference_file, self.genes_file])
        return content + _checksum(content)

    @classmethod
    def from_bytes(cls, key: bytes, saved: bytes) -> Self:
        content, checksum = saved[:-_CHECKSUM_BYTES], saved[-_CHECKSUM_BYTES:]
        if not content.startswith(key) or checksum != _checksum(content):
            raise ValueError("outdated or damaged")
        _, head, files = content.split(b"\n", 2)
        version, reference_id, genes_id, cells, size = json.loads(head)
        if version != stores.FORMAT_VERSION:
            raise ValueError("made for another version of the store")
        return cls(reference_id, genes_id, cells, files[:size], files[size:])


def _checksum(content: bytes) -> bytes:
    return crc32(content).to_bytes(_CHECKSUM_BYTES, "little")


def _write(store: Store, path: Path, content: bytes) -> None:
    with published(path, via=store.folder) as partial:
        partial.write_bytes(content)

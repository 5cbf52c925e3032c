"""A query's plain copy, and the places where it may be cut.

BLAST searches records in batches, and a record's weakest hits depend on what else is in its batch. So a query is cut
only where a single run would start a new batch. What lies between two such places is a grain.
"""

import hashlib
from array import array
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Self

from metatrawl.blast.search import Search
from metatrawl.compressed import open_compressed
from metatrawl.errors import InputError

_BLOCK = 1 << 20
_MARK = b"\xef\xbb\xbf"
_COMMENTS = (b"#", b"!", b";")
_LETTERS = {True: b"ABCDEFGHIJKLMNOPQRSTUVWXYZ*", False: b"ABCDGHKMNRSTUVWY"}
# Megablast reads the whole database for each batch, so a larger database gets larger grains.
_MEGABLAST_BYTES_A_RESIDUE, _MEGABLAST_GRAINS = 1000, (1000, 1_000_000)


@dataclass(frozen=True)
class Query:
    """Grain `i` is the bytes from `offsets[i]` to `offsets[i + 1]`, and has `residues[i]` residues before it."""

    file: Path
    digest: str
    offsets: array
    residues: array

    @classmethod
    def copied(cls, source: Path, copy: Path, search: Search) -> Self:
        """Chunks are read from the copy, so they agree with the digest whatever happens to the source meanwhile."""
        with copy.open("w+b") as file:
            file.writelines(_blocks(source))
            file.seek(0)
            digest = hashlib.file_digest(file, "sha256").hexdigest()
            file.seek(0)
            records = _records(file, source, is_protein=search.program in ("blastp", "tblastn"))
            return cls(copy, digest, *_grains(records, _grain_residues(search)))

    @property
    def grains(self) -> int:
        return len(self.offsets) - 1


def copy_range(source: Path, start: int, end: int, target: Path) -> None:
    with source.open("rb") as reading, target.open("wb") as writing:
        reading.seek(start)
        writing.writelines(reading.read(min(_BLOCK, end - at)) for at in range(start, end, _BLOCK))


def _blocks(source: Path) -> Iterator[bytes]:
    with open_compressed(source) as file:
        yield file.read(_BLOCK).removeprefix(_MARK)
        yield from iter(lambda: file.read(_BLOCK), b"")


def _grain_residues(search: Search) -> int:
    if search.batch_residues:
        return search.batch_residues
    least, most = _MEGABLAST_GRAINS
    size = sum(file.stat().st_size for file in search.database.files)
    return most if search.database.url else min(max(size // _MEGABLAST_BYTES_A_RESIDUE, least), most)


def _records(file: BinaryIO, source: Path, is_protein: bool) -> Iterator[tuple[int, int]]:
    """The offset after each record, and its residues as BLAST counts them: it drops other characters with a warning."""
    ignored = bytes(set(range(256)) - set(_LETTERS[is_protein] + _LETTERS[is_protein].lower()))
    offset, residues, started = 0, 0, False
    for number, line in enumerate(file, 1):
        if line.startswith(b">"):
            # BLAST would number such a record, starting again in each chunk; and it takes ">?" for a gap.
            if not line[1:].strip() or line.startswith(b">?"):
                raise InputError(f"{source}, line {number}: the record has no name")
            if b"\r" in line.rstrip():
                raise InputError(f"{source} has the line ends of old Macs; save it with those of Unix or Windows")
            if started:
                yield offset, residues
            residues, started = 0, True
        elif (text := line.lstrip()) and not text.startswith(_COMMENTS):
            if not started:
                raise InputError(f"{source} is not a FASTA file: it does not start with '>'")
            residues += len(text.partition(b";")[0].translate(None, ignored))
        offset += len(line)
    if started:
        yield offset, residues


def _grains(records: Iterator[tuple[int, int]], size: int) -> tuple[array, array]:
    offsets, residues, end, total = array("q", [0]), array("q", [0]), 0, 0
    for end, length in records:
        if (total := total + length) - residues[-1] >= size:
            offsets.append(end)
            residues.append(total)
    if total > residues[-1]:
        offsets.append(end)
        residues.append(total)
    elif total:
        offsets[-1] = end  # empty records, which BLAST refuses to search on their own
    return offsets, residues

"""The text of a sequence file, and which format it is in."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from metatrawl.errors import InputError
from metatrawl.io.compressed import limited_blocks, open_compressed
from metatrawl.io.limits import MAX_FASTA_BYTES

Format = Literal["fasta", "gff", "genbank"]

_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_HEAD_BYTES = 1 << 16
# Its first line; or, where a tool has dropped that, comments and then a feature's first columns.
_GFF = re.compile(rb"##gff-version|(#[^\r\n]*\s+)*+([^\t\r\n]+\t){3}\d+\t\d+\t[^\t\r\n]+\t[-+.?]\t")


def read_text(path: Path) -> tuple[Format, bytes]:
    """Read a plain or compressed file. Each of its lines ends in one line feed."""
    blocks = limited_blocks(path, MAX_FASTA_BYTES, "a FASTA file")
    kind = _format(path, head := _trimmed(next(blocks, b"")))
    text = b"".join([head, *blocks])
    return kind, text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text


def kind_of(path: Path) -> Format:
    with open_compressed(path) as file:
        return _format(path, _trimmed(file.read(_HEAD_BYTES)))


def split_fasta(text: bytes) -> Iterator[tuple[str, bytes]]:
    """The header, without ">", and the letters of each record of a text that starts with one."""
    start = 1
    while start:
        end = text.find(b"\n>", start)
        header, _, lines = text[start : end if end >= 0 else None].partition(b"\n")
        yield header.decode(errors="replace").strip(), lines.translate(None, b" \t\n")
        start = end + 2 if end >= 0 else 0


def _trimmed(head: bytes) -> bytes:
    return head.removeprefix(_BYTE_ORDER_MARK).lstrip()


def _format(path: Path, head: bytes) -> Format:
    if head.startswith(b">"):
        return "fasta"
    if head.startswith(b"LOCUS"):
        return "genbank"
    if _GFF.match(head):
        return "gff"
    if not head:
        raise InputError(f"{path} is not a FASTA file: it is empty. Delete it, or write it again.")
    if head.startswith(b"PK\x03\x04"):
        raise InputError(f"{path} is not a FASTA file: it is a zip archive. Unzip it, and give the folder.")
    raise InputError(f"{path} is not a FASTA file: it does not start with '>'. Nor is it GFF3 or GenBank.")

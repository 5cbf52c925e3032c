"""Refusing a fixed reference that is too large, before it fills the memory."""

import re
from pathlib import Path

from metatrawl.errors import InputError
from metatrawl.genomes.text import kind_of
from metatrawl.io.compressed import open_compressed
from metatrawl.io.limits import MAX_FASTA_BYTES, MAX_REFERENCE_BASES

_COUNTED_AT_ONCE = 1 << 22
_BEST_PACKING = 8  # bases in a byte of a compressed file; one that beats it is refused only once it has been read
_HEADER = re.compile(rb">[^\r\n]*")


def require_mappable_size(fasta: Path) -> None:
    size = fasta.stat().st_size
    if size * _BEST_PACKING <= MAX_REFERENCE_BASES or kind_of(fasta) != "fasta":
        return
    if size > MAX_FASTA_BYTES or _has_more_bases(fasta, MAX_REFERENCE_BASES):
        raise InputError(
            f"{fasta} is too large for a fixed reference, which may have {MAX_REFERENCE_BASES:,} bases. Give a folder "
            "with one file for each genome instead: `metatrawl run --genomes FOLDER`. Each sample is then screened, "
            "and mapped to only the genomes that it holds."
        )


def _has_more_bases(fasta: Path, most: int) -> bool:
    with open_compressed(fasta) as file:
        while most >= 0 and (block := file.read(_COUNTED_AT_ONCE)):
            if block.rfind(b">") > max(block.rfind(b"\n"), block.rfind(b"\r")):
                block += file.readline()  # the rest of a header
            most -= len(_HEADER.sub(b"", block).translate(None, b" \t\r\n"))
    return most < 0

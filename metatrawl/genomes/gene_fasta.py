"""Prodigal's gene FASTA file, in which the cache also keeps the genes of an annotation."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from urllib.parse import quote, unquote

import numpy as np
from numpy.typing import NDArray

from metatrawl.errors import InputError
from metatrawl.genomes.codons import gene_letters
from metatrawl.genomes.features import genetic_code
from metatrawl.genomes.reference import CDS, Gene, decode_bases
from metatrawl.genomes.text import read_text

# A scaffold's own name may hold "#", as those of the Sanger Institute do.
_HEADER = re.compile(r"(\S+?)\s*#\s*(\d{1,18})\s*#\s*(\d{1,18})\s*(?:#\s*(?:(-?1)\s*(?:#\s*|$))?(.*)|$)")
_HEADER_LINE = re.compile(rb"\n>(.*)")
_NOTE = re.compile(r"\b(partial|transl_table|scaffold|kind|phase|gene|product|parts)=([^;]*)")
_PIECE = re.compile(r"(\d{1,18})\.\.(\d{1,18})")


def read_gene_fasta(path: Path) -> list[Gene]:
    """From headers like `>SCAFFOLD_1 # 3 # 410 # 1 # ...`, in the file's order. An empty file has no genes."""
    if not path.stat().st_size:
        return []
    kind, text = read_text(path)
    if kind != "fasta":
        raise InputError(f"{path} is not Prodigal's gene FASTA file. Give it with its genome to `metatrawl cache add`.")
    return [_gene(path, header.decode(errors="replace").strip()) for header in _HEADER_LINE.findall(b"\n" + text)]


def gene_fasta(genes: Iterable[Gene], scaffolds: Mapping[str, NDArray[np.uint8]]) -> bytes:
    """Write genes as Prodigal would, with the rest of what is known of each among its header's notes."""
    letters = {name: decode_bases(codes) for name, codes in scaffolds.items()}
    return b"".join(b">%s\n%s\n" % (_header(gene), gene_letters(gene, letters[gene.scaffold])) for gene in genes)


def _gene(path: Path, header: str) -> Gene:
    if not (fields := _HEADER.match(header)):
        raise InputError(f"{path}: the header {header!r} is not Prodigal's 'SCAFFOLD_N # start # end'")
    name, strand, notes = fields[1], int(fields[4] or 0), dict(_NOTE.findall(fields[5] or ""))
    partial = notes.get("partial", "")[:: strand or 1]  # Prodigal's digits are for the left and the right end
    return Gene(
        name,
        unquote(notes["scaffold"]) if "scaffold" in notes else name.rsplit("_", 1)[0],
        int(fields[2]),
        int(fields[3]),
        strand,
        kind=notes.get("kind", CDS),
        phase=int(notes["phase"]) if notes.get("phase") in ("1", "2") else 0,
        partial_start=partial.startswith("1"),
        partial_end=partial.endswith("1"),
        code=genetic_code(notes.get("transl_table", "")),
        symbol=unquote(notes["gene"]) if "gene" in notes else None,
        product=unquote(notes["product"]) if "product" in notes else None,
        parts=tuple((int(a), int(b)) for a, b in _PIECE.findall(notes["parts"])) if "parts" in notes else (),
    )


def _header(gene: Gene) -> bytes:
    notes = {
        "scaffold": gene.scaffold,
        "kind": gene.kind,
        "partial": f"{gene.partial_start:d}{gene.partial_end:d}"[:: gene.strand or 1],
        "phase": gene.phase,
        "transl_table": gene.code,
        "parts": ",".join(f"{first}..{last}" for first, last in gene.parts),
        "gene": gene.symbol,
        "product": gene.product,
    }
    said = ";".join(f"{key}={quote(str(value), safe=' ,()/:')}" for key, value in notes.items() if value)
    return f"{gene.name} # {gene.first} # {gene.last} # {gene.strand} # {said}".encode()

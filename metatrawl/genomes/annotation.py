"""What is derived from a cached genome: its genes, and the tables that ZipStrain's matrix tools read."""

import io
import warnings
from collections.abc import Iterable
from pathlib import Path

import pyrodigal

from metatrawl.genomes.parsing import fasta_records, read_gene_ranges, read_scaffolds

_BED_PIECE = 500_000


def call_genes(fasta: Path) -> bytes:
    """What `prodigal -p single -d` writes. A genome too short to train on gets Prodigal's ready-made models."""
    scaffolds = {header.split()[0]: letters for header, letters in fasta_records(fasta)}
    too_short = sum(map(len, scaffolds.values())) < pyrodigal.MIN_SINGLE_GENOME
    finder = pyrodigal.GeneFinder(meta=too_short)
    if not too_short:
        # Below 100 kb pyrodigal warns and goes on. Set each time, as any thread's catch_warnings drops newer filters.
        warnings.filterwarnings("ignore", "sequence should be at least", UserWarning)
        finder.train(*scaffolds.values())
    text = io.StringIO()
    for name, letters in scaffolds.items():
        finder.find_genes(letters).write_genes(text, name, full_id=False)
    return text.getvalue().encode()


def matrix_tables(genome: str, fasta: Path, genes: Path) -> tuple[bytes, bytes, bytes]:
    """The BED file, the scaffold-to-genome table and the gene ranges."""
    lengths = {name: len(codes) for name, codes in read_scaffolds(fasta)}
    pieces = (
        (name, start, min(start + _BED_PIECE, length))
        for name, length in lengths.items()
        for start in range(0, length, _BED_PIECE)
    )
    return _table(pieces), _table((name, genome) for name in lengths), _table(read_gene_ranges(genes))


def _table(rows: Iterable[tuple]) -> bytes:
    return "".join("\t".join(map(str, row)) + "\n" for row in rows).encode()

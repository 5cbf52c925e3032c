"""What is derived from a cached genome: its genes, and the tables that ZipStrain's matrix tools read."""

import io
import re
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Literal

import pyrodigal

from metatrawl.genomes.codons import TGA_IS_READ, USUAL_CODE, seem_cut_at_tga
from metatrawl.genomes.features import has_coding_genes, with_unique_names
from metatrawl.genomes.fitting import fitted_genes
from metatrawl.genomes.gene_fasta import gene_fasta, read_gene_fasta
from metatrawl.genomes.gene_files import annotation_of
from metatrawl.genomes.parsing import fasta_records, read_annotation, read_gene_ranges, read_scaffolds
from metatrawl.genomes.reference import Gene
from metatrawl.genomes.text import kind_of
from metatrawl.io.compressed import open_compressed
from metatrawl.log import left_out

_BED_PIECE = 500_000
# Code 4 always lengthens some genes. In M. genitalium, where it is right, they cover 18 points more of the genome.
_LEAST_GAIN_IN_COVERAGE = 0.05
_PRODIGALS_TABLE = b"DEFINITION  seqnum="
_HEADER = re.compile(rb"^>.*", re.MULTILINE)


def given_genes(genome: Path, sequence: Path | None = None) -> bytes | None:
    """The gene file for a user's genome, from its own annotation; None if it has none.

    `sequence` is a copy of the genome to lay the genes on. An annotation that does not fit is an InputError.
    """
    file = annotation_of(genome) or (genome if genome.is_file() and kind_of(genome) != "fasta" else None)
    if file and file != genome and _is_prodigals_table(file):
        left_out("it is in Prodigal's own format, so genes are called", file=file)
        return None
    if not file or not (annotation := read_annotation(file)):
        return None
    if not has_coding_genes(annotation):
        left_out("it has no CDS features, so genes are called", file=file)
        return None
    scaffolds = list(read_scaffolds(sequence or genome))
    genes = [gene for own in fitted_genes(file, annotation, genome, scaffolds) for gene in own]
    return gene_fasta(with_unique_names(genes), dict(scaffolds))


def call_genes(fasta: Path) -> bytes:
    """What `prodigal -p single -d` writes. A genome too short to train on gets Prodigal's ready-made models.

    Genes that seem cut short at TGA are called with code 4 as well. The headers then say which code was kept.
    """
    scaffolds = _letters(fasta)
    if (length := sum(map(len, scaffolds.values()))) < pyrodigal.MIN_SINGLE_GENOME:
        return _find_genes(pyrodigal.GeneFinder(meta=True), scaffolds)[1]
    genes, text = _find_genes(_trained(scaffolds, USUAL_CODE), scaffolds)
    if not seem_cut_at_tga(genes, scaffolds):
        return text
    longer, other_text = _find_genes(_trained(scaffolds, TGA_IS_READ), scaffolds)
    fits_better = _coding_bases(longer) - _coding_bases(genes) > _LEAST_GAIN_IN_COVERAGE * length
    code, text = (TGA_IS_READ, other_text) if fits_better else (USUAL_CODE, text)
    return _HEADER.sub(rb"\g<0>;transl_table=%d" % code, text)


def needs_other_code(fasta: Path, gene_file: Path) -> bool:
    """Whether genes that were called with no thought of the code, as 2.0.0 called them, seem cut short at TGA."""
    genes, scaffolds = read_gene_fasta(gene_file), _letters(fasta)
    if any(gene.code for gene in genes) or sum(map(len, scaffolds.values())) < pyrodigal.MIN_SINGLE_GENOME:
        return False
    return seem_cut_at_tga(genes, scaffolds)


def _is_prodigals_table(path: Path) -> bool:
    """What Prodigal writes by default is often named .gbk, but has no LOCUS lines."""
    with open_compressed(path) as file:
        return file.read(len(_PRODIGALS_TABLE)) == _PRODIGALS_TABLE


def _letters(fasta: Path) -> dict[str, bytes]:
    return {header.split()[0]: letters for header, letters in fasta_records(fasta)}


def _trained(scaffolds: Mapping[str, bytes], code: Literal[4, 11]) -> pyrodigal.GeneFinder:
    # Below 100 kb pyrodigal warns and goes on. Set each time, as any thread's catch_warnings drops newer filters.
    warnings.filterwarnings("ignore", "sequence should be at least", UserWarning)
    finder = pyrodigal.GeneFinder()
    finder.train(*scaffolds.values(), translation_table=code)
    return finder


def _find_genes(finder: pyrodigal.GeneFinder, scaffolds: Mapping[str, bytes]) -> tuple[list[Gene], bytes]:
    """The genes' places and strands, and their file."""
    genes, text = [], io.StringIO()
    for name, letters in scaffolds.items():
        (found := finder.find_genes(letters)).write_genes(text, name, full_id=False)
        genes += [Gene("", name, gene.begin, gene.end, gene.strand) for gene in found]
    return genes, text.getvalue().encode()


def _coding_bases(genes: Iterable[Gene]) -> int:
    return sum(gene.last - gene.first + 1 for gene in genes)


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

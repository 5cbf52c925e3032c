"""What a gene's codons tell: its strand, its genetic code, and whether its ends are whole."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from statistics import median
from typing import Final

from metatrawl.genomes.reference import CDS, Gene, Reference, decode_bases

USUAL_CODE: Final = 11
TGA_IS_READ: Final = 4
"""The code of Mycoplasma and its relatives, in which TGA is tryptophan."""

_COMPLEMENT = bytes.maketrans(b"ACGT", b"TGCA")
_STARTS = (b"ATG", b"GTG", b"TTG")
_RARE_STARTS = (b"CTG", b"ATT", b"ATC", b"ATA", b"TTA")
_STOPS = (b"TAA", b"TAG", b"TGA")
_CODES_WITH_TAA_AND_TAG = (None, 1, 4, 11, 25)
_TO_TAA_OR_TAG = re.compile(rb"(?:...)*?TA[AG]")
_TO_TGA = re.compile(rb"(?:...)*?TGA")
_LOOK_AHEAD, _LEAST_STOPS, _TIMES_FURTHER = 600, 5, 2.5


def gene_letters(gene: Gene, scaffold: bytes) -> bytes:
    """The gene's bases from its 5' end, given those of its scaffold in upper case."""
    letters = b"".join([scaffold[first - 1 : last] for first, last in gene.pieces])
    return _reversed(letters) if gene.strand < 0 else letters


def is_interrupted(gene: Gene, scaffold: bytes) -> bool:
    """Whether a stop comes before the last codon. TGA does not count: it may be tryptophan or selenocysteine."""
    return gene.code in _CODES_WITH_TAA_AND_TAG and bool(_TO_TAA_OR_TAG.match(_codons(gene, scaffold)[:-3]))


def seem_cut_at_tga(genes: Iterable[Gene], scaffolds: Mapping[str, bytes]) -> bool:
    """Whether reading frames stay open far longer after the genes that end in TGA than after the others.

    Behind a true stop, the next TAA or TAG comes by chance. Behind a tryptophan, it comes at the gene's true end.
    """
    after_tga, after_others = list[int](), list[int]()
    for gene in genes:
        scaffold = scaffolds[gene.scaffold]
        if gene.strand > 0:
            letters = scaffold[gene.last - 3 : gene.last + _LOOK_AHEAD].upper()
        else:
            letters = _reversed(scaffold[max(gene.first - 1 - _LOOK_AHEAD, 0) : gene.first + 2].upper())
        if letters.startswith(_STOPS):
            stop = _TO_TAA_OR_TAG.match(letters, 3)
            (after_tga if letters.startswith(b"TGA") else after_others).append(stop.end() if stop else len(letters))
    if min(len(after_tga), len(after_others)) < _LEAST_STOPS:
        return False
    return median(after_tga) > _TIMES_FURTHER * median(after_others)


def completed(genes: Sequence[Gene], reference: Reference) -> list[Gene]:
    """Fill in from a genome's sequence what its genes' file did not say: strands, missing ends and codes."""
    scaffolds = {name: decode_bases(reference.scaffold_bases(n)) for n, name in enumerate(reference.scaffolds)}
    genes, codes = list(genes), Counter({USUAL_CODE: 0})
    coding = [index for index, gene in enumerate(genes) if gene.kind == CDS]
    for index in coding:
        gene, scaffold = genes[index], scaffolds[genes[index].scaffold]
        if (gene := gene._replace(strand=gene.strand or _likely_strand(gene, scaffold))).strand:
            codons = _codons(gene, scaffold)
            genes[index] = gene._replace(
                partial_start=gene.partial_start or not codons.startswith(_STARTS + _RARE_STARTS),
                partial_end=gene.partial_end or not codons.endswith(_STOPS),
            )
            # The genome decides, not each gene: a TGA inside one may be selenocysteine.
            if gene.code or _TO_TGA.match(codons):
                codes[gene.code or (USUAL_CODE if codons.endswith(b"TGA") else TGA_IS_READ)] += 1
    for index in coding:
        genes[index] = genes[index]._replace(code=genes[index].code or codes.most_common(1)[0][0])
    return genes


def _likely_strand(gene: Gene, scaffold: bytes) -> int:
    """The strand on which the range reads as a gene, or 0 if both do so equally well."""

    def likeness(strand: int) -> tuple[bool, ...]:
        codons = _codons(gene._replace(strand=strand), scaffold)
        is_open = not _TO_TAA_OR_TAG.match(codons[:-3])
        return is_open, codons.endswith(_STOPS), codons.startswith(_STARTS), not _TO_TGA.match(codons[:-3])

    forward, reverse = likeness(1), likeness(-1)
    if forward == reverse or not max(forward, reverse)[0]:
        return 0
    return 1 if forward > reverse else -1


def _codons(gene: Gene, scaffold: bytes) -> bytes:
    letters = gene_letters(gene, scaffold)[gene.phase :]
    return letters[: len(letters) - len(letters) % 3]


def _reversed(letters: bytes) -> bytes:
    return letters.translate(_COMPLEMENT)[::-1]

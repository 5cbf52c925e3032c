"""Laying an annotation on a genome's scaffolds, which it may call by other names, and checking that it fits."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from metatrawl.errors import InputError
from metatrawl.genomes.codons import is_interrupted
from metatrawl.genomes.features import AnnotatedScaffold
from metatrawl.genomes.reference import CDS, Gene, decode_bases, encode_bases

Scaffolds = Sequence[tuple[str, NDArray[np.uint8]]]
"""Names and base codes. In a combined reference, a name may come several times."""

# Real annotations have a few genes with a stop inside, which are not marked as pseudogenes.
_FEW_GENES, _FEW_IN_SHARE = 2, 0.1


def fitted_genes(
    path: Path, annotation: Sequence[AnnotatedScaffold], genome: Path, scaffolds: Scaffolds
) -> list[list[Gene]]:
    """The genes of each of the scaffolds. `path` and `genome` are the files of the two, for the errors."""
    misfit = f"{path} does not fit the sequence in {genome}"
    genes: list[list[Gene]] = [[] for _ in scaffolds]
    coding, interrupted = 0, list[Gene]()
    for index, annotated in _matched(misfit, annotation, scaffolds).items():
        name, codes = scaffolds[index]
        genes[index] = annotated.genes(name, len(codes))
        for gene in genes[index]:
            require_within(path, gene, len(codes))
        letters, own = decode_bases(codes), [gene for gene in genes[index] if gene.kind == CDS]
        broken = [gene for gene in own if is_interrupted(gene, letters)]
        if len(broken) > max(_FEW_GENES, _FEW_IN_SHARE * len(own)):
            raise _stops_error(misfit, broken, f"{len(own):,} genes on {name}")
        coding, interrupted = coding + len(own), interrupted + broken
    if 2 * len(interrupted) > coding:
        raise _stops_error(misfit, interrupted, f"{coding:,} genes")
    return genes


def require_within(path: Path, gene: Gene, length: int) -> None:
    for first, last in ((gene.first, gene.last), *gene.parts):
        if not 1 <= first <= last <= length:
            place = f"gene {gene.name} ({first} to {last})"
            raise InputError(f"{path}: {place} does not lie within a scaffold {gene.scaffold}")


def _stops_error(misfit: str, broken: Sequence[Gene], among: str) -> InputError:
    return InputError(
        f"{misfit}: {len(broken):,} of the {among} have a stop codon inside, such as {broken[0].name}. "
        "Was it made from another version of the assembly?"
    )


def _matched(
    misfit: str, annotation: Sequence[AnnotatedScaffold], scaffolds: Scaffolds
) -> dict[int, AnnotatedScaffold]:
    """Find each annotated scaffold by its name; or, since Prokka and Bakta rename contigs, by its bases or length."""
    by_name, by_length = defaultdict(list), defaultdict(list)
    for index, (name, codes) in enumerate(scaffolds):
        by_name[name].append(index)
        by_length[len(codes)].append(index)
    matched: dict[int, AnnotatedScaffold] = {}

    def match(annotated: AnnotatedScaffold, candidates: Sequence[int]) -> bool:
        bases = encode_bases(annotated.letters) if annotated.letters and candidates else None
        for index in candidates:
            codes = scaffolds[index][1]
            is_free = index not in matched and annotated.length in (None, len(codes))
            if is_free and (bases is None or np.array_equal(bases, codes)):
                matched[index] = annotated
                return True
        return False

    renamed = [annotated for annotated in annotation if not match(annotated, by_name[annotated.name])]
    for annotated in renamed:
        if not match(annotated, by_length[annotated.length or 0]) and annotated.features:
            lengths = [len(scaffolds[index][1]) for index in by_name[annotated.name]]
            raise InputError(f"{misfit}: {_why_unmatched(annotated, lengths)}")
    return matched


def _why_unmatched(annotated: AnnotatedScaffold, lengths_of_namesakes: Sequence[int]) -> str:
    name, length = annotated.name, annotated.length
    if not lengths_of_namesakes:
        alike = " or with its bases" if annotated.letters else " or of its length" if length else ""
        return f"that has no scaffold named {name}{alike}"
    if length and length not in lengths_of_namesakes:
        return f"{name} has {length:,} bases in the annotation, and {lengths_of_namesakes[0]:,} in the sequence"
    return f"{name} has other bases in the annotation, or is annotated twice"

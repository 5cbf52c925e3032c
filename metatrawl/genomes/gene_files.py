"""Which GFF3 or GenBank file gives a genome's genes, and which is a genome by itself."""

import os
from collections import defaultdict
from collections.abc import Sequence
from itertools import product
from pathlib import Path, PurePath

from metatrawl.genomes.names import fasta_stem, genome_name
from metatrawl.io.compressed import open_compressed
from metatrawl.log import left_out

_KINDS = ("gff3", "gff", "gbff", "gbk", "gb", "gbf", "genbank")
_ENDINGS = tuple(f".{kind}{packed}" for kind, packed in product(_KINDS, ("", ".gz", ".bgz", ".bz2", ".xz", ".zst")))
"""In the order of preference."""
# NCBI Datasets gives each assembly a folder, with ACCESSION_NAME_genomic.fna, genomic.gff and genomic.gbff.
_DATASETS_STEM = "genomic"


def is_annotation_name(file: PurePath) -> bool:
    return file.name.endswith(_ENDINGS)


def annotation_of(genome: Path) -> Path | None:
    """Return a GFF3 or GenBank file itself, and for a FASTA file the one of the same stem beside it, if any."""
    if _ending(genome):
        return genome
    beside = (stem + ending for stem in map(str, _annotation_stems(genome)) for ending in _ENDINGS)
    return next(map(Path, filter(os.path.isfile, beside)), None)  # on text, since `Path` would be most of the time


def annotated_genomes(files: Sequence[Path], fastas: Sequence[Path]) -> list[Path]:
    """The GFF3 and GenBank files that belong to none of the FASTA files; of several with one stem, the preferred."""
    found = []
    for versions in _by_stem(files, fastas):
        # Folders of bins also hold the GFF files of Barrnap, CheckM and the like. A catalogue of GFFs is not read.
        if file := next(filter(_has_sequence, versions), None) if fastas or versions[1:] else versions[0]:
            found.append(file)
        else:
            left_out("it holds no sequence, and no FASTA file beside it has its name", file=versions[0])
    return found


def without_side_files(files: Sequence[Path]) -> list[Path]:
    """Of files that a user named, as with `prokka/*.fna prokka/*.gff`, drop those that annotate another."""
    fastas = [file for file in files if not _ending(file)]
    return fastas + [versions[0] for versions in _by_stem(files, fastas)]


def name_of_genome(file: PurePath) -> str:
    """Like `genome_name`, for GFF3 and GenBank files too. NCBI Datasets' `genomic.gbff` is named by its folder."""
    if not _ending(file):
        return genome_name(file)
    stem = file.parent.name if _stem(file) == _DATASETS_STEM and file.parent.name else _stem(file)
    return genome_name(f"{stem}.fna")


def _by_stem(files: Sequence[Path], fastas: Sequence[Path]) -> list[list[Path]]:
    """Group the annotations that belong to none of the FASTA files, each group in the order of preference."""
    annotations = sorted(filter(_ending, files), key=lambda file: _ENDINGS.index(_ending(file)))
    taken = {stem for fasta in fastas for stem in _annotation_stems(fasta)} if annotations else set()
    groups = defaultdict(list)
    for file in annotations:
        groups[file.parent / _stem(file)].append(file)
    return [versions for stem, versions in sorted(groups.items()) if stem not in taken]


def _annotation_stems(fasta: Path) -> list[Path]:
    stem, folder = fasta_stem(fasta), fasta.absolute().parent.name
    from_datasets = stem.startswith(f"{folder}_") and stem.endswith(f"_{_DATASETS_STEM}")
    return [fasta.parent / name for name in ([stem, _DATASETS_STEM] if from_datasets else [stem])]


def _ending(file: PurePath) -> str:
    return next(filter(file.name.endswith, _ENDINGS)) if is_annotation_name(file) else ""


def _stem(annotation: PurePath) -> str:
    return annotation.name.removesuffix(_ending(annotation))


def _has_sequence(annotation: Path) -> bool:
    with open_compressed(annotation) as file:
        return any(line.startswith((b">", b"ORIGIN")) for line in file)

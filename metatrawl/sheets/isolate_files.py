"""Which files of a folder are the assemblies of isolates, and what each isolate is called."""

import os
import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from metatrawl.genomes.names import fasta_stem
from metatrawl.sheets.folders import PassedOver, files_under

_RESULTS = ("contigs", "assembly", "final.contigs", "scaffolds")
"""What assemblers call their result, the one to take first. Scaffolds only join the contigs with Ns."""
_WORKING_FILE = re.compile(r"before_rr|first_pe_contigs|\w+_scaffolds|spades|skesa|megahit|velvet|\d{3}_\w+")
_SAYS_NO_ISOLATE = re.compile(r"(spades|shovill|unicycler|megahit|skesa|flye|assembly)([_-]out(put)?)?|out(put)?")


@dataclass
class FoundIsolates(PassedOver):
    files: list[Path] = field(default_factory=list)


def isolate_files(path: Path) -> FoundIsolates:
    """A file itself, or the FASTA files of a folder and its subfolders. An assembler's folder gives only its result."""
    if not path.is_dir():
        return FoundIsolates(files=[path])
    found, fastas = FoundIsolates(), defaultdict[Path, list[Path]](list)
    for file in files_under(path):
        if file.name.startswith("."):
            continue
        if fasta_stem(file) == file.name:
            found.passed_over["they do not end like FASTA files, as in .fna, .fa or .fasta.gz"].append(file)
        else:
            fastas[file.parent].append(file)
    of_assemblers = {folder for folder, files in fastas.items() if any(map(_is_result, files))}
    for folder, files in fastas.items():
        if of_assemblers.intersection(folder.parents):
            taken = []
        elif folder in of_assemblers:
            best = min(filter(_is_result, files), key=lambda file: _RESULTS.index(_stem(file)))
            taken = [best, *(file for file in files if not (_is_result(file) or _WORKING_FILE.fullmatch(_stem(file))))]
        else:
            taken = files
        found.files += taken
        for file in sorted(set(files).difference(taken)):
            found.passed_over["an assembler's other files"].append(file)
    return found


def isolate_name(file: Path) -> str:
    """The file's name without its ending or, for a name such as contigs.fasta, its folder's."""
    if not _is_result(file):
        return fasta_stem(file)
    folders = (folder.name for folder in Path(os.path.normpath(file.absolute())).parents)
    return next(name for name in folders if not _SAYS_NO_ISOLATE.fullmatch(name.lower())) or fasta_stem(file)


def _stem(file: Path) -> str:
    return fasta_stem(file).lower()


def _is_result(file: Path) -> bool:
    return _stem(file) in _RESULTS

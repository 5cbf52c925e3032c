"""What a genome is called, given its file or a list that names it."""

import re
from dataclasses import dataclass
from pathlib import Path, PurePath
from urllib.parse import unquote

from metatrawl.errors import InputError
from metatrawl.io.files import file_name
from metatrawl.io.limits import check_name
from metatrawl.io.lists import read_list
from metatrawl.log import left_out

ACCESSION = re.compile(r"GC[AF]_\d+(\.\d+)?")
_FASTA_SUFFIX = re.compile(r"\.(fna|fa|fasta|fas|fsa|fsa_nt|mfa)(\.(gz|bgz|bz2|xz|zst))?$", re.IGNORECASE)

_OWN_FOLDER = "metatrawl-cache"


@dataclass(frozen=True)
class Organism:
    """A genome's species, with its `taxon_id` in NCBI Taxonomy."""

    taxon_id: int | None = None
    name: str | None = None


def genome_name(file: str | PurePath) -> str:
    """The GCA or GCF accession in a file's base name, or else that name without its FASTA ending."""
    path = PurePath(file)
    stem = fasta_stem(path)
    if path.parent.name == _OWN_FOLDER:
        return unquote(stem)
    return accession[0] if (accession := ACCESSION.search(stem)) else stem


def fasta_stem(file: PurePath) -> str:
    return _FASTA_SUFFIX.sub("", file.name)


def fasta_files_in(folder: Path) -> list[Path]:
    """List a folder's FASTA files, and log each other entry as left out."""
    found = []
    for path in sorted(folder.glob("[!.]*")):
        if path.is_dir():
            left_out("subfolders are not read", folder=path)
        elif _FASTA_SUFFIX.search(path.name):
            found.append(path)
        else:
            left_out("it does not end like a FASTA file, as in .fna, .fa or .fasta.gz", file=path)
    return found


def sketch_name(genome: str) -> str:
    """What a database that we build calls a genome, so that `genome_name` gives any name back unchanged."""
    return f"{_OWN_FOLDER}/{file_name(genome)}.fna"


def is_sketch_name(file: str) -> bool:
    """Whether a database that we built gave a genome this name."""
    return file.rpartition("/")[0] == _OWN_FOLDER


def read_genome_list(path: Path) -> list[str]:
    """Read genomes' names from a plain list, or from a table with an accession column, such as sylph's output."""
    rows = read_list(path, "accession", ("genome", "Genome_file", "assembly_accession", "accessions"))
    if not rows:
        raise InputError(f"{path} lists no genomes")
    for row in rows:
        if len({found[0] for found in ACCESSION.finditer(PurePath(row["accession"]).name)}) > 1:
            raise row.error("more than one accession; give one a line")
        check_name(genome_name(row["accession"]), "genome", path)
    return list(dict.fromkeys(genome_name(row["accession"]) for row in rows))

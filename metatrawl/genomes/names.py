"""What a genome is called, given its file or a list that names it."""

import re
from pathlib import Path, PurePath
from urllib.parse import unquote

from metatrawl.files import file_name
from metatrawl.lists import read_list

ACCESSION = re.compile(r"GC[AF]_\d+(\.\d+)?")
FASTA_SUFFIX = re.compile(r"\.(fna|fa|fasta|fas|fsa)(\.(gz|bz2|xz|zst))?$", re.IGNORECASE)

_OWN_FOLDER = "metatrawl-cache"


def genome_name(file: str | PurePath) -> str:
    """The GCA or GCF accession in a file's base name, or else that name without its FASTA ending."""
    path = PurePath(file)
    stem = FASTA_SUFFIX.sub("", path.name)
    if path.parent.name == _OWN_FOLDER:
        return unquote(stem)
    return accession[0] if (accession := ACCESSION.search(stem)) else stem


def sketch_name(genome: str) -> str:
    """What a database that we build calls a genome, so that `genome_name` gives any name back unchanged."""
    return f"{_OWN_FOLDER}/{file_name(genome)}.fna"


def read_genome_list(path: Path) -> list[str]:
    """From one name a line, or a table with an accession column, such as sylph's output."""
    rows = read_list(path, "accession", ("genome", "Genome_file", "assembly_accession", "accessions"))
    return list(dict.fromkeys(genome_name(row["accession"]) for row in rows))

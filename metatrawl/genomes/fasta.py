"""FASTA files as the cache keeps them."""

from pathlib import Path

from metatrawl.genomes.parsing import fasta_records, read_genome

_LINE = 80


def clean_fasta(path: Path) -> bytes:
    """A checked genome as plain text in NCBI's layout, whatever its compression and line ends."""
    read_genome(path.name, path)
    lines = []
    for header, letters in fasta_records(path):
        lines.append(b">" + header.encode())
        lines += (letters[start : start + _LINE] for start in range(0, len(letters), _LINE))
    return b"\n".join(lines) + b"\n"

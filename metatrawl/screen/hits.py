"""What a screen finds."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from metatrawl.errors import InputError
from metatrawl.genomes.names import ACCESSION, genome_name, read_genome_list
from metatrawl.io.files import file_name

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(frozen=True)
class Hit:
    """A genome found in a sample. `abundance` is sylph's taxonomic abundance in percent; None if the user listed it."""

    genome: str
    abundance: float | None


def merge_hits(rows: Iterable[tuple[str, float, float]]) -> list[Hit]:
    """One hit per genome, by name, from sylph's (genome file, abundance, coverage). No coverage is no hit."""
    abundances = defaultdict[str, float](float)
    for file, abundance, coverage in rows:
        if coverage > 0:
            abundances[genome_name(file)] += abundance
    return [Hit(genome, abundance) for genome, abundance in sorted(abundances.items())]


def hits_on(references: Mapping[str, str], hits: Iterable[Hit]) -> list[Hit]:
    """Move each hit to the genome that stands for its own. The abundances of one species add up."""
    abundances: dict[str, float | None] = {}
    for hit in hits:
        genome = references[hit.genome]
        abundances[genome] = hit.abundance and hit.abundance + (abundances.get(genome) or 0)
    return [Hit(genome, abundances[genome]) for genome in sorted(abundances)]


def listed_hits(folder: Path, sample_id: str) -> list[Hit] | None:
    """The genomes that --accessions-dir lists for a sample; None if it has no file for it, so that it is screened."""
    if not folder.is_dir():
        raise InputError(f"--accessions-dir names {folder}, which is not a folder")
    path = genome_list_of(folder, sample_id)
    return [Hit(genome, None) for genome in sorted(read_genome_list(path))] if path else None


def genome_list_of(folder: Path, sample_id: str) -> Path | None:
    name = file_name(sample_id) if "/" in sample_id or sample_id.startswith(".") else sample_id
    for ending in (".accessions.txt", ".accessions.csv", ".txt", ".csv", "/accessions.txt", "/accessions.csv"):
        if (path := folder / f"{name}{ending}").is_file():
            return path
    return None


def abundance_table(hits: Sequence[Hit]) -> "pa.Table":
    """The rows of `sylph_abundance`."""
    import pyarrow as pa

    rows = [(hit.genome, hit.genome if ACCESSION.fullmatch(hit.genome) else None, hit.abundance) for hit in hits]
    schema = pa.schema({"genome": pa.string(), "accession": pa.string(), "abundance": pa.float64()})
    return pa.Table.from_pylist([dict(zip(schema.names, row, strict=True)) for row in rows], schema)

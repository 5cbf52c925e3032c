"""Reading tables of genomes and their lineages: GTDB-Tk's summaries, and the files of GTDB, sylph-tax and UHGG."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from metatrawl.errors import InputError
from metatrawl.io.compressed import open_compressed
from metatrawl.io.tables import NoHeaderError, first_sheet, read_table
from metatrawl.taxonomy.lineages import UNCLASSIFIED, parse_lineage

_GTDBTK_GENOME = "user_genome"
_HEADINGS = {
    _GTDBTK_GENOME: ("genome", "accession", "genome_id", "bin", "bin_id", "name"),
    "classification": ("gtdb_taxonomy", "lineage", "taxonomy"),
}
# The columns of the genome and its lineage in the metadata of GTDB and of UHGG.
_METADATA_COLUMNS = ((b"accession", b"gtdb_taxonomy"), (b"Genome", b"Lineage"))
_LONGEST_HEADER = 1 << 16
_BARE_ROW = re.compile(
    r'(?![\s"]*[a-z]__)\s*"?([^\t,;|"]+)"?[\s"]*[\t,;|][\s,;|"]*([a-z]__[^\t,"]*|[Uu]nclassified[^\t,;"]*)'
)

_Rows = Iterable[tuple[int, str, str]]
"""Each row's line, genome and lineage, as the file has them."""


@dataclass(frozen=True)
class TaxonomyTable:
    path: Path
    lineages: dict[str, str]
    """By the genome's name as the table spells it."""
    is_summary: bool
    """Whether GTDB-Tk wrote it, so that it is about genomes that the user has."""


def read_taxonomy(path: Path) -> TaxonomyTable:
    if columns := _metadata_columns(path):
        return _table(path, _metadata_rows(path, *columns))
    try:
        rows = read_table(path, list(_HEADINGS), aliases=_HEADINGS, may_be_empty=["classification"], keep_faulty=True)
    except NoHeaderError as error:
        return _table(path, _bare_rows(path, first_sheet(path, error.sheets)))
    if faulty := next((row for row in rows if row.fault), None):
        raise faulty.error(faulty.fault)
    is_summary = any(heading == _GTDBTK_GENOME for row in rows[:1] for heading, _, _ in row.as_typed)
    return _table(path, ((row.line, row[_GTDBTK_GENOME], row["classification"]) for row in rows), is_summary)


def _table(path: Path, rows: _Rows, is_summary: bool = False) -> TaxonomyTable:
    lineages: dict[str, str] = {}
    parsed = cache(parse_lineage)  # GTDB lists thousands of genomes of one species
    for line, genome, cell in rows:
        if (lineage := parsed(cell)) is None:
            raise InputError(f"{path}, line {line}: {cell[:80]!r} is not a lineage such as d__Bacteria;p__Bacillota")
        earlier = lineages.get(genome, UNCLASSIFIED)
        if earlier and lineage and earlier != lineage:
            raise InputError(
                f"{path}, line {line}: {genome} has a second, different lineage. If the table joins the bins of "
                "several folders, give each folder's own table, or name the rows like M1_bin.1."
            )
        lineages[genome] = earlier or lineage
    if not lineages:
        raise InputError(
            f"{path} lists no genome with a lineage. Give GTDB-Tk's summary, with the columns user_genome and "
            "classification, or a taxonomy file of GTDB."
        )
    return TaxonomyTable(path, lineages, is_summary)


def _bare_rows(path: Path, text: str) -> Iterator[tuple[int, str, str]]:
    """The rows of a table with no header that we know, such as GTDB's taxonomy files. Titles may stand above them."""
    has_begun = False
    for line, content in enumerate(text.split("\n"), 1):
        if content.startswith("#"):
            continue
        if row := _BARE_ROW.match(content):
            has_begun = True
            yield line, row[1].strip(), row[2].strip()
        elif "d__" in content or (has_begun and content.strip(' \t,;|"')):
            raise InputError(f"{path}, line {line}: it is not a genome followed by its lineage")


def _metadata_columns(path: Path) -> tuple[int, int] | None:
    """The places of the genome and the lineage, if this is the metadata of GTDB or UHGG as it is published."""
    with open_compressed(path) as file:
        headings = file.readline(_LONGEST_HEADER).rstrip().split(b"\t")
    for genome, lineage in _METADATA_COLUMNS:
        if genome in headings and lineage in headings:
            return headings.index(genome), headings.index(lineage)
    return None


def _metadata_rows(path: Path, genome: int, lineage: int) -> Iterator[tuple[int, str, str]]:
    """Read two columns line by line. GTDB's metadata has over a hundred, and is too large to hold as a table."""
    last = max(genome, lineage)
    with open_compressed(path) as file:
        header = next(file)
        for line, content in enumerate(file, 2):
            if content == header or not content.strip():
                continue
            if len(cells := content.split(b"\t", last + 1)) <= last:
                raise InputError(f"{path}, line {line}: it has too few cells")
            yield line, _text(cells[genome]), _text(cells[lineage])


def _text(cell: bytes) -> str:
    return cell.strip(b' "\r\n').decode(errors="replace")

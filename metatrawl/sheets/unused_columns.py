"""Finding the files that a table names in columns that are not read, as under a misspelt heading."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from metatrawl.errors import InputError
from metatrawl.io.compressed import open_compressed
from metatrawl.io.tables import Row, heading_key
from metatrawl.log import left_out

FileContent = Literal["reads", "alignments", "sequences", "other"]

_ENDINGS = re.compile(
    r"\.((?P<reads>fastq|fq|fastqsanger|sra)|(?P<alignments>bam|cram|sam)|(?P<sequences>fasta|fa|fna))"
    r"(\.(gz|gzip|bgz|bz2|xz|zst|zip|ora))?$",
    re.IGNORECASE,
)
_ALIGNMENTS_START = (b"BAM\1", b"CRAM", b"@HD\t", b"@SQ\t", b"@RG\t", b"@PG\t", b"@CO\t")
# ENA's columns, which nf-core/fetchngs copies: where the files came from, and names that are often a file's.
_OF_THE_ARCHIVE = re.compile(
    r"(fastq|submitted|sra|bam)(ftp|aspera|galaxy)|(run|experiment|sample)(alias|title)|libraryname"
)


@dataclass(frozen=True)
class UnusedFile:
    row: Row
    column: str
    cell: str
    kind: FileContent
    path: Path | None
    """None if there is no such file here."""


def unused_files(rows: Sequence[Row], used_columns: Collection[str]) -> Iterator[UnusedFile]:
    """Yield the cells of the other columns that end like files of sequences, or that name files which are there."""
    holds_files: dict[str, bool] = {}
    for row in rows:
        for column, cell in (*row.cells.items(), *row.unheaded):
            if not cell or column in used_columns:
                continue
            if column not in holds_files:
                # A column's first value decides, since looking for every cell of a large table on disk is slow.
                holds_files[column] = bool(row.files_named(cell))
            ending = _ENDINGS.search(cell)
            if (ending or holds_files[column]) and not _OF_THE_ARCHIVE.fullmatch(heading_key(column)):
                path = next(iter(row.files_named(cell)), None)
                if ending:
                    kind: FileContent = (
                        "reads" if ending["reads"] else "alignments" if ending["alignments"] else "sequences"
                    )
                    yield UnusedFile(row, column, cell, kind, path)
                elif path:
                    yield UnusedFile(row, column, cell, kind_if_readable(path), path)


def kind_of_content(path: Path) -> FileContent:
    """Tell from its first bytes what a file holds."""
    with open_compressed(path) as file:
        start = file.read(4)
    if start in _ALIGNMENTS_START:
        return "alignments"
    return "reads" if start.startswith(b"@") else "sequences" if start.startswith(b">") else "other"


def kind_if_readable(path: Path) -> FileContent:
    try:
        return kind_of_content(path)
    except InputError:
        return "other"


def name_columns(unused: Sequence[UnusedFile], reason: str) -> None:
    """Log one line for each column, however many rows it has."""
    for column, first in {file.column: file for file in reversed(unused)}.items():
        left_out(reason, table=first.row.source, column=column, first=first.cell)

"""How complete and how contaminated genomes are, from the tables of CheckM, CheckM2 or dRep."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from metatrawl.errors import InputError
from metatrawl.genomes.rows import RowMatcher
from metatrawl.io.tables import Row, read_table, read_text
from metatrawl.log import event, left_out

_COLUMNS = ("genome", "completeness", "contamination")
_ALIASES = {
    "genome": ("Name", "Bin Id", "bin", "user_genome"),
    "completeness": ("Completeness_General", "Completeness_Specific"),
}
_TABLE_ENDINGS = (".tsv", ".csv", ".txt", ".tab")
_HEADER = re.compile(rb"completeness.*contamination|contamination.*completeness", re.IGNORECASE)
_PRINTED_HEADER = re.compile(r"^ +Bin Id {2,}.*", re.MULTILINE)
_STORED_LINE = re.compile(r"([^\t]+)\t\{(?=.*'Completeness': ([^,}]+))(?=.*'Contamination': ([^,}]+))")


def read_quality(given: Sequence[Path], nearby: Iterable[Path], files: Mapping[str, Path]) -> dict[str, float]:
    """Each listed genome's completeness less five times its contamination.

    If no table is `given`, those among the `nearby` files are used.
    """
    scores: dict[str, float] = {}
    if not (files and (tables := given or list(filter(is_quality_table, nearby)))):
        return scores
    matcher = RowMatcher(files)
    for table in tables:
        try:
            matched = {matcher.genome(table, row["genome"], bool(given)): _score(row) for row in _rows(table)}
            if not (found := {genome: score for genome, score in matched.items() if genome}):
                example = next(iter(files))
                raise InputError(f"{table} matches none of the genomes, which have names such as {example}")
        except InputError as error:
            if given:
                raise
            left_out(str(error), table=table)
            continue
        event(table=table, step="quality", status="done", genomes=len(found))
        scores |= {genome: score for genome, score in found.items() if genome not in scores}
    return scores


def is_quality_table(path: Path) -> bool:
    if path.suffix.lower() not in _TABLE_ENDINGS or not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(_HEADER.search(file.read(8192)))


def _rows(table: Path) -> list[Row]:
    text = read_text(table)
    if _STORED_LINE.match(text):  # CheckM's storage/bin_stats_ext.tsv
        lines = enumerate(map(_STORED_LINE.match, text.split("\n")), 1)
        return [Row(table, line, dict(zip(_COLUMNS, cells.groups(), strict=True))) for line, cells in lines if cells]
    if header := _PRINTED_HEADER.search(text):
        return list(_printed_rows(table, text, re.split(" {2,}", header[0].strip())))
    return read_table(table, _COLUMNS, aliases=_ALIASES)


def _printed_rows(table: Path, text: str, headings: list[str]) -> Iterator[Row]:
    """CheckM's table without --tab_table, whose columns are lined up with spaces."""
    for number, line in enumerate(text.split("\n"), 1):
        if len(cells := re.split(" {2,}", line.strip())) == len(headings) and cells != headings:
            named = dict(zip(map(str.lower, headings), cells, strict=True))
            yield Row(table, number, dict.fromkeys(_COLUMNS, "") | named | {"genome": cells[0]})


def _score(row: Row) -> float:
    def percentage(column: str) -> float:
        try:
            if math.isfinite(value := float(row[column].removesuffix("%").replace(",", "."))) and value >= 0:
                return value
        except ValueError:
            pass
        raise row.error(f"{column} is {row[column]!r}, but must be a percentage")

    return round(percentage("completeness") - 5 * percentage("contamination"), 2)

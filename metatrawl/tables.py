"""The one reader of tables that people type or save from a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from metatrawl.errors import InputError

SEPARATORS = ",\t;|"
_HEADER_WITHIN_LINES = 50


class NoHeaderError(InputError):
    """No line has the required headings."""


@dataclass(frozen=True)
class Row:
    """Trimmed text cells. Known columns go by our name and are "" when absent; the others keep their heading."""

    source: Path
    line: int
    cells: dict[str, str]

    def __getitem__(self, column: str) -> str:
        return self.cells[column]

    def error(self, cause: str) -> InputError:
        return InputError(f"{self.source}, line {self.line}: {cause}")

    def file(self, column: str) -> Path | None:
        """The existing file that a cell names, beside the table or in the working folder; None for an empty cell."""
        if not self[column]:
            return None
        named = Path(self[column]).expanduser()
        found = {path.resolve(): path.absolute() for path in (self.source.parent / named, named) if path.is_file()}
        if not found:
            raise self.error(f"{column} names {named}, which is not a file")
        if len(found) > 1:
            raise self.error(f"{named} is both beside the table and in the working folder; give its full path")
        return next(iter(found.values()))


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as CSV UTF-8") from error


def read_table(
    path: Path,
    required: Sequence[str],
    optional: Sequence[str] = (),
    aliases: Mapping[str, Sequence[str]] | None = None,
) -> list[Row]:
    """The rows under the first line that has every required heading, whatever its separator, case and spacing.

    `aliases` gives other headings of a column, best first. Required cells may not be empty.
    """
    text = read_text(path)
    spellings = {
        name: [heading_key(s) for s in (name, *(aliases or {}).get(name, ()))] for name in (*required, *optional)
    }
    header_line, separator, headings = _find_header(path, text, {name: spellings[name] for name in required})
    columns = _name_columns(path, headings, spellings)
    rows, lines, previous = [], io.StringIO(text).readlines(), header_line
    for line, cells in _records(path, text, separator):
        if line <= header_line:
            continue
        if line > previous + 1:
            _refuse_stray_quote(path, lines[previous:line], previous + 1, separator)
        previous = line
        if cells == headings:
            continue
        row = Row(path, line, dict.fromkeys(spellings, "") | {c: v for c, v in zip(columns, cells, strict=False) if c})
        if any(cells[len(columns) :]):
            raise row.error(f"{len(cells)} cells under {len(columns)} headings; quote cells that hold {separator!r}")
        if empty := [name for name in required if not row[name]]:
            raise row.error(f"{empty[0]} is empty")
        rows.append(row)
    return rows


def heading_key(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading).casefold()


def _records(path: Path, text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        for record in reader:
            if any(cells := [cell.strip() for cell in record]):
                yield reader.line_num, cells
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}") from error


def _refuse_stray_quote(path: Path, lines: list[str], first: int, separator: str) -> None:
    """A cell may span lines, but one whose quote is never properly closed swallows the rows after it."""
    try:
        if any('"' in line for line in lines[:-1]):
            list(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:
        line = next(number for number, text in enumerate(lines, first) if '"' in text)
        raise InputError(f'{path}, line {line}: a cell opens with " but is not closed; remove that quote') from None


def _find_header(path: Path, text: str, required: Mapping[str, list[str]]) -> tuple[int, str, list[str]]:
    top = "\n".join(text.split("\n", _HEADER_WITHIN_LINES)[:_HEADER_WITHIN_LINES])
    headers = [
        (line, separator, cells)
        for separator in SEPARATORS
        for line, cells in _records(path, top, separator)
        if all(set(keys) & set(map(heading_key, cells)) for keys in required.values())
    ]
    if not headers:
        raise NoHeaderError(f"{path} has no header line with the columns {', '.join(required)}")
    return min(headers, key=lambda header: (header[0], -len(header[2])))


def _name_columns(path: Path, headings: list[str], spellings: Mapping[str, list[str]]) -> list[str]:
    keys, columns = [heading_key(heading) for heading in headings], list(headings)
    for name, accepted in spellings.items():
        if key := next((key for key in accepted if key in keys), None):
            if keys.count(key) > 1:
                raise InputError(f"{path} has more than one {name} column")
            columns[keys.index(key)] = name
    return columns

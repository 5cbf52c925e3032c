"""Excel workbooks: reading the text that their sheets show, and writing a table."""

import csv
import io
import re
import warnings
from collections.abc import Iterable, Sequence
from datetime import datetime, time
from pathlib import Path
from typing import Any
from zipfile import BadZipFile
from zlib import error as InflateError

import openpyxl
from openpyxl.cell import WriteOnlyCell
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

from metatrawl.errors import InputError


def read_sheets(path: Path) -> dict[str, str]:
    """The visible sheets by name, a line for each row."""
    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):  # of styles that openpyxl lacks
            typed = openpyxl.load_workbook(file)
            has_formulas = any(cell.data_type == "f" for sheet in typed for row in sheet for cell in row)
            shown = openpyxl.load_workbook(file, data_only=True) if has_formulas else typed
    except (BadZipFile, InflateError, EOFError, OSError, LookupError, SyntaxError, TypeError, ValueError) as error:
        raise InputError(f"{path} cannot be read as an xlsx workbook; save it as xlsx or CSV. {error}") from error
    return {sheet.title: _text(sheet, shown[sheet.title]) for sheet in typed if sheet.sheet_state == "visible"}


def _text(typed: Any, shown: Any) -> str:
    rows = [[_cell(cell, shown.cell(cell.row, cell.column)) for cell in row] for row in typed]
    for merged in typed.merged_cells.ranges:
        for row in rows[merged.min_row : merged.max_row]:
            row[merged.min_col - 1] = rows[merged.min_row - 1][merged.min_col - 1]
    text = io.StringIO()
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(rows)
    return text.getvalue()


def _cell(typed: Any, shown: Any) -> str:
    # A formula that no spreadsheet has computed is text that a program wrote, such as a sample named =1+1.
    value = typed.value if shown.value is None and shown.data_type == "n" else shown.value
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    if type(value) in (int, float):
        digits = len(shown.number_format) if re.fullmatch("0+", shown.number_format) else 0
        return str(int(value)).zfill(digits) if value % 1 == 0 else f"{value:.15g}"
    return "" if value is None else " ".join(str(value).splitlines())


def write_sheet(path: Path, rows: Iterable[Sequence[object]]) -> None:
    """Text stays text, whatever it looks like."""
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()

    def cell(value: object) -> object:
        if not isinstance(value, str):
            return value
        text = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub(" ", value))
        text.data_type, text.number_format = "s", "@"
        return text

    for row in rows:
        sheet.append(list(map(cell, row)))
    book.save(path)

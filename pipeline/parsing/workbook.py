"""Reading the cells of an xlsx workbook as strings."""

import datetime
import re
import warnings
import zipfile
from bisect import bisect
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

from pipeline.errors import UserError

DATE_MARKER = "#DATE!"  # replaces a cell that holds a date, since the text that was entered is lost
UNSAVED_FORMULA_MARKER = "#FORMULA!"  # replaces a formula that has no saved value
MERGED_RANGE = re.compile(rb"""mergeCell\s+ref=["']([A-Z]{1,3})(\d+):[A-Z]+(\d+)""")

MergedRange = tuple[int, int, int]
"""The first column, the first row and the last row."""

Cells = dict[tuple[int, int], Any]
"""A worksheet's stored cells, by row and column number."""


@dataclass(frozen=True)
class Worksheet:
    """One worksheet's cells as strings, and its merged ranges."""

    rows: dict[int, list[str]]  # the non-empty rows, by row number
    merged_ranges: list[MergedRange]

    def list_rows(self, header_number: int) -> list[tuple[int, list[str]]]:
        """Return the rows below the header, with a merged cell's text in each non-empty row that it spans."""
        rows = {row_number: [*cells] for row_number, cells in self.rows.items() if row_number > header_number}
        filled_row_numbers = sorted(
            row_number for row_number, cells in rows.items() if any(map(str.strip, cells))
        )
        for column, first_row, last_row in self.merged_ranges:
            if text := "".join(rows.get(first_row, [])[column - 1 : column]):
                for row_number in filled_row_numbers[
                    bisect(filled_row_numbers, first_row) : bisect(filled_row_numbers, last_row)
                ]:
                    rows[row_number] += [""] * (column - len(rows[row_number]))
                    rows[row_number][column - 1] = text
        return list(rows.items())


def read_worksheets(path: Path) -> list[Worksheet]:
    """Return every worksheet of the xlsx file `path`, with each cell formatted by `format_cell`."""
    value_cells_by_sheet, merged_ranges = load_cells(path, data_only=True)
    # A formula whose saved value is the empty string has the data type `str`.
    has_blanks = any(cell.value is None for cells in value_cells_by_sheet for cell in cells.values())
    formula_cells_by_sheet = load_cells(path, data_only=False)[0] if has_blanks else value_cells_by_sheet
    worksheets = []
    for cells, formula_cells, ranges in zip(
        value_cells_by_sheet, formula_cells_by_sheet, merged_ranges, strict=True
    ):
        minutes_as_hours = has_minutes_as_hours(cells)
        rows: dict[int, list[str]] = {}
        for (row, column), cell in cells.items():
            if cell.value is not None:
                text = format_cell(cell.value, cell.number_format, minutes_as_hours)
            elif cell.data_type != "str" and formula_cells[row, column].data_type == "f":
                text = UNSAVED_FORMULA_MARKER
            else:
                continue
            texts = rows.setdefault(row, [])
            texts += [""] * (column - 1 - len(texts)) + [text]
        worksheets.append(Worksheet(rows, ranges))
    return worksheets


def load_cells(path: Path, *, data_only: bool) -> tuple[list[Cells], list[list[MergedRange]]]:
    """Return each worksheet's stored cells and merged ranges, streamed so that empty cells cost nothing.

    With `data_only`, a formula cell holds its saved value, and otherwise its formula.
    """
    import openpyxl
    from openpyxl.cell.read_only import EMPTY_CELL

    worksheets, merged_ranges = [], []
    try:
        with (
            warnings.catch_warnings(action="ignore"),  # about styles and other parts that are not read
            closing(openpyxl.load_workbook(path, read_only=True, data_only=data_only)) as workbook,
        ):
            for worksheet in workbook.worksheets:
                worksheet.reset_dimensions()
                cells = (cell for row in worksheet.iter_rows() for cell in row if cell is not EMPTY_CELL)
                worksheets.append({(cell.row, cell.column): cell for cell in cells})
                merged_ranges.append(read_merged_ranges(worksheet))
    except (zipfile.BadZipFile, KeyError, ParseError) as error:
        raise UserError(f"{path} is not an xlsx workbook ({error}). Save it again as xlsx or CSV.") from None
    return worksheets, merged_ranges


def read_merged_ranges(worksheet: Any) -> list[MergedRange]:
    """Read the merged ranges from the XML, since openpyxl's read-only worksheet does not expose them."""
    from openpyxl.utils import column_index_from_string

    with worksheet._get_source() as source:
        matches = MERGED_RANGE.findall(source.read())
    return [
        (column_index_from_string(letters.decode()), int(first_row), int(last_row))
        for letters, first_row, last_row in matches
    ]


def convert_to_seconds(value: datetime.time | datetime.timedelta) -> float:
    """Return a duration, or the time since midnight, in seconds."""
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    return 3600 * value.hour + 60 * value.minute + value.second + value.microsecond / 1e6


def shows_seconds(number_format: str) -> bool:
    """Return whether the Excel `number_format` has a seconds field."""
    return "s" in re.sub(r'\[\$[^]]*\]|"[^"]*"', "", number_format.lower())


def has_minutes_as_hours(cells: Cells) -> bool:
    """Return whether times were typed as `m:ss`, which a spreadsheet stores and formats as `h:mm`."""
    seconds = [
        convert_to_seconds(cell.value)
        for cell in cells.values()
        if isinstance(cell.value, datetime.time | datetime.timedelta)
        and not shows_seconds(cell.number_format)
    ]
    return bool(seconds) and all(value % 60 == 0 for value in seconds)


def format_cell(value: object, number_format: str, minutes_as_hours: bool) -> str:
    """Return a typed cell as text. With `minutes_as_hours`, an `h:mm` cell keeps its two fields."""
    match value:
        case bool():
            return str(value).upper()
        case int() | float() if value == int(value):
            return str(int(value)).zfill(len(number_format) if not number_format.strip("0") else 0)
        case datetime.time() | datetime.timedelta():
            total_minutes, seconds = divmod(convert_to_seconds(value), 60)
            hours, minutes = divmod(int(total_minutes), 60)
            # From `24:00` on, Excel formats a typed `m:ss` as `[h]:mm:ss`.
            if minutes_as_hours and not seconds and (hours >= 24 or not shows_seconds(number_format)):
                return f"{hours}:{minutes:02}"
            return f"{hours}:{minutes:02}:{seconds:09.6f}".removesuffix(".000000")
        case datetime.date():
            return DATE_MARKER
    return str(value)

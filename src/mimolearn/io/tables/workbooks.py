"""Tables in the sheets of xlsx workbooks."""

import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

from ...errors import InputError
from ..damage import reading
from ..extras import optional
from .cells import fold, listing
from .headers import find_start, read_rows
from .merged import fill_merged, merged_ranges
from .pairs import holds_pairs
from .table import HEADER_LINES, Expected, Table, check_size


def read_sheet(path: Path, name: str | None, expected: Expected) -> Table:
    """Read the sheet of this name or, with none, the only one that has expected columns."""
    openpyxl = optional("openpyxl", "formats")
    with reading(path, "an xlsx workbook"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions
        with zipfile.ZipFile(path) as archive:
            check_size(str(path), expanded_bytes=sum(part.file_size for part in archive.infolist()))
        with closing(openpyxl.load_workbook(path, read_only=True)) as book:
            title = _choose_sheet(path, book, name, expected)
            source = f"{path}:{title}"
            rows, formulas = _read_cells(source, book[title])
        if formulas:
            with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
                _fill_in_results(source, book[title], rows, formulas)
        fill_merged(source, rows, merged_ranges(path, title))

    # A sheet does not store the empty cells that end a row, and may have remarks beside its table.
    widest = max(map(len, rows))
    head = [list(map(str, row)) + [""] * (widest - len(row)) for row in rows[:HEADER_LINES]]
    start, has_header = find_start(head, expected)
    skipped = start + has_header
    listing = any(holds_pairs(cell) for row in head[skipped:] for cell in row)
    width = len(rows[start]) if has_header and not listing else widest
    check_size(source, cells=width * (len(rows) - skipped))
    body = enumerate(((row + [""] * width)[:width] for row in rows[skipped:]), start=skipped + 1)
    return read_rows(source, head[skipped:], head[start][:width] if has_header else None, body)


def _rows(sheet: Any) -> Iterator[Any]:
    sheet.reset_dimensions()  # some programs state a wrong size, which would cut the table short
    return iter(sheet.iter_rows())


def _value(cell: Any) -> str | float:
    """A number as it is, and anything else, such as a date or TRUE, as text."""
    if type(cell.value) in (int, float):
        return cell.value
    return "" if cell.value is None else str(cell.value).strip()


def _choose_sheet(path: Path, book: Any, name: str | None, expected: Expected) -> str:
    sheets = book.worksheets
    if name is not None:
        for sheet in sheets:
            if fold(sheet.title) == fold(name):
                return str(sheet.title)
        titles = listing([sheet.title for sheet in sheets])
        raise InputError(f"{path} has no sheet {name!r}; it has {titles}")
    filled, fitting = [], []
    for sheet in sheets:
        head = [{str(_value(c)) for c in row} - {""} for row in islice(_rows(sheet), HEADER_LINES)]
        if any(head):
            filled.append(sheet.title)
        # One name in a row is more likely an entry in a list of antennas than a header.
        if any(sum(map(expected, names)) > 1 for names in head):
            fitting.append(sheet.title)
    candidates = fitting or filled
    if not candidates:
        raise InputError(f"{path} has no header of column names in any sheet")
    if len(candidates) > 1:
        raise InputError(
            f"{path}: cannot tell which sheet to read: {listing(candidates)}. "
            f"Name one, as in '{path}:{candidates[0]}'"
        )
    return str(candidates[0])


def _read_cells(source: str, sheet: Any) -> tuple[list[list[Any]], dict[int, list[int]]]:
    """The rows up to the last that holds anything, and the columns of formulas in each."""
    rows: list[list[Any]] = []
    formulas: dict[int, list[int]] = {}
    count = 0
    for number, cells in enumerate(_rows(sheet)):
        count += len(cells) or 1
        check_size(source, cells=count)
        rows.append([_value(cell) for cell in cells])
        if columns := [column for column, cell in enumerate(cells) if cell.data_type == "f"]:
            formulas[number] = columns
    while rows and all(cell == "" for cell in rows[-1]):
        rows.pop()
    if not rows:
        raise InputError(f"{source} is empty")
    return rows, formulas


def _fill_in_results(
    source: str, sheet: Any, rows: list[list[Any]], formulas: dict[int, list[int]]
) -> None:
    """Put each formula's stored result in its place. One without would pass for "not heard"."""
    for number, cells in enumerate(_rows(sheet)):
        for column in formulas.get(number, ()):
            cell = cells[column]
            if cell.value is None and cell.data_type == "n":
                raise InputError(
                    f"{source}: the formula in {cell.coordinate} has no stored result; "
                    "open the workbook in a spreadsheet program and save it"
                )
            rows[number][column] = _value(cell)

"""Named columns of numbers or text, whatever file they came from."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...errors import InputError
from ..damage import check_limit
from .cells import as_label, fold, numeral, numeral_value

Expected = Callable[[str], bool]  # whether a column name is one that the caller looks for

MAX_LABEL_LENGTH = 60
MAX_CHARACTERS = 200_000_000
MAX_CELLS = 20_000_000
MAX_COLUMNS = 20_000
HEADER_LINES = 100

_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_UNITS = {"db", "dbm", "m", "s", "ms", "deg", "\N{DEGREE SIGN}"}
_SUMMARIES = {"total", "totals", "grand total", "sum", "mean", "average"}


@dataclass(frozen=True)
class Table:
    """Columns under a header: numbers, with NaN for an empty cell, or str objects as written."""

    source: str
    names: list[str]
    columns: list[NDArray[Any]]
    lines: NDArray[np.int64]  # where each row is in the file, from 1
    decimal_comma: bool = False  # the format says that 1,234 is a fraction
    widths: dict[str, int] = field(default_factory=dict)  # of matrices whose columns we numbered
    from_arrays: bool = False  # so no row is there only for the layout
    numbered: bool = False  # it has no header, so its columns are called 1, 2, 3
    beside: "Table | None" = None  # another file's table, whose columns are the last of these
    notes: tuple[str, ...] = ()  # what could not be read

    def find(self, names: Sequence[str]) -> list[int | None]:
        """The column of each name, where there is one."""
        columns: dict[str, list[int]] = {}
        for column, name in enumerate(self.names):
            columns.setdefault(fold(name), []).append(column)
        found = [columns.get(fold(name), []) for name in names]
        for name, matches in zip(names, found, strict=True):
            if len(matches) > 1:
                raise InputError(f"{self.source} has {len(matches)} columns named {name!r}")
        return [matches[0] if matches else None for matches in found]

    def select(self, rows: NDArray[np.bool_]) -> "Table":
        columns = [each[rows] for each in self.columns]
        beside = self.beside and self.beside.select(rows)
        return replace(self, columns=columns, lines=self.lines[rows], beside=beside)

    @property
    def own_width(self) -> int:
        """How many columns are this file's own."""
        return len(self.names) - (len(self.beside.names) if self.beside else 0)

    def require_rows(self) -> None:
        if not len(self.lines):
            raise InputError(f"{self.source} has no rows under its header")

    def where(self, row: int, column: int = 0) -> str:
        if self.beside and column >= self.own_width:
            return self.beside.where(row)
        return f"{self.source}, {'row' if self.from_arrays else 'line'} {self.lines[row]}"

    def shown(self, row: int, column: int) -> str:
        """A cell as a message quotes it."""
        cell = self.columns[column][row]
        if isinstance(cell, str):
            return cell
        text = "" if np.isnan(cell) else str(cell)
        return text if self.from_arrays else text.removesuffix(".0")  # as a spreadsheet shows it

    def cell_error(self, row: int, column: int, problem: str) -> InputError:
        """An error that says where a cell is and what it holds."""
        cell, name = self.shown(row, column)[:40], self.names[column]
        return InputError(f"{self.where(row, column)}, column {name}: {cell!r} {problem}")

    def empty_cells(self, column: int) -> NDArray[np.bool_]:
        """Where a column holds nothing, or only dashes."""
        if not _is_text(cells := self.columns[column]):
            return np.isnan(cells)
        codes, distinct = pd.factorize(cells)
        return np.array([not cell.strip(" \t-") for cell in distinct], dtype=bool)[codes]

    def empty_rows(self) -> NDArray[np.bool_]:
        empty = np.ones(len(self.lines), dtype=bool)
        for column in range(len(self.names)):
            if empty.any():
                empty &= self.empty_cells(column)
        return empty

    def texts(self, column: int) -> NDArray[np.object_]:
        """A column as it is written, for names in which 007 is not 7."""
        codes, distinct = pd.factorize(self.columns[column])  # code -1 for NaN
        if _is_text(distinct):
            cells = [cell.strip() for cell in distinct]
        else:
            cells = [str(cell).removesuffix(".0") for cell in distinct]
        return np.array([*cells, ""], dtype=object)[codes]

    def distinct_numbers(self, column: int) -> tuple[NDArray[np.float64], bool]:
        """The finite numbers that occur in a column, sorted, and whether words occur too."""
        values, numerals = pd.unique(self.columns[column]), []
        if _is_text(values):
            numerals = list(map(numeral, values))
            values = np.array([numeral_value(text) for text in numerals if text])
        return np.unique(values[np.isfinite(values)]).astype(float), None in numerals

    def labels(self, column: int) -> NDArray[np.str_]:
        """A column as names, by `as_label`."""
        codes, distinct = pd.factorize(self.columns[column], use_na_sentinel=False)
        names = [as_label(str(cell)) for cell in distinct]
        for code, name in enumerate(names):
            if len(name) > MAX_LABEL_LENGTH:
                raise self.cell_error(int(np.argmax(codes == code)), column, "is too long a label")
        return np.array(names, dtype=str)[codes]

    def with_settled_commas(self, columns: Sequence[int]) -> "Table":
        """The table with `decimal_comma`, if a cell of these columns shows that a comma is one."""
        text = [column for column in columns if _is_text(self.columns[column])]
        cells = {cell for column in text for cell in pd.unique(self.columns[column])}
        numerals = [numeral(cell) or "" for cell in cells if "," in cell]
        settled = any(each and not _MAYBE_THOUSANDS.fullmatch(each) for each in numerals)
        return replace(self, decimal_comma=self.decimal_comma or settled)

    def numbers(self, columns: Sequence[int]) -> NDArray[np.float64]:
        """These columns as numbers, with NaN for blanks. Words are an error."""
        text = [column for column in columns if _is_text(self.columns[column])]
        parsed = dict(zip(text, self._parse(text), strict=True)) if text else {}
        return np.stack([parsed.get(c, self.columns[c]) for c in columns], axis=1, dtype=float)

    def _parse(self, columns: Sequence[int]) -> NDArray[np.float64]:
        """Text columns together, since a comma in one can settle what it means in another."""
        codes, distinct = pd.factorize(np.column_stack([self.columns[c] for c in columns]).ravel())

        def refuse(code: int, problem: str) -> InputError:
            row, place = divmod(int(np.argmax(codes == code)), len(columns))
            return self.cell_error(row, columns[place], problem)

        numerals = [numeral(cell) or "" for cell in distinct]
        if "" in numerals:
            raise refuse(numerals.index(""), "is not a plain number")
        if any("," in text for text in numerals):
            doubtful = [bool(_MAYBE_THOUSANDS.fullmatch(text)) for text in numerals]
            mixed = any("." in text for text in numerals)
            settled = self.decimal_comma or any(
                "," in text and not doubt for text, doubt in zip(numerals, doubtful, strict=True)
            )
            if any(doubtful) and (mixed or not settled):
                raise refuse(
                    doubtful.index(True),
                    "may be a fraction or thousands; use decimal points and no thousands marks",
                )
        return np.array(list(map(numeral_value, numerals)))[codes].reshape(-1, len(columns)).T


def check_size(source: str, *, cells: int = 0, columns: int = 0, expanded_bytes: int = 0) -> None:
    """Refuse a table past the limits."""
    check_limit(source, columns, MAX_COLUMNS, "columns")
    check_limit(source, cells, MAX_CELLS, "cells")
    check_limit(source, expanded_bytes, MAX_CHARACTERS)


def from_rows(
    source: str,
    header: list[str],
    rows: Iterable[tuple[int, list[Any]]],
    *,
    decimal_comma: bool = False,
    numbered: bool = False,
) -> Table:
    """A table from numbered rows of text and numbers. Rows of empty cells are kept."""
    if not any(header):
        raise InputError(f"{source} has no header of column names")
    check_size(source, columns=len(header))
    width = max(column for column, name in enumerate(header, start=1) if name)
    header = header[:width]
    cells: list[Any] = []
    lines: list[int] = []
    for line, row in rows:
        if (not cells and _is_units_row(row)) or (len(row) < width and _is_blank(row)):
            continue
        if len(row) < width or not _is_blank(row[width:]):
            first = f"the first row has {width}" if numbered else f"the header has {width} names"
            raise InputError(f"{source}, line {line}: {len(row)} cells, but {first}")
        if not numbered and all(str(row[c]) == name for c, name in enumerate(header)):
            continue  # the header again, as where files were joined
        cells.extend(row[:width])
        lines.append(line)
        check_size(source, cells=len(cells))
    columns = list(map(_as_column, np.array(cells, dtype=object).reshape(-1, width).T))
    table = Table(source, header, columns, np.array(lines), decimal_comma, numbered=numbered)
    return _refuse_summary(table)


def from_columns(source: str, names: list[str], arrays: Iterable[NDArray[Any]]) -> Table:
    """A table from equally long arrays of numbers or text, with NaN or None for an empty cell."""
    if not names:
        raise InputError(f"{source} has no columns")
    names, columns = [name.strip() for name in names], list(map(_as_column, arrays))
    lines = np.arange(1, len(columns[0]) + 1)
    return _refuse_summary(Table(source, names, columns, lines, from_arrays=True))


def _is_text(column: NDArray[Any]) -> bool:
    return column.dtype.kind == "O"


def _as_column(values: NDArray[Any]) -> NDArray[Any]:
    """Numbers if every filled cell is one, and otherwise text."""
    values = values.astype(values.dtype.newbyteorder("="), copy=False)  # as pandas needs
    if values.dtype.kind in "iu" or values.dtype == np.float64:
        return values
    codes, distinct = pd.factorize(values)  # code -1 for NaN and None
    if values.dtype.kind == "f":
        # Widened as it is, a single-precision -40.1 would be -40.09999847 and miss its marker.
        return np.append(distinct.astype(str).astype(float), np.nan)[codes]
    if _is_text(values) and all(type(cell) in (int, float) or cell == "" for cell in distinct):
        return np.array([np.nan if cell == "" else cell for cell in (*distinct, "")], float)[codes]
    return np.array([*map(str, distinct), ""], dtype=object)[codes]


def _is_blank(row: list[Any]) -> bool:
    return not any(str(cell).strip() for cell in row)


def _is_units_row(row: list[Any]) -> bool:
    """Whether a row gives units, such as "dBm" or "[m]", and holds no number."""
    cells = [fold(str(cell)).strip("[]()") for cell in row]
    has_units = any(cell in _UNITS for cell in cells)
    return has_units and all(numeral(cell) in (None, "nan") for cell in cells)


def _refuse_summary(table: Table) -> Table:
    """The table, unless it closes with a row of totals, which would pass for a measurement."""
    for row in reversed(range(len(table.lines))):
        for column, cells in enumerate(table.columns):
            cell = table.shown(row, column)
            if fold(cell).rstrip(":") in _SUMMARIES and (cells == cell).sum() == 1:
                raise table.cell_error(row, column, "marks a summary row; remove it")
            if cell.strip():
                return table
    return table

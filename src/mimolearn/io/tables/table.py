"""Named columns of text, whatever file they came from, and from those to numbers."""

import re
import sys
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...errors import InputError

Expected = Callable[[str], bool]  # whether a column name is one that the caller looks for

MAX_LABEL_LENGTH = 60
MAX_CHARACTERS = 200_000_000
MAX_CELLS = 20_000_000
MAX_COLUMNS = 20_000
HEADER_LINES = 100

_BLANK = {"", "na", "n/a", "#n/a", "null", "none", "-", "--"}
_NUMBER = re.compile(
    r"([+-]?(?:(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[+-]?\d+)?|nan|inf|infinity))"
    r"(?: ?dbm?)?"
)
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_UNITS = {"db", "dbm", "m", "deg", "\N{DEGREE SIGN}"}
_SUMMARIES = {"total", "totals", "grand total", "sum", "mean", "average"}


def fold(text: str) -> str:
    """The form in which names and cells are compared: case and spacing do not count."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def listing(names: Sequence[str], limit: int = 12) -> str:
    """Names for a message: both ends of a long list."""
    shown = [name[:40] or "(unnamed)" for name in names]
    if len(shown) > limit:
        shown[limit // 3 : limit // 3 - limit] = [f"... {len(shown) - limit} more ..."]
    return ", ".join(shown)


def _numeral(cell: str) -> str | None:
    """A cell's number as written, "nan" for a blank, and None for text."""
    cell = fold(cell).replace("\N{MINUS SIGN}", "-")
    if cell in _BLANK:
        return "nan"
    match = _NUMBER.fullmatch(cell)
    return match[1] if match else None


def as_label(cell: str) -> str:
    """A cell as a name: "" for a blank, and one spelling a number: 2,0 and 02 are "2"."""
    if (numeral := _numeral(cell)) is None:
        return cell.strip()
    value = float(numeral.replace(",", ".")) + 0.0
    return np.format_float_positional(value, trim="-") if np.isfinite(value) else ""


@dataclass(frozen=True)
class Table:
    """Cells under a header, whatever file they came from."""

    source: str
    names: list[str]
    cells: NDArray[np.object_]  # (rows, columns) of str
    lines: NDArray[np.int64]  # where each row is in the file, from 1
    decimal_comma: bool = False  # the format says that 1,234 is a fraction
    widths: dict[str, int] = field(default_factory=dict)  # of matrices whose columns we numbered
    from_arrays: bool = False  # so no row is there only for the layout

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

    def where(self, row: int) -> str:
        return f"{self.source}, {'row' if self.from_arrays else 'line'} {self.lines[row]}"

    def cell_error(self, row: int, column: int, problem: str) -> InputError:
        """An error that says where a cell is and what it holds."""
        return InputError(
            f"{self.where(row)}, column {self.names[column]}: "
            f"{self.cells[row, column][:40]!r} {problem}"
        )

    def distinct_numbers(self, column: int) -> tuple[NDArray[np.float64], bool]:
        """The finite numbers that occur in a column, and whether text occurs too."""
        numerals = [_numeral(cell) for cell in pd.unique(self.cells[:, column])]
        values = np.array([float(text.replace(",", ".")) for text in numerals if text])
        return np.unique(values[np.isfinite(values)]), None in numerals

    def labels(self, column: int) -> NDArray[np.str_]:
        """A column as names, by `as_label`."""
        codes, distinct = pd.factorize(self.cells[:, column])
        names = [as_label(cell) for cell in distinct]
        for code, name in enumerate(names):
            if len(name) > MAX_LABEL_LENGTH:
                raise self.cell_error(int(np.argmax(codes == code)), column, "is too long a label")
        return np.array(names, dtype=str)[codes]

    def numbers(self, columns: Sequence[int]) -> NDArray[np.float64]:
        """These columns as numbers, with NaN for blanks. Text is an error."""
        codes, distinct = pd.factorize(self.cells[:, columns].ravel())

        def refuse(code: int, problem: str) -> InputError:
            row, place = divmod(int(np.argmax(codes == code)), len(columns))
            return self.cell_error(row, columns[place], problem)

        numerals = [_numeral(cell) or "" for cell in distinct]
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
        values = np.array([float(text.replace(",", ".")) for text in numerals])
        return values[codes].reshape(len(self.cells), len(columns))


def check_size(source: str, *, cells: int = 0, columns: int = 0, expanded_bytes: int = 0) -> None:
    """Refuse a table past the limits."""
    for size, limit, unit in (
        (columns, MAX_COLUMNS, "columns"),
        (cells, MAX_CELLS, "cells"),
        (expanded_bytes, MAX_CHARACTERS, "bytes when expanded"),
    ):
        if size > limit:
            raise InputError(f"{source} has more than the limit of {limit:,} {unit}")


def header_score(names: Sequence[str], expected: Expected) -> tuple[int, int]:
    """How much a row looks like the header: its expected names first, then its distinct words."""
    words = {name for name in names if name and _numeral(name) is None}
    return sum(map(expected, filter(None, names))), len(words)


def from_rows(
    source: str,
    header: list[str],
    rows: Iterable[tuple[int, list[str]]],
    *,
    decimal_comma: bool = False,
) -> Table:
    """A table from the numbered rows under a header. Rows of empty cells are kept."""
    if not any(header):
        raise InputError(f"{source} has no header of column names")
    check_size(source, columns=len(header))
    width = max(column for column, name in enumerate(header, start=1) if name)
    header = header[:width]
    cells: list[str] = []
    lines: list[int] = []
    for line, row in rows:
        if not cells and _is_units_row(row):
            continue
        if row[:width] == header or (len(row) < width and not "".join(row).strip()):
            continue
        if len(row) < width or "".join(row[width:]).strip():
            raise InputError(
                f"{source}, line {line}: {len(row)} cells, but the header has {width} names"
            )
        cells.extend(map(sys.intern, row[:width]))  # surveys repeat a few values
        lines.append(line)
        check_size(source, cells=len(cells))
    grid = np.array(cells, dtype=object).reshape(-1, width)
    table = Table(source, header, grid, np.array(lines), decimal_comma)
    _refuse_summary(table)
    return table


def from_columns(source: str, names: list[str], columns: Iterable[NDArray[Any]]) -> Table:
    """A table from equally long arrays of numbers or text, with NaN or None for an empty cell."""

    def as_text(values: NDArray[Any]) -> NDArray[np.object_]:
        values = values.astype(values.dtype.newbyteorder("="), copy=False)  # as pandas needs
        codes, distinct = pd.factorize(values)  # code -1 for an empty cell
        return np.array([*map(str, distinct), ""], dtype=object)[codes]

    if not names:
        raise InputError(f"{source} has no columns")
    cells = np.column_stack([as_text(values) for values in columns])
    names = [name.strip() for name in names]
    table = Table(source, names, cells, np.arange(1, len(cells) + 1), from_arrays=True)
    _refuse_summary(table)
    return table


def _is_units_row(row: list[str]) -> bool:
    """Whether a row gives units, such as "dBm" or "[m]", and holds no number."""
    cells = [fold(cell).strip("[]()") for cell in row]
    has_units = any(cell in _UNITS for cell in cells)
    return has_units and all(_numeral(cell) in (None, "nan") for cell in cells)


def _refuse_summary(table: Table) -> None:
    """A spreadsheet's closing row of totals would pass for one more measurement."""
    for row in reversed(range(len(table.cells))):
        for column, cell in enumerate(table.cells[row]):
            if fold(cell).rstrip(":") in _SUMMARIES and (table.cells[:, column] == cell).sum() == 1:
                raise table.cell_error(row, column, "marks a summary row; remove it")
            if cell.strip():
                return

"""Where a table starts among rows of cells, and whether it has a header."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from . import pairs
from .cells import numeral, numeral_value
from .table import Expected, Table, from_rows

Row = Sequence[str]
MOST_MARKERS = 2  # distinct values that are not negative, in a table of nothing but dBm


def header_score(names: Row, expected: Expected) -> tuple[int, int]:
    """How much a row looks like the header: its expected words first, then its distinct words."""
    words = _words(names)
    return sum(map(expected, words)), len(words)


def find_start(head: Sequence[Row], expected: Expected) -> tuple[int, bool]:
    """The first row of the table, under any titles, and whether that row is a header."""
    scores = [header_score(row, expected) for row in head]
    best = max(range(len(head)), key=scores.__getitem__)
    data = [number for number, row in enumerate(head) if _is_data(row)]
    if scores[best][0] or not data:
        return best, True
    width = Counter(len(head[number]) for number in data).most_common(1)[0][0]
    # A short line of numbers is a title, such as a date, unless it has negative ones too.
    first = next(n for n in data if len(head[n]) >= width or _has_readings(head[n]))
    if _names_by_number(head[first], head[first + 1 :], expected):
        return first, True
    if any(map(pairs.holds_pairs, head[first])):
        width = sum(pairs.plain_cells(head[first])) + 1
    above = [number for number in range(first) if scores[number][1] > width / 2]
    if above:
        return max(above, key=scores.__getitem__), True
    # With no title, rows of empty cells at the top may be scans that hear nothing.
    return (first if any(map(any, head[:first])) else 0), False


def read_rows(
    source: str,
    head: Sequence[Row],
    header: Row | None,
    rows: Iterable[tuple[int, list[Any]]],
    *,
    decimal_comma: bool = False,
) -> Table:
    """The table of `rows`, of which `head` are the first. With no header, columns are numbered."""
    listing = next((row for row in head if sum(map(pairs.holds_pairs, row)) > 1), None)
    if listing is not None and not _in_columns(header, head):
        before, after = pairs.plain_cells(listing)
        rows = pairs.gathered(source, rows, before, after)
        names = _numbers(before + after)
        if header is not None:
            given = [name for name in header[before:] if name]
            names = [*header[:before], *given[len(given) - after :]]
        names.append(pairs.COLUMN)
    elif header is None:
        names = _numbers(len(next(row for row in head if any(row))))
    else:
        names = list(header)
    table = from_rows(source, names, rows, decimal_comma=decimal_comma, numbered=header is None)
    return table if header is not None else _without_trailing_separator(table)


def _in_columns(header: Row | None, head: Sequence[Row]) -> bool:
    """Whether a header names each cell, and so few hold pairs that they are remarks."""
    if header is None or any(len(row) != len(header) for row in head if any(row)):
        return False
    return sum(any(map(pairs.holds_pairs, row)) for row in head) < len(head) / 2


def _without_trailing_separator(table: Table) -> Table:
    *others, last = range(len(table.names))
    if others and table.empty_cells(last).all():
        filled = ~table.empty_rows()
        if not any(table.empty_cells(column)[filled].any() for column in others):
            return replace(table, names=table.names[:-1], columns=table.columns[:-1])
    return table


def _numbers(count: int) -> list[str]:
    return [str(number) for number in range(1, count + 1)]


def _words(row: Row) -> set[str]:
    return {cell for cell in row if cell and numeral(cell) is None and not pairs.holds_pairs(cell)}


def _values(row: Row) -> list[float]:
    return [numeral_value(text) for cell in row if cell and (text := numeral(cell))]


def _has_readings(row: Row) -> bool:
    return any(value < 0 for value in _values(row)) or any(map(pairs.holds_pairs, row))


def _has_measures(row: Row) -> bool:
    """Whether a row holds what no column is named by: a negative number, a fraction or a pair."""
    return _has_readings(row) or any(value % 1 > 0 for value in _values(row))


def _is_data(row: Row) -> bool:
    return _has_measures(row) or len(_values(row)) > len(_words(row))


def _names_by_number(row: Row, below: Sequence[Row], expected: Expected) -> bool:
    """Whether a row of whole numbers is a header, as where antennas are called 101, 102, 103."""
    values = _values(row)
    if _has_measures(row) or len(set(values)) < len(values):
        return False
    below = [other for other in below if len(other) == len(row) and any(other)]
    for column, name in enumerate(row):
        if below and _words([name]) and not _words([other[column] for other in below]):
            return True  # a word over numbers
    if _words(row) or len(values) < 2:
        return False
    if sum(map(expected, row)) > len(row) / 2:
        return True
    # An unnamed first column is the index that pandas saves.
    later = {value for other in below for value in _values(other[not row[0] :])}
    markers = {value for value in later if value >= 0}
    return len(markers) <= MOST_MARKERS and any(v < -10 for v in later) and markers != set(values)

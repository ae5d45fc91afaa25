"""The RSS values of a table: in a column for each antenna, one a row, or as pairs."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...errors import InputError
from ..tables.cells import fold
from ..tables.pairs import holds_pairs, split_pairs
from ..tables.table import HEADER_LINES, Table, check_size
from .antenna_columns import looks_like_rss

# Beside this many columns of dBm, pairs are remarks. Two such columns may be negative coordinates.
LEAST_RSS_COLUMNS = 3


@dataclass(frozen=True)
class Readings:
    """Values, and for each its row of the table and its index in `antennas`: arrays of one shape.

    A table with a column for each antenna gives matrices, and any other gives vectors.
    """

    antennas: list[str]
    values: NDArray[np.float64]
    rows: NDArray[np.intp]
    antenna: NDArray[np.intp]
    column_of: Callable[[int], int]  # the table's column that holds an antenna's values

    def as_matrix(self, scan_of_row: NDArray[np.intp]) -> NDArray[np.float64]:
        """One row a scan, with the mean in dB where a scan has several readings of an antenna."""
        if self.values.ndim == 2:
            return self.values
        rss = np.full((scan_of_row.max() + 1, len(self.antennas)), np.nan)
        means = pd.Series(self.values).groupby(self._cells(scan_of_row)).mean()
        rss.flat[means.index.to_numpy()] = means.to_numpy()
        return rss

    def unlisted(self, scan_of_row: NDArray[np.intp]) -> int:
        """How many cells of that matrix the table does not mention."""
        if self.values.ndim == 2:
            return 0
        size = (int(scan_of_row.max()) + 1) * len(self.antennas)
        return size - len(pd.unique(self._cells(scan_of_row)))

    def _cells(self, scan_of_row: NDArray[np.intp]) -> NDArray[np.intp]:
        return scan_of_row[self.rows] * len(self.antennas) + self.antenna


def antenna_key(name: str) -> str:
    """The form in which antennas are matched. A spreadsheet turns 0042 into 42."""
    name = fold(name)
    return name.lstrip("0") or "0" if name.isdigit() else name


def pairs_column(table: Table) -> int | None:
    """The column that lists ``id:dBm`` pairs, if there is one."""
    for column in range(table.own_width):
        if table.columns[column].dtype.kind == "O":
            cells = [cell for cell in table.columns[column][:HEADER_LINES] if cell.strip()]
            if sum(map(holds_pairs, cells)) > len(cells) / 2:
                rss = sum(looks_like_rss(table, other) for other in range(table.own_width))
                return column if rss < LEAST_RSS_COLUMNS else None
    return None


def from_columns(table: Table, columns: Sequence[int]) -> Readings:
    names = [table.names[column] for column in columns]
    key, count = Counter(map(antenna_key, names)).most_common(1)[0]
    if count > 1:
        name = next(name for name in names if antenna_key(name) == key)
        raise InputError(f"{table.source} has {count} columns named {name!r}")
    values = table.numbers(columns)
    rows, antenna = np.broadcast_arrays(*np.indices(values.shape, sparse=True))
    return Readings(names, values, rows, antenna, columns.__getitem__)


def from_rows(table: Table, antenna_column: int, rss_column: int) -> Readings:
    names, values = table.texts(antenna_column), table.numbers([rss_column])[:, 0]
    for row in np.flatnonzero((names == "") & np.isfinite(values)).tolist():
        raise table.cell_error(row, antenna_column, "names no antenna, yet the row has a reading")
    rows = np.flatnonzero(names != "")
    return _listed(table, names[rows], values[rows], rows, rss_column)


def from_pairs(table: Table, column: int) -> Readings:
    names: list[str] = []
    values: list[float] = []
    counts = []
    for row, cell in enumerate(table.texts(column)):
        if (pairs := split_pairs(cell)) is None:
            raise table.cell_error(row, column, "is no list of id:dBm pairs")
        names.extend(name for name, _ in pairs)
        values.extend(value for _, value in pairs)
        counts.append(len(pairs))
        check_size(table.source, cells=len(values))
    rows = np.repeat(np.arange(len(counts)), counts)
    return _listed(table, np.array(names, dtype=object), np.array(values), rows, column)


def _listed(
    table: Table,
    names: NDArray[np.object_],
    values: NDArray[np.float64],
    rows: NDArray[np.intp],
    column: int,
) -> Readings:
    if not len(rows):
        raise InputError(f"{table.source}: no row names an antenna")
    codes, spellings = pd.factorize(names)
    same, _ = pd.factorize(np.array(list(map(antenna_key, spellings)), dtype=object))
    antennas = spellings[np.unique(same, return_index=True)[1]].tolist()
    check_size(f"{table.source}, as one column an antenna,", columns=len(antennas))
    return Readings(antennas, values, rows, same[codes], lambda _: column)

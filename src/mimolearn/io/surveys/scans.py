"""One table's readings, positions and labels as arrays, checked against its rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...errors import InputError
from ..tables.cells import listing
from ..tables.table import Table, check_size
from . import readings
from .degrees import MAX_RADIUS_M, LocalPlane, named_axes
from .grouping import scans_of_rows
from .guessing import no_such_column
from .markers import HIGH_GAP_DB, MOST_HIGH_MARKERS, Census, Markers
from .survey import BY_FILE, Layout
from .times import read_times

RSS_RANGE_DB = (-300, 200)
MAX_COORDINATE_M = 1e12  # far past any map's, yet under fill values such as 1e20 and 3.4e38


def position_columns(table: Table, names: Sequence[str]) -> list[int]:
    """All position columns, or none."""
    found = table.find(names)
    if 0 < found.count(None) < len(names):
        raise no_such_column(table, [names[found.index(None)]])
    return [column for column in found if column is not None]


def long_columns(table: Table, layout: Layout) -> list[int]:
    """The columns of antenna and RSS, if this table has one reading a row."""
    return position_columns(table, layout.long or ())


class Scans:
    """One table on its way to a `Survey`, kept in step with its rows for messages.

    Attributes
    ----------
    readings : Readings
    positions : array, one row for each of the table's
    rows : DataFrame
        Each row's floor, building, track, id and time as text, and its time in `seconds`.
    scan_of_row : array
    notes : list
        Pairs of a place in the file and what is to be said of it.
    """

    def __init__(self, table: Table, layout: Layout, rss_columns: Sequence[int]) -> None:
        """`rss_columns` is empty for a table of pairs, or of one reading a row."""
        self.table, self.layout = table, layout
        self.notes = [(table.source, note) for note in table.notes]
        self.position_columns = position_columns(table, layout.position_names)
        long = long_columns(table, layout)
        pairs = None if rss_columns or long else readings.pairs_column(table)
        self._drop_empty_rows(len(rss_columns) + (pairs is not None))
        table = self.table
        table.require_rows()
        if table.numbered:
            titles = f"; the rows start at line {table.lines[0]}" if table.lines[0] > 1 else ""
            self.note(f"no header, so the columns are called 1, 2, 3...{titles}")
        self.positions = self._read_positions(rss_columns)
        self.rows = self._read_labels(windowed=bool(long) and layout.window is not None)
        self.scan_of_row = np.arange(len(table.lines))
        if long:
            self.readings = readings.from_rows(table, *long)
            self._gather()
        elif pairs is not None:
            self.readings = readings.from_pairs(table, pairs)
            self.note(f"{len(table.lines)} scans as id:dBm pairs")
        else:
            self.readings = readings.from_columns(table, rss_columns)
        cells = (int(self.scan_of_row.max()) + 1) * len(self.readings.antennas)
        check_size(f"{table.source}, as scans by antennas,", cells=cells)

    def note(self, text: str) -> None:
        self.notes.append((self.table.source, text))

    def _drop_empty_rows(self, rss_width: int) -> None:
        table = self.table
        filled = ~table.empty_rows()
        if filled.all():
            return
        empty = np.column_stack([table.empty_cells(c) for c in range(len(table.names))])
        # Among bare readings with blanks for "not heard", an empty row is a silent scan.
        # Dropping it would shift every later answer.
        unnamed = [column for column, name in enumerate(table.names) if not name]
        margin = empty[:, unnamed].all(axis=0).sum()  # a sheet's empty first columns
        bare = rss_width + margin == empty.shape[1]
        blanks = table.from_arrays or empty[filled].any() or readings.pairs_column(table) == 0
        if not (bare and blanks):
            self.table = table.select(filled)

    def _read_positions(self, rss_columns: Sequence[int]) -> NDArray[np.float64]:
        table, columns = self.table, self.position_columns
        if not columns:
            return np.full((len(table.lines), len(self.layout.position_names)), np.nan)
        self.table = table = table.with_settled_commas([*rss_columns, *columns])
        positions = table.numbers(columns)
        positions[~np.isfinite(positions).all(axis=1)] = np.nan
        for row, axis in np.argwhere(np.abs(positions) > MAX_COORDINATE_M):
            problem = "is too large for a position; empty it if it is unknown"
            raise table.cell_error(row, columns[axis], problem)
        return positions

    def _read_labels(self, *, windowed: bool) -> pd.DataFrame:
        table, layout = self.table, self.layout
        columns = {
            role: table.find([name])[0] if (name := getattr(layout, f"{role}_name")) else None
            for role in ("floor", "building", "track", "id", "time")
        }
        rows = pd.DataFrame("", index=range(len(table.lines)), columns=list(columns), dtype=object)
        for role, column in columns.items():
            if column is not None:
                read = table.labels if role in ("floor", "building") else table.texts
                rows[role] = pd.Series(read(column), dtype=object)
        if layout.track_name == BY_FILE:
            rows["track"] = table.source
            if columns["track"] is not None:
                self.note(
                    f"the whole file is one track; to take tracks from its column {BY_FILE}, "
                    "rename that"
                )
        elif columns["track"] is not None:
            for row in np.flatnonzero(rows["track"] == "").tolist():
                raise table.cell_error(row, columns["track"], "names no track; fill it in")
        elif layout.track_name:
            self.note(f"no column {layout.track_name}, so the whole file is one track")
        rows["seconds"] = np.nan
        if columns["time"] is not None:
            try:
                rows["seconds"], form = read_times(table, columns["time"])
            except InputError as error:
                if windowed or "time" not in layout.recognised:
                    raise
                self.note(f"times are kept as text only ({error})")
            else:
                if form not in ("s", "dates"):
                    self.note(f"times are taken to be in {form}")
        elif windowed:
            raise InputError(f"`window` needs the column of times in {table.source}, as `time`")
        return rows

    def _gather(self) -> None:
        antenna = np.full(len(self.rows), -1)
        antenna[self.readings.rows] = self.readings.antenna
        self.scan_of_row, rule = scans_of_rows(
            self.table.source, self.rows, self.positions, antenna, self.layout.window
        )
        self.note(f"{len(antenna)} readings make {self.scan_of_row.max() + 1} scans: {rule}")

    def census(self) -> Census:
        found = self.readings
        unlisted = found.unlisted(self.scan_of_row)
        return Census.of(self.table.source, found.values, found.antenna, unlisted)

    def blank(self, markers: Markers) -> None:
        """Turn whatever means "not heard" into NaN, and say what that was."""
        rss = self.readings.values
        unheard = ~np.isfinite(rss)
        kinds = [f"{unheard.sum()} empty, NaN or infinite cells"] if unheard.any() else []
        for value, why in sorted(markers.items()):
            marked = rss == value
            kinds.append(f"{marked.sum()} cells of {value:g} ({why})")
            unheard |= marked
        if kinds:
            self.note("taken as not heard: " + "; ".join(kinds))
        rss = np.where(unheard, np.nan, rss)
        self.readings = found = replace(self.readings, values=rss)
        wild = (rss < RSS_RANGE_DB[0]) | (rss > RSS_RANGE_DB[1])
        for row, antenna in zip(found.rows[wild], found.antenna[wild], strict=True):
            problem = "is no RSS in dB; if it means not heard, give it as `missing`"
            raise self.table.cell_error(row, found.column_of(antenna), problem)
        strays, usual = np.unique(rss[rss > 0]), rss[rss <= 0].max(initial=-np.inf)
        if 0 < len(strays) <= MOST_HIGH_MARKERS and HIGH_GAP_DB <= strays[0] - usual < np.inf:
            values = listing([f"{value:g}" for value in strays])
            self.note(f"kept as readings, though far too strong: {values} (`missing` drops them)")

    def forget_positions(self, rows: NDArray[np.bool_]) -> None:
        if rows.any():
            first = int(rows.argmax())
            point = ", ".join(f"{value:g}" for value in self.positions[first, :2])
            more = f", as are {rows.sum() - 1} more rows" if rows.sum() > 1 else ""
            where = self.table.where(first, self.position_columns[0])
            text = f"the position {point} is far from the survey, so it is left out as no fix{more}"
            self.notes.append((where, text))
            self.positions[rows] = np.nan

    def check_degrees(self) -> None:
        names = self.layout.position_names
        if named_axes(names) == ["lon", "lat"] and not (abs(self.positions) > 360).any():
            raise InputError("`latlon` takes the latitude first, then the longitude")
        for row, axis in np.argwhere(np.abs(self.positions) > [90, 360]):
            raise self.table.cell_error(
                row,
                self.position_columns[axis],
                f"is no {('latitude', 'longitude')[axis]} in degrees; "
                "`latlon` takes the latitude first, and metres go in `position`",
            )

    def project(self, plane: LocalPlane) -> None:
        """Turn degrees into metres on `plane`."""
        self.positions = plane.to_metres(self.positions)
        for row in np.flatnonzero(np.hypot(*self.positions.T) > MAX_RADIUS_M).tolist():
            raise InputError(
                f"{self.table.where(row, self.position_columns[0])}: the position is over "
                f"{MAX_RADIUS_M // 1000} km from the survey's middle; empty it if it is unknown, "
                "and give metres as `position`"
            )

    def by_scan(self) -> tuple[NDArray[np.float64], NDArray[np.float64], pd.DataFrame]:
        """RSS, positions and labels. A window has the mean position and time of its rows."""
        first = np.unique(self.scan_of_row, return_index=True)[1]
        rows = self.rows.iloc[first].reset_index(drop=True)
        points = pd.DataFrame(self.positions).groupby(self.scan_of_row)
        windowed = self.layout.window is not None
        positions = (points.mean() if windowed else points.first()).to_numpy()
        if windowed:
            rows["seconds"] = self.rows["seconds"].groupby(self.scan_of_row).mean()
        rows = rows.assign(file=self.table.source, row=np.arange(1, len(rows) + 1))
        return self.readings.as_matrix(self.scan_of_row), positions, rows

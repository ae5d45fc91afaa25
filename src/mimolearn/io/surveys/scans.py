"""One table's readings, positions and floors as numbers, checked against its rows."""

from collections.abc import Sequence

import numpy as np

from ...errors import InputError
from ..tables.cells import fold, listing
from ..tables.table import Table
from .degrees import MAX_RADIUS_M, LocalPlane, named_axes

RSS_RANGE_DB = (-300, 200)
MAX_COORDINATE_M = 1e12  # far past any map's, yet under fill values such as 1e20 and 3.4e38


def no_such_column(table: Table, names: Sequence[str]) -> InputError:
    return InputError(
        f"{table.source} has no column {' or '.join(map(repr, names))}; "
        f"it has {listing(table.names, limit=18)}"
    )


def position_columns(table: Table, names: Sequence[str]) -> list[int]:
    """All position columns, or none."""
    found = table.find(names)
    if 0 < found.count(None) < len(names):
        raise no_such_column(table, [names[found.index(None)]])
    return [column for column in found if column is not None]


class Scans:
    """One table's numbers on their way to a `Survey`, kept in step with its rows for messages."""

    def __init__(
        self,
        table: Table,
        antennas: Sequence[str],
        position_names: Sequence[str],
        floor: str | None,
    ) -> None:
        self.antennas, self.position_names = tuple(antennas), tuple(position_names)
        self.notes: list[str] = []
        self.position_columns = position_columns(table, position_names)
        found = table.find(antennas)
        self.present = np.array([column is not None for column in found])
        self.columns = [column for column in found if column is not None]
        if not self.columns:
            hint = ". Give both matrices one name, as in FILE:rss=MATRIX" if table.widths else ""
            raise InputError(
                f"{table.source} has none of the training file's RSS columns "
                f"({listing(antennas, limit=6)}); it has {listing(table.names)}{hint}"
            )
        self.table = table
        self._drop_empty_rows()
        self.table.require_rows()
        numbers = self.table.numbers(self.columns + self.position_columns)
        self.rss = numbers[:, : len(self.columns)]
        self.positions = np.full((len(numbers), len(position_names)), np.nan)
        if self.position_columns:
            placed = np.isfinite(numbers[:, len(self.columns) :]).all(axis=1)
            self.positions[placed] = numbers[placed, len(self.columns) :]
        for row, axis in np.argwhere(np.abs(self.positions) > MAX_COORDINATE_M):
            problem = "is too large for a position; empty it if it is unknown"
            raise self.table.cell_error(row, self.position_columns[axis], problem)
        self.floor_name = floor
        column = None if floor is None else table.find([floor])[0]
        self.floors = np.full(len(numbers), "") if column is None else self.table.labels(column)
        if absent := [name for name, column in zip(antennas, found, strict=True) if column is None]:
            self.note(f"{len(absent)} antennas have no column, so are not heard: {listing(absent)}")

    def note(self, text: str) -> None:
        self.notes.append(f"{self.table.source}: {text}")

    def _drop_empty_rows(self) -> None:
        if not self.table.empty_cells(0).any():
            return
        empty = np.column_stack([self.table.empty_cells(c) for c in range(len(self.table.names))])
        filled = np.asarray(~empty.all(axis=1))
        # Among bare readings with blanks for "not heard", an empty row is a silent scan.
        # Dropping it would shift every later answer.
        unnamed = [column for column, name in enumerate(self.table.names) if not name]
        margin = empty[:, unnamed].all(axis=0).sum()  # a sheet's empty first columns
        bare = len(self.columns) + margin == empty.shape[1]
        if not (bare and (self.table.from_arrays or empty[filled].any())):
            self.table = self.table.select(filled)

    def blank(self, markers: dict[float, str]) -> None:
        """Turn whatever means "not heard" into NaN, and say what that was."""
        unheard = ~np.isfinite(self.rss)
        kinds = [f"{unheard.sum()} empty, NaN or infinite cells"] if unheard.any() else []
        for value, why in sorted(markers.items()):
            marked = self.rss == value
            kinds.append(f"{marked.sum()} cells of {value:g} ({why})")
            unheard |= marked
        if kinds:
            self.note("taken as not heard: " + "; ".join(kinds))
        self.rss = np.where(unheard, np.nan, self.rss)
        for row, place in np.argwhere((self.rss < RSS_RANGE_DB[0]) | (self.rss > RSS_RANGE_DB[1])):
            problem = "is no RSS in dB; if it means not heard, give it as `missing`"
            raise self.table.cell_error(row, self.columns[place], problem)

    def spell_floors(self, known: Sequence[str] = ()) -> None:
        """Give each floor one spelling: the known one, or else its first here."""
        spellings = {fold(floor): floor for floor in known}
        self.floors = np.array([spellings.setdefault(fold(f), f) for f in self.floors.tolist()])

    def drop_unusable(self) -> None:
        placed = ~np.isnan(self.positions[:, 0])
        needs = "position"
        if self.floor_name is not None:
            placed &= self.floors != ""
            needs = "position or floor"
        usable = placed & ~np.isnan(self.rss).all(axis=1)
        if not usable.any():
            place = "a position" if self.floor_name is None else "a position with a floor"
            raise InputError(f"{self.table.source}: no row has both {place} and a reading")
        if not usable.all():
            self.note(
                f"{(~usable).sum()} of {len(usable)} training rows left out: "
                f"{(~placed).sum()} with no {needs}, {(placed & ~usable).sum()} hearing nothing"
            )
        self.table = self.table.select(usable)
        self.rss, self.positions = self.rss[usable], self.positions[usable]
        self.floors = self.floors[usable]

    def project(self, plane: LocalPlane | None) -> LocalPlane:
        """Turn degrees into metres on `plane`, or on a new one in the middle of these scans."""
        if named_axes(self.position_names) == ["lon", "lat"] and (abs(self.positions) <= 360).all():
            raise InputError("`latlon` takes the latitude first, then the longitude")
        for row, axis in np.argwhere(np.abs(self.positions) > [90, 360]):
            raise self.table.cell_error(
                row,
                self.position_columns[axis],
                f"is no {('latitude', 'longitude')[axis]} in degrees; "
                "`latlon` takes the latitude first, and metres go in `position`",
            )
        plane = plane or LocalPlane.around(self.positions)
        self.positions = plane.to_metres(self.positions)
        for row in np.flatnonzero(np.hypot(*self.positions.T) > MAX_RADIUS_M):
            raise InputError(
                f"{self.table.where(int(row))}: the position is over "
                f"{MAX_RADIUS_M // 1000} km from the survey's middle; empty it if it is unknown, "
                "and give metres as `position`"
            )
        return plane

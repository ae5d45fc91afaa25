"""From a pair of tables to RSS and positions that a localizer can use."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from mimolearn.io.antenna_columns import antenna_columns
from mimolearn.io.degrees import MAX_RADIUS_M, LocalPlane, look_like_degrees, named_axes
from mimolearn.io.markers import CUSTOMARY, find_markers
from mimolearn.io.tables import Table, fold, listing, read_table
from mimolearn.io.writing import PathLike

RSS_RANGE_DB = (-300, 200)


@dataclass(frozen=True)
class Survey:
    """The scans of one file, in its order.

    Attributes
    ----------
    rss : array, shape (n, M)
        In dB, with NaN for "not heard".
    positions : array, shape (n, 2), or None if the file has none
        In metres, with NaN for a row that has none.
    antennas, position_names : tuple of str
        The columns' names, as the training file spells them.
    plane : LocalPlane or None
        For a survey in degrees: `positions` are east and north on this plane.
    notes : tuple of str
        What the reader took as "not heard", ignored or left out.
    floors : array of str, shape (n,), or None if the file has none or none were asked for
        As the training file spells them, with "" for a row that has none.
    floor_name : str or None
    """

    rss: NDArray[np.float64]
    positions: NDArray[np.float64] | None
    antennas: tuple[str, ...]
    position_names: tuple[str, ...]
    plane: LocalPlane | None
    notes: tuple[str, ...]
    floors: NDArray[np.str_] | None = None
    floor_name: str | None = None


def read_surveys(
    train: PathLike,
    test: PathLike,
    *,
    position: Sequence[str] | None = None,
    latlon: Sequence[str] | None = None,
    floor: str | None = None,
    rss: str | Sequence[str] = (),
    missing: float | Collection[float] = (),
    keep: float | Collection[float] = (),
) -> tuple[Survey, Survey]:
    """Read a training and a test survey onto the same antennas and coordinates.

    Training rows that have no position or floor, or hear nothing, are left out. Every test row
    is kept.

    Parameters
    ----------
    train, test : path
        CSV or TSV files, which may be gzipped. `test` needs no positions.
    position, latlon : two column names
        Give one: x and y in metres, or latitude and longitude in degrees.
    floor : column name, optional
        Numbers or names, in any letter case. `test` need not have it.
    rss : glob or globs, optional
        The RSS columns. By default they are recognised, and doubt is an error.
    missing : numbers, optional
        Values that mean "not heard", besides those that are recognised.
    keep : numbers, optional
        Values that are readings although they look like markers.
    """
    if (position is None) == (latlon is None):
        raise ValueError("name the position columns with either --position X,Y or --latlon LAT,LON")
    given = position or latlon or ()
    names = [name.strip() for name in (given.split(",") if isinstance(given, str) else given)]
    if len(names) != 2 or not all(names) or fold(names[0]) == fold(names[1]):
        raise ValueError(f"a position needs two different column names, got {','.join(names)!r}")
    patterns = [rss] if isinstance(rss, str) else list(rss)
    missing, keep = (
        np.array(list(v) if isinstance(v, Collection) else [v], float).tolist()
        for v in (missing, keep)
    )
    if both := set(missing) & set(keep):
        raise ValueError(f"{both.pop():g} is given both as --missing and as --keep")

    wanted = set(map(fold, names))
    train_table = read_table(train, lambda name: fold(name) in wanted)
    position_columns = _position_columns(train_table, names)
    if not position_columns:
        raise _no_such_column(train_table, names)
    names = [train_table.names[column] for column in position_columns]
    not_rss = list(position_columns)
    if floor is not None:
        (floor_column,) = train_table.find([floor])
        if floor_column is None:
            raise _no_such_column(train_table, [floor])
        if floor_column in position_columns:
            raise ValueError(f"--floor {floor} is also a position column")
        floor = train_table.names[floor_column]
        not_rss.append(floor_column)
        wanted.add(fold(floor))
    markers = (set(CUSTOMARY) - set(keep)) | set(missing)
    columns = antenna_columns(train_table, position=not_rss, patterns=patterns, markers=markers)
    antennas = [train_table.names[column] for column in columns]
    known = wanted | set(map(fold, antennas))
    test_table = read_table(test, lambda name: fold(name) in known)

    training, testing = (_Scans(t, antennas, names, floor) for t in (train_table, test_table))
    spellings: dict[str, str] = {}
    for scans in (training, testing):
        scans.floors = np.array([spellings.setdefault(fold(f), f) for f in scans.floors.tolist()])
    ignored = [name for name in train_table.names if name and fold(name) not in known]
    training.note(f"{len(antennas)} RSS columns: {listing(antennas, limit=6)}")
    if ignored:
        training.note(f"columns not used: {listing(ignored)}")
    seen = set(map(fold, train_table.names))
    new = [name for name in test_table.names if name and fold(name) not in seen]
    if new:
        testing.note(f"columns not used, as the training file lacks them: {listing(new)}")

    suspected = [find_markers(s.rss, missing=missing, keep=keep) for s in (testing, training)]
    for scans, others in zip((training, testing), suspected, strict=True):
        scans.blank(find_markers(scans.rss, missing=missing, keep=keep, suspected=others))
    training.drop_unusable()

    plane = None
    if latlon is not None:
        plane = training.project(None)
        testing.project(plane)
    elif look_like_degrees(training.positions, names):
        raise ValueError(
            f"{train}: {names[0]} and {names[1]} look like degrees; give them as --latlon LAT,LON. "
            "If they are metres, name them x and y and move their origin into the surveyed area"
        )
    return training.survey(plane), testing.survey(plane)


def _no_such_column(table: Table, names: Sequence[str]) -> ValueError:
    return ValueError(
        f"{table.source} has no column {' or '.join(map(repr, names))}; "
        f"it has {listing(table.names, limit=18)}"
    )


def _position_columns(table: Table, names: Sequence[str]) -> list[int]:
    """Both position columns, or neither."""
    found = table.find(names)
    if found.count(None) == 1:
        raise _no_such_column(table, [names[found.index(None)]])
    return [column for column in found if column is not None]


class _Scans:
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
        self.position_columns = _position_columns(table, position_names)
        found = table.find(antennas)
        self.present = np.array([column is not None for column in found])
        self.columns = [column for column in found if column is not None]
        if not self.columns:
            raise ValueError(
                f"{table.source} has none of the training file's RSS columns "
                f"({listing(antennas, limit=6)}); it has {listing(table.names)}"
            )
        self.table = table
        self._drop_empty_rows()
        if not len(self.table.cells):
            raise ValueError(f"{table.source} has no rows under its header")
        numbers = self.table.numbers(self.columns + self.position_columns)
        self.rss = numbers[:, : len(self.columns)]
        self.positions = np.full((len(numbers), 2), np.nan)
        if self.position_columns:
            placed = np.isfinite(numbers[:, -2:]).all(axis=1)
            self.positions[placed] = numbers[placed, -2:]
        self.floor_name = floor
        column = None if floor is None else table.find([floor])[0]
        self.floors = np.full(len(numbers), "") if column is None else self.table.labels(column)
        if absent := [name for name, column in zip(antennas, found, strict=True) if column is None]:
            self.note(f"{len(absent)} antennas have no column, so are not heard: {listing(absent)}")

    def note(self, text: str) -> None:
        self.notes.append(f"{self.table.source}: {text}")

    def _select(self, rows: NDArray[np.bool_]) -> None:
        self.table = replace(self.table, cells=self.table.cells[rows], lines=self.table.lines[rows])

    def _drop_empty_rows(self) -> None:
        cells = self.table.cells
        filled = np.array([any(cell.strip(" \t-") for cell in row) for row in cells], dtype=bool)
        # Among bare readings with blanks for "not heard", an empty row is a silent scan.
        # Dropping it would shift every later answer.
        if len(self.columns) < cells.shape[1] or not {"", "-"} & set(cells[filled].flat):
            self._select(filled)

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
            problem = "is no RSS in dB; if it means not heard, give it as --missing"
            raise self.table.cell_error(row, self.columns[place], problem)

    def drop_unusable(self) -> None:
        placed = ~np.isnan(self.positions[:, 0])
        needs = "position"
        if self.floor_name is not None:
            placed &= self.floors != ""
            needs = "position or floor"
        usable = placed & ~np.isnan(self.rss).all(axis=1)
        if not usable.any():
            place = "a position" if self.floor_name is None else "a position with a floor"
            raise ValueError(f"{self.table.source}: no row has both {place} and a reading")
        if not usable.all():
            self.note(
                f"{(~usable).sum()} of {len(usable)} training rows left out: "
                f"{(~placed).sum()} with no {needs}, {(placed & ~usable).sum()} hearing nothing"
            )
        self._select(usable)
        self.rss, self.positions = self.rss[usable], self.positions[usable]
        self.floors = self.floors[usable]

    def project(self, plane: LocalPlane | None) -> LocalPlane:
        """Turn degrees into metres on `plane`, or on a new one in the middle of these scans."""
        if named_axes(self.position_names) == ["lon", "lat"] and (abs(self.positions) <= 360).all():
            raise ValueError("--latlon takes the latitude first, then the longitude")
        for row, axis in np.argwhere(np.abs(self.positions) > [90, 360]):
            raise self.table.cell_error(
                row,
                self.position_columns[axis],
                f"is no {('latitude', 'longitude')[axis]} in degrees; "
                "--latlon takes the latitude first, and metres go in --position",
            )
        plane = plane or LocalPlane.around(self.positions)
        self.positions = plane.to_metres(self.positions)
        for row in np.flatnonzero(np.hypot(*self.positions.T) > MAX_RADIUS_M):
            raise ValueError(
                f"{self.table.source}, line {self.table.lines[row]}: the position is over "
                f"{MAX_RADIUS_M // 1000} km from the survey's middle; empty it if it is unknown, "
                "and give metres as --position"
            )
        return plane

    def survey(self, plane: LocalPlane | None) -> Survey:
        rss = np.full((len(self.rss), len(self.antennas)), np.nan)
        rss[:, self.present] = self.rss
        positions = None if np.isnan(self.positions).all() else self.positions
        floors = self.floors if (self.floors != "").any() else None
        names, notes = self.position_names, tuple(self.notes)
        return Survey(rss, positions, self.antennas, names, plane, notes, floors, self.floor_name)

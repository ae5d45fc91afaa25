"""A survey as arrays, and the layout of the files that it came from."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .degrees import LocalPlane

BY_FILE = "file"  # as `track`: each file is one


@dataclass(frozen=True)
class Layout:
    """What the training files settle about how test files are read.

    The name of a column is None while it is undecided, and "" where the user wants none.
    """

    antennas: tuple[str, ...]
    position_names: tuple[str, ...]
    plane: LocalPlane | None = None
    floor_name: str | None = None
    floors: tuple[str, ...] = ()
    unused_columns: tuple[str, ...] = ()
    widths: dict[str, int] = field(default_factory=dict)  # of tables and matrices with no names
    missing: tuple[float, ...] = ()
    keep: tuple[float, ...] = ()
    markers: tuple[float, ...] = ()  # those that the survey uses
    building_name: str | None = None
    buildings: tuple[str, ...] = ()
    time_name: str | None = None
    track_name: str | None = None
    id_name: str | None = None
    recognised: tuple[str, ...] = ()  # the arguments, such as "time", that the user left to us
    long: tuple[str, ...] | None = None  # the columns of antenna and RSS, with one reading a row
    window: float | None = None
    bounds: tuple[tuple[float, float], ...] = ()  # two corners, in the files' own coordinates
    typical_rss: float | None = None  # the median of the distinct training readings
    digest: str = ""  # of the training rows

    def level(self, building: str, floor: str) -> str:
        """One label for a floor of a building, since floor 2 of one is not floor 2 of the next."""
        if self.building_name and self.floor_name:
            return f"{building} / {floor}" if building and floor else ""
        return building or floor

    def parts_of_levels(self) -> dict[str, tuple[str, str]]:
        """The building and the floor of each label that `level` can give."""
        pairs = [(b, f) for b in ("", *self.buildings) for f in ("", *self.floors)]
        return {self.level(*pair): pair for pair in pairs} | {"": ("", "")}


@dataclass(frozen=True)
class Survey:
    """The scans of one or more files, in their order.

    Attributes
    ----------
    rss : array of shape (n, M)
        In dB, with NaN for "not heard".
    positions : array of shape (n, 2) or (n, 3), or None if the files have none
        In metres, with NaN for a row that has none.
    antennas, position_names : tuple of str
        The columns' names, as the training file spells them.
    plane : LocalPlane or None
        For a survey in degrees: `positions` are east and north on this plane.
    notes : tuple of str
        What the reader decided, took as "not heard", ignored or left out.
    floors, buildings : array of str, shape (n,), or None
        As the training file spells them, with "" for a row that has none.
    levels : array of str, shape (n,), or None
        Building and floor as one label, for a localizer's `floor`.
    times : array of shape (n,), or None
        In seconds.
    tracks : array of int, shape (n,), or None unless `track` was given
        Numbered from 0 as they appear.
    labels : DataFrame
        What tells the rows apart, as it is written: `row` from 1 in each `file`, `id`, `time`
        and `track`, with "" for none.
    floor_name : str or None
    layout : Layout
        What `read_test` needs to read another file in the same way.
    """

    rss: NDArray[np.float64]
    positions: NDArray[np.float64] | None
    floors: NDArray[np.str_] | None
    buildings: NDArray[np.str_] | None
    times: NDArray[np.float64] | None
    tracks: NDArray[np.intp] | None
    labels: pd.DataFrame
    notes: tuple[str, ...]
    layout: Layout

    def take(self, rows: NDArray[np.bool_]) -> "Survey":
        """The survey of these rows alone."""
        fields = vars(self).items()
        arrays: dict[str, Any] = {name: a[rows] for name, a in fields if isinstance(a, np.ndarray)}
        return replace(self, **arrays, labels=self.labels[rows].reset_index(drop=True))

    def hears(self, antennas: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Which rows have a reading at one of these antennas."""
        return np.asarray(~np.isnan(self.rss[:, antennas]).all(axis=1))

    @property
    def levels(self) -> NDArray[np.str_] | None:
        if self.floors is None and self.buildings is None:
            return None
        blank = np.full(len(self.rss), "")
        parts = [blank if each is None else each for each in (self.buildings, self.floors)]
        return np.array(list(map(self.layout.level, *parts)), dtype=str)

    @property
    def walks(self) -> NDArray[np.intp]:
        """What is followed through time: the tracks or, where none are given, the files."""
        return pd.factorize(self.labels["file"])[0] if self.tracks is None else self.tracks

    @property
    def antennas(self) -> tuple[str, ...]:
        return self.layout.antennas

    @property
    def heard_antennas(self) -> NDArray[np.bool_]:
        """Which antennas have a reading in some row."""
        return np.asarray(~np.isnan(self.rss).all(axis=0))

    @property
    def position_names(self) -> tuple[str, ...]:
        return self.layout.position_names

    @property
    def plane(self) -> LocalPlane | None:
        return self.layout.plane

    @property
    def floor_name(self) -> str | None:
        return self.layout.floor_name or None

"""From a pair of tables to RSS and positions that a localizer can use."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from ...errors import InputError
from ..tables.cells import fold, listing
from ..tables.files import read_table
from ..writing import PathLike
from .antenna_columns import antenna_columns
from .degrees import LocalPlane, look_like_degrees
from .markers import CUSTOMARY, find_markers
from .scans import Scans, no_such_column, position_columns

Names = str | Sequence[str]  # in one string, commas separate them
Numbers = float | Collection[float]


@dataclass(frozen=True)
class Layout:
    """What a training file settles about how test files are read."""

    antennas: tuple[str, ...]
    position_names: tuple[str, ...]
    plane: LocalPlane | None = None
    floor_name: str | None = None
    floors: tuple[str, ...] = ()
    unused_columns: tuple[str, ...] = ()
    widths: dict[str, int] = field(default_factory=dict)  # of matrices without column names
    missing: tuple[float, ...] = ()
    keep: tuple[float, ...] = ()
    markers: tuple[float, ...] = ()  # those that the training file uses


@dataclass(frozen=True)
class Survey:
    """The scans of one file, in its order.

    Attributes
    ----------
    rss : array, shape (n, M)
        In dB, with NaN for "not heard".
    positions : array, shape (n, 2) or (n, 3), or None if the file has none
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
    layout : Layout
        What `read_test` needs to read another file in the same way.
    """

    rss: NDArray[np.float64]
    positions: NDArray[np.float64] | None
    floors: NDArray[np.str_] | None
    notes: tuple[str, ...]
    layout: Layout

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
        return self.layout.floor_name


def read_surveys(
    train: PathLike,
    test: PathLike | None,
    *,
    position: Names | None = None,
    latlon: Names | None = None,
    floor: str | None = None,
    rss: str | Sequence[str] = (),
    missing: Numbers = (),
    keep: Numbers = (),
    metres: bool = False,
) -> tuple[Survey, Survey | None]:
    """Read a training and a test survey onto the same antennas and coordinates.

    Training rows that have no position or floor, or hear nothing, are left out. Every test row
    is kept.

    Parameters
    ----------
    train, test : path
        CSV, TSV, xlsx, Parquet or .mat files; ``FILE:PART`` picks a sheet or variables. `test`
        needs no positions, and may be None.
    position, latlon : column names
        Give one: x, y and perhaps z in metres, or latitude and longitude in degrees.
    floor : column name, optional
        Numbers or names, in any letter case. `test` need not have it.
    rss : glob or globs, optional
        The RSS columns. By default they are recognised, and doubt is an error.
    missing : numbers, optional
        Values that mean "not heard", besides those that are recognised.
    keep : numbers, optional
        Values that are readings although they look like markers.
    metres : bool
        `position` is in metres even if it looks like degrees.
    """
    names = position_names(position, latlon)
    missing, keep = _marker_options(missing, keep)
    patterns = [rss] if isinstance(rss, str) else list(rss)
    training, layout = _training_scans(train, names, floor, patterns, missing, keep)
    testing = None if test is None else _test_scans(test, layout)

    suspected = {} if testing is None else find_markers(testing.rss, missing=missing, keep=keep)
    training.blank(find_markers(training.rss, missing=missing, keep=keep, suspected=suspected))
    training.drop_unusable()
    if latlon is not None:
        layout = replace(layout, plane=training.project(None))
    elif not metres:
        refuse_degrees(train, training.positions, layout.position_names)
    return _survey(training, layout), None if testing is None else _test_survey(testing, layout)


def read_test(
    test: PathLike, layout: Layout, *, missing: Numbers = (), keep: Numbers = ()
) -> Survey:
    """Read a test survey as `read_surveys` would, given the training survey's `layout`.

    `missing` and `keep` add to those of the layout, and overrule them.
    """
    missing, keep = _marker_options(missing, keep)
    layout = replace(
        layout,
        missing=(*missing, *set(layout.missing).difference(keep)),
        keep=(*keep, *set(layout.keep).difference(missing)),
    )
    return _test_survey(_test_scans(test, layout), layout)


def position_names(position: Names | None, latlon: Names | None) -> tuple[str, ...]:
    """The column names in whichever of the two arguments is given."""
    if (position is None) == (latlon is None):
        raise InputError("name the position columns with either `position` X,Y or `latlon` LAT,LON")
    given = position or latlon or ()
    names = tuple(name.strip() for name in (given.split(",") if isinstance(given, str) else given))
    counts = (2, 3) if latlon is None else (2,)
    if len(names) not in counts or not all(names) or len(set(map(fold, names))) < len(names):
        raise InputError(
            "a position needs two different column names, or three in metres, "
            f"got {','.join(names)!r}"
        )
    return names


def refuse_degrees(source: PathLike, positions: NDArray[np.float64], names: Sequence[str]) -> None:
    """Stop where errors in degrees would be reported as metres."""
    if look_like_degrees(positions[~np.isnan(positions[:, 0]), :2], names[:2]):
        raise InputError(
            f"{source}: {names[0]} and {names[1]} look like degrees; train with `latlon` LAT,LON, "
            "or add `metres` if they are metres"
        )


def _marker_options(missing: Numbers, keep: Numbers) -> tuple[tuple[float, ...], tuple[float, ...]]:
    missing, keep = (
        np.array(list(v) if isinstance(v, Collection) else [v], float) for v in (missing, keep)
    )
    if both := set(missing) & set(keep):
        raise InputError(f"{both.pop():g} is given both as `missing` and as `keep`")
    return tuple(missing[np.isfinite(missing)].tolist()), tuple(keep[np.isfinite(keep)].tolist())


def _training_scans(
    path: PathLike,
    names: Sequence[str],
    floor: str | None,
    patterns: Sequence[str],
    missing: tuple[float, ...],
    keep: tuple[float, ...],
) -> tuple[Scans, Layout]:
    wanted = set(map(fold, names))
    table = read_table(path, lambda name: fold(name) in wanted)
    not_rss = position_columns(table, names)
    if not not_rss:
        raise no_such_column(table, names)
    names = tuple(table.names[column] for column in not_rss)
    if floor is not None:
        (floor_column,) = table.find([floor])
        if floor_column is None:
            raise no_such_column(table, [floor])
        if floor_column in not_rss:
            raise InputError(f"`floor` {floor} is also a position column")
        floor = table.names[floor_column]
        not_rss.append(floor_column)
    markers = (set(CUSTOMARY) - set(keep)) | set(missing)
    columns = antenna_columns(table, taken=not_rss, patterns=patterns, markers=markers)
    antennas = tuple(table.names[column] for column in columns)
    used = {*columns, *not_rss}
    unused = tuple(name for column, name in enumerate(table.names) if name and column not in used)

    scans = Scans(table, antennas, names, floor)
    scans.spell_floors()
    scans.note(f"{len(antennas)} RSS columns: {listing(antennas, limit=6)}")
    if unused:
        scans.note(f"columns not used: {listing(unused)}")
    return scans, Layout(
        antennas,
        names,
        floor_name=floor,
        floors=tuple(np.unique(scans.floors).tolist()),
        unused_columns=unused,
        widths=table.widths,
        missing=missing,
        keep=keep,
        markers=tuple(find_markers(scans.rss, missing=missing, keep=keep)),
    )


def _test_scans(path: PathLike, layout: Layout) -> Scans:
    names = (*layout.antennas, *layout.position_names, layout.floor_name)
    known = {fold(name) for name in names if name}
    table = read_table(path, lambda name: fold(name) in known)
    antennas = set(map(fold, layout.antennas))
    for name, width in table.widths.items():
        if f"{name}1" in antennas and layout.widths.get(name, width) != width:
            raise InputError(
                f"{table.source}: {name} has {width} columns, and {layout.widths[name]} in "
                "training; without names, its antennas cannot be matched"
            )
    scans = Scans(table, layout.antennas, layout.position_names, layout.floor_name)
    scans.spell_floors(layout.floors)
    seen = known | set(map(fold, layout.unused_columns))
    if new := [name for name in table.names if name and fold(name) not in seen]:
        scans.note(f"columns not used, as the training file lacks them: {listing(new)}")
    return scans


def _test_survey(scans: Scans, layout: Layout) -> Survey:
    scans.blank(
        find_markers(scans.rss, missing=layout.missing, keep=layout.keep, suspected=layout.markers)
    )
    if layout.plane is not None:
        scans.project(layout.plane)
    return _survey(scans, layout)


def _survey(scans: Scans, layout: Layout) -> Survey:
    rss = np.full((len(scans.rss), len(layout.antennas)), np.nan)
    rss[:, scans.present] = scans.rss
    positions = None if np.isnan(scans.positions).all() else scans.positions
    floors = scans.floors if (scans.floors != "").any() else None
    return Survey(rss, positions, floors, tuple(scans.notes), layout)

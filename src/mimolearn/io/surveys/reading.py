"""From training and test files to RSS and positions that a localizer can use."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ...errors import InputError
from ..tables.cells import fold
from . import agreement, matching
from .degrees import LocalPlane, look_like_degrees
from .guessing import Columns, Names, guess_layout, with_columns
from .markers import find_markers
from .scans import Scans
from .sources import Paths, as_list, name_of, open_tables
from .survey import Layout, Survey

Numbers = float | Collection[float]


def read_surveys(
    train: Paths,
    test: Paths = None,
    *,
    position: Names | None = None,
    latlon: Names | None = None,
    floor: str | None = None,
    building: str | None = None,
    rss: str | Sequence[str] = (),
    missing: Numbers = (),
    keep: Numbers = (),
    metres: bool = False,
    train_positions: Paths = None,
    test_positions: Paths = None,
    long: Names | None = None,
    window: float | None = None,
    time: str | None = None,
    track: str | None = None,
    id: str | None = None,
    guess_floors: bool = True,
) -> tuple[Survey, Survey | None]:
    """Read a training and a test survey onto the same antennas and coordinates.

    Training rows that have no position or floor, or hear nothing, are left out. Every test row
    is kept. A file with no header has the columns "1", "2", "3"; the name "none" means no column.

    Parameters
    ----------
    train, test : path, or list of paths
        Text, xlsx, Parquet or .mat files; ``FILE:PART`` picks a sheet or variables. `test` needs
        no positions. If it is None, a .mat file with a `database` struct gives its own.
    position, latlon : column names, optional
        x, y and perhaps z in metres, or latitude and longitude in degrees. By default they are
        known by their names.
    floor, building : column name, optional
        Numbers or names, in any letter case. `test` need not have them.
    rss : glob or globs, optional
        The antennas. By default they are recognised, and doubt is an error.
    missing : numbers, optional
        Values that mean "not heard", besides those that are recognised.
    keep : numbers, optional
        Values that are readings although they look like markers.
    metres : bool
        The positions are in metres even if they look like degrees.
    train_positions, test_positions : path, or one path for each file, optional
        Positions in files of their own, row by row. x and y are the first two columns.
    long : two column names, optional
        The antenna and its RSS, in a table of one reading a row.
    window : float, optional
        With `long`, the seconds over which readings are averaged into a scan.
    time, id : column name, optional
        Seconds or dates, and each scan's name. By default they are known by their names.
    track : column name or "file", optional
        Each scan's walk, device or day.
    guess_floors : bool
        Whether a `database` struct's floors and buildings are used without being named.

    Examples
    --------
    >>> from mimolearn.io.surveys import read_surveys
    >>> from pathlib import Path
    >>> rows = [f"{x},{y},{-40 - 3 * x},{-40 - 3 * y}" for x in range(5) for y in range(5)]
    >>> _ = Path("hall.csv").write_text("\\n".join(["x,y,ap1,ap2", *rows]))
    >>> _ = Path("today.csv").write_text("ap1,ap2\\n-46,-49")
    >>> train, test = read_surveys("hall.csv", "today.csv")
    >>> train.rss.shape, test.rss.tolist()
    ((25, 2), [[-46.0, -49.0]])
    """
    given = Columns(position, latlon, floor, building, time, track, id, long, window)
    missing, keep = _marker_options(missing, keep)
    if not as_list(train):
        raise InputError("`train` names no file")
    tables, spare = open_tables(
        train, train_positions, given.expects, half="training", argument="train_positions"
    )
    headers = {fold(name) for table in tables if not table.numbered for name in table.names}
    test_tables, _ = open_tables(
        test,
        test_positions,
        lambda name: fold(name) in headers or given.expects(name),
        half="test",
        argument="test_positions",
    )
    test_tables = test_tables or spare

    layout, degrees, notes = guess_layout(tables, test_tables, given, floors=guess_floors)
    if degrees and metres and latlon is None:
        raise InputError("`metres` needs `position` X,Y, since these columns are named as degrees")
    layout = replace(layout, missing=missing, keep=keep)
    patterns = list(map(str, _one_or_more(rss)))
    files, layout = matching.scans_to_learn(tables, layout, patterns)
    test_files = [matching.scans_to_locate(table, layout) for table in test_tables]
    layout, more = _cleaned([*files, *test_files], layout)

    source = name_of([table.source for table in tables])
    points = np.vstack([scans.positions for scans in files])
    if len(points := points[~np.isnan(points[:, 0])]):
        corners = (points[:, :2].min(axis=0), points[:, :2].max(axis=0))
        layout = replace(layout, bounds=tuple((float(x), float(y)) for x, y in corners))
        if degrees:
            layout = replace(layout, plane=_projected([*files, *test_files], None, points))
        elif not metres:
            refuse_degrees(source, points, layout.position_names)

    training = _usable(matching.joined(files, layout), source)
    hashes = _hashes(training)
    layout = replace(
        layout,
        floors=_distinct(training.floors),
        buildings=_distinct(training.buildings),
        digest=agreement.digest(hashes),
    )
    training = replace(training, layout=layout, notes=(*notes, *more, *training.notes))
    if not test_files:
        return training, None
    testing = matching.joined(test_files, layout)
    return training, _noting_repeats(testing, int(np.isin(_hashes(testing), hashes).sum()))


def read_test(
    test: Paths,
    layout: Layout,
    *,
    missing: Numbers = (),
    keep: Numbers = (),
    test_positions: Paths = None,
    long: Names | None = None,
    window: float | None = None,
    time: str | None = None,
    track: str | None = None,
    id: str | None = None,
) -> Survey:
    """Read a test survey as `read_surveys` would, given the training survey's `layout`.

    `missing` and `keep` add to those of the layout. They and the other keywords overrule it.
    """
    given = Columns(time=time, track=track, id=id, long=long, window=window)
    missing, keep = _marker_options(missing, keep)
    layout = replace(
        layout,
        missing=(*missing, *set(layout.missing).difference(keep)),
        keep=(*keep, *set(layout.keep).difference(missing)),
    )
    if not as_list(test):
        raise InputError("`test` names no file")
    names = [*layout.position_names, *(layout.long or ()), layout.floor_name or ""]
    if not (layout.long or "" in layout.widths):  # otherwise no header holds them
        names += layout.antennas
    known = set(map(fold, names)) - {""}
    tables, _ = open_tables(
        test,
        test_positions,
        lambda name: fold(name) in known or given.expects(name),
        half="test",
        argument="test_positions",
    )
    layout, notes = with_columns(layout, tables, given)
    files = [matching.scans_to_locate(table, layout) for table in tables]
    notes += _cleaned(files, layout)[1]
    if layout.plane is not None:
        _projected(files, layout.plane, np.empty((0, 2)))
    testing = matching.joined(files, layout)
    testing = replace(testing, notes=(*notes, *testing.notes))
    hashes = _hashes(testing)
    return _noting_repeats(testing, len(hashes) * (agreement.digest(hashes) == layout.digest))


def refuse_degrees(source: object, positions: NDArray[np.float64], names: Sequence[str]) -> None:
    """Stop where errors in degrees would be reported as metres."""
    if look_like_degrees(positions[~np.isnan(positions[:, 0]), :2], names[:2]):
        raise InputError(
            f"{source}: {names[0]} and {names[1]} look like degrees; train with `latlon` LAT,LON, "
            "or add `metres` if they are metres"
        )


def _marker_options(missing: Numbers, keep: Numbers) -> tuple[tuple[float, ...], tuple[float, ...]]:
    missing, keep = _finite_numbers(missing, "missing"), _finite_numbers(keep, "keep")
    if both := set(missing) & set(keep):
        raise InputError(f"{both.pop():g} is given both as `missing` and as `keep`")
    return missing, keep


def _finite_numbers(given: Numbers, argument: str) -> tuple[float, ...]:
    try:
        values = np.array(_one_or_more(given), float)
    except (TypeError, ValueError):
        raise InputError(f"`{argument}` takes numbers, got {given!r}") from None
    return tuple(values[np.isfinite(values)].tolist())


def _one_or_more(given: object) -> list[object]:
    """A text is one value, and not its characters."""
    if isinstance(given, Iterable) and not isinstance(given, str):
        return list(given)
    return [] if given is None else [given]


def _cleaned(files: Sequence[Scans], layout: Layout) -> tuple[Layout, list[str]]:
    """Blank what is not heard and what has no fix, judging by all the files together."""
    counted = [scans.census() for scans in files]
    typical = [(each.source, agreement.typical_rss(each, layout.missing)) for each in counted]
    notes = agreement.check_units([*typical, ("the training file", layout.typical_rss)])
    found = find_markers(counted, missing=layout.missing, keep=layout.keep, known=layout.markers)
    lost = agreement.without_fix([scans.positions for scans in files], layout.bounds)
    for scans, markers, rows in zip(files, found, lost, strict=True):
        scans.blank(markers)
        scans.forget_positions(rows)
    every = tuple(sorted({value for markers in found for value in markers}))
    return replace(layout, markers=every, typical_rss=typical[0][1]), notes


def _projected(
    files: Sequence[Scans], plane: LocalPlane | None, points: NDArray[np.float64]
) -> LocalPlane:
    """Turn degrees into metres on `plane`, or on a new one in the middle of `points`."""
    for scans in files:
        scans.check_degrees()
    plane = plane or LocalPlane.around(points)
    for scans in files:
        scans.project(plane)
    return plane


def _usable(survey: Survey, source: str) -> Survey:
    """The rows that can be learned from."""
    layout, needs = survey.layout, "position"
    placed = np.zeros(len(survey.rss), dtype=bool)
    if survey.positions is not None:
        placed = ~np.isnan(survey.positions[:, 0])
    if layout.floor_name or layout.building_name:
        placed &= survey.levels is not None and survey.levels != ""
        needs = "position or floor"
    usable = placed & ~np.isnan(survey.rss).all(axis=1)
    if not usable.any():
        place = "a position" if needs == "position" else "a position with a floor"
        raise InputError(f"{source}: no row has both {place} and a reading")
    if usable.all():
        return survey
    note = (
        f"{source}: {(~usable).sum()} of {len(usable)} training rows left out: "
        f"{(~placed).sum()} with no {needs}, {(placed & ~usable).sum()} hearing nothing"
    )
    return replace(survey.take(usable), notes=(*survey.notes, note))


def _hashes(survey: Survey) -> NDArray[np.uint64]:
    """One for each row that has an error to score."""
    if survey.positions is None:
        return np.empty(0, np.uint64)
    scored = ~np.isnan(survey.positions[:, 0]) & ~np.isnan(survey.rss).all(axis=1)
    return agreement.row_hashes(survey.rss, survey.positions)[scored]


def _noting_repeats(testing: Survey, repeats: int) -> Survey:
    if not repeats:
        return testing
    note = (
        f"{repeats} of {len(testing.rss)} test rows are the same as training rows, so their errors "
        "are too small. To cross-validate a file, give it once"
    )
    return replace(testing, notes=(*testing.notes, note))


def _distinct(labels: NDArray[np.str_] | None) -> tuple[str, ...]:
    return () if labels is None else tuple(np.unique(labels).tolist())

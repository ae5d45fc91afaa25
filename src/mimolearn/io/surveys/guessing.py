"""The one step that decides what a survey's columns are, where the user has not said.

Each decision is a note that names the argument which overrules it.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from numbers import Real

import numpy as np

from ...errors import InputError
from ..tables.cells import fold, listing, words
from ..tables.matlab import DATABASE_LABELS
from ..tables.table import Table
from .antenna_columns import looks_like_rss
from .degrees import named_axes
from .sources import BESIDE
from .survey import BY_FILE, Layout
from .times import unix_unit

Names = str | Sequence[str]  # in one string, commas separate them

NONE = "none"  # as a column's name: do without one
MOST_LONG_COLUMNS = 40  # a wider table is not searched for signs of one reading a row

_AXIS = r"((pos|position|coord) )?({})( ?(pos|position|coord|m))?"
_X, _Y = (re.compile(_AXIS.format(each)) for each in ("x|e|east|easting", "y|n|north|northing"))
_TIME = re.compile(r"(unix )?(time ?stamp|date ?time|time|epoch|t)( (s|ms|us|ns|utc))?")
_SCAN_ID = re.compile(r"(scan|sample|fingerprint|measurement)( ?(id|no|number))?")
_ANTENNA = re.compile(
    r"(ap|wap|bssid|mac|sensor|beacon|antenna|gateway|anchor|cell|receiver|node|access point)"
    r"( ?(id|name|address|mac))?"
)
_RSS = re.compile(r"(rssi?|rsrp|signal|level|power|dbm)( (dbm|db|strength))?")


@dataclass(frozen=True)
class Columns:
    """What the user says of the columns. `read_surveys` describes each."""

    position: Names | None = None
    latlon: Names | None = None
    floor: str | None = None
    building: str | None = None
    time: str | None = None
    track: str | None = None
    id: str | None = None
    long: Names | None = None
    window: float | None = None

    def __post_init__(self) -> None:
        if self.position is not None and self.latlon is not None:
            raise InputError("name the position columns with either `position` or `latlon`")
        names, counts = self.axes, (2, 3) if self.latlon is None else (2,)
        if names is not None and not _distinct(names, counts):
            raise InputError(
                "a position needs two different column names, or three in metres, "
                f"got {','.join(names)!r}"
            )
        if self.long_names and not _distinct(self.long_names, (2,)):
            raise InputError("`long` takes two column names: the antenna's, then the RSS's")
        window: object = self.window
        if window is not None and not (isinstance(window, Real) and 0 < float(window) < np.inf):
            raise InputError(f"`window` must be a positive number of seconds, got {window!r}")

    @property
    def axes(self) -> tuple[str, ...] | None:
        return _split(self.latlon if self.position is None else self.position)

    @property
    def long_names(self) -> tuple[str, ...] | None:
        return () if self.long == NONE else _split(self.long)

    @property
    def roles(self) -> dict[str, str]:
        """The single columns that were named, by argument."""
        given = {role: getattr(self, role) for role in ("floor", "building", "time", "track", "id")}
        return {role: str(name) for role, name in given.items() if name is not None}

    def expects(self, name: str) -> bool:
        """Whether a header would hold this name."""
        named = [*(self.axes or ()), *(self.long_names or ()), *self.roles.values()]
        if fold(name) in set(map(fold, named)) - {NONE, BY_FILE}:
            return True
        return self.axes is None and bool(_axis(name) or named_axes([name])[0])


def no_such_column(table: Table, names: Sequence[str]) -> InputError:
    has = f"it has {listing(table.names, limit=18)}"
    if table.numbered and not table.beside:
        has = (
            f"it has no header, so its columns are called 1 to {len(table.names)}. Positions in a "
            "file of their own go in `train_positions` and `test_positions`"
        )
    return InputError(f"{table.source} has no column {' or '.join(map(repr, names))}; {has}")


def guess_layout(
    training: Sequence[Table], testing: Sequence[Table], given: Columns, *, floors: bool = True
) -> tuple[Layout, bool, list[str]]:
    """The columns other than antennas, whether positions are degrees, and the decisions made.

    Without `floors`, a floor or a building is used only if it is named.
    """
    first, notes = training[0], []
    names, degrees = given.axes, given.latlon is not None
    if names is None:
        names, degrees = _guess_axes(first)
        where = f" of {first.beside.source}" if first.beside else ""
        notes.append(
            f"positions: {', '.join(names)}{where}, in {'degrees' if degrees else 'metres'} "
            "(`position` or `latlon` overrules)"
        )
    names = tuple(_spelt(name, [first]) or name for name in names)
    for table in training:
        if absent := [n for n, c in zip(names, table.find(names), strict=True) if c is None]:
            raise no_such_column(table, absent)
    layout = Layout((), names)
    is_database = first.widths and tuple(first.names[-len(DATABASE_LABELS) :]) == DATABASE_LABELS
    for role in ("floor", "building"):
        is_open = floors and is_database and role not in given.roles
        if is_open and len(np.unique(first.labels(first.names.index(role)))) > 1:
            given = replace(given, **{role: role})  # type: ignore[arg-type]
            notes.append(f"{role}s: the struct's labels (`{role}` {NONE} overrules)")
    layout, more = with_columns(layout, [*training, *testing], given)
    for table in training:
        for name in filter(None, (layout.floor_name, layout.building_name)):
            if table.find([name]) == [None]:
                raise no_such_column(table, [name])
    return layout, degrees, notes + more


def with_columns(
    layout: Layout, tables: Sequence[Table], given: Columns
) -> tuple[Layout, list[str]]:
    """The layout with the columns that the user names, and any time and id that we recognise."""
    long = layout.long if given.long is None else given.long_names
    window = layout.window if given.window is None else given.window
    if long and given.long is not None and all(None in table.find(long) for table in tables):
        raise no_such_column(tables[0], [n for n in long if tables[0].find([n]) == [None]])
    if given.window is not None and not long:
        raise InputError("`window` gathers rows of one reading each, so it needs `long`")
    names: dict[str, str | None] = {}
    taken = {fold(name): "a position column" for name in layout.position_names}
    for role, name in [*given.roles.items(), *(("long", name) for name in long or ())]:
        # With `long`, a number always counts the columns of the readings' own file.
        spelt = name if role == "long" else _spelt(name, tables)
        if role == "track" and fold(name) == BY_FILE:
            spelt = BY_FILE
        elif spelt is None and fold(name) == NONE:
            spelt = ""
        elif spelt is None and role in ("floor", "building") and layout.antennas:
            spelt = name  # a test file need not have them
        elif spelt is None:
            raise no_such_column(tables[0], [name])
        if fold(spelt) in taken:
            raise InputError(f"`{role}` {spelt} is also {taken[fold(spelt)]}")
        if role in ("floor", "building", "long") and spelt:
            taken[fold(spelt)] = f"given as `{role}`"
        if role != "long":
            names[f"{role}_name"] = spelt
    recognised = set(layout.recognised) - set(given.roles)
    layout = replace(layout, long=long, window=window, **names)  # type: ignore[arg-type]

    notes = []
    for role, guess in (("time", _guess_time), ("id", _guess_id)):
        if getattr(layout, f"{role}_name") is None:
            found = [guess(table, bool(long)) for table in tables]
            if name := next((each for each in found if each and fold(each) not in taken), ""):
                layout = replace(layout, **{f"{role}_name": name})  # type: ignore[arg-type]
                recognised.add(role)
                notes.append(f"{role}s: column {name} (`{role}` overrules)")
    return replace(layout, recognised=tuple(sorted(recognised))), notes


def refuse_one_reading_a_row(table: Table, taken: Collection[int]) -> None:
    """Stop where a table that lists its antennas down a column would be read as one antenna."""
    if len(table.names) > MOST_LONG_COLUMNS:
        return
    free = [column for column in range(table.own_width) if column not in taken]
    rss = [column for column in free if looks_like_rss(table, column)]
    called = [column for column in rss if _RSS.fullmatch(_plain(table.names[column]))]
    if len(called or rss) != 1:
        return
    named, alternating = [], []
    for column in (column for column in free if column not in rss):
        cells = table.texts(column)
        if (distinct := len(set(cells))) < 2:
            continue
        if _ANTENNA.fullmatch(_plain(table.names[column])):
            named.append(column)
        # Antennas take turns from row to row, and a phone or a room does not.
        elif len(rss) == 1 and distinct <= len(cells) / 2 < (cells[1:] != cells[:-1]).sum():
            alternating.append(column)
    if antennas := named or alternating:
        antenna, value = table.names[antennas[0]], table.names[(called or rss)[0]]
        raise InputError(
            f"{table.source} seems to have one reading a row, with the antenna in column {antenna} "
            f"and its RSS in {value}. Give `long` {antenna},{value}, or `long` {NONE} if it has not"
        )


def _guess_axes(table: Table) -> tuple[tuple[str, ...], bool]:
    names = table.beside.names if table.beside else table.names
    metres = [[name for name in names if _axis(name) == axis] for axis in "xy"]
    axes = list(zip(names, named_axes(names), strict=True))
    angles = [[name for name, axis in axes if axis == each] for each in ("lat", "lon")]
    if all(len(each) == 1 for each in metres):
        return (metres[0][0], metres[1][0]), False
    if all(len(each) == 1 for each in angles):
        (latitude,), (longitude,) = angles
        values, _ = table.distinct_numbers(table.names.index(latitude))
        if len(values) and abs(np.median(values)) > 90:  # projected, as in UJIIndoorLoc
            return (longitude, latitude), False
        return (latitude, longitude), True
    if table.beside:
        first = [n for n in names if n and not (_guess_id(table, False) == n or _is_time(n))]
        if len(first) > 1:
            return tuple(first[:2]), False
    cause = str(no_such_column(table, ["x", "y"]))
    raise InputError(f"name the position columns with `position` X,Y or `latlon` LAT,LON: {cause}")


def _guess_time(table: Table, long: bool) -> str | None:
    names = [name for name in table.names if _is_time(name)]
    if table.numbered and long:
        numbers = [table.distinct_numbers(column) for column in range(table.own_width)]
        names += [
            name
            for name, (values, has_text) in zip(table.names, numbers, strict=False)
            if not has_text and unix_unit(values)
        ]
    return names[0] if len(names) == 1 else None


def _guess_id(table: Table, long: bool) -> str | None:
    # With one reading a row, a bare id may be the reading's or the antenna's.
    names = [name for name in table.names if fold(name) == "id" and not long]
    names = names or [name for name in table.names if _SCAN_ID.fullmatch(_plain(name))]
    return names[0] if len(names) == 1 else None


def _spelt(name: str, tables: Sequence[Table]) -> str | None:
    """A column's name as the first table to have it spells it.

    A number counts the columns of a positions file with no header, before the other file's.
    """
    alias = {"1": "x", "2": "y", "z": f"{BESIDE}3"}.get(fold(name), f"{BESIDE}{name}")
    for table in tables:
        if table.beside and table.beside.numbered and alias in table.beside.names:
            return alias
        if (column := table.find([name])[0]) is not None:
            return table.names[column]
    return None


def _plain(name: str) -> str:
    """A name's words, if it holds no number: t and x are columns of ours, t1 and x2 antennas."""
    return "" if re.search(r"\d", name) else " ".join(words(name))


def _is_time(name: str) -> bool:
    return bool(_TIME.fullmatch(_plain(name)))


def _axis(name: str) -> str:
    return "x" if _X.fullmatch(_plain(name)) else "y" if _Y.fullmatch(_plain(name)) else ""


def _split(names: Names | None) -> tuple[str, ...] | None:
    if names is None:
        return None
    return tuple(str(n).strip() for n in (names.split(",") if isinstance(names, str) else names))


def _distinct(names: Sequence[str], counts: Collection[int]) -> bool:
    return len(names) in counts and all(names) and len(set(map(fold, names))) == len(names)

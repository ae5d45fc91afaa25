"""Finding each table's antennas, and putting all tables onto the same ones."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...errors import InputError
from ..tables.cells import fold, listing
from ..tables.table import Table, check_size
from .antenna_columns import antenna_columns, fits
from .guessing import refuse_one_reading_a_row
from .markers import CUSTOMARY
from .readings import antenna_key, pairs_column
from .scans import Scans, long_columns
from .sources import name_of
from .survey import BY_FILE, Layout, Survey

_WHOLE_TABLE = ""  # in `Layout.widths`, the key of a table with no header


def scans_to_learn(
    tables: Sequence[Table], layout: Layout, patterns: Sequence[str]
) -> tuple[list[Scans], Layout]:
    """Each table's scans, and the layout with every antenna that any of them has."""
    markers = (set(CUSTOMARY) - set(layout.keep)) | set(layout.missing)
    files: list[Scans] = []
    antennas: dict[str, str] = {}  # by `antenna_key`, those that have a column
    listed: dict[str, str] = {}  # and those that are named in cells
    unused: dict[str, None] = {}
    for table in tables:
        columns: list[int] = []
        if not _lists_antennas(table, layout):
            if files:
                _check_widths(table, layout)
            widths = {_WHOLE_TABLE: table.own_width} if table.numbered else table.widths
            layout = replace(layout, widths=layout.widths | widths)
            taken = _columns_of(table, layout, guessed=False)
            if layout.long is None:
                refuse_one_reading_a_row(table, taken)
            taken.update(range(table.own_width, len(table.names)))
            columns = antenna_columns(table, taken=taken, patterns=patterns, markers=markers)
        files.append(scans := Scans(table, layout, columns))
        names = scans.readings.antennas
        if columns:
            scans.note(f"{len(names)} RSS columns: {listing(names, limit=6)}")
        elif patterns and not (layout.long and list(patterns) == [layout.long[1]]):
            names = [name for name in names if any(fits(name, each) for each in patterns)]
        for name in names:
            (antennas if columns else listed).setdefault(antenna_key(name), name)
        used = {*columns, *_columns_of(table, layout, guessed=True), pairs_column(table)}
        if spare := [name for c, name in enumerate(table.names) if name and c not in used]:
            scans.note(f"columns not used: {listing(spare)}")
            unused |= dict.fromkeys(spare)
    # Sorted, so that the order of the columns does not depend on which antenna spoke first.
    names = [*antennas.values(), *sorted(n for key, n in listed.items() if key not in antennas)]
    if not names:
        found = listing(files[0].readings.antennas)
        raise InputError(f"no antenna of {tables[0].source} fits `rss`; it has {found}")
    return files, replace(layout, antennas=tuple(names), unused_columns=tuple(unused))


def scans_to_locate(table: Table, layout: Layout) -> Scans:
    known = {antenna_key(name) for name in layout.antennas}
    columns: list[int] = []
    if not _lists_antennas(table, layout):
        if table.numbered and _WHOLE_TABLE in layout.widths:
            table = _as_bare_readings(table, layout)
        else:
            _check_widths(table, layout)
        own = table.names[: table.own_width]
        columns = [column for column, name in enumerate(own) if antenna_key(name) in known]
        if not columns and layout.long is None:
            refuse_one_reading_a_row(table, _columns_of(table, layout, guessed=False))
        if not columns:
            hint = ". Give both matrices one name, as in FILE:rss=MATRIX" if table.widths else ""
            raise InputError(
                f"{table.source} has none of the training file's RSS columns "
                f"({listing(layout.antennas, limit=6)}); it has {listing(table.names)}{hint}"
            )
    scans = Scans(table, layout, columns)
    present = {antenna_key(name): name for name in scans.readings.antennas}
    if not columns:
        if new := [name for key, name in present.items() if key not in known]:
            scans.note(f"{len(new)} antennas not used, as training lacks them: {listing(new, 6)}")
        return scans
    if absent := [name for name in layout.antennas if antenna_key(name) not in present]:
        scans.note(f"{len(absent)} antennas have no column, so are not heard: {listing(absent)}")
    used = {*columns, *_columns_of(table, layout, guessed=True)}
    seen = set(map(fold, layout.unused_columns))
    if new := [n for c, n in enumerate(table.names) if n and c not in used and fold(n) not in seen]:
        scans.note(f"columns not used, as the training file lacks them: {listing(new)}")
    return scans


def joined(files: Sequence[Scans], layout: Layout) -> Survey:
    """The scans of several tables as one survey, on the layout's antennas."""
    counts = [int(scans.scan_of_row.max()) + 1 for scans in files]
    whole = f"the survey of {name_of([scans.table.source for scans in files])}"
    check_size(whole, cells=sum(counts) * len(layout.antennas), columns=len(layout.antennas))
    place = {antenna_key(name): column for column, name in enumerate(layout.antennas)}
    rss = np.full((sum(counts), len(layout.antennas)), np.nan)
    positions, frames = [], []
    for scans, part in zip(files, np.split(rss, np.cumsum(counts)[:-1]), strict=True):
        values, points, frame = scans.by_scan()
        columns = np.array([place.get(antenna_key(n), -1) for n in scans.readings.antennas])
        part[:, columns[columns >= 0]] = values[:, columns >= 0]
        positions.append(points)
        frames.append(frame)
    rows, points = pd.concat(frames, ignore_index=True), np.vstack(positions)
    return Survey(
        rss,
        None if np.isnan(points).all() else points,
        _spelt(rows["floor"], layout.floors),
        _spelt(rows["building"], layout.buildings),
        rows["seconds"].to_numpy() if rows["seconds"].notna().all() else None,
        _tracks(rows),
        rows[["row", "id", "time", "track", "file"]],
        _notes(files),
        layout,
    )


def _notes(files: Sequence[Scans]) -> tuple[str, ...]:
    """What holds for several files is said once."""
    sources: dict[str, list[str]] = {}
    for scans in files:
        for where, text in scans.notes:
            sources.setdefault(text, []).append(where)
    return tuple(f"{name_of(names)}: {text}" for text, names in sources.items())


def _lists_antennas(table: Table, layout: Layout) -> bool:
    return bool(long_columns(table, layout)) or pairs_column(table) is not None


def _columns_of(table: Table, layout: Layout, *, guessed: bool) -> set[int]:
    """The columns that have a job other than an antenna's, with or without those we guessed."""
    names = [*layout.position_names, *(layout.long or ())]
    for role in ("floor", "building", "time", "track", "id"):
        name = getattr(layout, f"{role}_name")
        if name and name != BY_FILE and (guessed or role not in layout.recognised):
            names.append(name)
    return {column for column in table.find(names) if column is not None}


def _as_bare_readings(table: Table, layout: Layout) -> Table:
    """A table with no header that has the training table's RSS columns, with or without others."""
    if table.own_width != len(layout.antennas):
        _check_widths(table, layout)
        return table
    return replace(table, names=[*layout.antennas, *table.names[table.own_width :]])


def _check_widths(table: Table, layout: Layout) -> None:
    """Antennas without names match only between tables of one width."""
    if table.numbered != (_WHOLE_TABLE in layout.widths):
        which = "has no header, unlike" if table.numbered else "has a header, unlike"
        raise InputError(
            f"{table.source} {which} the training file, so their antennas cannot be matched"
        )
    antennas = set(map(fold, layout.antennas))
    for name, width in (
        {_WHOLE_TABLE: table.own_width} if table.numbered else table.widths
    ).items():
        is_rss = table.numbered or not antennas or f"{name}1" in antennas
        if is_rss and layout.widths.get(name, width) != width:
            raise InputError(
                f"{table.source}: {name or 'it'} has {width} columns, and {layout.widths[name]} in "
                "training; without names, its antennas cannot be matched"
            )


def _spelt(labels: pd.Series, known: Sequence[str]) -> NDArray[np.str_] | None:
    """Give each label one spelling: the known one, or else its first here."""
    spellings = {fold(label): label for label in known}
    codes, distinct = pd.factorize(labels)
    names = np.array([spellings.setdefault(fold(label), label) for label in distinct], dtype=str)
    return names[codes] if any(distinct) else None


def _tracks(rows: pd.DataFrame) -> NDArray[np.intp] | None:
    """One name is one track across files, unless its times overlap, as where each starts at 0."""
    if (rows["track"] == "").all():
        return None
    spans = rows.groupby(["track", "file"])["seconds"].agg(["min", "max"]).sort_values("min")
    overlaps = spans["min"] <= spans["max"].groupby("track").shift()
    apart = rows["track"].isin(["", *spans.index.get_level_values("track")[overlaps]])
    keys = [rows["track"], rows["file"].where(apart, "")]
    return rows.groupby(keys, sort=False).ngroup().to_numpy(np.intp)

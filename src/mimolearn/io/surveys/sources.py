"""From the files that a user names to tables, each with its positions beside it."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from ...errors import InputError
from ..damage import check_limit
from ..tables import table as limits
from ..tables.cells import fold, numeral
from ..tables.files import read_table, split_part
from ..tables.matlab import read_database
from ..tables.table import Expected, Table
from ..writing import PathLike

Paths = PathLike | Sequence[PathLike] | None

BESIDE = "positions:"  # leads the numbers of a positions file's columns, unlike the RSS file's


def as_list(paths: Paths) -> list[PathLike]:
    if paths is None:
        return []
    names: list[Any] = [paths]
    # A DataFrame would pass for the list of its columns' names.
    if (
        isinstance(paths, Iterable)
        and not isinstance(paths, str)
        and getattr(paths, "ndim", 1) == 1
    ):
        names = list(paths)
    for name in names:
        if not isinstance(name, str | os.PathLike):
            raise InputError(
                f"a survey is given by its file's path, got {type(name).__name__}; "
                "arrays and DataFrames go straight into a localizer's fit"
            )
    return names


def name_of(sources: Sequence[str]) -> str:
    """Several files, for a message."""
    return (
        " and ".join(sources) if len(sources) < 3 else f"{sources[0]} and {len(sources) - 1} more"
    )


def open_tables(
    paths: Paths, positions: Paths, expected: Expected, *, half: str, argument: str
) -> tuple[list[Table], list[Table]]:
    """One table for each path, and any test tables that come in the same files.

    `half` is "training" or "test", for a file that holds both. `argument` names `positions`.
    """
    paths, positions = as_list(paths), as_list(positions)
    if positions and len(positions) != len(paths):
        raise InputError(
            f"`{argument}` needs one file for each {half} file, in the same order: "
            f"got {len(positions)} for {len(paths)}"
        )
    tables, spare, cells = [], [], 0
    for number, name in enumerate(paths):
        path, part = split_part(name)
        halves = read_database(path, part) if path.suffix.lower() == ".mat" else {}
        if len(halves) > 1 and half == "training":
            spare.append(halves["test"])
        table = halves.get(half) or next(iter(halves.values()), None) or read_table(name, expected)
        if positions:
            # Numbers are no sign of a header there: 1,2 is a position.
            beside = read_table(positions[number], lambda n: not numeral(n) and expected(n))
            table = _side_by_side(table, _with_axes(beside))
        tables.append(table)
        cells += len(table.lines) * len(table.names)
        check_limit(f"the set of {half} files", cells, limits.MAX_CELLS, "cells")
    return tables, spare


def _with_axes(table: Table) -> Table:
    """A table of positions, in which the first two columns are x and y unless they have names."""
    if len(table.names) < 2:
        raise InputError(f"{table.source} has one column, and a position needs two")
    if not (table.numbered or sum(table.widths.values()) == len(table.names)):
        return table
    further = [f"{BESIDE}{number}" for number in range(3, len(table.names) + 1)]
    return replace(table, names=["x", "y", *further], numbered=True)


def _side_by_side(table: Table, beside: Table) -> Table:
    # An empty row may be a silent scan, or only there for the layout. The other file tells which.
    choices = product(*((each, each.select(~each.empty_rows())) for each in (table, beside)))
    pair = next((pair for pair in choices if len(pair[0].lines) == len(pair[1].lines)), None)
    if pair is None:
        raise InputError(
            f"{table.source} has {len(table.lines)} rows and {beside.source} has "
            f"{len(beside.lines)}; positions are matched to scans row by row"
        )
    table, beside = pair
    theirs = {fold(name): column for column, name in enumerate(beside.names) if name}
    own = []
    for column, name in enumerate(table.names):
        if (other := theirs.get(fold(name))) is None:
            own.append(column)
            continue
        # A column that both have, such as an id, shows whether the rows are in step.
        for row in np.flatnonzero(table.labels(column) != beside.labels(other)).tolist():
            problem = f"differs from {beside.where(row)}; positions are matched row by row"
            raise table.cell_error(row, column, problem)
    return replace(
        table,
        names=[table.names[column] for column in own] + beside.names,
        columns=[table.columns[column] for column in own] + beside.columns,
        decimal_comma=table.decimal_comma or beside.decimal_comma,
        beside=beside,
        notes=table.notes + beside.notes,
    )

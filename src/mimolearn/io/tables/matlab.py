"""Tables made from the vectors and matrices of MATLAB files."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...errors import InputError
from ..matlab import read_variables
from . import table as tables
from .cells import fold, listing
from .table import Expected, Table, check_size, from_columns

Variables = dict[str, NDArray[Any] | None]
Part = tuple[str, NDArray[Any]]  # what its columns are called, and a vector or matrix

_UNREADABLE = (
    "Objects, mixed cells and huge sparse matrices are not read: save a table T as "
    "table2struct(T,'ToScalar',true), and strings as cellstr(S)"
)
# The layout in which many indoor surveys are published: each half's RSS, and its labels.
_DATABASE = {"training": ("trainingMacs", "trainingLabels"), "test": ("testMacs", "testLabels")}
_HALVES = {"train": "training", "training": "training", "test": "test", "testing": "test"}
DATABASE_LABELS = ("x", "y", "z", "floor", "building")


def read_database(path: Path, choice: str | None) -> dict[str, Table]:
    """The tables of a `database` struct by half, or the one that `choice` names; else nothing."""
    if choice is not None and fold(choice) not in ("database", *_HALVES):
        return {}
    variables = read_variables(path, max_bytes=tables.MAX_CHARACTERS)
    halves = {}
    for half, names in _DATABASE.items():
        found = [_find(variables, name) for name in names]
        if any(len(each) != 1 for each in found) or _HALVES.get(fold(choice or ""), half) != half:
            continue
        rss, labels = (variables[each[0]] for each in found)
        source = f"{path}:{half}"
        if rss is None or labels is None or {rss.ndim, labels.ndim} != {2}:
            raise _unclear(path, variables, f"{' and '.join(names)} must be matrices")
        if len(rss) != len(labels) or not 2 <= labels.shape[1] <= len(DATABASE_LABELS):
            problem = (
                f"{names[1]} must hold {', '.join(DATABASE_LABELS)} for each row of {names[0]}"
            )
            raise _unclear(path, variables, problem)
        check_size(source, cells=rss.size + labels.size, columns=rss.shape[1])
        # Of three or four labels, nothing says whether the third is a height or a floor.
        known = DATABASE_LABELS if labels.shape[1] == len(DATABASE_LABELS) else ("x", "y")
        columns = [f"rss{number}" for number in range(1, rss.shape[1] + 1)] + list(known)
        columns += [f"label{number}" for number in range(len(known) + 1, labels.shape[1] + 1)]
        table = from_columns(source, columns, [*rss.T, *labels.T])
        halves[half] = replace(table, widths={"rss": rss.shape[1]})
    return halves


def read_matlab_table(path: Path, choice: str | None, expected: Expected) -> Table:
    """Put variables side by side: those in `choice`, or all if they plainly form one table.

    `choice` is a comma-separated list of ``VARIABLE`` or ``NAME=VARIABLE``; a struct stands for
    its fields. A matrix's columns are NAME1, NAME2 and so on, unless NAME is a variable that lists
    their names.
    """
    variables = {
        name: None if array is None else array.squeeze()
        for name, array in read_variables(path, max_bytes=tables.MAX_CHARACTERS).items()
    }
    source = f"{path}:{choice}" if choice else str(path)
    if choice is None:
        parts = _whole(path, variables, list(variables))
    else:
        parts = [part for item in choice.split(",") for part in _chosen(path, variables, item)]
    rows = _row_count(parts)
    # A matrix of one scan is a vector, and is known by the columns that are asked of it.
    if all(array.ndim < 2 for _, array in parts) and any(
        expected(f"{name}1") and expected(f"{name}2") for name, _ in parts
    ):
        rows = 1
    if rows is None:
        raise _unclear(path, variables, "the chosen variables differ in length")
    check_size(source, cells=sum(array.size for _, array in parts))
    check_size(source, columns=sum(array.size for _, array in parts) // rows)

    names: list[str] = []
    columns: list[NDArray[Any]] = []
    widths: dict[str, int] = {}
    for name, array in parts:
        matrix = array.T if array.ndim == 2 and len(array) != rows else array.reshape(rows, -1)
        width = matrix.shape[1]
        columns.extend(matrix.T)
        listed = [variables[full] for full in _find(variables, name)]
        if width == 1:
            names.append(name)
        elif len(listed) == 1 and listed[0] is not None and listed[0].dtype.kind == "U":
            if listed[0].shape != (width,):
                raise InputError(f"{source}: {name} has {listed[0].size} names for {width} columns")
            names.extend(listed[0].tolist())
        else:
            names.extend(f"{name}{number}" for number in range(1, width + 1))
            widths[fold(name)] = width
    inside = f".{fold(choice)}." if choice else "."
    unread = [name for name, a in variables.items() if a is None and inside in f".{fold(name)}"]
    notes = (f"variables not read: {listing(unread)}. {_UNREADABLE}",) if unread else ()
    return replace(from_columns(source, names, columns), widths=widths, notes=notes)


def _find(variables: Variables, name: str) -> list[str]:
    """The variables that a name may mean: a field needs no struct in front of it."""
    if name in variables:
        return [name]
    return [full for full in variables if f".{fold(full)}".endswith(f".{fold(name)}")]


def _chosen(path: Path, variables: Variables, item: str) -> list[Part]:
    name, _, wanted = (text.strip() for text in item.rpartition("="))
    fields = [full for full in variables if f".{fold(wanted)}." in f".{fold(full)}"]
    found = _find(variables, wanted)
    if fields and not found and not name:
        return _whole(path, variables, fields)
    if len(found) != 1:
        raise _unclear(path, variables, f"{len(found) or 'no'} arrays are called {wanted!r}")
    array = variables[found[0]]
    if array is None or array.ndim > 2 or array.dtype.kind == "c" or not array.size:
        raise _unclear(path, variables, f"{wanted} is no vector or matrix of real numbers or text")
    return [(name or found[0].rpartition(".")[2], array)]


def _whole(path: Path, variables: Variables, names: list[str]) -> list[Part]:
    """These variables less single values, such as a frequency, if they are plainly one table."""
    arrays = {name: a for name in names if (a := variables[name]) is not None and a.size}
    arrays = {name: array for name, array in arrays.items() if array.size > 1} or arrays
    parts = [(name.rpartition(".")[2], array) for name, array in arrays.items()]
    structs = {name.rpartition(".")[0] for name in arrays}
    # Two matrices of one shape, or two wider than positions, may be a training and a test set.
    shapes = [array.shape for array in arrays.values() if array.ndim == 2]
    rivals = len(set(shapes)) < len(shapes) or sum(min(shape) > 3 for shape in shapes) > 1
    plain = all(array.ndim <= 2 and array.dtype.kind != "c" for array in arrays.values())
    if len(structs) != 1 or rivals or not plain or _row_count(parts) is None:
        raise _unclear(path, variables, "cannot tell which variables make the survey")
    return parts


def _row_count(parts: list[Part]) -> int | None:
    """The length that all share. Scans run down a matrix, unless only across would fit."""
    if all(array.size == 1 for _, array in parts):
        return 1
    for rows in parts[0][1].shape:
        if all(rows in array.shape for _, array in parts):
            return int(rows)
    return None


def _unclear(path: Path, variables: Variables, problem: str) -> InputError:
    shapes = [
        f"{name} ({'x'.join(map(str, np.atleast_1d(array).shape if array.size else [0]))})"
        for name, array in variables.items()
        if array is not None
    ]
    message = (
        f"{path}: {problem}. It has {listing(shapes, limit=20) or 'no arrays'}. "
        f"Choose as in {path}:STRUCT or {path}:rss=MATRIX,position=MATRIX, "
        "whose columns are then rss1, rss2, ... and position1, position2, ..."
    )
    if unread := [name for name, array in variables.items() if array is None]:
        message += f" It also has {listing(unread)}. {_UNREADABLE}"
    return InputError(message)

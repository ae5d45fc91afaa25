"""Cells that list readings as ``id:dBm`` pairs, such as ``ap1:-60 ap7:-72``."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ...errors import InputError

COLUMN = "readings"  # the name of the column in which a row's pairs are gathered

# Brackets and quotes separate too, so that a JSON object or a Python dict is a list of pairs.
_BETWEEN = re.compile(r"[\s,;|{}\[\]\"']+")
_JOINT = re.compile(r"[\"']? ?([:=]) ?")
_VALUE = re.compile(r"([+-]?\d+(?:\.\d*)?)(?:dbm?)?", re.IGNORECASE)
_MAC_COLONS = 5


def split_pairs(cell: str) -> list[tuple[str, float]] | None:
    """A cell's ids and values, or None if it holds anything else."""
    pairs = []
    for item in _BETWEEN.split(_JOINT.sub(r"\1", cell.replace("\N{MINUS SIGN}", "-"))):
        if not item:
            continue
        name, _, text = item.rpartition("=" if "=" in item else ":")
        value = _VALUE.fullmatch(text)
        # A time of day and a bare MAC address also end in a colon and digits.
        if not (name and value and (text[0] == "-" or name.count(":") in (0, _MAC_COLONS))):
            return None
        pairs.append((name, float(value[1])))
    return pairs


def holds_pairs(cell: object) -> bool:
    """Whether a cell is plainly pairs. It takes a negative value, which 10:30 has not."""
    if not isinstance(cell, str) or not (":" in cell or "=" in cell):
        return False
    return any(value < 0 for _, value in split_pairs(cell) or ())


def plain_cells(row: Sequence[Any]) -> tuple[int, int]:
    """How many other cells come before a row's pairs, and how many after."""
    before = next(column for column, cell in enumerate(row) if holds_pairs(cell))
    while before and _is_reading(row[before - 1]):  # such as ap1:0, for "not heard"
        before -= 1
    return before, sum(split_pairs(str(cell)) is None for cell in row[before:])


def gathered(
    source: str, rows: Iterable[tuple[int, list[Any]]], before: int, after: int
) -> Iterator[tuple[int, list[Any]]]:
    """Rows of any number of pairs, as their other cells and then one cell of all the pairs.

    Where there is nothing but pairs, an empty line between two others is a scan that hears nothing.
    """
    silent: list[int] = []
    for line, row in rows:
        if not any(str(cell).strip() for cell in row):
            silent += [line] * (before + after == 0)
            continue
        yield from ((each, [""]) for each in silent)
        silent.clear()
        pairs: list[str] = []
        others: list[Any] = []
        for cell in row[before:]:
            (others if split_pairs(str(cell)) is None else pairs).append(cell)
        if len(others) > after:
            raise InputError(f"{source}, line {line}: {str(others[0])[:40]!r} is no id:dBm pair")
        if len(row) < before or len(others) < after or any(map(holds_pairs, row[:before])):
            raise InputError(
                f"{source}, line {line}: other lines have {before} cells before their id:dBm "
                f"pairs and {after} after"
            )
        yield line, [*row[:before], *others, " ".join(pairs).strip()]


def _is_reading(cell: object) -> bool:
    pairs = split_pairs(str(cell))
    return bool(pairs) and not re.fullmatch(r"\d\d?:\d\d(\.\d*)?", str(cell).strip())

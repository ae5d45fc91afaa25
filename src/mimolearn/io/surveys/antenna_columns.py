"""Telling a survey's RSS columns from its floors, phones and times."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase

import numpy as np

from ...errors import InputError
from ..tables.table import Table, fold, listing

_OTHER_WORD = re.compile(
    r"(floor|level|storey|building|room|space|scene|zone|user|phone|device|sample|scan|point|row"
    r"|time|timestamp|date|datetime|epoch|index|label|position|relativeposition|heading|speed"
    r"|orientation|height|altitude|lat|latitude|lon|lng|longitude|[enxyz]?coord|noise|note"
    r"|temp|temperature|channel|frequency|accuracy|gain|mean|average|total)(s|id|times)?|id|[txyz]"
)


def _matches(name: str, patterns: Sequence[str]) -> bool:
    """Whether a name is one of the patterns, or fits one as a glob."""
    return any(fold(name) == fold(p) or fnmatchcase(fold(name), fold(p)) for p in patterns)


def _family(name: str) -> str:
    """What the numbered names of one kind of column share: MAC1 and MAC27 give "mac#"."""
    return re.sub(r"\d+", "#", fold(name))


def _names_something_else(name: str) -> bool:
    if re.fullmatch(r"([0-9a-f]{2}[:-]?){6}", fold(name)):  # a hardware address
        return False
    words = re.findall(r"[a-z]+", fold(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)))
    return fold(name) in ("", "unnamed: 0") or any(map(_OTHER_WORD.fullmatch, words))


def _content(table: Table, column: int, markers: Collection[float]) -> str:
    """What a column holds: "rss" (negative dB), "numbers", "text" or "nothing"."""
    values, has_text = table.distinct_numbers(column)
    values = values[~np.isin(values, list(markers))]
    if not len(values):
        return "text" if has_text else "nothing"
    return "rss" if -200 < values[(len(values) - 1) // 2] < -10 else "numbers"


def antenna_columns(
    table: Table, *, position: Collection[int], patterns: Sequence[str], markers: Collection[float]
) -> list[int]:
    """The RSS columns: those that fit `patterns` or, with none, those that plainly hold RSS."""
    if not len(table.cells):
        raise InputError(f"{table.source} has no rows under its header")
    names = table.names
    others = [column for column in range(len(names)) if column not in position]
    for pattern in patterns:
        if not any(_matches(names[column], [pattern]) for column in others):
            raise InputError(
                f"no column of {table.source} fits --rss {pattern!r}; it has {listing(names)}"
            )
    candidates = [c for c in others if not patterns or _matches(names[c], patterns)]
    content = {column: _content(table, column, markers) for column in candidates}
    like_rss = [column for column in candidates if content[column] == "rss"]
    families = Counter(_family(names[column]) for column in like_rss)
    # Where most antennas are named alike, a column named otherwise needs explaining.
    main = {name for name, size in families.items() if size > max(1, len(like_rss) / 2)}
    exact = set(map(fold, patterns))
    wildcard_only = any(not pattern.strip("*") for pattern in patterns)

    chosen: list[int] = []
    unclear: list[int] = []
    for column in candidates:
        name, holds = names[column], content[column]
        other_name = _names_something_else(name)
        if fold(name) in exact:
            chosen.append(column)
        elif _family(name) in main:
            # Under names such as col1 to col9, only the values tell a floor from an antenna.
            values = table.distinct_numbers(column)[0] if holds == "numbers" else np.empty(0)
            doubt = not patterns and len(values) > 1 and values[0] >= 0
            (unclear if doubt else chosen).append(column)
        elif patterns:
            if holds == "rss":
                doubt = other_name and wildcard_only
            else:
                odd_one_out = bool(like_rss) and _family(name) not in families
                doubt = (other_name and holds != "nothing") or (holds == "numbers" and odd_one_out)
            (unclear if doubt else chosen).append(column)
        elif holds == "rss":
            doubt = other_name or (bool(main) and families[_family(name)] == 1)
            (unclear if doubt else chosen).append(column)
        elif holds == "numbers" and not other_name:
            unclear.append(column)
        elif holds == "nothing" and not other_name and not main:
            chosen.append(column)

    if unclear:
        clear = f"These look like RSS: {listing([names[c] for c in chosen])}. " if chosen else ""
        raise InputError(
            f"{table.source}: cannot tell whether these columns are RSS: "
            f"{listing([names[c] for c in unclear], limit=30)}. {clear}"
            "Pick the RSS columns with --rss, once for each name or glob"
        )
    if not chosen:
        first = [f"{names[c]}={cell}" for c in others for cell in table.cells[:1, c]]
        raise InputError(
            f"{table.source}: no column looks like RSS, which is plain numbers in dB such as -60; "
            f"the first row has {listing(first) or 'nothing else'}. Name the columns with --rss"
        )
    return chosen

"""Telling a survey's RSS columns from its floors, phones and times.

Three things are known of a column: what its values look like, whether its name is a word for
metadata, and whether it is numbered like the antennas (WAP001, WAP002, ...). Where they conflict,
we ask the user, since neither mistake would show: a floor taken for an antenna leaks the answer,
and a dropped antenna costs accuracy.
"""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase
from typing import Literal, NamedTuple

import numpy as np

from ...errors import InputError
from ..tables.cells import fold, listing, words
from ..tables.table import Table
from .markers import CUSTOMARY, SUSPECTS

# The median of an RSS column's distinct values lies between these, in dBm. No receiver hears
# anything weaker, and the upper bound keeps out basements' floor numbers and small offsets.
WEAKEST_RSS_DBM, STRONGEST_RSS_DBM = -200, -10

_METADATA_WORD = re.compile(
    r"(floor|level|storey|building|room|space|scene|zone|user|phone|device|sample|scan|point|row"
    r"|time|timestamp|date|datetime|epoch|index|label|position|relativeposition|heading|speed"
    r"|orientation|height|altitude|lat|latitude|lon|lng|longitude|[enxyz]?coord|noise|note"
    r"|temp|temperature|channel|frequency|accuracy|gain|mean|average|total)(s|id|times)?|id|[txyz]"
)
# As part of a longer name, these are as likely to say where an antenna stands.
_METADATA_NAME = re.compile(r"walk|track|trajectory|trace|path|route|session|run|day|fingerprint")
_MAC_ADDRESS = re.compile(r"([0-9a-f]{2}[:-]?){6}")
_INDEX_NAMES = ("", "unnamed: 0")  # what pandas calls an index that it saved or read back

Content = Literal["rss", "numbers", "text", "empty"]  # "empty" may be an antenna never heard
Verdict = Literal["antenna", "metadata", "unclear"]


class Column(NamedTuple):
    """The evidence about one column."""

    name: str
    series: str  # the name with its numbers blanked: MAC1 and MAC27 are both "mac#"
    content: Content
    metadata_name: bool
    like_a_counter: bool  # several values, none negative, as floors and ids have
    only_suspects: bool  # one value, such as 0, that may yet prove to mean "not heard"


def antenna_columns(
    table: Table, *, taken: Collection[int], patterns: Sequence[str], markers: Collection[float]
) -> list[int]:
    """The RSS columns: those that fit `patterns` or, with none, those that plainly hold RSS.

    `taken` are the columns of the position and the floor, and `markers` mean "not heard".
    """
    table.require_rows()
    free = {index: name for index, name in enumerate(table.names) if index not in taken}
    for pattern in patterns:
        if not any(fits(name, pattern) for name in free.values()):
            raise InputError(
                f"no column of {table.source} fits `rss` {pattern!r}; it has {listing(table.names)}"
            )
    columns = {
        index: _examine(table, index, markers)
        for index, name in free.items()
        if not patterns or any(fits(name, pattern) for pattern in patterns)
    }
    rss_series = Counter(column.series for column in columns.values() if column.content == "rss")
    main_series = _main_series(rss_series)
    found: dict[Verdict, list[int]] = {"antenna": [], "metadata": [], "unclear": []}
    for index, column in columns.items():
        if table.numbered and column.content in ("text", "numbers") and rss_series:
            found[_judge_nameless(column, patterns)].append(index)
        elif patterns:
            found[_judge_picked(column, rss_series, main_series, patterns)].append(index)
        else:
            found[_judge_unaided(column, rss_series, main_series)].append(index)

    if found["unclear"]:
        clear, unclear = ([free[index] for index in found[key]] for key in ("antenna", "unclear"))
        hint = f"These look like RSS: {listing(clear)}. " if clear else ""
        raise InputError(
            f"{table.source}: cannot tell whether these columns are RSS: "
            f"{listing(unclear, limit=30)}. {hint}"
            "Pick the RSS columns with `rss`, once for each name, glob or range such as 3-20"
        )
    if not found["antenna"]:
        first = [f"{name}={table.shown(0, index)}" for index, name in free.items()]
        raise InputError(
            f"{table.source}: no column looks like RSS, which is plain numbers in dB such as -60; "
            f"the first row has {listing(first) or 'nothing else'}. Name the columns with `rss`"
        )
    return found["antenna"]


def looks_like_rss(table: Table, index: int) -> bool:
    return _examine(table, index, CUSTOMARY).content == "rss"


def _judge_nameless(column: Column, patterns: Sequence[str]) -> Verdict:
    """The verdict on a column that is unlike dBm, in a table with no header to go by."""
    if any(fits(column.name, pattern) for pattern in patterns if pattern.strip("*")):
        return "antenna"
    if column.content == "text":
        return "metadata"
    return "antenna" if column.only_suspects else "unclear"


def _judge_unaided(column: Column, rss_series: Counter[str], main_series: str | None) -> Verdict:
    """The verdict when the user picked no columns."""
    if column.series == main_series:
        # Under names such as col1 to col9, only the values tell a floor from an antenna.
        return "unclear" if column.content == "numbers" and column.like_a_counter else "antenna"
    if column.content == "rss":
        # Noise levels and depths are negative too, so a lone name beside a series is suspect.
        lone_name = main_series is not None and rss_series[column.series] == 1
        return "unclear" if column.metadata_name or lone_name else "antenna"
    if column.metadata_name or column.content == "text":
        return "metadata"
    if column.content == "numbers":
        return "unclear"  # perhaps RSS in another unit
    # An empty column passes for an antenna never heard, unless the antennas are named otherwise.
    return "antenna" if main_series is None else "metadata"


def _judge_picked(
    column: Column, rss_series: Counter[str], main_series: str | None, patterns: Sequence[str]
) -> Verdict:
    """The verdict on a column that a pattern fits: an antenna, unless a glob caught too much."""
    named_in_full = fold(column.name) in map(fold, patterns)
    if named_in_full or column.series == main_series or column.content == "empty":
        return "antenna"
    if column.content == "rss":
        # A narrower glob such as "device*" shows that the user means these names.
        picks_everything = any(not pattern.strip("*") for pattern in patterns)
        return "unclear" if column.metadata_name and picks_everything else "antenna"
    # Where no column looks like dBm, the survey is in another unit, and none stands out.
    stands_out = column.content == "numbers" and rss_series and column.series not in rss_series
    return "unclear" if column.metadata_name or stands_out else "antenna"


def _main_series(rss_series: Counter[str]) -> str | None:
    """The series that names most of the RSS-like columns, and at least two, if there is one."""
    majority = max(1, rss_series.total() / 2)
    return next((series for series, count in rss_series.items() if count > majority), None)


def _examine(table: Table, index: int, markers: Collection[float]) -> Column:
    values, has_text = table.distinct_numbers(index)
    readings = values[~np.isin(values, list(markers))]
    others = readings[~np.isin(readings, SUSPECTS)]
    if (others < STRONGEST_RSS_DBM).any():
        readings = others
    content: Content = "text" if has_text else "empty"
    if len(readings):
        # Of distinct values, so that a marker that we do not know yet counts only once.
        median = readings[(len(readings) - 1) // 2]
        content = "rss" if WEAKEST_RSS_DBM < median < STRONGEST_RSS_DBM else "numbers"
    name = table.names[index]
    return Column(
        name,
        series=re.sub(r"\d+", "#", fold(name)),
        content=content,
        metadata_name=_is_metadata_name(name),
        like_a_counter=len(values) > 1 and values[0] >= 0,
        only_suspects=len(readings) == 1 and not len(others),
    )


def _is_metadata_name(name: str) -> bool:
    if _MAC_ADDRESS.fullmatch(fold(name)):
        return False
    if _METADATA_NAME.fullmatch(fold(name)):
        return True
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)  # phoneModel is two words
    return fold(name) in _INDEX_NAMES or any(map(_METADATA_WORD.fullmatch, words(spaced)))


def fits(name: str, pattern: str) -> bool:
    """Whether a name is the pattern itself, brackets and all, or fits it as a glob or a range."""
    if name.isdecimal() and (ends := re.fullmatch(r"(\d+)-(\d+)", pattern)):
        return int(ends[1]) <= int(name) <= int(ends[2])
    return fold(name) == fold(pattern) or fnmatchcase(fold(name), fold(pattern))

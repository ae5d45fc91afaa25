"""A column of times as seconds."""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..tables.cells import numeral, words
from ..tables.table import Table

_UNITS_A_SECOND = {"ms": 1e3, "us": 1e6, "ns": 1e9}
_UNIT_NAMES = {
    "ms": re.compile(r"ms|msecs?|millis|milliseconds?"),
    "us": re.compile(r"us|usecs?|micros|microseconds?"),
    "ns": re.compile(r"ns|nsecs?|nanos|nanoseconds?"),
}
# Unix times from 2001 to 2096. In any other unit they lie outside this range.
_UNIX_SECONDS = (1e9, 4e9)
_DATE_RANGE = (
    pd.Timestamp.min.tz_localize("UTC").ceil("s"),
    pd.Timestamp.max.tz_localize("UTC").floor("s"),
)
_SECONDS_A_DAY = 86_400
# The years 2000 to 2100, as spreadsheets and as MATLAB count days.
_SERIAL_DAYS = ((36_526, 73_051), (730_486, 767_011))
_LONGEST_STEP_DAYS = 5e-4  # 43 s. Read as seconds, it would be faster than any receiver reports
_COMPACT = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])\d{8}(\d{3})?")  # 20190611101430447
_CLOCK = re.compile(r"\d\d?:\d\d(:\d\d([.,]\d+)?)?( ?[AP]M)?( ?(Z|UTC|[+-]\d\d:?\d\d))?", re.I)
_NO_HOUR = re.compile(r"\d+:\d\d[.,]\d+")  # 14:30.4, as a spreadsheet shortens 10:14:30.447
_YEAR_LAST = re.compile(r"\d\d?[./-]\d\d?[./-]\d{2,4}\b.*")


def unix_unit(values: NDArray[np.float64]) -> str | None:
    """The unit in which all of these are Unix times, if there is one."""
    for unit, scale in {"s": 1.0, **_UNITS_A_SECOND}.items():
        seconds = values / scale
        if len(values) and ((_UNIX_SECONDS[0] < seconds) & (seconds < _UNIX_SECONDS[1])).all():
            return unit
    return None


def read_times(table: Table, column: int) -> tuple[NDArray[np.float64], str]:
    """Each row's time in seconds, and how the column was understood."""
    texts = table.texts(column)
    for text in filter(_NO_HOUR.fullmatch, pd.unique(texts)):
        row = int(np.argmax(texts == text))
        raise table.cell_error(row, column, "has no hour; give seconds, or 09:30:00.5")
    if all(map(_CLOCK.fullmatch, pd.unique(texts))):
        (date,) = table.find(["date"])
        texts = ("1970-01-01" if date is None else table.texts(date)) + " " + texts
    codes, distinct = pd.factorize(texts)
    if all(map(_COMPACT.fullmatch, distinct)):
        whole = pd.Series(distinct).str.ljust(17, "0")
        seconds, form = _seconds(whole, format="%Y%m%d%H%M%S%f")[codes], "dates"
    elif numeral(distinct[0]):
        seconds = table.numbers([column])[:, 0]
        # A time since booting can be as large as a Unix time, so the name decides first. A logger
        # writes 0 until its clock is set.
        form = _named_unit(table.names[column]) or unix_unit(seconds[seconds > 0]) or "s"
        if form == "s" and _are_days(seconds):
            seconds, form = seconds * _SECONDS_A_DAY, "days"
        seconds = seconds / _UNITS_A_SECOND.get(form, 1.0)
    else:
        seconds, form = _dates(table, column, pd.Series(distinct))[codes], "dates"
    for row in np.flatnonzero(~np.isfinite(seconds)).tolist():
        raise table.cell_error(row, column, "is no time; give seconds, or 2024-01-31 09:30:00")
    return seconds, form


def _named_unit(name: str) -> str | None:
    parts = [*words(name), *words(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))]  # elapsedMs
    return next((u for u, names in _UNIT_NAMES.items() if any(map(names.fullmatch, parts))), None)


def _are_days(values: NDArray[np.float64]) -> bool:
    distinct = np.unique(values)
    in_range = any(low < distinct[0] < distinct[-1] < high for low, high in _SERIAL_DAYS)
    return in_range and bool(np.median(np.diff(distinct)) < _LONGEST_STEP_DAYS)


def _dates(table: Table, column: int, texts: pd.Series) -> NDArray[np.float64]:
    texts = texts.str.replace(r"(?<=:\d\d),(?=\d)", ".", regex=True)
    if not _YEAR_LAST.fullmatch(texts[0]):
        seconds = _seconds(texts, format="ISO8601")
        return _seconds(texts, format="mixed") if np.isnan(seconds).any() else seconds
    # Told which comes first, pandas still swaps the two in a date that it could not read so.
    fields = texts.str.extract(r"(\d+)\D(\d+)").astype(float)
    readings = [
        _seconds(texts, format="mixed", dayfirst=day_first)
        for day_first in (True, False)
        if not (fields[int(day_first)] > 12).any()
    ]
    # Within one day the steps are the same either way, and only steps matter.
    if len(readings) == 1 or (readings and not np.ptp(readings[0] - readings[1]) > 1):
        return readings[0]
    problem = "may have the day or the month first; write dates as 2024-01-31"
    raise table.cell_error(0, column, problem)


def _seconds(texts: pd.Series, **options: object) -> NDArray[np.float64]:
    dates = pd.to_datetime(texts, errors="coerce", utc=True, **options)
    dates = dates.where(dates.between(*_DATE_RANGE))  # others count as unreadable
    return (dates - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy(float)

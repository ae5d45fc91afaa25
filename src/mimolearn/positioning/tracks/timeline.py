"""Rows put in order along their tracks."""

import datetime
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..._checks import Doubles
from ...errors import InputError
from ..base import Indices, Mask, as_labels, unmasked
from ..errors import checking

_MOST_SECONDS = 3e11  # past the year 9999, and under any Unix milliseconds since 1980


class Timeline(NamedTuple):
    """The rows in order of track and time, and the seconds from the row before to each.

    A track's first step is infinite. Rows of equal time keep their order.
    """

    order: Indices
    steps: Doubles

    @classmethod
    def of(
        cls, n_rows: int, time: ArrayLike | None, track: ArrayLike | None, interval: float
    ) -> "Timeline":
        """Without `time`, a track's rows are `interval` apart. Without either, each is alone."""
        tracks = np.arange(n_rows) if time is None else np.zeros(n_rows)
        if track is not None:
            tracks = np.unique(as_labels(track, "track", n_rows), return_inverse=True)[1]
        seconds = np.zeros(n_rows) if time is None else as_seconds(time)
        if seconds.shape != (n_rows,):
            raise InputError(f"X has {n_rows} rows but time has shape {seconds.shape}")
        order = np.lexsort((seconds, tracks))
        steps = np.diff(seconds[order], prepend=0) + (interval if time is None else 0)
        steps[np.diff(tracks[order], prepend=-1) != 0] = np.inf
        return cls(order, steps)

    @property
    def tracks(self) -> Indices:
        """The number of each ordered row's track."""
        return np.cumsum(np.isinf(self.steps)) - 1

    @property
    def interval(self) -> float:
        """The median time between a track's scans, or 1 s if there is none."""
        steps = self.steps[np.isfinite(self.steps) & (self.steps > 0)]
        return float(np.median(steps)) if len(steps) else 1.0

    def within(self, rows: Mask) -> "Timeline":
        """The timeline of a table that has only these rows."""
        kept = rows[self.order]
        # Each kept row takes in the steps of those dropped before it.
        steps = np.bincount(np.cumsum(kept) - kept, self.steps)[: kept.sum()].astype(float)
        return Timeline((np.cumsum(rows) - 1)[self.order[kept]], steps)

    def informed(self, heard: Mask, smooth: bool) -> Mask:
        """Which ordered rows have a heard scan on their track: up to them, unless `smooth`."""
        tracks = self.tracks
        if smooth:
            return np.isin(tracks, tracks[heard])
        return np.asarray(np.maximum.accumulate(np.where(heard, tracks, -1)) == tracks)

    def restored(self, values: NDArray[Any]) -> NDArray[Any]:
        """Ordered values in the rows' own order."""
        return values[np.argsort(self.order)]


def as_seconds(time: Any) -> Doubles:
    """Seconds from numbers, or from the dates and durations of NumPy, pandas or `datetime`."""
    with checking("time"):
        given = np.asarray(unmasked(time))
    if given.dtype.kind == "O":
        given = np.reshape([_number(each) for each in given.flat], given.shape)
    if given.dtype.kind == "M":
        given = given - np.datetime64(0, "s")
    if given.dtype.kind == "m" and np.datetime_data(given.dtype)[0] not in ("Y", "M"):
        given = given / np.timedelta64(1, "s")
    if given.dtype.kind not in "iuf":
        raise InputError(
            "time must hold seconds, dates or durations; convert text, times of day, months and "
            "years to one of these"
        )
    if not np.isfinite(given).all():
        raise InputError("time holds a missing or infinite value")
    if np.any(np.abs(given) > _MOST_SECONDS):
        raise InputError(
            f"time holds {np.abs(given).max():.3g}, which is too large for seconds; divide "
            "milliseconds by 1e3, or nanoseconds by 1e9"
        )
    return given.astype(float)


def _number(value: Any) -> Any:
    if isinstance(value, datetime.time):
        return str(value)  # refused, as text is
    if type(value) is datetime.date:
        value = datetime.datetime.combine(value, datetime.time())
    if isinstance(value, datetime.datetime):
        # A date with no zone counts as UTC, as NumPy's do.
        value = value - datetime.datetime(1970, 1, 1, tzinfo=value.tzinfo and datetime.UTC)
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    return value if isinstance(value, Real | str) else np.nan

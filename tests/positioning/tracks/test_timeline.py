import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from mimolearn import InputError
from mimolearn.positioning.tracks.timeline import Timeline, as_seconds

DATES = pd.to_datetime(["2024-03-31 00:59:59.5", "2024-03-31 01:00:01.0"])


@pytest.mark.parametrize(
    "time",
    [
        [3, 4.5],
        DATES,
        DATES.to_numpy(),
        list(DATES.to_pydatetime()),
        pd.Series(DATES.tz_localize("UTC").tz_convert("Europe/Paris")),  # the clocks change
        DATES - DATES[0],
        [datetime.timedelta(0), datetime.timedelta(seconds=1.5)],
    ],
)
def test_times_of_any_kind_become_seconds(time):
    assert np.diff(as_seconds(time)) == 1.5


@pytest.mark.parametrize(
    "time",
    [[1, np.nan], [1, None], [DATES[0], pd.NaT], [1, pd.NA], np.ma.array([1, 2], mask=[0, 1])],
)
def test_a_missing_time_is_refused(time):
    with pytest.raises(InputError, match="time holds a missing"):
        as_seconds(time)


def test_days_become_seconds():
    assert np.diff(as_seconds([datetime.date(2024, 1, day) for day in (1, 2)])) == 86_400


@pytest.mark.parametrize("time", [[datetime.time(9)], np.array([1], "m8[M]"), [[1], [1, 2]]])
def test_what_gives_no_seconds_is_refused(time):
    with pytest.raises(InputError, match=r"time (must hold|is not valid)"):
        as_seconds(time)


@given(st.lists(st.tuples(st.integers(0, 5), st.sampled_from("abc"), st.booleans()), min_size=1))
def test_dropping_rows_is_as_if_they_had_never_been_there(rows):
    time, track, kept = map(np.array, zip(*rows, strict=True))
    found = Timeline.of(len(rows), time, track, 1).within(kept)
    expected = Timeline.of(kept.sum(), time[kept], track[kept], 1)
    assert_array_equal(found, expected)

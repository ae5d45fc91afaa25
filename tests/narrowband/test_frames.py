import re

from hypothesis import given, settings
from hypothesis import strategies as st

from mimolearn.narrowband.frames import Schedule

SMALL = st.integers(0, 9)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(SMALL, SMALL, SMALL, SMALL, st.integers(0, 60), SMALL)
def test_runs_are_the_data_of_the_transmission_written_out(pilots, data, later, start, end, most):
    schedule = Schedule(pilots, data or None, later, start)
    frames = [("p" * schedule.pilots_before(n), "de"[n % 2] * (data or end)) for n in range(end)]
    samples = ("." * start + "".join(map("".join, frames)))[:end]
    if most and len(sent := list(re.finditer("[de]", samples))) > most:
        samples = samples[: sent[most].start()]
    expected = [run.span() for run in re.finditer("d+|e+", samples)]
    assert list(schedule.runs(end, most or None)) == expected
    assert [schedule.data_start(n) for n in range(len(expected))] == [run[0] for run in expected]

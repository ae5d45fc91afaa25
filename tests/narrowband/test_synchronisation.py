from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import dft, hadamard

from mimolearn.narrowband.synchronisation import find_pilots


def gaussian(rng, *shape):
    return rng.normal(size=(*shape, 2)) @ [1, 1j] / np.sqrt(2)


def capture_of(rng, pilots, lead, cfo):
    sent = np.vstack([np.zeros((lead, 4)), pilots, gaussian(rng, 600, 4)])
    y = sent @ gaussian(rng, 4, 16) * np.exp(1j * cfo * np.arange(len(sent)))[:, None]
    y += 0.2 * gaussian(rng, *y.shape) + gaussian(rng, 16)
    return SimpleNamespace(rows=len(y), read=lambda start, stop: y[start:stop])


@settings(max_examples=25, deadline=None, derandomize=True)
@given(lead=st.integers(0, 4200), length=st.integers(24, 700), cfo=st.floats(-3, 3))
def test_any_start_and_offset_are_found(lead, length, cfo):
    rng = np.random.default_rng(lead)
    pilots = gaussian(rng, length, 4)
    match = find_pilots(capture_of(rng, pilots, lead, cfo), pilots, 0, 10**6)
    assert match.start == lead
    assert abs(match.cfo - cfo) < 0.15 / length
    assert not len(match.absent)


@pytest.mark.parametrize("pilots", [dft(64)[:, :4], hadamard(64)[:, :4], np.tile(dft(4), (16, 1))])
def test_pilots_that_repeat_within_themselves(pilots):
    capture = capture_of(np.random.default_rng(0), pilots, 2047, 0.02)
    match = find_pilots(capture, pilots + 0j, 0, 10**6)
    assert (match.start, match.cfo) == (2047, pytest.approx(0.02, abs=2e-3))


@pytest.mark.parametrize("length", [12, 30, 200])
def test_other_pilots_match_nowhere(length):
    rng = np.random.default_rng(length)
    for _ in range(10):
        capture = capture_of(rng, gaussian(rng, length, 4), 100, 0)
        assert find_pilots(capture, gaussian(rng, length, 4), 0, 10**6) is None

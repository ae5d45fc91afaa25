from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import norm

from mimolearn.positioning import DistributedAntennas, cramer_rao_bound, fisher_information


def test_a_ring_of_antennas_has_a_closed_form():
    angles = np.arange(8) * np.pi / 4
    ring = DistributedAntennas(100 * np.column_stack([np.cos(angles), np.sin(angles)]))
    slope = 67 / np.log(10) / 100
    assert_allclose(cramer_rao_bound(ring, [[0, 0]], 3), 4 * 3 / (8 * slope**2))


@pytest.mark.parametrize("floor", [None, -80.0, -66.0])
def test_information_is_the_covariance_of_the_score(floor):
    layout = replace(DistributedAntennas.random(8, side_m=250, rng=0), noise_floor_dbm=floor)
    unclamped, user = replace(layout, noise_floor_dbm=None), np.array([90.0, 140.0])
    rss = layout.rss(np.tile(user, (60_000, 1)), shadowing_var=25, rng=1)

    def log_likelihood(position):
        law = norm(unclamped.rss([position]), 5)
        return np.where(rss == floor, law.logcdf(floor or 0), law.logpdf(rss)).sum(axis=1)

    scores = [log_likelihood(user + h) - log_likelihood(user - h) for h in 1e-3 * np.eye(2)]
    expected = np.cov(np.array(scores) / 2e-3)
    found = fisher_information(layout, [user], 25)[0]
    assert_allclose(found, expected, atol=0.02 * expected.max())


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.integers(0, 1000), st.floats(0.1, 30))
def test_more_antennas_never_raise_the_bound(seed, variance):
    users = np.random.default_rng(seed + 1).uniform(0, 500, (20, 2))
    few, many = (DistributedAntennas.random(count, rng=seed) for count in (5, 9))
    bounds = [cramer_rao_bound(layout, users, variance) for layout in (few, many)]
    assert (bounds[1] <= bounds[0] * (1 + 1e-3)).all()


def test_one_antenna_cannot_tell_the_direction():
    layout = DistributedAntennas([[0, 0]])
    assert np.isinf(cramer_rao_bound(layout, [[30, 40], [0, 0], [1e6, 0]], 1)).all()


@pytest.mark.parametrize(
    ("users", "variance", "message"),
    [([[1, 2]], 0, "positive"), ([[1, 2]], -1, "shadowing_var"), ([[1, 2, 3]], 1, "users")],
)
def test_bad_arguments_are_named(users, variance, message):
    with pytest.raises(ValueError, match=message):
        cramer_rao_bound(DistributedAntennas.random(4, rng=0), users, variance)

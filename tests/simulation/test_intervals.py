import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

import mimolearn as ml


def test_no_error_is_a_bound():
    for errors, size in [([0], 1000), ([0] * 10, 100)]:
        assert ml.error_interval(errors, size) == pytest.approx((0, 3.682e-3), abs=1e-6)


def test_one_trial_gives_clopper_pearson():
    assert ml.error_interval([17], 500) == pytest.approx(binomtest(17, 500).proportion_ci())


@pytest.mark.parametrize("shape", [1000, 3, 0.5])
def test_clustered_errors_are_covered(shape):
    rng = np.random.default_rng(0)
    errors = rng.binomial(10_000, rng.gamma(shape, 0.01 / shape, (600, 16)))
    low, high = np.transpose([ml.error_interval(run, 10_000) for run in errors])
    assert 0.92 < np.mean((low < 0.01) & (high > 0.01)) < 0.995


@given(st.lists(st.integers(0, 50), min_size=1, max_size=20))
def test_interval_holds_the_rate_and_the_binomial_interval(errors):
    low, high = ml.error_interval(errors, 50)
    binomial = binomtest(sum(errors), 50 * len(errors)).proportion_ci()
    assert 0 <= low <= binomial.low + 1e-9
    assert binomial.high - 1e-9 <= high <= 1

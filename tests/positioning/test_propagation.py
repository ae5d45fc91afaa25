import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from mimolearn.positioning import DistributedAntennas, PathLoss

ANTENNA = DistributedAntennas([[0, 0]])
NEARBY = np.tile([3.0, 4.0], (20_000, 1))  # inside the reference distance: 21 - 47.5 dBm


def test_path_loss_follows_each_slope():
    knee = 47.5 + 20 * np.log10(4.5)
    expected = [47.5, 47.5, 47.5 + 20 * np.log10(2), knee, knee + 67]
    assert_allclose(PathLoss()([0, 10, 20, 45, 450]), expected)


def test_no_reading_is_under_the_floor():
    far = NEARBY * 1000
    assert_array_equal(ANTENNA.rss(far, shadowing_var=5, fading_slots=1, rng=0), -107.5)
    assert DistributedAntennas([[0, 0]], noise_floor_dbm=None).rss(far).max() < -170


@pytest.mark.parametrize("spots", [1, 16])
def test_shadowing_is_normal_and_averages_out(spots):
    rss = ANTENNA.rss(NEARBY, shadowing_var=5, shadowing_spots=spots, rng=0)[:, 0]
    assert stats.kstest(rss, stats.norm(-26.5, (5 / spots) ** 0.5).cdf).pvalue > 0.01


@pytest.mark.parametrize("slots", [1, 20])
def test_fading_is_the_mean_power_of_rayleigh_slots(slots):
    parts = np.random.default_rng(1).normal(0, 0.5**0.5, (2, 20_000, slots))
    expected = -26.5 + 10 * np.log10((parts**2).sum(axis=0).mean(axis=1))
    rss = ANTENNA.rss(NEARBY, fading_slots=slots, rng=0)[:, 0]
    assert stats.ks_2samp(rss, expected).pvalue > 0.01


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: PathLoss(breakpoints_m=(45, 10)), "breakpoints_m"),
        (lambda: PathLoss(exponents=(2,)), "exponents"),
        (lambda: PathLoss()(-1), "distance_m"),
        (lambda: ANTENNA.rss([[1, 2, 3]]), "users"),
        (lambda: ANTENNA.rss([[1, 2]], shadowing_var=-1), "shadowing_var"),
        (lambda: ANTENNA.rss([[1, 2]], fading_slots=0), "fading_slots"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()

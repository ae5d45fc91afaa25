import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.neighbors import KNeighborsRegressor

from mimolearn.positioning.ensemble import candidates
from mimolearn.positioning.ensemble.distances import Distance
from mimolearn.positioning.ensemble.holdout import CASES, folds
from mimolearn.positioning.ensemble.scans import Scans

FILL = -101.0


def readings(seed, rows, antennas=9):
    rng = np.random.default_rng(seed)
    rss = rng.uniform(-100, -40, (rows, antennas))
    rss[:, 1:][rng.random((rows, antennas - 1)) < 0.3] = np.nan
    return rss


def survey(rss, repeats=1):
    places = np.random.default_rng(5).uniform(0, 50, (len(rss) // repeats, 2))
    return Scans(rss, np.tile(places, (repeats, 1)), np.zeros(len(rss), np.intp), 1, FILL)


def above(rss):
    return np.nan_to_num(rss - FILL)


@pytest.mark.parametrize(
    ("metric", "name", "power"),
    [
        ("Sørensen", "braycurtis", np.e),
        ("linear Sørensen", "braycurtis", 1),
        ("Euclidean", "euclidean", 1),
    ],
)
def test_distances_match_scipy(each_build, metric, name, power):
    known, asked = readings(0, 37), readings(1, 5)
    distance = Distance(metric, known, FILL)
    a, b = above(asked) ** power, above(known) ** power
    assert_allclose(distance(asked), cdist(a, b, name))
    groups = np.array([[3, 30, 7], [7, 1, 36]])
    assert_allclose(distance.within(groups), [cdist(b[rows], b[rows], name) for rows in groups])


def test_the_shared_distance_follows_its_formula(each_build):
    known, asked = readings(0, 37), readings(1, 5)
    gaps = asked[:, None] - known
    both = np.isfinite(gaps).sum(axis=2)
    one = (np.isnan(asked)[:, None] != np.isnan(known)).sum(axis=2)
    squares = np.nansum(gaps**2, axis=2) - np.nansum(gaps, axis=2) ** 2 / (both + 1)
    expected = np.sqrt((squares + 64 * one / 4) / (both + one / 4))
    assert_allclose(Distance("shared", known, FILL)(asked), expected)


def test_neighbours_match_scikit_learn():
    scans, asked = survey(readings(0, 60)), readings(1, 8)
    estimates = candidates.Neighbours(scans, "Euclidean")(asked).estimates
    for variant, (k, power) in enumerate(candidates.WEIGHTINGS):
        peer = KNeighborsRegressor(k, weights=lambda d, power=power: d**-power)
        peer.fit(above(scans.rss), scans.targets)
        assert_allclose(estimates[:, variant], peer.predict(above(asked)))


def test_the_local_gp_is_a_gp_with_a_vague_constant():
    scans, asked = survey(readings(0, 20)), readings(1, 1)
    gaps = cdist(above(np.vstack([asked, scans.rss])), above(scans.rss))
    kernel = np.exp(-gaps / gaps[0].mean()) + 1e7
    noise = candidates.GP_NOISE_SHARE * np.eye(20)
    expected = kernel[0] @ np.linalg.solve(kernel[1:] + noise, scans.targets)
    estimates = candidates.LocalGP(scans, "Euclidean")(asked).estimates
    assert_allclose(estimates[0, 0], expected, rtol=1e-5)


def test_flat_trees_match_scikit_learn(each_build):
    scans, asked = survey(readings(0, 80).round()), readings(1, 33).round()
    grown = ExtraTreesRegressor(7, random_state=0).fit(above(scans.rss), scans.targets)
    estimates = candidates.Forest(grown, np.ones(3), FILL)(asked).estimates
    assert_allclose(estimates[:, 0], grown.predict(above(asked)))


def test_pooling_averages_each_place_with_silence_as_the_fill_value():
    scans = survey(readings(0, 12), repeats=3)
    order = np.argsort(scans.offsets[:4, 0])
    assert_allclose(above(scans.pooled().rss), above(scans.rss).reshape(3, 4, -1).mean(0)[order])


@given(st.integers(0, 1000), st.integers(2, 60), st.integers(1, 3))
def test_no_fold_keeps_a_scan_from_a_place_that_it_asks_about(seed, places, repeats):
    scans = survey(readings(seed, places * repeats), repeats)
    made = list(folds(scans, np.random.default_rng(seed)))
    assert made
    for fold in made:
        assert cdist(scans.offsets[fold.rows], fold.kept.offsets).min() > 0
        assert np.isfinite(fold.rss).any(axis=1).all()
        clean = np.char.endswith(np.array(CASES)[fold.cases], "as surveyed")
        assert_allclose(fold.rss[clean], scans.rss[fold.rows[clean]])

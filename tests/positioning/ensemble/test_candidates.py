import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.neighbors import KNeighborsRegressor

from mimolearn.positioning import RadioMap
from mimolearn.positioning.ensemble import candidates
from mimolearn.positioning.ensemble.distances import Distance
from mimolearn.positioning.ensemble.heard_map import HeardMap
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


def all_distances(metric, known, asked):
    rows, distances = Distance(metric, survey(known).heard, FILL).nearest(asked, len(known))
    assert (np.diff(distances) >= 0).all()
    return np.take_along_axis(distances, np.argsort(rows), axis=1)


@pytest.mark.parametrize(
    ("metric", "name", "features"),
    [
        ("Sørensen", "braycurtis", lambda s: s**np.e),
        ("linear Sørensen", "braycurtis", lambda s: s),
        ("balanced Sørensen", "braycurtis", lambda s: s**np.e / np.sqrt((s**np.e).sum(1))[:, None]),
        ("cosine", "cosine", np.square),
        ("Euclidean", "euclidean", lambda s: s),
    ],
)
def test_distances_match_scipy(each_build, metric, name, features):
    known, asked = readings(0, 37), readings(1, 5)
    a, b = features(above(asked)), features(above(known))
    assert_allclose(all_distances(metric, known, asked), cdist(a, b, name))
    groups = np.array([[3, 30, 7], [7, 1, 36]])
    within = Distance(metric, survey(known).heard, FILL).within(groups)
    assert_allclose(within, [cdist(b[rows], b[rows], name) for rows in groups], atol=1e-12)


def test_the_shared_distance_follows_its_formula(each_build):
    known, asked = readings(0, 37), readings(1, 5)
    gaps = asked[:, None] - known
    both = np.isfinite(gaps).sum(axis=2)
    one = (np.isnan(asked)[:, None] != np.isnan(known)).sum(axis=2)
    squares = np.nansum(gaps**2, axis=2) - np.nansum(gaps, axis=2) ** 2 / (both + 1)
    expected = np.sqrt((squares + 64 * one / 4) / (both + one / 4))
    assert_allclose(all_distances("shared", known, asked), expected)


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


def test_the_median_picks_the_heavier_cluster():
    points = np.array([[[0.0, 0], [1, 0], [0, 1], [50, 50]]])
    weights = candidates.median_weights(points, np.array([[0.25, 0.25, 0.25, 0.25]]))
    assert np.linalg.norm(weights[0] @ points[0]) < 4  # the mean is 18 m away


def test_smoothing_takes_out_fading_and_keeps_floors_apart():
    places = np.tile(np.mgrid[:8, :8].reshape(2, -1).T, (2, 1)).astype(float)
    levels = np.repeat([0, 1], 64)
    clean = -70 + places + 20 * levels[:, None]
    noisy = clean + np.random.default_rng(0).normal(0, 3, clean.shape)
    smooth = Scans(noisy, places, levels, 2, FILL).smoothed()
    assert np.std(smooth.rss - (-70 + smooth.offsets + 20 * smooth.levels[:, None])) < 1.6


def test_the_heard_map_follows_its_formula(each_build, rough_localizers):
    scans, asked = survey(readings(0, 30, 14)), readings(1, 3, 14)
    model = HeardMap(scans, RadioMap().fit(scans.rss, scans.offsets, scans.levels))
    for scan, found in zip(above(asked), model(asked).estimates, strict=True):
        levels = scan[scan > 0, None]
        means, precisions, peaks = model.table[scan > 0].transpose(1, 0, 2)
        offsets = ((levels - means) * precisions).sum(0) / (precisions.sum(0) + 1 / 36)
        scaled = (levels - means - offsets) * np.sqrt(precisions * 6 / 4.6)
        terms = stats.t.logpdf(scaled, 6) + peaks
        scores = np.array([terms - model.log_count, terms * levels**2 / np.mean(levels**2)]).sum(1)
        posteriors = softmax((scores - offsets**2 / 72) * min(1, 8 / len(levels)), axis=1)
        assert_allclose(found, posteriors @ model.targets, rtol=1e-4)

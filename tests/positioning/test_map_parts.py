"""The radio map's parts, each against another route."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.spatial import KDTree
from scipy.special import softmax
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern

from mimolearn.positioning import DistributedAntennas
from mimolearn.positioning.radio_map.field import Field, PriorMean, Smoothness
from mimolearn.positioning.radio_map.places import candidates, pool, typical_gap
from mimolearn.positioning.radio_map.search import OFFSET_VAR, POWER, WIDTH, MapTable, error_model
from mimolearn.positioning.radio_map.trend import fit_trend


def small_field(antennas, seed=0):
    rng = np.random.default_rng(seed)
    positions = rng.uniform(0, 100, (40, 2))
    layout = DistributedAntennas.random(antennas, side_m=100, rng=rng)
    rss = layout.rss(positions, shadowing_var=9, rng=rng)
    rss[rng.random(rss.shape) < 0.3] = np.nan
    places = pool(rss, positions, 1000)
    prior = PriorMean(places, sloped=False, censored=True, weak=-70, lowest=-110)
    return Field(places, prior, Smoothness(30, 50, 0.1), censored=True)


@pytest.mark.parametrize("antennas", [1, 4, 11])
def test_kernels_match_numpy(each_build, antennas):
    fields = [small_field(antennas, seed) for seed in (0, 1)]
    table, errors = MapTable(fields, 5, -110), error_model(0.2, 0.5)
    rss = fields[0].places.rss[~np.isnan(fields[0].places.rss).all(axis=1)][:9] + 3
    real = table.silence.ravel() > -1e20
    points, levels = table.points.reshape(-1, 2)[real], np.repeat(table.levels, 64)[real]
    means, variances, chances = np.hstack([fields[i](points[levels == i]) for i in (0, 1)])
    variances += 2
    dof = 2 * POWER - 1
    errors_at = stats.t(dof, scale=np.sqrt(variances * WIDTH / dof))
    residuals = rss[:, None] - means
    precision = (~np.isnan(residuals) / variances).sum(axis=2) + 1 / OFFSET_VAR
    offset = np.nansum(residuals / variances, axis=2) / precision
    plain = np.nansum(errors_at.logpdf(residuals), axis=2)
    shifted = np.nansum(errors_at.logpdf(residuals - offset[..., None]), axis=2)
    shifted += stats.norm.logpdf(offset, 0, OFFSET_VAR**0.5) + np.log(2 * np.pi / precision) / 2
    hearing = np.log(np.where(np.isnan(residuals), 1 - chances, chances)).sum(axis=2)
    expected = softmax((np.logaddexp(plain + np.log(4), shifted) + hearing) / 2, axis=1)

    scores = table.scores(rss, np.full(len(rss), 2.0), errors)[:, real]
    assert_allclose(softmax(scores, axis=1), expected, rtol=1e-3)
    fix = table.locate(rss, 2.0, errors)
    assert_allclose(fix.position, expected @ points, atol=0.02)
    assert_allclose(fix.floor_probability[:, 1], expected @ levels, atol=1e-3)
    for cov, weights in zip(fix.cov, expected, strict=True):
        assert_allclose(cov, np.cov(points.T, aweights=weights, ddof=0), atol=0.5)


def test_each_antenna_has_its_own_gp():
    field, where = small_field(3), np.random.default_rng(1).uniform(0, 100, (20, 2))
    for rss, mean, found in zip(
        field.places.rss.T, field.prior.constants, field(where)[0].T, strict=True
    ):
        peer = GaussianProcessRegressor(Matern(30, nu=1.5), alpha=0.1, optimizer=None)
        peer.fit(field.places.positions[~np.isnan(rss)], rss[~np.isnan(rss)] - mean)
        assert_allclose(found, peer.predict(where) + mean)


def test_the_trend_finds_the_antennas():
    layout = DistributedAntennas.random(12, rng=3)
    places = np.random.default_rng(4).uniform(0, 500, (300, 2))
    rss = layout.rss(places) + np.arange(12)
    trend = fit_trend(places, rss, layout.rss(places) == -107.5, typical_gap(places))
    assert_allclose(trend.sources, layout.positions, atol=0.3)


def test_the_gap_ignores_jitter_and_distant_buildings():
    grid = 5.0 * np.mgrid[:8, :8].reshape(2, -1).T
    scans = np.repeat(np.vstack([grid, grid + 1e4]), 3, axis=0)
    scans += np.random.default_rng(0).normal(0, 0.01, scans.shape)
    assert typical_gap(scans) == pytest.approx(5, rel=0.02)


def test_candidates_follow_corridors():
    along = np.arange(100.0)
    corridors = np.vstack([np.c_[along, 0 * along], np.c_[0 * along, along + 1]])
    points, _ = candidates(pool(np.zeros((200, 1)), corridors, 1000), 2000)
    assert 1000 < len(points) < 4000
    assert KDTree(corridors).query(points)[0].max() < 2
    assert KDTree(points).query(corridors)[0].max() < 0.5


@pytest.mark.parametrize("count", [100, 400])
@pytest.mark.parametrize("seed", range(5))
def test_a_scattered_survey_leaves_no_hole(seed, count):
    places = np.random.default_rng(seed).uniform(0, 500, (count, 2))
    points, sides = candidates(pool(np.zeros((count, 1)), places, 1000), 2000)
    assert len(points) * sides.prod() == pytest.approx((np.ptp(points, axis=0) + sides).prod())


def test_a_courtyard_stays_empty():
    places = np.random.default_rng(0).uniform(-250, 250, (500, 2))
    places = places[np.abs(places).max(axis=1) > 90]
    points, _ = candidates(pool(np.zeros((len(places), 1)), places, 1000), 2000)
    assert np.abs(points).max(axis=1).min() > 50

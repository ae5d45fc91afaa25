import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.base import clone
from sklearn.utils.estimator_checks import parametrize_with_checks

from mimolearn.positioning import DistributedAntennas, PathLoss, RadioMap

SIDE = 250
LAYOUT = DistributedAntennas.random(20, side_m=SIDE, rng=1)
PLACES, USERS = np.split(np.random.default_rng(0).uniform(0, SIDE, (550, 2)), [150])
CLEAN = LAYOUT.rss(PLACES)
QUERIES = LAYOUT.rss(USERS, shadowing_var=3, rng=2)


@pytest.fixture(scope="module")
def model():
    return RadioMap().fit(CLEAN, PLACES)


def rmse(estimates):
    return np.sqrt(((estimates - USERS) ** 2).sum(axis=1).mean())


def coverage(estimates, cov):
    misses = estimates - USERS
    return (np.einsum("ni,nij,nj->n", misses, np.linalg.inv(cov), misses) < 4.605).mean()


def best_possible(layout, rss, variance):
    grid = np.mgrid[1:SIDE:2, 1:SIDE:2].reshape(2, -1).T
    return softmax(-cdist(rss, layout.rss(grid), "sqeuclidean") / (2 * variance), axis=1) @ grid


@pytest.mark.parametrize("variance", [1, 5])
def test_close_to_the_true_models_posterior_mean(model, variance):
    rss = LAYOUT.rss(USERS, shadowing_var=variance, rng=3)
    fix = model.locate(rss)
    assert rmse(fix.position) < 1.15 * rmse(best_possible(LAYOUT, rss, variance))
    assert 0.85 < coverage(fix.position, fix.cov) < 0.95
    assert fix.noise_var.mean() == pytest.approx(variance, rel=0.25)


def test_another_law_with_many_readings_at_the_noise_floor():
    layout = replace(LAYOUT, path_loss=PathLoss(40, (1.0,), (3.5,)), noise_floor_dbm=-92.0)
    rss = layout.rss(USERS, shadowing_var=2, rng=3)
    assert (rss == -92).mean() > 0.3
    found = RadioMap().fit(layout.rss(PLACES), PLACES).predict(rss)
    assert rmse(found) < 1.2 * rmse(best_possible(layout, rss, 2))


def test_a_given_variance_is_used(model):
    given = RadioMap(3, settings=model.settings_).fit(CLEAN, PLACES).locate(QUERIES)
    assert (given.noise_var == 3).all()
    assert 0.85 < coverage(given.position, given.cov) < 0.95


def test_an_unknown_offset_is_estimated(model):
    fix = model.locate(QUERIES + 7)
    assert np.median(fix.offset_db) == pytest.approx(7, abs=0.3)
    assert rmse(fix.position) < 1.6 * rmse(model.predict(QUERIES))


def test_a_wild_reading_does_little_harm(model):
    rss = QUERIES.copy()
    rss[:, 4] += 40
    assert rmse(model.predict(rss)) < 1.4 * rmse(model.predict(QUERIES))


def test_silence_from_weak_signals_is_evidence():
    clean, rss = (np.where(values < -62, np.nan, values) for values in (CLEAN, QUERIES))
    model = RadioMap().fit(clean, PLACES)
    assert model.settings_.censored
    ignoring = RadioMap(settings=replace(model.settings_, censored=False)).fit(clean, PLACES)
    assert model.score(rss, USERS) > ignoring.score(rss, USERS)


def test_silence_from_receivers_that_were_off_is_not(model):
    rng = np.random.default_rng(0)
    clean, rss = (np.where(rng.random(x.shape) < 0.3, np.nan, x) for x in (CLEAN, QUERIES))
    patchy = RadioMap().fit(clean, PLACES)
    assert not patchy.settings_.censored
    assert rmse(patchy.predict(rss)) < 1.1 * rmse(model.predict(rss))


def test_repeated_noisy_scans_are_pooled(model):
    positions = np.repeat(PLACES, 8, axis=0)
    pooled = RadioMap().fit(LAYOUT.rss(positions, shadowing_var=3, rng=5), positions)
    assert pooled.n_places_ == 150
    assert pooled.map_var_ == pytest.approx(3, rel=0.15)
    estimates, cov = pooled.predict(QUERIES, return_cov=True)
    assert rmse(estimates) < 1.2 * rmse(model.predict(QUERIES))
    assert 0.85 < coverage(estimates, cov) < 0.98


def test_past_max_places_scans_are_merged():
    merged = RadioMap(max_places=90).fit(CLEAN, PLACES)
    assert 45 < merged.n_places_ <= 90
    assert merged.score(QUERIES, USERS) > 0.99


@pytest.mark.parametrize(("labels", "nothing"), [([7, -1], np.nan), (["top", "ground"], None)])
def test_floors(labels, nothing):
    def scans(xy, levels, **noise):  # half of the antennas are on each floor
        return LAYOUT.rss(xy, **noise) - 12 * (levels[:, None] != np.arange(20) % 2)

    levels, truth = np.arange(150) % 2, np.arange(50) // 25
    model = RadioMap().fit(scans(PLACES, levels), PLACES, floor=np.array(labels)[levels])
    rss = scans(USERS[:50], truth, shadowing_var=3, rng=0)
    assert_array_equal(model.predict_floor(rss), np.array(labels)[truth], strict=True)
    assert model.score(rss, USERS[:50]) > 0.99
    rss[0] = np.nan
    assert_array_equal(model.predict_floor(rss[:2]), [nothing, labels[0]])


def test_rows_and_antennas_that_hear_nothing(model):
    rss = np.pad(CLEAN, [(0, 2), (0, 1)], constant_values=np.nan)
    padded = RadioMap().fit(rss, np.pad(PLACES, [(0, 2), (0, 0)]))
    assert padded.n_unheard_rows_ == 2
    queries = np.column_stack([QUERIES, np.full(len(QUERIES), -50.0)])
    queries[0] = queries[1, :-1] = np.nan
    for found, expected in zip(padded.locate(queries), model.locate(QUERIES), strict=True):
        assert np.isnan(found[:2]).all()
        assert_allclose(found[2:], expected[2:], rtol=1e-4, atol=1e-4)
    assert np.isnan(padded.predict(queries[:2])).all()
    assert padded.predict(queries[:0]).shape == (0, 2)
    with pytest.raises(ValueError, match="hears no antenna"):
        padded.posterior(queries[1])


def test_the_search_finds_the_whole_posterior(model):
    fix = model.locate(QUERIES[:30])
    for scan, mean in zip(QUERIES, fix.position, strict=False):
        positions, probabilities, _ = model.posterior(scan)
        assert_allclose(probabilities @ positions, mean, atol=0.02)


def test_moving_the_origin_moves_the_answers(model):
    far = RadioMap().fit(CLEAN, PLACES + 5e6)
    assert_allclose(far.predict(QUERIES) - 5e6, model.predict(QUERIES), atol=1e-3)


def test_copies_and_awkward_arrays_agree(model):
    frame = pd.DataFrame(QUERIES).add_prefix("ap")
    named = clone(model).fit(pd.DataFrame(CLEAN, columns=frame.columns), PLACES)
    assert_allclose(named.posterior(frame.iloc[0])[1], model.posterior(QUERIES[0])[1], atol=1e-4)
    copied = pickle.loads(pickle.dumps(model))
    assert_array_equal(copied.predict(QUERIES.astype(">f8")[::-1])[::-1], model.predict(QUERIES))


@pytest.mark.parametrize("d", [1, 3])
def test_other_numbers_of_coordinates(d):
    rng = np.random.default_rng(0)
    layout = DistributedAntennas(rng.uniform(0, 150, (15, d)))
    places, users = rng.uniform(0, 150, (2, 120, d))
    model = RadioMap().fit(layout.rss(places), places)
    assert model.score(layout.rss(users, shadowing_var=1, rng=1), users) > 0.99


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(0, 10**6), st.integers(1, 25), st.integers(1, 4), st.integers(1, 3))
def test_any_small_survey_gives_finite_answers(seed, rows, antennas, d):
    rng = np.random.default_rng(seed)
    rss = rng.normal(-70, rng.choice([0, 10]), (rows, antennas))
    rss[1:][rng.random((rows - 1, antennas)) < 0.3] = np.nan
    positions = rng.integers(0, 4, (rows, d))
    model = RadioMap().fit(rss, positions, floor=rng.integers(0, rng.integers(1, 4), rows))
    fix = model.locate(rng.normal(-70, rng.choice([10, 1e30]), (5, antennas)))
    assert (np.abs(fix.position - 1.5) < 4).all()
    assert (np.linalg.eigvalsh(fix.cov) > -1e-9).all()
    assert_allclose(fix.floor_probability.sum(axis=1), 1)


@pytest.mark.parametrize(
    ("options", "floor", "message"),
    [
        ({"shadowing_var": -1}, None, "shadowing_var"),
        ({"max_places": 10**6}, None, "max_places"),
        ({"settings": "fast"}, None, "settings"),
        ({}, [1, 2], "floor has shape"),
        ({}, [np.nan] + [1] * 149, "no label missing"),
        ({}, [None] + ["a"] * 149, "no label missing"),
    ],
)
def test_bad_arguments_are_named(options, floor, message):
    with pytest.raises(ValueError, match=message):
        RadioMap(**options).fit(CLEAN, PLACES, floor=floor)


def test_predict_floor_needs_floors(model):
    with pytest.raises(ValueError, match="floor="):
        model.predict_floor(QUERIES)


@parametrize_with_checks([RadioMap()])
def test_scikit_learn_conventions(rough_localizers, estimator, check):
    check(estimator)

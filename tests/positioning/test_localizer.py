import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from scipy.stats import chi2
from sklearn.neighbors import KNeighborsRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks

from mimolearn import InputError
from mimolearn.positioning import (
    DistributedAntennas,
    Localizer,
    RadioMap,
    RecGP,
    StandardGP,
    Tracker,
)
from mimolearn.positioning.ensemble import candidates, holdout

POSITIONS, PLACES = np.random.default_rng(0).uniform(0, 200, (2, 50, 2))
LAYOUT = DistributedAntennas.random(6, side_m=200, rng=1)
RSS = LAYOUT.rss(POSITIONS, shadowing_var=4, rng=2)
QUERIES = LAYOUT.rss(PLACES, shadowing_var=4, rng=3)


@pytest.mark.slow
def test_clean_training_data_and_noisy_queries_come_near_the_true_posterior():
    rng = np.random.default_rng(4)
    layout = DistributedAntennas.random(12, side_m=200, rng=rng)
    surveyed, places = rng.uniform(0, 200, (150, 2)), rng.uniform(0, 200, (500, 2))
    model = Localizer().fit(layout.rss(surveyed), surveyed)
    assert next(iter(model.weights_)) == "radio map"
    assert sum(model.weights_.values()) == pytest.approx(1)
    assert model.validated_error_ < 1.02 * min(model.method_errors_.values())
    grid = np.mgrid[0.75:200:1.5, 0.75:200:1.5].reshape(2, -1).T
    means = layout.rss(grid)
    for variance in (1, 5):
        rss = layout.rss(places, shadowing_var=variance, rng=rng)
        ideal = softmax((rss @ means.T - (means**2).sum(axis=1) / 2) / variance, axis=1) @ grid
        predicted, cov = model.predict(rss, return_cov=True)
        misses = predicted - places
        assert np.linalg.norm(misses) < 1.3 * np.linalg.norm(ideal - places)
        squares = np.einsum("ni,nij,nj->n", misses, np.linalg.inv(cov), misses)
        assert 0.83 < np.mean(squares < chi2.ppf(0.9, 2)) < 0.96


def test_repeated_scans_do_not_flatter_the_validation(rough_localizers):
    model = Localizer().fit(np.tile(RSS, (5, 1)), np.tile(POSITIONS, (5, 1)))
    error = np.linalg.norm(model.predict(QUERIES) - PLACES, axis=1).mean()
    assert model.validated_errors_["places held out, as surveyed"] > error / 2


def walks(seed):
    """Ten walks, each with a bias of its own at every antenna, which gives its scans away."""
    rng = np.random.default_rng(seed)
    xy = (rng.uniform(20, 180, (10, 1, 2)) + rng.normal(0, 2, (10, 12, 2)).cumsum(1)).reshape(-1, 2)
    walk = np.repeat(np.arange(10), 12)
    return LAYOUT.rss(xy, shadowing_var=1, rng=rng) + rng.normal(0, 6, (10, 6))[walk], xy, walk


def test_holding_out_groups_does_not_flatter(rough_localizers, monkeypatch):
    monkeypatch.setattr(holdout, "PARTS", 4)
    (rss, xy, walk), (later, truth, _) = walks(0), walks(1)
    model = Localizer().fit(rss, xy, groups=[f"walk {each}" for each in walk])
    error = np.linalg.norm(model.predict(later) - truth, axis=1).mean()
    assert all(case.startswith("groups held out") for case in model.validated_errors_)
    assert error / 2 < model.validated_errors_["groups held out, as surveyed"] < 2 * error
    assert Localizer().fit(rss, xy).validated_errors_["places held out, as surveyed"] < error / 2


def test_two_groups_alone_do_not_set_the_weights(rough_localizers):
    plain = Localizer().fit(RSS, POSITIONS)
    halves = Localizer().fit(RSS, POSITIONS, groups=POSITIONS[:, 0] > np.median(POSITIONS[:, 0]))
    errors = [
        np.linalg.norm(each.predict(QUERIES) - PLACES, axis=1).mean() for each in (plain, halves)
    ]
    assert errors[1] < 1.15 * errors[0] and halves.validated_error_ > plain.validated_error_


def test_cross_fit_locates_the_asked_rows_without_their_groups(rough_localizers):
    rss, xy, walk = walks(0)
    rss[0] = np.nan
    model, asked = Localizer(), np.arange(120) < 60
    held = model.cross_fit(rss, xy, groups=walk, asked=asked)
    assert_array_equal(np.isfinite(held.positions[:, 0]), asked & (np.arange(120) > 0))
    assert np.nanmean(abs(held.positions - xy)) > 3 * np.nanmean(abs(model.predict(rss) - xy))


def test_progress_rises_to_one_and_an_interrupted_fit_changes_nothing(rough_localizers):
    seen = []
    model = Localizer().fit(RSS, POSITIONS, progress=seen.append)
    assert seen == sorted(seen) and (seen[0], seen[-1]) == (0, 1) and len(seen) > 4
    before = model.predict(QUERIES)
    with pytest.raises(ZeroDivisionError):
        model.fit(RSS[:9], POSITIONS[:9], progress=lambda done: 1 / (done < 0.5))
    assert_array_equal(model.predict(QUERIES), before)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"groups": [1, 2]}, "50 rows but groups has shape"),
        ({"groups": [None] * 50}, "groups must be all numbers or all strings"),
        ({"progress": True}, "progress must be a function"),
    ],
)
def test_bad_options_are_named(options, cause):
    with pytest.raises(InputError, match=cause):
        Localizer().fit(RSS, POSITIONS, **options)


@pytest.mark.parametrize("kind", [Localizer, RadioMap, RecGP, StandardGP, Tracker])
def test_a_masked_reading_is_not_heard(rough_localizers, kind):
    hidden = np.random.default_rng(0).random((20, 6)) < 0.2
    masked = np.ma.array(np.where(hidden, 100, RSS[:20]).astype(int), mask=hidden)
    plain = np.where(hidden, np.nan, masked.data)
    model, expected = kind().fit(masked, POSITIONS[:20]), kind().fit(plain, POSITIONS[:20])
    for queries in (masked, list(masked)):
        assert_array_equal(model.predict(queries), expected.predict(plain))


def test_moving_the_origin_moves_the_answers(rough_localizers):
    near, near_cov = Localizer().fit(RSS, POSITIONS).predict(QUERIES, return_cov=True)
    far, far_cov = Localizer().fit(RSS, POSITIONS + 5e6).predict(QUERIES, return_cov=True)
    assert_allclose(far - 5e6, near, atol=1e-6)
    assert_allclose(far_cov, near_cov, rtol=1e-6)


@pytest.mark.parametrize("columns", [0, [0], [0, 1, 2]])
def test_any_number_of_coordinates(rough_localizers, columns):
    y = np.column_stack([POSITIONS, np.full(50, 1.5)])[:, columns]
    model = Localizer().fit(RSS, y)
    predicted, cov = model.predict(RSS, return_cov=True)
    assert cov.shape == (50, np.size(columns), np.size(columns))
    assert (np.linalg.eigvalsh(cov) > 0).all()
    assert predicted.shape == y.shape
    assert np.abs(predicted - y).mean() < 10
    assert model.predict(RSS[:0], return_cov=True)[0].shape == y[:0].shape


@pytest.mark.parametrize("rows", [[0], [0, 0], [0, 1], [0, 1, 2, 3, 4]])
def test_tiny_surveys(rows):
    model = Localizer().fit(RSS[rows], POSITIONS[rows])
    predicted, cov = model.predict(RSS[:1], return_cov=True)
    assert np.linalg.norm(predicted - POSITIONS[0]) <= np.ptp(POSITIONS[rows], axis=0).max() + 1e-3
    assert (np.linalg.eigvalsh(cov) > 0).all()


def test_places_that_share_no_antenna():
    rss = np.where(np.eye(3), -50.0, np.nan)
    assert_allclose(Localizer().fit(rss, POSITIONS[:3]).predict(rss), POSITIONS[:3], atol=5)


def test_floors_and_rows_that_hear_nothing(rough_localizers):
    floor = np.arange(52) % 2
    rss = np.pad(RSS, [(0, 2), (0, 2)], constant_values=np.nan)
    rss[:50, 6] = -80 + 30 * floor[:50]
    model = Localizer().fit(rss, np.pad(POSITIONS, [(0, 2), (0, 0)]), floor=floor + 3)
    assert model.n_unheard_rows_ == 2
    queries = np.column_stack([QUERIES, rss[:50, 6], np.full(50, -50.0)])
    queries[0] = queries[1, :-1] = np.nan
    predicted, cov = model.predict(queries, return_cov=True)
    assert np.isnan(predicted[:2]).all() and np.isnan(cov[:2]).all()
    assert np.isfinite(predicted[2:]).all()
    assert_array_equal(model.predict_floor(queries), [np.nan, np.nan, *floor[2:50] + 3])
    chances = model.predict_floor_proba(queries)
    assert np.isnan(chances[:2]).all() and (chances[2:] >= 0).all()
    assert_allclose(chances[2:].sum(axis=1), 1)


def test_a_measurement_is_no_floor():
    with pytest.raises(ValueError, match="150 labels"):
        Localizer().fit(np.tile(RSS, (3, 1)), np.tile(POSITIONS, (3, 1)), floor=np.arange(150))


def test_the_fitted_state_holds_no_scikit_learn_object(rough_localizers):
    model = Localizer().fit(RSS, POSITIONS)
    saved = pickle.dumps(model)
    assert b"sklearn." not in saved
    assert_array_equal(pickle.loads(saved).predict(QUERIES), model.predict(QUERIES))


def test_it_beats_nearest_neighbours_on_a_measured_survey(measured, monkeypatch):
    monkeypatch.setattr(holdout, "LEAST_FOLDS", 2)
    monkeypatch.setattr(holdout, "ENOUGH_PLACES", 1)
    monkeypatch.setattr(candidates, "TREES", 10)
    table = np.loadtxt(measured("sodindoorloc/Training_SYL_AP_Avg.csv"), delimiter=",", skiprows=1)
    rss, xy, held = table[:, :46], table[:, 46:48], np.arange(len(table)) % 4 == 0
    peer = KNeighborsRegressor(5, weights="distance").fit(rss[~held], xy[~held]).predict(rss[held])
    rss = np.where(rss == -105, np.nan, rss)
    ours = Localizer().fit(rss[~held], xy[~held]).predict(rss[held])
    assert np.hypot(*(ours - xy[held]).T).mean() < 0.9 * np.hypot(*(peer - xy[held]).T).mean()


@parametrize_with_checks([Localizer()])
def test_scikit_learn_conventions(rough_localizers, estimator, check):
    check(estimator)

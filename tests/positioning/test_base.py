"""What every localizer must do."""

import pickle
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import r2_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from mimolearn import InputError
from mimolearn.positioning import DistributedAntennas, Localizer, RadioMap, RecGP, StandardGP

POSITIONS, PLACES = np.random.default_rng(0).uniform(0, 200, (2, 50, 2))
LAYOUT = DistributedAntennas.random(6, side_m=200, rng=1)
RSS = LAYOUT.rss(POSITIONS, shadowing_var=1, rng=2)
QUERIES = LAYOUT.rss(PLACES, shadowing_var=1, rng=3)


@pytest.fixture(params=[StandardGP, RecGP])
def make(request):
    return partial(request.param, n_restarts=1, max_iter=30)


def test_moving_the_origin_moves_the_answers(make):
    near, near_cov = make().fit(RSS, POSITIONS).predict(QUERIES, return_cov=True)
    far, far_cov = make().fit(RSS, POSITIONS + 5e6).predict(QUERIES, return_cov=True)
    assert_allclose(far - 5e6, near, atol=1e-6)
    assert_allclose(far_cov, near_cov, rtol=1e-6)


@pytest.mark.parametrize("columns", [0, [0], [0, 1, 2]])
def test_any_number_of_coordinates(make, columns):
    y = np.column_stack([POSITIONS, np.full(50, 1.5)])[:, columns]
    model = make().fit(RSS, y)
    predicted, cov = model.predict(RSS, return_cov=True)
    assert cov.shape == (50, np.size(columns), np.size(columns))
    assert predicted.shape == y.shape
    assert np.abs(predicted - y).mean() < 10
    assert model.predict(RSS[:0], return_cov=True)[0].shape == y[:0].shape


def test_rows_and_antennas_that_hear_nothing(make):
    rss = np.pad(RSS, [(0, 2), (0, 1)], constant_values=np.nan)
    model = make().fit(rss, np.pad(POSITIONS, [(0, 2), (0, 0)]))
    assert model.n_unheard_rows_ == 2
    queries = np.column_stack([QUERIES, np.full(50, -50.0)])
    queries[0] = np.nan
    queries[1, :-1] = np.nan
    predicted, cov = model.predict(queries, return_cov=True)
    assert np.isnan(predicted[:2]).all() and np.isnan(cov[:2]).all()
    assert_allclose(predicted[2:], make().fit(RSS, POSITIONS).predict(QUERIES[2:]))
    predicted[:2] = POSITIONS.mean(axis=0)
    assert_allclose(model.score(queries, PLACES), r2_score(PLACES, predicted))


def test_not_heard_is_just_under_the_weakest_reading(make):
    rss = np.where(RSS < -65, np.nan, RSS)
    model = make().fit(rss, POSITIONS)
    queries = QUERIES.copy()
    queries[:, 0] = np.nan
    filled = np.nan_to_num(queries, nan=np.nanmin(rss) - 1)
    assert_array_equal(model.predict(queries), model.predict(filled))


@pytest.mark.parametrize("cls", [StandardGP, RadioMap, Localizer])
@pytest.mark.parametrize("scale", [1e-320, 1e-300, 1e-160, 1e-31, 1e27])
def test_positions_of_any_size_give_finite_answers(rough_localizers, cls, scale):
    model = cls().fit(RSS[:20, :3], scale * POSITIONS[:20])
    predicted, cov = model.predict(QUERIES[:5, :3], return_cov=True)
    assert np.abs(predicted).max() < 400 * scale
    assert np.isfinite(cov).all()


def test_repeated_rows(make):
    twice = np.tile(RSS, (2, 1))
    copies = make().fit(twice, np.tile(POSITIONS, (2, 1)))
    assert_allclose(copies.predict(QUERIES), make().fit(RSS, POSITIONS).predict(QUERIES))
    conflicting = make().fit(twice, np.vstack([POSITIONS - 1, POSITIONS + 1]))
    assert conflicting.score(QUERIES, PLACES) > 0.9
    assert_allclose(make().fit(RSS[[0, 0]], POSITIONS[[0, 0]]).predict(RSS[1:2]), POSITIONS[:1])


def test_float32_comes_back_only_if_positions_were_float32(make):
    rss = RSS.astype(np.float32)
    predicted, cov = make().fit(rss, POSITIONS.astype(np.float32)).predict(rss, return_cov=True)
    assert predicted.dtype == cov.dtype == np.float32
    assert make().fit(rss, POSITIONS).predict(rss).dtype == np.float64


def test_copies_and_awkward_arrays_agree(make):
    model = make(random_state=3).fit(RSS, POSITIONS)
    rss, positions = RSS.astype(">f8"), np.asfortranarray(POSITIONS)
    rss.flags.writeable = positions.flags.writeable = False
    for other in (pickle.loads(pickle.dumps(model)), clone(model).fit(rss, positions)):
        assert_allclose(other.predict(QUERIES[::-1])[::-1], model.predict(QUERIES))


@pytest.mark.parametrize("state", [None, np.random.default_rng(0), np.random.RandomState(0)])
def test_every_kind_of_random_state(make, state):
    assert make(random_state=state).fit(RSS, POSITIONS).score(QUERIES, PLACES) > 0.8


@pytest.mark.parametrize(
    ("settings", "X", "y", "message"),
    [
        ({}, RSS[:, :3], POSITIONS[1:], "50 rows"),
        ({}, RSS[:, :3], POSITIONS * np.nan, "y contains NaN"),
        ({}, RSS * np.inf, POSITIONS, "X contains infinity"),
        ({}, RSS * 1e40, POSITIONS, "X holds a value past"),
        ({}, RSS, POSITIONS * 1e160, "y holds a value past"),
        ({}, RSS * np.nan, POSITIONS, "no reading"),
        ({}, RSS[:, 0], POSITIONS, "X must be 2-D"),
        ({}, RSS, POSITIONS[..., None], "y"),
        ({}, RSS, 3.0, "y is not valid"),
        ({}, RSS * 1j, POSITIONS, "X is not valid: Complex data"),
        ({}, RSS[:0], POSITIONS[:0], "X is not valid: .* 0 sample"),
        ({}, [[1, 2], [3]], POSITIONS[:2], "X is not valid"),
        ({}, [["weak", "strong"]], POSITIONS[:1], "X is not valid: could not convert"),
        ({}, csr_array(RSS), POSITIONS, "X is not valid: [Ss]parse"),
        ({"optimizer": "adam"}, RSS[:, :3], POSITIONS, "optimizer"),
        ({"max_rows": 10**6}, RSS, POSITIONS, "max_rows"),
        ({"random_state": "a"}, RSS, POSITIONS, "random_state"),
    ],
)
def test_a_failed_fit_changes_nothing(make, settings, X, y, message):
    model = make(max_iter=2).fit(RSS, POSITIONS)
    before = model.predict(QUERIES)
    with pytest.raises(InputError, match=message) as refusal:
        model.set_params(**settings).fit(X, y)
    assert "\n" not in str(refusal.value)
    assert_array_equal(model.predict(QUERIES), before)


def test_bad_queries_are_input_errors(make):
    with pytest.raises(NotFittedError) as refusal:
        make().predict(QUERIES)
    assert isinstance(refusal.value, InputError)
    model = make(max_iter=2).fit(RSS, POSITIONS)
    with pytest.raises(InputError, match="X has 5 features"):
        model.predict(QUERIES[:, 1:])
    with pytest.raises(InputError, match="y is not valid"):
        model.score(QUERIES, PLACES[1:])


def test_a_whole_float_counts_as_an_integer(make):
    counts = {"n_restarts": 1, "max_iter": 2, "max_tuning_rows": 20, "max_rows": 30}
    floats = {name: float(count) for name, count in counts.items()}
    first, second = (make(**each).fit(RSS, POSITIONS).predict(QUERIES) for each in (counts, floats))
    assert_array_equal(first, second)


# These checks' features have unit variance, which RecGP's assumed shadowing would drown.
@parametrize_with_checks(
    [StandardGP(n_restarts=0, max_iter=10), RecGP(shadowing_var=0, n_restarts=0, max_iter=10)]
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)

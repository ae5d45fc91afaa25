import numpy as np
from numpy.testing import assert_allclose

from mimolearn.positioning.ensemble.blend import Blend, Stack, floor_weights
from mimolearn.positioning.ensemble.ellipses import Ellipses

COUNT = 3000
TRUTH = np.zeros((COUNT, 2))
ONE_CASE = np.zeros(COUNT, int)
CUE = np.resize([0.0, 1.0], COUNT)


def stack(deviations, seed=0):
    """Independent estimates of the origin, with deviations that broadcast to (n, estimates, 2)."""
    positions = deviations * np.random.default_rng(seed).normal(
        size=(COUNT, deviations.shape[1], 2)
    )
    return Stack(positions, positions[..., :1], CUE[:, None], np.zeros((COUNT, 1, 2, 2)))


def test_independent_estimates_are_weighted_by_their_precision():
    seen = stack(np.array([[[1.0], [2.0]]]))
    weights = Blend(seen, TRUTH, ONE_CASE, np.ones(2), COUNT).weights(seen)
    assert_allclose(weights.mean(axis=0), [0.8, 0.2], atol=0.03)


def test_the_weights_follow_a_cue():
    deviations = np.where(CUE[:, None], [1.0, 10.0], [10.0, 1.0])[..., None]
    weights = Blend(stack(deviations), TRUTH, ONE_CASE, np.ones(2), COUNT).weights(
        stack(deviations, seed=1)
    )
    assert weights[CUE == 1, 0].mean() > 0.9 and weights[CUE == 0, 1].mean() > 0.9


def test_the_default_weights_hold_until_validation_shows_a_clear_gain():
    default = np.array([0.99, 0.01])
    for gain, least, most in [(0.99, 0.8, 1), (0.5, 0, 0.05)]:
        seen = stack(np.ones((1, 1, 1)))
        seen = seen._replace(positions=seen.positions * np.array([[1.0], [gain]]))
        assert (
            least < Blend(seen, TRUTH, ONE_CASE, default, COUNT).weights(seen)[:, 0].mean() < most
        )


def test_ellipses_recover_a_variance_that_follows_a_cue():
    seen, weights = stack((1 + 2 * CUE)[:, None, None]), np.ones((COUNT, 1))
    cov = Ellipses(seen, weights, TRUTH, resolution=1e-3)(seen, weights)
    assert_allclose(cov[:2], 1.1 * np.array([np.eye(2), 9 * np.eye(2)]), rtol=0.15, atol=1e-9)


def test_a_guess_gets_no_say_in_the_floor():
    levels, guesses = np.random.default_rng(0).integers(3, size=(2, COUNT))
    assert floor_weights(np.eye(3)[np.column_stack([levels, guesses])], levels)[0] > 0.95

"""The kernels against Gaussian conditioning and sums over every path, in plain NumPy."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import linalg, stats

from mimolearn.positioning.tracks import chains
from mimolearn.positioning.tracks import filter as bank_module
from mimolearn.positioning.tracks.filter import FilterBank, Fixes
from mimolearn.positioning.tracks.motion import Area, Motion, Option, any_motion

MOTION = Motion(1.2, 6.0, 0.5, 0.4, 4.0, outlier_chance=0.0, jump_chance=0.1)


def area_of(d):
    return Area(np.random.default_rng(0).normal(0, 30, (200, d)))


def random_fixes(rng, n, d):
    halves = rng.normal(size=(n, 1, d, d))
    roots = halves @ halves.swapaxes(2, 3) / 2 + np.eye(d)
    return Fixes(np.ones((n, 1)), rng.normal(0, 2, (n, 1, d)).cumsum(axis=0), roots)


def segment(motion, times, fixes, roots):
    """The last fixes' density given the first, and all positions' means and covariances.

    It conditions one joint Gaussian, with a vague start, on all the fixes at once.
    """
    (n, d), tau = fixes.shape, motion.turn_time
    since, apart = times - times[0], np.abs(times - times[:, None])

    def spread(seconds):  # half the variance of the distance moved
        return motion.speed**2 * tau * (seconds + tau * np.expm1(-seconds / tau))

    moved = np.kron(1e7 + spread(since) + spread(since)[:, None] - spread(apart), np.eye(d))
    errors = motion.persistent_var * np.exp(-apart / motion.error_time)
    loads = linalg.block_diag(*roots)
    total = moved + loads @ np.kron(errors + motion.white_var * np.eye(n), np.eye(d)) @ loads
    density = stats.multivariate_normal.pdf(fixes.ravel(), cov=total)
    density /= stats.multivariate_normal.pdf(fixes[0], cov=total[:d, :d])
    noise = total - moved
    gain = linalg.solve(total, noise).T
    covs = (noise - gain @ noise).reshape(n, d, n, d)[range(n), :, range(n)]
    return density, fixes - (gain @ fixes.ravel()).reshape(n, d), covs


def over_all_jumps(motion, area, times, fixes):
    """Each position's mean and covariance, summed over where the track starts anew."""
    n, total, first, second = len(times), 0, 0, 0
    for jumps in product([False, True], repeat=n - 1):
        weight = np.where(jumps, motion.jump_chance * area.for_kernel()[2], 1 - motion.jump_chance)
        parts = np.split(np.arange(n), np.flatnonzero(jumps) + 1)
        found = [segment(motion, times[p], fixes.means[p, 0], fixes.roots[p, 0]) for p in parts]
        densities, means, covs = zip(*found, strict=True)
        weight, means = weight.prod() * np.prod(densities), np.vstack(means)
        total, first = total + weight, first + weight * means
        second += weight * (np.vstack(covs) + means[:, :, None] * means[:, None])
    mean = first / total
    return mean, second / total - mean[:, :, None] * mean[:, None]


@pytest.mark.parametrize("d", [1, 2, 3])
def test_the_filter_and_smoother_sum_over_every_set_of_jumps(each_build, d):
    fixes, times = random_fixes(np.random.default_rng(d), 5, d), np.array([0, 0.7, 0.7, 3, 11])
    fixes.means[3:] += 9  # far enough that a jump is in doubt
    bank, steps = FilterBank(area_of(d), [Option(MOTION, 1)]), np.diff(times, prepend=-np.inf)
    causal, smooth = (bank.follow(fixes, steps, each) for each in (False, True))
    for n in range(1, 6):
        mean, cov = over_all_jumps(MOTION, bank.area, times[:n], fixes)
        assert_allclose(causal.positions[n - 1], mean[-1], atol=1e-4)
        assert_allclose(causal.covs[n - 1], cov[-1], atol=1e-3)
    assert_allclose(smooth.positions, mean, atol=1e-4)
    assert_allclose(smooth.covs, cov, atol=1e-3)


def test_a_scan_that_hears_nothing_changes_no_other(each_build):
    fixes, steps = random_fixes(np.random.default_rng(0), 9, 2), np.array([np.inf, *[1.0] * 8])
    fixes.weights[1::2] = 0
    bank = FilterBank(area_of(2), [Option(MOTION._replace(jump_chance=1e-12), 1)])
    without = bank.smooth(Fixes(*(each[::2].copy() for each in fixes)), 2 * steps[::2])
    assert_allclose(bank.smooth(fixes, steps).positions[::2], without.positions, atol=1e-6)


def test_an_outlier_is_outvoted_and_a_jump_is_followed():
    truth = np.where(np.arange(60)[:, None] < 40, [0.0, 0.0], [50.0, 0.0])
    means = truth + np.random.default_rng(0).normal(0, 0.7, (60, 2))
    means[20] += 7
    fixes = Fixes(np.ones((60, 1)), means[:, None].copy(), np.tile(np.eye(2), (60, 1, 1, 1)))
    bank, steps = FilterBank(area_of(2), any_motion(area_of(2))), np.array([np.inf, *[1.0] * 59])
    assert np.abs(bank.smooth(fixes, steps).positions - truth).max() < 1.5
    assert np.abs(bank.follow(fixes, steps, False).positions - truth)[40:].max() < 2


def test_two_modes_stay_alive_until_a_later_scan_settles_them():
    means = np.tile([[-30.0, 0], [30, 0]], (12, 1, 1))
    weights = np.tile([0.5, 0.5], (12, 1))
    means[-2:], weights[-2:] = [30, 0], [1, 0]
    fixes, steps = Fixes(weights, means, np.tile(np.eye(2), (12, 2, 1, 1))), np.ones(12)
    steps[0] = np.inf
    bank = FilterBank(area_of(2), [Option(Motion(0.5), 1)])
    causal = bank.follow(fixes, steps, False)
    assert abs(causal.positions[9, 0]) < 1 and causal.covs[9, 0, 0] > 29**2
    assert_allclose(bank.smooth(fixes, steps).positions[:, 0], 30, atol=1)


@given(st.integers(0, 1000), st.lists(st.sampled_from([0, 1e-9, 1, 50, 1e12, np.inf]), max_size=9))
def test_any_steps_give_proper_ellipses_in_any_batches(seed, steps):
    steps = np.array([np.inf, *steps])
    rng, bank = np.random.default_rng(seed), FilterBank(area_of(2), any_motion(area_of(2)))
    fixes = random_fixes(rng, len(steps), 2)
    fixes.roots[:] *= 10.0 ** rng.integers(-2, 4, (len(steps), 1, 1, 1))
    causal = bank.follow(fixes, steps, False)
    for path in (causal, bank.smooth(fixes, steps)):
        assert np.isfinite(path.positions).all() and (np.linalg.eigvalsh(path.covs) > 0).all()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bank_module, "ROWS_AT_ONCE", 2)
        assert_allclose(bank.follow(fixes, steps, False).positions, causal.positions)


@given(st.integers(0, 1000))
def test_the_chain_sums_over_every_path(seed):
    rng = np.random.default_rng(seed)
    likelihoods, stays, prior = rng.random((4, 3)), rng.random(4), rng.dirichlet(np.ones(3))
    expected = np.zeros((4, 3))
    for path in map(np.array, product(range(3), repeat=4)):
        moves = stays[1:] * (np.diff(path) == 0) + (1 - stays[1:]) * prior[path[1:]]
        expected[range(4), path] += (
            prior[path[0]] * moves.prod() * likelihoods[range(4), path].prod()
        )
    found = chains.filtered(likelihoods, stays, prior, prior)
    assert_allclose(found[-1], expected[-1] / expected[-1].sum())
    assert_allclose(chains.smoothed(found, stays, prior), expected / expected[0].sum())

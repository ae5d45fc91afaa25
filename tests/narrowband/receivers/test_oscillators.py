"""The banks that follow a user's phase, against the best that one Kalman filter could do."""

import numpy as np
import pytest

import mimolearn as ml
from mimolearn.inference.evidence import Alphabets, Evidence
from mimolearn.narrowband.receivers.tracking.jumps import find_jump
from mimolearn.narrowband.receivers.tracking.oscillators import Oscillators, limits_for

SETTLING = 200


def followed(z, noise_var, order):
    points = ml.qam(order).points[None]
    alphabets = Alphabets(points, np.zeros(points.shape))
    evidence = Evidence(z.view(float), np.full((1, 2), 2 / noise_var))
    assumed, limits = np.zeros_like(z), limits_for(alphabets, alphabets.spacing() ** 2, 1)
    limits[:, 0] = 0  # no noise is too small to matter
    oscillators = Oscillators.at(np.zeros(1), 0)
    for rows in (slice(SETTLING), slice(SETTLING, None)):
        oscillators.confirm()  # as pilots do
        gains, loudness = (assumed[rows], assumed[rows] + 1), np.ones(len(z[rows]))
        part = evidence._replace(z=evidence.z[rows])
        found, _ = oscillators.follow(part, alphabets, gains, loudness, limits)
    return oscillators, found


@pytest.mark.parametrize("step_deg", [0.15, 0.5, 1.5])
def test_a_random_walk_is_followed_nearly_as_well_as_if_its_size_were_known(
    each_build, noise, step_deg
):
    rng, step_var, noise_var = np.random.default_rng(0), np.radians(step_deg) ** 2, 0.02
    phase = 2e-3 * np.arange(20_000) + np.sqrt(step_var) * rng.normal(size=20_000).cumsum()
    sent = rng.choice(ml.qam(4).points, (20_000, 1))
    z = sent * np.exp(1j * phase)[:, None] + np.sqrt(noise_var) * noise(1, 20_000, 1)
    oscillators, found = followed(z, noise_var, 4)
    error = np.angle(z[SETTLING:] / found.evidence.z.view(complex))[:, 0] - phase[SETTLING:]
    riccati = step_var / 2 + np.sqrt(step_var**2 / 4 + step_var * noise_var / 2)
    assert np.mean(np.sin(error[1000:]) ** 2) == pytest.approx(riccati, rel=0.25)
    assert oscillators.cfo[0] == pytest.approx(2e-3, abs=7e-4)
    assert found.slip.max() < 1e-3


def test_the_noise_and_the_error_rate_are_learned(each_build, noise):
    qam = ml.qam(16)
    indices = np.random.default_rng(0).integers(16, size=(8000, 1))
    z = qam.points[indices] + np.sqrt(0.04) * noise(1, 8000, 1)
    oscillators, found = followed(z, 0.01, 16)
    assert oscillators.noise_scale[0] == pytest.approx(4, rel=0.2)
    measured = np.mean(qam.nearest(z) != indices)
    assert found.error_rate[2000:].mean() == pytest.approx(measured, rel=0.25)


@pytest.mark.parametrize("gain", [0.5, 1, 2.3 * np.exp(0.6j), np.exp(-0.4j)])
@pytest.mark.parametrize("order", [4, 16, 64])
def test_a_jump_is_found_and_noise_is_none(noise, gain, order):
    points = ml.qam(order).points
    sent = np.random.default_rng(0).choice(points, 64)
    jump = find_jump(gain * (sent + 0.03 * noise(1, 64)), points, 1e-4)
    assert jump.gain == pytest.approx(gain, rel=0.02)
    assert find_jump(gain * noise(2, 64), points, 1e-4) is None

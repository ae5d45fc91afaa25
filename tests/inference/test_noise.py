"""White plus low-rank noise, against dense covariance matrices."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mimolearn as ml
from mimolearn.inference.evidence import Alphabets
from mimolearn.inference.model import LinearDetector, Model
from mimolearn.inference.noise import Noise, noise_in, without_channel_errors
from mimolearn.inference.propagation import GaussianEP


def dense(noise):
    low_rank = 0 if noise.interference is None else noise.interference.conj().T @ noise.interference
    return np.diag(noise.variance) + low_rank


@given(antennas=st.integers(1, 9), rank=st.integers(0, 4), seed=st.integers(0, 99))
def test_woodbury_agrees_with_the_dense_inverse(noise, antennas, rank, seed):
    variance = 0.1 + np.abs(noise(seed, antennas))
    model = Noise(variance, 3 * noise(seed + 1, rank, antennas) if rank else None)
    rows, inverse = noise(seed + 2, 5, antennas), np.linalg.inv(dense(model))
    np.testing.assert_allclose(model.weighted(rows), rows @ inverse, atol=1e-9)
    np.testing.assert_allclose(model.energies(rows), np.diag(rows @ inverse @ rows.conj().T).real)
    np.testing.assert_allclose(model.softened(model.softened(rows)), model.cleaned(rows), atol=1e-9)


@pytest.mark.parametrize(
    ("antennas", "rows", "rank"), [(4, 30, 0), (64, 24, 0), (4, 200, 1), (16, 128, 4), (64, 256, 8)]
)
def test_the_rank_is_found_and_little_sinr_is_lost(noise, antennas, rows, rank):
    ranks, kept = [], []
    for seed in range(0, 40, 4):
        gains = np.geomspace(0.7, 1.4, antennas)
        true = Noise(gains**2, 4 * gains * noise(seed, rank, antennas))
        residual = (
            gains * noise(seed + 1, rows, antennas)
            + noise(seed + 2, rows, rank) @ true.interference
        )
        found, channel = noise_in(residual, rows), noise(seed + 3, 1, antennas)
        combiner = found.weighted(channel)[0]
        sinr = (
            abs(np.vdot(combiner, channel)) ** 2 / (combiner @ dense(true) @ combiner.conj()).real
        )
        ranks.append(found.rank)
        kept.append(sinr / (channel[0] @ np.linalg.solve(dense(true), channel[0].conj())).real)
    assert np.median(ranks) == rank
    assert np.mean(kept) > 0.92


def test_a_moving_channel_is_no_interferer(noise):
    sent, time = noise(0, 200, 3), np.linspace(-1, 1, 200)[:, None]
    residual = (sent * time) @ noise(1, 3, 16) + 0.1 * noise(2, 200, 16)
    rows, used = without_channel_errors(residual, sent)
    assert (noise_in(residual, 200).rank, noise_in(rows, 200 - used).rank) == (3, 0)


@pytest.fixture
def model(noise):
    points = np.tile(ml.qam(16).points, (3, 1))
    alphabets = Alphabets(points, np.zeros(points.shape))
    return Model(noise(0, 8, 3), noise(1, 8), np.full(8, 0.1), alphabets, 2 * noise(2, 2, 8))


def test_lmmse_rejects_interference_as_the_textbook_does(model, noise):
    received, channel = noise(3, 20, 8), model.channel
    weights = np.linalg.solve(channel @ channel.conj().T + dense(model.noise).T, channel)
    expected = (received - model.offset) @ weights.conj() / np.diag(weights.conj().T @ channel)
    np.testing.assert_allclose(LinearDetector(model)(received).z.view(complex), expected)


def test_gains_row_by_row_equal_a_model_for_each_row(each_build, model, noise):
    received, gains = noise(3, 5, 8), noise(4, 5, 3)
    together = GaussianEP(model, 4).with_gains(received, gains)[0]
    for row, own in enumerate(gains):
        alone = GaussianEP(model._replace(channel=model.channel * own), 4)(received[row : row + 1])
        np.testing.assert_allclose(together.z[row], alone.z[0], rtol=1e-6)
        np.testing.assert_allclose(together.precision[row], alone.precision[0], rtol=1e-6)

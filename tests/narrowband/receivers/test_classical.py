import numpy as np
import pytest

import mimolearn as ml

QAM = ml.qam(16)


def test_equations_20_and_21(noise):
    channel, y = noise(0, 8, 3), noise(1, 10, 8)
    gram, matched = channel.conj().T @ channel, channel.conj().T @ y.T
    zf = ml.ZeroForcing(QAM, channel=channel).equalize(y)
    np.testing.assert_allclose(zf, np.linalg.solve(gram, matched).T)
    printed = np.linalg.solve(gram + 2 * np.eye(3), matched).T
    np.testing.assert_allclose(ml.MMSE(QAM, channel, 2, unbiased=False).equalize(y), printed)
    gains = np.diag(np.linalg.solve(gram + 2 * np.eye(3), gram))
    np.testing.assert_allclose(ml.MMSE(QAM, channel, 2).equalize(y), printed / gains)


def test_mmse_with_no_noise():
    np.testing.assert_allclose(ml.MMSE(QAM, np.eye(2), 0).equalize([[2, 2]]), [[2, 2]])


def test_fit_estimates_only_what_is_not_given(small_link):
    frame = small_link(10, amplifier=None, front_end=None).transmit(2000)
    truth = frame.truth
    for given in ({}, {"channel": truth.channel}, {"noise_var": 0.1}):
        receiver = ml.MMSE(QAM, **given).fit(frame.received, frame.symbols)
        np.testing.assert_allclose(
            receiver.channel_, truth.channel, atol=0.03 * ("channel" not in given)
        )
        assert receiver.noise_var_ == pytest.approx(0.1, rel=0.03 * ("noise_var" not in given))


def test_zero_forcing_measures_the_noise_for_its_llrs(small_link):
    frame = small_link(5, amplifier=None, front_end=None).transmit(2000)
    channel = frame.truth.channel
    told = ml.ZeroForcing(QAM, channel, frame.truth.noise_var).llr(frame.received)
    np.testing.assert_allclose(ml.ZeroForcing(QAM, channel).llr(frame.received), told, 0.03, 0.02)


@pytest.mark.parametrize("receiver", [ml.ZeroForcing(QAM), ml.MMSE(QAM)])
def test_pilots_must_separate_the_users(noise, receiver):
    with pytest.raises(ValueError, match="too few"):
        receiver.fit(noise(0, 2, 8), noise(1, 2, 3))
    with pytest.raises(ValueError, match="cannot separate"):
        receiver.fit(noise(0, 20, 8), noise(1, 20, 2)[:, [0, 1, 0]])


def test_zero_forcing_needs_enough_antennas(noise):
    with pytest.raises(ValueError, match="cannot separate 3 users"):
        ml.ZeroForcing(QAM, noise(0, 2, 3))

from functools import reduce
from operator import xor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import mimolearn as ml
from mimolearn import _kernels

QAM = ml.qam(16)


def splitmix(key, counter):
    word = key + counter.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


def kernel_noise(key, start, shape, dtype=np.float64):
    samples = np.zeros((shape[0], 2 * shape[1]), dtype)
    _kernels.common.add_noise(samples, key, start, 2.0)
    return samples


def noise_words(rows, columns):
    low, high = rows.astype(np.uint32), (rows >> np.uint64(32)).astype(np.uint32)
    word = low + np.arange(1, columns + 1, dtype=np.uint32) * np.uint32(0x9E3779B9)
    word = (word ^ (word >> 16)) * np.uint32(0x21F0AAAD)
    word = (word ^ (word >> 15) ^ high) * np.uint32(0x735A2D97)
    first = word ^ (word >> 15)
    word = (first ^ low) * np.uint32(0x846CA68B)
    return first, word ^ (word >> 16)


def box_muller(first, second):
    uniform = ((first >> 1) + (second % 1024 // 2 + 0.5) / 512) / 2**31
    angle = np.pi * (second.view(np.int32) / 2**32 + first % 2)
    return np.sqrt(-2 * np.log(uniform)) * np.exp(1j * angle)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("columns", [1, 19, 300])
def test_streams_match_plain_numpy(each_build, dtype, columns):
    rows = splitmix(np.uint64(77), np.arange(-3, 20))[:, None]
    expected, words = (
        box_muller(*noise_words(rows, columns)),
        splitmix(rows, np.arange(1, columns + 1)),
    )
    np.testing.assert_allclose(
        kernel_noise(77, -3, words.shape, dtype), expected.view(float), 1e-6, 1e-5
    )
    indices = np.empty(words.shape, np.int64)
    _kernels.common.draw_indices(77, -3, 4, indices)
    np.testing.assert_array_equal(indices, words >> np.uint64(60))


def unshifted(word, shift, bits):
    """The inverse of ``word ^ (word >> shift)``."""
    return reduce(xor, (word >> each for each in range(0, bits, shift)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_rarest_words_reach_far_into_the_tail(each_build, dtype):
    """The generator runs backwards, to a key whose first sample has a uniform number of 2**-41."""
    low = 0  # with a first word of 0 too, the second is 0
    word = (0x9E3779B9 ^ 0x9E37) * 0x21F0AAAD % 2**32
    key = unshifted((word ^ word >> 15) << 32 | low, 31, 64)
    key = unshifted(key * pow(0x94D049BB133111EB, -1, 2**64) % 2**64, 27, 64)
    key = unshifted(key * pow(0xBF58476D1CE4E5B9, -1, 2**64) % 2**64, 30, 64)
    size = np.hypot(*kernel_noise(key, 0, (1, 1), dtype)[0])
    assert size == pytest.approx(np.sqrt(2 * 41 * np.log(2)), rel=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_noise_has_gaussian_moments_and_tails(dtype):
    values = kernel_noise(1, 0, (2**14, 256), dtype).ravel().astype(float)
    powers = np.ones_like(values)
    for moment, variance in [(0, 1), (1, 2), (0, 15), (3, 96)]:
        powers *= values
        assert abs(powers.mean() - moment) < 4 * np.sqrt(variance / 2**23)
    for sigmas in (1, 2, 3, 4, 4.5):
        expected = 2 * stats.norm.sf(sigmas) * values.size
        assert abs(np.sum(np.abs(values) > sigmas) - expected) < 4 * np.sqrt(expected)
    assert stats.kstest(values[:200_000], "norm").pvalue > 1e-3


def test_noise_is_independent_across_antennas_time_and_trials():
    seen = []

    class Recorder:
        def __init__(self, truth):
            self.channel = truth.channel

        def fit(self, received, pilots):
            seen.append((received - pilots @ self.channel.T).view(float))

        def detect(self, received):
            return np.zeros((len(received), 1), int)

    uplink = ml.Uplink(constellation=QAM, channel=ml.RayleighChannel(32, 1))
    entry = {"recorder": lambda truth: Recorder(truth)}
    ml.simulate(uplink, entry, 0, pilot_length=2**14, data_length=1, trials=2, rng=0)
    for values in (np.hstack(seen), np.hstack(seen) ** 2):
        lagged = np.hstack([values[2:], values[1:-1], values[:-2]])
        correlation = np.corrcoef(lagged.T) - np.eye(lagged.shape[1])
        assert np.abs(correlation).max() < 5.5 / 2**7
        assert correlation.std() == pytest.approx(1 / 2**7, rel=0.03)


@given(st.integers(0, 50))
def test_block_size_changes_nothing(small_link, cut):
    channel = ml.RayChannel(8, 2, speed_kmh=200)
    whole, link = small_link(channel=channel).transmit(50), small_link(channel=channel)
    first, second = link.transmit(cut), link.transmit(50 - cut)
    np.testing.assert_array_equal(np.vstack([first.indices, second.indices]), whole.indices)
    np.testing.assert_array_equal(np.vstack([first.received, second.received]), whole.received)
    np.testing.assert_array_equal(second.truth.channel, link.draw.matrix(cut))


def test_truth_explains_the_signal_with_one_amplifier_each(small_link):
    amplifiers = [ml.Saleh(0), lambda x: 50 * x * np.abs(x), None]
    frame = small_link(7, amplifier=amplifiers, front_end=None).transmit(5000)
    truth = frame.truth
    for amplifier, points in zip(amplifiers, truth.points, strict=True):
        raw = (amplifier or np.array)(QAM.points)
        np.testing.assert_allclose(points, raw / np.sqrt(np.mean(np.abs(raw) ** 2)))
    rest = frame.received - truth.points[np.arange(3), frame.indices] @ truth.channel.T
    assert truth.noise_var == pytest.approx(10**-0.7)
    assert np.mean(np.abs(rest) ** 2) == pytest.approx(truth.noise_var, rel=0.01)
    np.testing.assert_array_equal(frame.symbols, QAM.points[frame.indices])


def test_front_end_converts_the_same_signal(small_link):
    raw, converted = small_link(front_end=None).transmit(5000), small_link().transmit(5000)
    np.testing.assert_array_equal(converted.truth.adc(raw.received), converted.received)
    rms = np.sqrt(np.mean(np.abs(raw.received) ** 2, axis=0) / 2)
    np.testing.assert_allclose(converted.truth.adc.full_scale, 3.33 * rms, rtol=0.03)

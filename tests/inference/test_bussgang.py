import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

import mimolearn as ml
from mimolearn.inference.bussgang import decomposed, sign_covariance, sign_distortion
from mimolearn.inference.cells import Cells, likeliest_noise, log_probability


@given(st.integers(1, 12), st.floats(0.3, 30), st.floats(-2, 2))
def test_the_decomposition_matches_quadrature_through_the_converter(bits, full_scale, bias):
    y = np.linspace(-9, 9, 400_001)
    weights = norm.pdf(y) / norm.pdf(y).sum()
    adc = ml.ADC(bits, full_scale, bias)
    read = adc(y).real
    mean, gain = weights @ read, weights @ (read * y)
    found = np.array(decomposed(Cells.of(adc, 1), np.full(2, bias), np.ones(2)))[:, 0]
    np.testing.assert_allclose(found[:2], [mean, gain], atol=1e-3)
    assert found[2] == pytest.approx(weights @ (read - mean - gain * y) ** 2, rel=0.01)


def test_gains_are_those_of_maxs_uniform_quantizers():
    """At the best load, the gain is 1 - the mean squared error of Max (1960)."""
    adc = ml.FrontEnd([1, 2, 3, 4, 5, None]).for_power(np.full(6, 2.0))
    gain = decomposed(Cells.of(adc, 6), np.zeros(12), np.ones(12)).gain[::2]
    np.testing.assert_allclose(1 - gain, [0.3634, 0.1188, 0.03744, 0.01154, 0.00349, 0], rtol=5e-3)


@pytest.mark.parametrize("bias", [[0, 0, 0, 0], [0.5, -1, 0.1, 0.12]])
def test_the_arcsine_law_by_monte_carlo(bias):
    rng, bias = np.random.default_rng(0), np.array(bias, float)
    mixing = np.array([[1, 0], [-1, 2], [1, 1], [1, 1.02]])
    mixing /= np.linalg.norm(mixing, axis=1, keepdims=True)
    signs = np.sign(rng.normal(size=(400_000, 2)) @ mixing.T + bias)
    np.testing.assert_allclose(sign_covariance(mixing @ mixing.T, bias), np.cov(signs.T), atol=5e-3)


def test_the_distortion_of_complex_signs_by_monte_carlo(noise):
    mixing = noise(0, 3, 2)
    mixing /= np.linalg.norm(mixing, axis=1, keepdims=True)
    y = noise(1, 400_000, 2) @ mixing.T
    error = ml.ADC(1, np.sqrt(np.pi))(y) - y  # this range gives a gain of 1
    expected = sign_distortion(mixing @ mixing.conj().T)
    np.testing.assert_allclose(error.T @ error.conj() / len(y), expected, atol=5e-3)


def test_a_cells_probability_is_exact_in_both_tails():
    low, high = np.array([[-1, 2], [50, np.inf], [-np.inf, -50], [30, 31]]).T
    expected = [np.log(norm.cdf(2) - norm.cdf(-1)), *norm.logsf([50, 50, 30])]
    np.testing.assert_allclose(log_probability(low, high), expected, rtol=1e-12)


@pytest.mark.parametrize("bits", [None, 1, 3, [1, None]])
def test_the_noise_is_measured_through_converters(noise, bits):
    signal = noise(0, 1000, 8)
    adc = ml.FrontEnd(bits).for_signal(signal)
    received = adc(signal + 0.3 * noise(1, 1000, 8))
    assert likeliest_noise(Cells.of(adc, 8), received, signal) == pytest.approx(0.09, rel=0.1)

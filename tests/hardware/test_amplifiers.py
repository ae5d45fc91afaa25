import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mimolearn as ml


def saleh(x):
    r = np.abs(x)
    phase = np.angle(x) + 2.53 * r**2 / (1 + 2.82 * r**2)
    return 1.96 * r / (1 + 0.99 * r**2) * np.exp(1j * phase)


def rapp(x):
    return 2 * x / (1 + (2 * np.abs(x) / 0.8) ** 5) ** 0.2


def polynomial(x):
    x = np.minimum(np.abs(x), 1.5) * np.exp(1j * np.angle(x))
    return x * (1 + 0.2j * np.abs(x) - 0.1 * np.abs(x) ** 2)


MODELS = [
    (ml.Saleh(backoff_db=4), saleh),
    (ml.Rapp(4, gain=2, saturation=0.8, smoothness=2.5), rapp),
    (ml.Polynomial([1, 0.2j, -0.1], 4, max_amplitude=1.5), polynomial),
]


@pytest.mark.parametrize(("amplifier", "formula"), MODELS)
@pytest.mark.parametrize(("dtype", "rtol"), [(np.complex64, 2e-6), (np.complex128, 1e-13)])
@pytest.mark.parametrize("length", [1, 7, 601])
def test_amplifier_follows_its_formula(each_build, noise, amplifier, formula, dtype, rtol, length):
    x = (noise(0, length) * np.logspace(-6, 2, length)).astype(dtype)
    expected = formula(x.astype(complex) * 10 ** (-4 / 20))
    np.testing.assert_allclose(amplifier(x), expected, rtol=rtol)


def test_saleh_is_not_rescaled(each_build):
    expected = [0.7321342 + 0.2847833j, 0.7766896 + 0.6056647j, 0]
    np.testing.assert_allclose(ml.Saleh()([0.5, 1, 0]), expected, atol=1e-7)
    assert ml.Saleh()(0.5).shape == ()


@given(st.complex_numbers(max_magnitude=1e200, allow_nan=False), st.floats(-3, 3))
def test_amplifiers_stay_finite_and_commute_with_rotation(x, angle):
    turn = np.exp(1j * angle)
    for amplifier, _ in MODELS:
        assert np.isfinite(amplifier(x))
        np.testing.assert_allclose(amplifier(x * turn), amplifier(x) * turn, 1e-9, 1e-300)


def test_fit_recovers_a_polynomial_in_any_units(noise):
    x = 0.4 * noise(0, 500)
    fitted = ml.Polynomial.fit(1e-4 * x, polynomial(x), order=3)
    np.testing.assert_allclose(fitted(1e-4 * x), polynomial(x), rtol=1e-9)
    with pytest.raises(ValueError, match="too few distinct amplitudes"):
        ml.Polynomial.fit(ml.qam(16).points, ml.qam(16).points)
    with pytest.raises(ValueError, match="same shape"):
        ml.Polynomial.fit(x, x[1:])


def test_fit_models_a_measured_amplifier(measured, small_link):
    def read(name):
        path = measured(f"opendpd/DPA_200MHz/{name}.csv")
        return np.loadtxt(path, delimiter=",", skiprows=1) @ [1, 1j]

    amplifier = ml.Polynomial.fit(read("train_input"), read("train_output"), backoff_db=0)
    truth = read("test_output")
    error = np.sum(np.abs(amplifier(read("test_input")) - truth) ** 2) / np.sum(np.abs(truth) ** 2)
    assert 10 * np.log10(error) < -20.5
    frame = small_link(snr_db=25, amplifier=amplifier).transmit(1000)
    receiver = ml.NaturalELM(ml.qam(16)).fit(frame.received[:500], frame.symbols[:500])
    assert np.mean(receiver.detect(frame.received[500:]) != frame.indices[500:]) < 0.05

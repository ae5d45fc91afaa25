import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.linear_model import RidgeCV

import mimolearn as ml
from mimolearn.inference.ridge import fit_ridge

QAM = ml.qam(16)


def split(values):
    return np.hstack([values.real, values.imag])


@given(st.integers(1, 90), st.floats(1e-2, 1e3))
def test_natural_elm_is_equations_14_to_18(small_link, length, ridge):
    link = small_link()
    pilots, data = link.transmit(length), link.transmit(20)
    rows = split(pilots.received)
    beta = np.linalg.solve(rows.T @ rows + ridge * np.eye(48), rows.T @ pilots.symbols)
    receiver = ml.NaturalELM(QAM, ridge=ridge).fit(pilots.received, pilots.symbols)
    np.testing.assert_allclose(
        receiver.equalize(data.received), split(data.received) @ beta, 0, 1e-8
    )


@pytest.mark.parametrize("length", [10, 200])
def test_complex_trained_zf_is_equation_22(small_link, length):
    frame = small_link().transmit(length)
    rows = frame.received
    weights = np.linalg.solve(rows.conj().T @ rows + 3 * np.eye(24), rows.conj().T @ frame.symbols)
    receiver = ml.TrainedZF(QAM, ridge=3, split=False).fit(rows, frame.symbols)
    np.testing.assert_allclose(receiver.equalize(rows), rows @ weights, atol=1e-10)


@pytest.mark.parametrize("length", [30, 48, 49, 60, 400])
@pytest.mark.parametrize("snr_db", [0, 20])
def test_default_ridge_is_as_good_as_exact_leave_one_out(small_link, length, snr_db):
    link = small_link(snr_db, amplifier=ml.Saleh(3))
    pilots, data = link.transmit(length), link.transmit(2000)
    peer = RidgeCV(np.logspace(-4, 5, 60), fit_intercept=False)
    peer.fit(split(pilots.received), split(pilots.symbols))
    peer_error = 2 * np.mean((peer.predict(split(data.received)) - split(data.symbols)) ** 2)
    receiver = ml.NaturalELM(QAM).fit(pilots.received, pilots.symbols)
    assert np.mean(np.abs(receiver.equalize(data.received) - data.symbols) ** 2) < 1.05 * peer_error
    assert receiver.error_var_.mean() == pytest.approx(-2 * peer.best_score_, rel=0.1)


def test_fewer_pilots_than_features():
    fit = fit_ridge(np.array([[1.0, 0, 1], [0, 1, 1]]), np.array([[1.0], [2]]), 1.0)
    np.testing.assert_allclose(fit.weights.ravel(), [0.125, 0.625, 0.75])


@pytest.mark.parametrize("length", [10, 100])
def test_no_ridge_gives_the_least_norm_solution(noise, length):
    rows, pilots = noise(0, length, 3) @ noise(1, 3, 8), noise(2, length, 2)
    expected = np.linalg.pinv(split(rows), rcond=1e-10) @ pilots
    new = noise(3, 5, 8)
    estimates = ml.NaturalELM(QAM, ridge=0).fit(rows, pilots).equalize(new)
    np.testing.assert_allclose(estimates, split(new) @ expected, atol=1e-9)


def test_elm_regressor_is_equations_6_to_10(each_build):
    x = np.random.default_rng(0).normal(size=(300, 2))
    y = np.sin(x[:, 0]) * x[:, 1]
    model = ml.ELMRegressor(hidden=41, ridge=1e-3, rng=0, input_norm=40).fit(x, y)
    hidden = expit(x @ model.input_weights_ + model.biases_)
    beta = np.linalg.solve(hidden.T @ hidden + 1e-3 * np.eye(41), hidden.T @ y)
    np.testing.assert_allclose(model.predict(x), hidden @ beta, atol=1e-8)
    saturated = expit(1e6 * x @ model.input_weights_ + model.biases_)
    np.testing.assert_allclose(model.predict(1e6 * x), saturated @ beta, atol=1e-6)


def test_one_input_can_be_cross_validated():
    x = np.linspace(-1, 1, 50)[:, None]
    np.testing.assert_allclose(fit_ridge(x, 2 * x, None).weights, [[2]], rtol=1e-4)


def test_sigmoid_elm_undoes_what_a_linear_readout_cannot(small_link):
    link = small_link(25, users=1, amplifier=ml.Saleh(0))
    pilots, data = link.transmit(1000), link.transmit(1000)
    sigmoid, natural = (
        np.mean(each.fit(pilots.received, pilots.symbols).detect(data.received) != data.indices)
        for each in (ml.SigmoidELM(QAM, rng=0), ml.NaturalELM(QAM))
    )
    assert sigmoid < 0.01 < 0.2 < natural

"""The paper's receivers, and EP, beside their peers."""

import numpy as np
import pytest
from scipy.linalg import blas
from sklearn.linear_model import Ridge, RidgeCV

import mimolearn as ml

QAM = ml.qam(16)
LOOP = "dsymv + dsyr"


def frame_of(length, snr_db=0, **parts):
    parts = {"amplifier": ml.Saleh(6), "front_end": ml.FrontEnd(6, bias=0.1)} | parts
    return (
        ml.Uplink(constellation=QAM, channel=ml.RayChannel(), **parts)
        .start(snr_db, rng=0)
        .transmit(length)
    )


def online_routes(route, received, pilots, start):
    """Functions that take in some rows and that give the weights, after a fit on `start` rows."""
    rows, targets = received.view(float), pilots.view(float)
    if route == "mimolearn":
        receiver = ml.OnlineELM(QAM, forgetting=1, ridge=0).fit(received[:start], pilots[:start])
        return (
            lambda chunk: receiver.partial_fit(received[chunk], pilots[chunk])
        ), lambda: receiver.weights_
    if route == "pyoselm":
        pytest.importorskip("pyoselm")
        from peers import pyoselm_without_hidden_layer

        peer = pyoselm_without_hidden_layer().fit(rows[:start], targets[:start])
        return (lambda chunk: peer.partial_fit(rows[chunk], targets[chunk])), lambda: peer.beta
    p = np.asfortranarray(np.linalg.inv(rows[:start].T @ rows[:start]))
    beta = np.asfortranarray(p @ rows[:start].T @ targets[:start])

    def loop(chunk):
        for row, target in zip(rows[chunk], targets[chunk], strict=True):
            spread = blas.dsymv(1.0, p, row, lower=1)
            share = 1 / (1 + row @ spread)
            blas.dger(share, spread, target - row @ beta, a=beta, overwrite_a=1)
            blas.dsyr(-share, spread, a=p, lower=1, overwrite_a=1)

    return loop, lambda: beta


@pytest.mark.parametrize("route", ["mimolearn", LOOP, "pyoselm"])
@pytest.mark.parametrize(
    ("size", "targets"), [(1, {LOOP: 1.7, "pyoselm": 200}), (300, {LOOP: 3, "pyoselm": 8})]
)
def test_online_elm(race, route, size, targets):
    """No forgetting and no ridge, since pyoselm has neither. Each route ends with its weights."""
    frame, count = frame_of(1300), 3 if route == "pyoselm" and size == 1 else 300
    update, weights = online_routes(route, frame.received, frame.symbols, 1000)

    def run():
        for first in range(1000, 1000 + count, size):
            update(slice(first, first + size))
        return weights()

    seen = slice(1000 + count)
    expected = np.linalg.lstsq(frame.received[seen].view(float), frame.symbols[seen].view(float))[0]
    np.testing.assert_allclose(run(), expected, atol=1e-9)
    race(f"OnlineELM, 300 rows, {size} a call", run, targets, share=count / 300)


@pytest.mark.parametrize("route", ["mimolearn", "a ridge that fades"])
def test_online_elm_symbol_by_symbol(race, route):
    frame = frame_of(3400, snr_db=10)
    receiver = ml.OnlineELM(QAM, keep_ridge=None if route == "mimolearn" else False)
    receiver.fit(frame.received[:3000], frame.symbols[:3000])
    rows = [slice(row, row + 1) for row in range(3000, 3400)]

    def run():
        for row in rows:
            decided = receiver.detect(frame.received[row])
            receiver.partial_fit(frame.received[row], frame.symbols[row])
        return decided

    case = "OnlineELM, deciding and learning 400 symbols in turn"
    np.testing.assert_array_equal(race(case, run, {route: 1 / 1.5}), frame.indices[-1:])


@pytest.mark.parametrize("route", ["mimolearn", "scikit-learn"])
@pytest.mark.parametrize("ridge", [100.0, None])
def test_natural_elm_fit(race, route, ridge):
    frame = frame_of(3000)
    rows, targets = frame.received.view(float), frame.symbols.view(float)
    ours = ml.NaturalELM(QAM, ridge)
    peer = Ridge(ridge, fit_intercept=False, solver="cholesky", copy_X=False)
    if ridge is None:  # a far coarser grid than our 57 values
        peer = RidgeCV(np.logspace(1, 5, 9), fit_intercept=False)
    routes = {
        "mimolearn": lambda: ours.fit(frame.received, frame.symbols),
        "scikit-learn": lambda: peer.fit(rows, targets),
    }
    for fit in routes.values():
        fit()
    np.testing.assert_allclose(
        ours.equalize(frame.received).view(float), peer.predict(rows), atol=1e-9 if ridge else 0.03
    )
    case = "NaturalELM.fit, 3000 pilots, " + ("a given ridge" if ridge else "cross-validated")
    race(case, routes[route], {"scikit-learn": 1.5 if ridge else 2})


@pytest.mark.parametrize("route", ["mimolearn", "Sionna, single precision"])
def test_ep(race, route):
    frame = frame_of(2048, snr_db=-8, amplifier=None, front_end=None)
    receiver = ours = ml.InformedEP(QAM, frame.truth, rounds=10)
    if route != "mimolearn":
        pytest.importorskip("sionna")
        from peers import SionnaEP

        receiver = SionnaEP(QAM, frame.truth, "single")
    decided = race(
        "EP, 2048 channel uses",
        lambda: receiver.detect(frame.received),
        {"Sionna, single precision": 10},
    )
    assert np.mean(decided != ours.detect(frame.received)) < 1e-3

import joblib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mimolearn as ml

QAM = ml.qam(16)


def weighted_least_squares(received, pilots, weights, ridge):
    rows, scale = received.view(float), np.sqrt(weights)[:, None]
    stacked = np.vstack([scale * rows, np.sqrt(ridge) * np.eye(rows.shape[1])])
    targets = np.vstack(
        [scale * pilots.view(float), np.zeros((rows.shape[1], 2 * pilots.shape[1]))]
    )
    return np.linalg.lstsq(stacked, targets)[0]


def assert_same_weights(found, expected, tolerance=1e-8):
    assert np.linalg.norm(found - expected) < tolerance * np.linalg.norm(expected)


def test_weights_follow_equations_23_to_27(each_build, small_link):
    frame = small_link(antennas=13).transmit(150)
    rows, targets = frame.received.view(float), frame.symbols.view(float)
    p = np.linalg.inv(rows[:60].T @ rows[:60] + 0.5 * np.eye(26))
    beta = p @ rows[:60].T @ targets[:60]
    receiver = ml.OnlineELM(QAM, 0.98, ridge=0.5).fit(frame.received[:60], frame.symbols[:60])
    for t in range(60, 150):
        now = slice(t, t + 1)
        np.testing.assert_allclose(
            receiver.equalize(frame.received[now]).view(float), rows[now] @ beta
        )
        gain = p @ rows[t] / (0.98 + rows[t] @ p @ rows[t])
        beta += np.outer(gain, targets[t] - rows[t] @ beta)
        p = (p - np.outer(gain, rows[t] @ p)) / 0.98
        receiver.partial_fit(frame.received[now], frame.symbols[now])
    assert_same_weights(receiver.weights_, beta)


@given(st.lists(st.integers(40, 400), max_size=6), st.floats(0.9, 1), st.booleans())
def test_any_chunking_gives_weighted_least_squares(small_link, cuts, forgetting, keep_ridge):
    frame = small_link().transmit(400)
    receiver = ml.OnlineELM(QAM, forgetting, ridge=2.0, keep_ridge=keep_ridge)
    for rows in np.split(np.arange(400), [40, *sorted(cuts)]):
        receiver.partial_fit(frame.received[rows], frame.symbols[rows])
    weights = forgetting ** np.minimum(np.arange(400)[::-1], 360)
    ridge = 2.0 if keep_ridge else 2.0 * weights[0]
    expected = weighted_least_squares(frame.received, frame.symbols, weights, ridge)
    assert_same_weights(receiver.weights_, expected)


@pytest.mark.parametrize("forgetting", [0.98, 0.9, 0.1])
def test_at_the_papers_size(small_link, forgetting):
    frame = small_link(20, channel=ml.RayChannel(speed_kmh=100)).transmit(3000)
    receiver = ml.OnlineELM(QAM, forgetting, ridge=1e-3).fit(
        frame.received[:600], frame.symbols[:600]
    )
    receiver.partial_fit(frame.received[600:], frame.symbols[600:])
    assert np.isfinite(receiver.llr(frame.received[:9])).all()
    if forgetting == 0.98:
        weights = 0.98 ** np.minimum(np.arange(3000)[::-1], 2400)
        expected = weighted_least_squares(frame.received, frame.symbols, weights, 0)
        assert_same_weights(receiver.weights_, expected)


def test_forgetting_by_chunk(small_link):
    frame = small_link().transmit(300)
    receiver = ml.OnlineELM(QAM, 0.5, ridge=4.0, forget_per="chunk")
    for rows in np.split(np.arange(300), 3):
        receiver.partial_fit(frame.received[rows], frame.symbols[rows])
    weights = np.repeat([0.25, 0.5, 1], 100)
    expected = weighted_least_squares(frame.received, frame.symbols, weights, 1.0)
    assert_same_weights(receiver.weights_, expected)


def test_fewer_pilots_than_features_row_by_row():
    receiver = ml.OnlineELM(QAM, forgetting=1, ridge=1)
    receiver.partial_fit([[1, 0, 1]], [[1]]).partial_fit([[0, 1, 1]], [[2]])
    np.testing.assert_allclose(receiver.equalize(np.eye(3)).ravel(), [0.125, 0.625, 0.75])


@pytest.mark.parametrize("ridge", [None, 1e-3])
@pytest.mark.parametrize("silent", [slice(None), slice(1)], ids=["silence", "dead antenna"])
def test_no_wind_up(small_link, ridge, silent):
    before, after = small_link(rng=1, antennas=16).transmit(40_300), small_link(rng=2, antennas=16)
    before.received[300:, silent] = 0
    receiver = ml.OnlineELM(QAM, 0.98, ridge).fit(before.received[:300], before.symbols[:300])
    receiver.partial_fit(before.received[300:], before.symbols[300:])
    assert np.isfinite(receiver.weights_).all()
    pilots, data = after.transmit(600), after.transmit(2000)
    receiver.partial_fit(pilots.received, pilots.symbols)
    fresh = ml.OnlineELM(QAM, 0.98, ridge).fit(pilots.received, pilots.symbols)
    errors = [np.sum(each.detect(data.received) != data.indices) for each in (receiver, fresh)]
    assert errors[0] <= errors[1] + 3


def test_a_million_updates_stay_at_least_squares(small_link):
    link, receiver = small_link(antennas=8), ml.OnlineELM(QAM, 0.98, ridge=1.0)
    for length in [100] + [100_000] * 10:
        frame = link.transmit(length)
        receiver.partial_fit(frame.received, frame.symbols)
    weights = 0.98 ** np.arange(3000)[::-1]
    expected = weighted_least_squares(frame.received[-3000:], frame.symbols[-3000:], weights, 0)
    assert_same_weights(receiver.weights_, expected)


def test_the_ridge_lasts_at_low_snr(small_link):
    link = small_link(-10, channel=ml.RayChannel())
    first, later, data = link.transmit(1000), link.transmit(1000), link.transmit(1000)
    errors = []
    for receiver in (ml.OnlineELM(QAM), ml.OnlineELM(QAM, keep_ridge=False)):
        receiver.fit(first.received, first.symbols).partial_fit(later.received, later.symbols)
        errors.append(np.mean(np.abs(receiver.equalize(data.received) - data.symbols) ** 2))
    assert errors[0] < errors[1] / 2


def test_the_default_follows_a_walking_user_better_than_the_papers_form():
    channel = ml.RayChannel(64, 4, speed_kmh=10)
    uplink = ml.Uplink(constellation=QAM, amplifier=ml.Saleh(9), channel=channel)
    receivers = {"default": ml.OnlineELM(QAM), "paper": ml.OnlineELM(QAM, keep_ridge=False)}
    default, paper = ml.simulate(
        uplink, receivers, 10, data_length=700, frames=5, repilot_length=300, trials=3, rng=0
    ).rows
    assert default.ser < paper.ser / 3


@pytest.mark.parametrize("shape", [np.array, np.real])
def test_the_default_ridge_suits_a_start_from_one_row(noise, shape, tmp_path):
    indices = np.random.default_rng(0).integers(0, 16, (600, 3))
    sent = np.vstack([shape(QAM.points[indices[:300]]), QAM.points[indices[300:]]])
    received = sent @ noise(1, 3, 16) + 0.1 * noise(2, 600, 16)
    by_row, at_once = (ml.OnlineELM(QAM).partial_fit(received[:1], sent[:1]) for _ in range(2))
    for t in range(1, 300):
        by_row.partial_fit(received[t : t + 1], sent[t : t + 1])
    at_once.partial_fit(received[1:200], sent[1:200])
    joblib.dump(at_once, tmp_path / "receiver")
    at_once = joblib.load(tmp_path / "receiver", mmap_mode="r")
    at_once.partial_fit(received[200:300], sent[200:300])
    assert_same_weights(by_row.weights_, at_once.weights_)
    np.testing.assert_array_equal(by_row.detect(received[300:]), indices[300:])


@given(st.lists(st.integers(1, 40), min_size=1, max_size=8), st.booleans())
def test_the_default_ridge_is_renewed_whatever_the_chunks_and_reads(small_link, chunks, reads):
    frame, first = small_link(5, antennas=32).transmit(520), 200
    receiver = ml.OnlineELM(QAM).fit(frame.received[:first], frame.symbols[:first])
    for size in chunks:
        rows, first = slice(first, first + size), first + size
        receiver.partial_fit(frame.received[rows], frame.symbols[rows])
        if reads:
            receiver.detect(frame.received[:1])
    count, period = first - 200, 13  # 0.42 of the antennas
    weights = 0.98 ** np.minimum(np.arange(first)[::-1], count)
    age = (count + 4) % period - 4
    ridge = receiver.ridge_ * weights[0] + receiver.lasting_ridge_ * (0.98**age - weights[0])
    x, y = frame.received[:first].view(float), frame.symbols[:first].view(float)
    wanted = np.linalg.solve((x.T * weights) @ x + ridge * np.eye(64), (x.T * weights) @ y)
    np.testing.assert_allclose(receiver.equalize(frame.received[:1]).view(float), x[:1] @ wanted)
    np.testing.assert_allclose(receiver.weights_, wanted, atol=1e-10)

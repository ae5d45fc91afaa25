import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mimolearn as ml

QAM = ml.qam(16)


@pytest.fixture(scope="module")
def started(small_link):
    """A moving link, and a receiver that has had its first pilots."""

    def start(snr_db=15, speed_kmh=100, rng=0, pilot_length=100, **parts):
        parts = {"amplifier": ml.Saleh(0), "channel": ml.RayChannel(128, 4, speed_kmh)} | parts
        link = small_link(snr_db, rng, **parts)
        pilots = link.transmit(pilot_length)
        receiver = ml.TrackingReceiver(link.constellation, link.adc)
        return link, receiver.fit(pilots.received, pilots.symbols)

    return start


def tracked_ser(link, receiver, length=2000):
    data = link.transmit(length)
    return np.mean(receiver.track(data.received) != data.indices)


@pytest.mark.parametrize(
    ("speed_kmh", "pilot_length"), [(0, 100), (100, 100), (100, 3000), (300, 100)]
)
def test_it_follows_the_channel_without_pilots(started, speed_kmh, pilot_length):
    link, receiver = started(speed_kmh=speed_kmh, pilot_length=pilot_length)
    tracked_ser(link, receiver, 3000)
    size = len(pickle.dumps(receiver))
    assert tracked_ser(link, receiver, 15_000) < 1e-4
    assert receiver.locked_
    assert len(pickle.dumps(receiver)) < size + 200_000
    rms_doppler = ml.RayChannel(speed_kmh=speed_kmh).doppler_hz * 1e-6 / np.sqrt(2)
    assert receiver.doppler_.mean() == pytest.approx(rms_doppler, rel=0.4, abs=2e-5)


def test_coarse_converters(started):
    link, receiver = started(10, amplifier=ml.Saleh(9), front_end=ml.FrontEnd(2))
    assert tracked_ser(link, receiver) < 1e-3


@settings(max_examples=10)
@given(st.lists(st.integers(0, 600), max_size=5))
def test_calls_can_split_the_data_anywhere(started, cuts):
    link, receiver = started(3)
    received = link.transmit(600).received
    ahead, llr = receiver.detect(received), receiver.llr(received)
    pieces = [receiver.track_all(rows) for rows in np.split(received, sorted(cuts))]
    np.testing.assert_array_equal(np.concatenate([piece.indices for piece in pieces]), ahead)
    np.testing.assert_allclose(np.concatenate([piece.llr for piece in pieces]), llr, 1e-6, 1e-6)


@pytest.mark.parametrize("event", ["silence", "noise", "another channel", "a quarter turn"])
@pytest.mark.parametrize("pilots_a_call", [1, 60])
@pytest.mark.parametrize("bits", [3, 6])
def test_pilots_restore_lost_lock(started, noise, event, pilots_a_call, bits):
    adc = ml.ADC(bits, 3.5)
    link, receiver = started(front_end=adc)
    assert tracked_ser(link, receiver, 500) < 1e-3
    turn = 1j if event == "a quarter turn" else 1  # which the data alone can never reveal
    if event == "another channel":
        link, _ = started(rng=1, front_end=adc)
    disturbed = link.transmit(3000).received * turn
    replaced = {"silence": 0 * disturbed, "noise": adc(2 * noise(0, 3000, 128))}
    receiver.track(replaced.get(event, disturbed))
    assert receiver.locked_ == (event == "a quarter turn")
    for _ in range(60 // pilots_a_call):
        pilots = link.transmit(pilots_a_call)
        receiver.partial_fit(pilots.received * turn, pilots.symbols)
    data = link.transmit(2000)
    assert np.mean(receiver.track(data.received * turn) != data.indices) < 2e-3
    assert receiver.locked_


def test_one_user_fading_leaves_the_others_locked(started):
    link, receiver = started(front_end=None)
    data = link.transmit(3000)
    sent = data.truth.points[np.arange(4), data.indices] * [1, 0, 0, 0]
    wrong = receiver.track(data.received - link.draw.apply(sent, 100)) != data.indices
    assert wrong[:, 1:].mean() < 1e-4
    assert receiver.locked_users_.tolist() == [False, True, True, True]


def test_qpsk_pilots_and_periodic_pilots_in_a_sweep():
    uplink = ml.Uplink(constellation=QAM, amplifier=ml.Saleh(3), channel=ml.RayChannel(64, 4, 100))
    entries = {
        "tracking": ml.TrackingReceiver(QAM),
        "QPSK pilots": ml.Entry(ml.TrackingReceiver(QAM), pilot_constellation=ml.qam(4)),
        "refitted": ml.HardwareAwareReceiver(QAM),
    }
    frames = {"frames": 6, "pilot_length": 100, "repilot_length": 20, "data_length": 1000}
    tracking, qpsk, refitted = ml.simulate(uplink, entries, 15, **frames, trials=2, rng=0).rows
    assert tracking.errors == 0
    assert max(qpsk.ser, refitted.ser) < 1e-3


def test_bad_input_moves_nothing(started):
    link, receiver = started()
    data = link.transmit(500)
    with pytest.raises(ValueError, match="received holds NaN"):
        receiver.track(np.vstack([data.received, data.received[:1] * np.nan]))
    np.testing.assert_array_equal(receiver.track(data.received), data.indices)

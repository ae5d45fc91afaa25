from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal, stats

import mimolearn as ml
from mimolearn.channels import FixedDraw
from mimolearn.hardware.oscillators import Oscillators
from mimolearn.narrowband.link import Link
from mimolearn.narrowband.routes import fused_route, plain_route
from mimolearn.simulation.streams import Streams

QAM, QPSK = ml.qam(16), ml.qam(4)
IMPAIRED = {
    "user_power_db": [3, -4],
    "carrier_offset": [1e-3, -0.02],
    "phase_noise_deg": 2,
    "iq_amplitude_db": [1, 0],
    "iq_phase_deg": 12,
    "interferer": [ml.Interferer(power_db=-3), ml.Interferer(angle_deg=20)],
}


class Wires:
    """Each user has an antenna to itself."""

    def __init__(self, users):
        self.antennas = self.users = users

    def draw(self, rng):
        return FixedDraw(np.eye(self.users))


def wired(users=2, snr_db=np.inf, **options):
    return ml.Uplink(constellation=QAM, channel=Wires(users), **options).start(snr_db, rng=0)


def test_zero_forcing_with_unequal_powers_matches_the_closed_form(noise):
    matrix, power_db = noise(0, 6, 3) / 2, np.array([4, 0, -5])
    uplink = ml.Uplink(constellation=QPSK, channel=ml.RayleighChannel(6, 3), user_power_db=power_db)
    entry = ml.Entry(lambda truth: ml.ZeroForcing(QPSK, truth.channel), pilot_length=0)
    trial = uplink.experiment(entry, data_length=200_000)
    errors = trial.run(3, Streams(0, 0, FixedDraw(matrix))).errors
    snr = 10 ** ((3 + power_db) / 10) / np.linalg.inv(matrix.conj().T @ matrix).diagonal().real
    expected = 200_000 * (1 - stats.norm.cdf(np.sqrt(snr)) ** 2)
    assert np.all(np.abs(errors - expected) < 4 * np.sqrt(expected))
    assert uplink.user_power_db == (4, 0, -5)


@pytest.mark.parametrize("speed_kmh", [0, 300])
def test_unequal_powers_are_fused(speed_kmh):
    channel = ml.RayChannel(12, 3, speed_kmh)
    uplink = ml.Uplink(
        constellation=QAM, channel=channel, front_end=ml.FrontEnd(4), user_power_db=[6, 0, -6]
    )
    receiver = ml.ZeroForcing(QAM, uplink.start(5, rng=0).truth.channel)
    fused, plain = (make(uplink.start(5, rng=0), receiver) for make in (fused_route, plain_route))
    np.testing.assert_array_equal(fused.step(400), plain.step(400))


@pytest.mark.parametrize("name", ["carrier_offset", "phase_noise_deg", "interferer"])
def test_what_the_kernel_would_ignore_is_never_fused(name):
    assert fused_route(wired(**{name: IMPAIRED[name]}), ml.ZeroForcing(QAM, np.eye(2))) is None


@pytest.mark.parametrize("speed_kmh", [0, 50_000])
def test_the_converters_range_sees_powers_and_interferers(speed_kmh):
    uplink = ml.Uplink(constellation=QAM, channel=ml.RayChannel(6, 2, speed_kmh), **IMPAIRED)
    raw = uplink.start(10, rng=0).transmit(100_000).received
    adc = replace(uplink, front_end=ml.FrontEnd(4, load=1)).start(10, rng=0).truth.adc
    np.testing.assert_allclose(2 * adc.full_scale**2, np.mean(np.abs(raw) ** 2, axis=0), rtol=0.05)


def test_an_interferer_gives_the_sinr_that_the_truth_predicts():
    channel, other = ml.RayleighChannel(8, 1), ml.Interferer(power_db=10, angle_deg=30)
    frame = (
        ml.Uplink(constellation=QAM, channel=channel, interferer=other).start(0, 1).transmit(50_000)
    )
    h, g = frame.truth.channel[:, 0], frame.truth.interference[:, 0]
    np.testing.assert_allclose(g / g[0], 1j ** np.arange(8), atol=1e-12)
    np.testing.assert_allclose(np.abs(g) ** 2, 10)
    combiner = np.linalg.solve(np.outer(g, g.conj()) + np.eye(8), h)
    sinr = np.vdot(h, h).real - abs(np.vdot(g, h)) ** 2 / 81
    error = frame.received @ combiner.conj() / sinr - frame.symbols[:, 0]
    assert 1 / np.mean(np.abs(error) ** 2) == pytest.approx(sinr, rel=0.02)
    rest = frame.received - frame.symbols * h
    assert np.mean(np.abs(rest @ g.conj()) ** 2) == pytest.approx(80**2 + 80, rel=0.02)


def test_each_trial_draws_its_own_interferer():
    uplink = ml.Uplink(constellation=QAM, channel=Wires(50), interferer=ml.Interferer(power_db=-6))
    vectors = [Link(uplink, 0, Streams(0, n), complex).truth.interference for n in range(80)]
    assert np.mean(np.abs(vectors) ** 2) == pytest.approx(10**-0.6, rel=0.05)
    assert abs(np.corrcoef(np.hstack(vectors).T) - np.eye(80)).max() < 0.6


def test_a_carrier_offset_is_in_cycles_a_symbol():
    link = wired(carrier_offset=[0.01, -0.25])
    link.transmit(7)
    frame = link.transmit(100)
    turns = np.exp(2j * np.pi * np.outer(np.arange(7, 107), [0.01, -0.25]))
    np.testing.assert_allclose(frame.received, frame.symbols * turns, atol=1e-12)


def test_phase_noise_takes_independent_steps_of_the_given_size():
    frame = wired(phase_noise_deg=[2, 0.5]).transmit(40_000)
    steps = np.degrees(np.diff(np.unwrap(np.angle(frame.received / frame.symbols), axis=0), axis=0))
    steps /= [2, 0.5]
    np.testing.assert_allclose(np.cov(np.hstack([steps[1:], steps[:-1]]).T), np.eye(4), atol=0.03)
    assert np.abs(steps).max() < 5.5  # so there is no jump at a checkpoint


@pytest.mark.parametrize("start", [0, 777, 2**45 + 5])
@pytest.mark.parametrize("lag", [1, 500, 1024, 5000, 10**9])
def test_the_phase_variance_grows_with_the_lag(start, lag):
    oscillators = Oscillators(np.zeros(1000), np.full(1000, 0.1 / lag**0.5), key=lag)
    change = np.angle(oscillators.phasors(start + lag, 1) / oscillators.phasors(start, 1))
    assert np.mean(change**2) == pytest.approx(0.01, rel=0.15)


def test_iq_imbalance_has_the_textbook_image_rejection():
    frame = wired(iq_amplitude_db=[1, 0], iq_phase_deg=[5, -10]).transmit(50)
    gains, skews = 10 ** (np.array([1, 0]) / 20), np.radians([5, -10])
    for x, y, gain, skew in zip(frame.symbols.T, frame.received.T, gains, skews, strict=True):
        direct, image = np.abs(np.linalg.lstsq(np.c_[x, x.conj()], y)[0]) ** 2
        cross = 2 * gain * np.cos(skew)
        assert direct / image == pytest.approx((1 + gain**2 + cross) / (1 + gain**2 - cross))
        assert direct + image == pytest.approx(1)


def test_iq_imbalance_comes_before_the_amplifier():
    expected = ml.Saleh(3)(wired(iq_phase_deg=10).truth.points[0])
    points = wired(iq_phase_deg=10, amplifier=ml.Saleh(3)).truth.points[0]
    np.testing.assert_allclose(points, expected / np.sqrt(np.mean(np.abs(expected) ** 2)))


def test_the_truth_explains_a_frames_first_symbol():
    link = wired(amplifier=ml.Saleh(3), **IMPAIRED | {"interferer": None})
    link.transmit(3000)
    frame = link.transmit(1)
    sent = frame.truth.points[[0, 1], frame.indices]
    np.testing.assert_allclose(frame.received, sent @ frame.truth.channel.T)


class Filtering:
    def __init__(self):
        self.state = np.zeros(2, complex)

    def __call__(self, x):
        y, self.state = signal.lfilter([1, 0.3, 0.1j], 1, x, zi=self.state)
        return y


class Noisy:
    def __init__(self, rng):
        self.rng = rng

    def __call__(self, x):
        return x + 0.1 * self.rng.normal(size=x.shape)


def noisy_closure(rng):
    return lambda x: x + 0.1 * rng.normal(size=x.shape)


SHARED_RNG = np.random.default_rng(0)
NOISY = [
    Noisy(np.random.default_rng(0)),
    Noisy(np.random.RandomState(0)),
    Noisy(None),
    noisy_closure(np.random.default_rng(0)),
    lambda x: x + 0.1 * SHARED_RNG.normal(size=x.shape),
]
WITH_STATE = [Filtering(), lambda x: np.convolve(x, [0.2, 1, 0.2], "same"), *NOISY]


@given(st.sampled_from([ml.Saleh(6), *WITH_STATE]), st.integers(0, 5000), st.integers(-9000, 2**45))
def test_blocks_and_rewinds_change_nothing(amplifier, cut, start):
    whole, link = (wired(snr_db=10, amplifier=amplifier, **IMPAIRED) for _ in range(2))
    whole.seek(start, start)
    link.seek(start + cut, start + cut)
    second = link.transmit(5000 - cut).received
    link.seek(start, start)
    pieces = np.vstack([link.transmit(cut).received, second])
    np.testing.assert_allclose(pieces, whole.transmit(5000).received, 0, 1e-13)


@pytest.mark.parametrize("amplifier", WITH_STATE)
def test_entries_see_the_same_data_through_an_amplifier_with_state(amplifier):
    seen = []

    class Recorder:
        def fit(self, received, pilots):
            pass

        def refine(self, received):
            pass

        def detect(self, received):
            seen.append(received)
            return np.zeros((len(received), 2), int)

    options = [{}, {"refine_length": 70}, {"pilot_length": 20}, {"pilots": "dft"}]
    entries = {str(each): ml.Entry(Recorder(), **each) for each in options}
    uplink = ml.Uplink(constellation=QAM, channel=Wires(2), amplifier=amplifier, **IMPAIRED)
    ml.simulate(uplink, entries, 10, pilot_length=50, data_length=100, trials=1, rng=0)
    np.testing.assert_array_equal(seen, [seen[0]] * 4)


def test_a_filter_runs_unbroken_over_a_long_transmission():
    frame = wired(1, amplifier=Filtering()).transmit(9000)
    ratio = (frame.received[:, 0] / Filtering()(frame.symbols[:, 0]))[2:]
    np.testing.assert_allclose(ratio, ratio[0])


def test_an_amplifier_may_ask_for_a_longer_history():
    class Echo:
        memory_samples = 1000

        def __call__(self, x):
            return np.r_[np.zeros(1000), x[:-1000]]

    frame = wired(1, amplifier=Echo()).transmit(6000)
    ratio = frame.received[1000:] / frame.symbols[:-1000]
    np.testing.assert_allclose(ratio, ratio[0, 0])


@pytest.mark.parametrize("amplifier", NOISY)
def test_an_amplifiers_noise_is_new_for_each_user_segment_and_trial(amplifier):
    uplink, columns = ml.Uplink(constellation=QAM, channel=Wires(2), amplifier=amplifier), []
    for seed in (0, 1):
        frame = uplink.start(np.inf, seed).transmit(8192)
        columns += np.split((frame.received - frame.symbols).real, 2)
    np.testing.assert_allclose(np.cov(np.hstack(columns).T), 0.01 * np.eye(8), atol=1e-3)


@pytest.mark.parametrize(
    "name", ["interferer", "carrier_offset", "phase_noise_deg", "iq_phase_deg"]
)
def test_the_recommended_receivers_beat_mmse(name):
    uplink = ml.Uplink(
        constellation=QAM, channel=ml.RayleighChannel(24, 2), **{name: IMPAIRED[name]}
    )
    kinds = (ml.MMSE, ml.HardwareAwareReceiver, ml.TrackingReceiver)
    receivers = {kind.__name__: kind(QAM) for kind in kinds}
    sizes = {"pilot_length": 200, "data_length": 1500, "trials": 2, "rng": 0}
    mmse, *others = ml.simulate(uplink, receivers, 2, **sizes).rows
    assert max(row.errors for row in others) < mmse.errors


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("user_power_db", [0, 1, 2]),
        ("user_power_db", [0, np.nan]),
        ("user_power_db", np.zeros((2, 2))),
        ("carrier_offset", 100),
        ("phase_noise_deg", -1),
        ("iq_amplitude_db", "1"),
        ("iq_phase_deg", [1j, 0]),
        ("interferer", 3.0),
    ],
)
def test_bad_input_is_named(name, value):
    with pytest.raises(ml.InputError, match=name):
        wired(**{name: value})


@pytest.mark.parametrize("make", [ml.InformedLMMSE, ml.InformedEP])
@pytest.mark.parametrize("bits", [None, 5])
def test_informed_references_know_the_interferer(make, bits):
    qam = ml.qam(16)
    uplink = ml.Uplink(
        constellation=qam,
        channel=ml.RayleighChannel(16, 2),
        interferer=ml.Interferer(power_db=10),
        front_end=ml.FrontEnd(bits),
    )
    data = uplink.start(12, rng=0).transmit(1000)
    assert np.mean(make(qam, data.truth).detect(data.received) != data.indices) < 2e-3


@pytest.mark.parametrize("snr_db", [-5, 0, 10])
def test_a_weak_user_behind_one_bit_is_not_lost_after_dft_pilots(snr_db):
    qam, channel = ml.qam(4), ml.RayleighChannel(32, 4)
    uplink = ml.Uplink(
        constellation=qam, channel=channel, user_power_db=[6, 0, 0, -6], front_end=ml.FrontEnd(1)
    )
    receivers = {
        "ours": lambda truth: ml.HardwareAwareReceiver(qam, truth.adc),
        "Bussgang": lambda truth: ml.BussgangLMMSE(qam, adc=truth.adc),
    }
    options = {"pilots": "dft", "pilot_length": 64, "data_length": 500, "trials": 4, "rng": 0}
    ours, usual = ml.simulate(uplink, receivers, snr_db, **options).rows
    assert ours.ser < 1.1 * usual.ser


@pytest.mark.parametrize("seed", [12, 21, 37])
def test_a_weak_user_behind_one_bit_is_not_taken_for_estimation_error(seed):
    qam, channel = ml.qam(4), ml.RayleighChannel(32, 4)
    uplink = ml.Uplink(
        constellation=qam, channel=channel, user_power_db=[6, 0, 0, -6], front_end=ml.FrontEnd(1)
    )
    link = uplink.start(5, seed)
    pilots, data = link.transmit(100), link.transmit(500)
    receiver = ml.HardwareAwareReceiver(qam, link.adc).fit(pilots.received, pilots.symbols)
    assert np.mean(receiver.detect(data.received) != data.indices, axis=0).max() < 0.25

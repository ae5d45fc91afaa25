"""The receivers on channels that move, with transform precoding, and with amplifiers' memory."""

import numpy as np
import ofdm_signals as plain
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter
from scipy.special import j0

import mimolearn as ml
from mimolearn import ofdm
from mimolearn.ofdm.receivers.acquisition import acquire
from mimolearn.ofdm.receivers.channel import DelayBasis, Sums
from mimolearn.ofdm.receivers.motion import DOPPLERS, Fading
from mimolearn.ofdm.receivers.symbols import Elements, Estimates

QAM = ml.qam(16)


def slot(seed, snr_db, doppler=0.0, amplifier=None, antennas=8, users=2, qam=QAM, **options):
    """An NR slot through plain NumPy. `doppler` is in subcarriers."""
    rng, grid = (
        np.random.default_rng(seed),
        ofdm.nr_grid(prbs=6, users=users, constellation=qam, **options),
    )
    layout, precoded = plain.Layout(grid.pilots, grid.data, grid.prefix), grid.transform_precoding
    sent, samples = plain.transmit(rng, layout, qam.order, amplifier, 4, precoded=precoded)
    received = plain.fading(rng, samples, antennas, np.divide(doppler, grid.fft_size), taps=6)
    received += plain.noise(rng, layout, received.shape, snr_db)
    decided = [plain.textbook(layout, received, qam.order, degree, precoded) for degree in (0, 1)]
    return (
        grid,
        received,
        qam.nearest(sent),
        min(np.mean(~np.isclose(each, sent)) for each in decided),
    )


def error_rate(found, indices):
    return np.mean(found.indices != indices)


@pytest.mark.parametrize("rung", [1, 30, 50, len(DOPPLERS) - 1])
def test_the_modes_give_clarkes_autocorrelation(rung):
    grid = ofdm.nr_grid(prbs=1, users=1, constellation=QAM)
    motion = Fading(grid).motion(np.array([rung]), np.array([1e12]))
    covariance = (motion.shapes[:, 0] * motion.variances) @ motion.shapes[:, 0].T
    lags = np.subtract.outer(grid.body_starts, grid.body_starts) / grid.length
    expected = j0(2 * np.pi * DOPPLERS[rung] * lags)
    np.testing.assert_allclose(covariance / covariance.diagonal().mean(), expected, atol=2e-3)


@pytest.mark.parametrize("elements", [1, 14], ids=["one block", "user by user"])
def test_the_fit_is_ridge_regression(noise, elements):
    grid = ofdm.nr_grid(prbs=6, users=3, constellation=QAM)
    basis, sent = DelayBasis(grid), noise(0, 72, 14, 3)
    motion, weight = basis.fading.motion(np.array([40, 0, 45]), np.full(3, 1e2)), np.zeros((72, 14))
    received, weight[:, :elements] = (
        30 * noise(1, 72, 1, 4) * sent[..., :1] + noise(2, 72, 14, 4),
        1,
    )
    profile = np.full((3, len(basis.delays)), 50.0)
    found = basis.fit(Sums.of(sent, received, weight, motion), profile, 1)

    steering = np.exp(-2j * np.pi * np.outer(grid.frequencies, basis.delays))
    design = np.einsum("usk,skb,ud->uskbd", sent, motion.shapes * motion.variances**0.5, steering)
    design, seen = (
        design[:, :elements].reshape(72 * elements, -1),
        received[:, :elements].reshape(-1, 4),
    )
    taps = np.linalg.solve(
        design.conj().T @ design + np.eye(design.shape[1]) / 50, design.conj().T @ seen
    )
    fitted = np.einsum("usk,skb,ukbn->usn", sent, motion.shapes, found.modes)[:, :elements]
    assert np.mean(np.abs(fitted.reshape(-1, 4) - design @ taps) ** 2) < 0.02


@pytest.mark.parametrize("snr_db", [8, 30])
def test_each_users_doppler_is_learned(snr_db):
    grid, received, *_ = slot(1, snr_db, [0, 0.006, 0.025], antennas=16, users=3)
    found = acquire(grid, received, 0.0)[0].channel.motion.doppler * grid.fft_size / grid.length
    np.testing.assert_allclose(found, [0, 0.006, 0.025], rtol=0.3, atol=1e-3)


@pytest.mark.parametrize(
    "options", [{}, {"additional_position": 3}, {"dmrs_length": 2, "dmrs_type": 2}]
)
def test_motion_between_the_pilots_is_followed(options):
    grid, received, indices, textbook = slot(2, 10, 0.026, **options)
    linear, aware = (
        each(grid).receive(received) for each in (ofdm.LMMSE, ofdm.HardwareAwareReceiver)
    )
    assert error_rate(aware, indices) <= error_rate(linear, indices) < textbook / 2
    assert aware.locked.all() and linear.locked.all()


def test_the_data_shows_motion_that_one_pilot_symbol_cannot():
    grid, received, indices, textbook = slot(3, 16, 0.01, additional_position=0)
    assert error_rate(ofdm.HardwareAwareReceiver(grid).receive(received), indices) < textbook / 20


@pytest.mark.parametrize("seed", range(3))
def test_motion_too_fast_for_the_pilots_is_never_trusted_wrongly(seed):
    grid, received, indices, _ = slot(seed, 8, 0.08, antennas=4)
    found = ofdm.HardwareAwareReceiver(grid).receive(received)
    rates = np.mean(found.indices != indices, axis=0)
    assert not np.any(found.locked & (rates > np.maximum(0.03, 3 * found.predicted_ser)))


@given(st.integers(0, 2**32), st.floats(0.01, 3))
def test_one_pass_of_despreading_is_the_mmse_equalizer(seed, noise_var):
    rng = np.random.default_rng(seed)
    grid = ofdm.nr_grid(prbs=1, users=1, constellation=QAM, transform_precoding=True)
    z, variance = plain.gaussian(rng, 1, 14, 12), noise_var * rng.uniform(0.1, 2, (1, 14, 12))
    found = Elements(grid).despread(Estimates(z, variance), 1)
    dft = np.fft.fft(np.eye(12), norm="ortho")
    covariance = np.linalg.inv(dft.conj().T @ (dft / variance[0, 0, :, None]) + np.eye(12))
    gain = 1 - covariance.diagonal().real
    np.testing.assert_allclose(
        found.symbols[0, 0], covariance @ dft.conj().T @ (z / variance)[0, 0] / gain
    )
    np.testing.assert_allclose(found.variance[0, 0], 1 / gain - 1)


@pytest.mark.parametrize(
    ("amplifier", "antennas", "snr_db"), [(None, 3, 14), (plain.saleh(6), 8, 12)]
)
def test_transform_precoding(amplifier, antennas, snr_db):
    grid, received, indices, textbook = slot(
        4, snr_db, 0.005, amplifier, antennas, transform_precoding=True
    )
    received *= np.exp(2j * np.pi * 0.2 / grid.fft_size * np.arange(grid.length))[:, None]
    linear, aware = (
        each(grid).receive(received) for each in (ofdm.LMMSE, ofdm.HardwareAwareReceiver)
    )
    assert 2 * error_rate(aware, indices) < error_rate(linear, indices) < textbook
    assert linear.predicted_ser.mean() == pytest.approx(error_rate(linear, indices), rel=0.5)
    assert aware.locked.all()


def wiener(x):
    return plain.saleh(6)(0.9 * x + 0.35j * np.roll(x, 4, axis=1))


def memory_polynomial(x):
    bend = plain.rapp(1)(x) - 0.8 * x
    return 0.8 * x + 0.8 * bend + 0.5j * np.roll(bend, 5, axis=1)


@pytest.mark.parametrize("amplifier", [wiener, memory_polynomial])
def test_an_amplifiers_memory_is_learned(amplifier, monkeypatch):
    grid, received, indices, _ = slot(5, 26, amplifier=amplifier)

    def squared_error():
        found = ofdm.HardwareAwareReceiver(grid).receive(received)
        return np.mean(np.abs(found.symbols - QAM.points[indices]) ** 2)

    learned = squared_error()
    monkeypatch.setattr(
        ofdm.receivers.propagation, "better_memory", lambda _, old, *rest: old.memory
    )
    assert learned < min(squared_error() / 2, 2e-3)


def small_uplink(users=2, **parts):
    grid = ofdm.nr_grid(prbs=6, users=users, constellation=QAM, spacing_hz=15e3)
    return ofdm.Uplink(grid=grid, channel=ml.MultipathChannel(8, users, speed_kmh=60), **parts)


def test_the_informed_detector_of_one_user_is_the_matched_filter():
    sent = small_uplink(1).start(4, 0).transmit()
    grid, found = sent.grid, ofdm.InformedEP(sent.grid, sent.truth).receive(sent.received)
    bodies = sent.received[grid.body_starts[:, None] + np.arange(grid.fft_size)]
    spectrum = np.fft.fftshift(np.fft.fft(bodies, axis=1, norm="ortho"), 1)[:, grid.used]
    response = sent.truth.response[..., 0] / np.sqrt(grid.mean_power)
    matched = (np.vecdot(response, spectrum) / np.vecdot(response, response))[
        grid.data[:, grid.used]
    ]
    assert np.mean(np.abs(found.symbols[:, 0] - matched) ** 2) < 1e-4


@pytest.mark.parametrize(
    ("parts", "snr_db"),
    [
        ({"amplifier": ml.Saleh(6), "iq_phase_deg": 4}, 7),
        ({"amplifier": lambda x: ml.Saleh(6)(lfilter([0.9, 0, 0, 0.3j], 1, x, axis=0))}, 8),
        ({"front_end": ml.FrontEnd(2), "user_power_db": [0, 2]}, 10),
    ],
)
def test_the_informed_detector_bounds_the_one_that_learns(parts, snr_db):
    receivers = {
        "informed": lambda truth: ofdm.InformedEP(truth.grid, truth),
        "aware": lambda truth: ofdm.HardwareAwareReceiver(truth.grid, truth.adc),
        "linear": lambda truth: ofdm.LMMSE(truth.grid),
    }
    result = ml.simulate(small_uplink(**parts), receivers, snr_db, trials=2, rng=0, jobs=1)
    informed, aware, linear = (result.row(name).ser for name in receivers)
    assert aware / 3 < informed < aware < linear / 2


@pytest.mark.parametrize("interferer", [None, ml.Interferer()])
def test_the_informed_detector_knows_the_scale_that_signs_hide(interferer):
    grid = ofdm.nr_grid(prbs=6, users=2, constellation=ml.qam(64))
    parts = {"front_end": ml.FrontEnd(1), "interferer": interferer}
    sent = ofdm.Uplink(grid=grid, channel=ml.MultipathChannel(32, 2), **parts).start(10, 0)
    sent = sent.transmit()
    found = ofdm.InformedEP(grid, sent.truth, rounds=1).receive(sent.received)
    points = grid.constellation.points[sent.indices]
    assert np.vdot(points, found.symbols) / np.vdot(points, points) == pytest.approx(1, abs=0.04)


def test_the_informed_detector_needs_its_own_slots_truth():
    sent = small_uplink().start(10, 0).transmit()
    with pytest.raises(ml.InputError, match="another grid"):
        ofdm.InformedEP(ofdm.nr_grid(prbs=6, users=2, constellation=QAM, slot=1), sent.truth)
    with pytest.raises(ml.InputError, match="7 antennas"):
        ofdm.InformedEP(sent.grid, sent.truth).receive(sent.received[:, :7])


def test_an_uplink_sends_the_indices_that_it_is_given():
    uplink = small_uplink()
    indices = np.random.default_rng(0).integers(16, size=(uplink.grid.data_length, 2))
    sent = uplink.start(30, 0).transmit(indices)
    assert not error_rate(ofdm.LMMSE(sent.grid).receive(sent.received), indices)
    np.testing.assert_array_equal(sent.indices, indices)


def test_the_informed_detector_knows_the_carrier_offsets():
    grid = ofdm.nr_grid(prbs=4, users=3, constellation=QAM)
    offsets = np.array([0.4, 0.25, 0.3]) / grid.fft_size
    uplink = ofdm.Uplink(grid=grid, channel=ml.MultipathChannel(8, 3), carrier_offset=offsets)
    link = uplink.start(25, 0, dtype=np.complex64)
    for sent in (link.transmit(), link.transmit()):
        found = ofdm.InformedEP(grid, sent.truth).receive(sent.received)
        assert not error_rate(found, sent.indices) and found.locked.all()


@pytest.mark.parametrize("seed", range(4))
def test_ports_that_differ_by_one_prefix_of_delay_are_told_apart(seed):
    grid = ofdm.nr_grid(
        prbs=6, users=2, constellation=QAM, spacing_hz=60e3, cyclic_prefix="extended"
    )
    sent = ofdm.Uplink(grid=grid, channel=ml.MultipathChannel(16, 2)).start(15, seed).transmit()
    assert not error_rate(ofdm.LMMSE(grid).receive(sent.received), sent.indices)


def test_a_strong_users_distorted_pilots_do_not_hide_a_weak_one():
    grid = ofdm.nr_grid(prbs=6, users=4, constellation=QAM)
    parts = {"amplifier": ml.Saleh(6), "user_power_db": [0, 20, -5, 10]}
    sent = (
        ofdm.Uplink(grid=grid, channel=ml.MultipathChannel(16, 4), **parts).start(15, 1).transmit()
    )
    assert error_rate(ofdm.HardwareAwareReceiver(grid).receive(sent.received), sent.indices) < 1e-3


def test_a_slot_that_no_receiver_takes_is_refused_before_it_is_sent():
    grid = ofdm.nr_grid(prbs=273, users=1, constellation=QAM)
    uplink = ofdm.Uplink(grid=grid, channel=ml.MultipathChannel(600, 1))
    with pytest.raises(ml.InputError, match="that can be received"):
        ml.simulate(uplink, {"LMMSE": ofdm.LMMSE(grid)}, 0)


@pytest.mark.parametrize("seed", range(4))
def test_a_flat_channel_on_many_antennas_is_not_taken_to_move_faster(seed):
    rng, qam = np.random.default_rng(seed), ml.qam(64)
    grid = ofdm.nr_grid(prbs=4, users=1, constellation=qam)
    layout = plain.Layout(grid.pilots, grid.data, grid.prefix)
    sent, samples = plain.transmit(rng, layout, 64)
    received = plain.fading(rng, samples, 16, 0.013 / grid.fft_size, taps=1)
    received += plain.noise(rng, layout, received.shape, 21)
    doppler = acquire(grid, received, 0.0)[0].channel.motion.doppler * grid.fft_size / grid.length
    assert doppler < 0.02
    assert not error_rate(ofdm.LMMSE(grid).receive(received), qam.nearest(sent))

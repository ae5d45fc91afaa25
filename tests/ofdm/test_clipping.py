"""The hardware-aware receiver behind amplifiers that clip hard, on slots from plain NumPy."""

from dataclasses import replace

import numpy as np
import ofdm_signals as plain
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import mimolearn as ml
from mimolearn import ofdm
from mimolearn.ofdm.receivers.amplifiers import Spectrum
from mimolearn.ofdm.receivers.pulses import Pulses


def received_slot(order, backoffs_db, snr_db, seed=0, precoded=False, gaps=(), **options):
    """What the receiver finds, and each user's SER."""
    rng, qam, users = np.random.default_rng(seed), ml.qam(order), len(backoffs_db)
    grid = ofdm.nr_grid(prbs=12, users=users, constellation=qam, transform_precoding=precoded)
    data = grid.data.copy()
    data[:, grid.used[list(gaps)]] = False
    grid = replace(grid, data=data)
    layout, amplifier = plain.Layout(grid.pilots, grid.data, grid.prefix), plain.rapp(backoffs_db)
    sent, samples = plain.transmit(rng, layout, order, amplifier, 4, precoded=precoded)
    received = plain.propagate(rng, samples, plain.multipath(rng, 8 * users, users, 4))
    received += plain.noise(rng, layout, received.shape, snr_db)
    found = ofdm.HardwareAwareReceiver(grid, **options).receive(received)
    return found, np.mean(found.indices != qam.nearest(sent), axis=0)


@pytest.mark.parametrize("oversampling", [1, 2])
@pytest.mark.parametrize("used", [8, 20, 32])
def test_redundancy_is_how_a_cubics_distortion_gathers_in_the_band(
    small_grid, noise, used, oversampling
):
    spectrum = Spectrum(small_grid(used=used), oversampling)
    inputs = np.fft.ifft(spectrum.spread(noise(0, 4000, used)))
    power = np.abs(inputs) ** 2
    density = np.mean(np.abs(np.fft.fft(inputs * (power - 2 * power.mean()))) ** 2, axis=0)
    expected = density[spectrum.used].mean() / density.mean()
    assert spectrum.redundancy() == pytest.approx(expected, rel=0.03)


def test_one_clipping_user_among_clean_ones_is_not_given_up():
    found, ser = received_slot(256, np.array([-1, 20, 20, 20, 20, 20]), 22)
    assert ser.max() < 1e-3 and found.locked.all()


@pytest.mark.parametrize("backoff_db", [-3, -6, -9])
def test_wrong_decisions_do_not_confirm_themselves(backoff_db):
    found, ser = received_slot(64, np.full(2, backoff_db), 10, rounds=100)
    assert ser.mean() < 2 * found.predicted_ser.mean()


@pytest.mark.parametrize(
    ("order", "backoff_db", "snr_db"), [(16, -6, 6), (64, -1, 12), (256, 3, 17)]
)
@pytest.mark.parametrize("gaps", [(), (72,), range(0, 144, 12)], ids=["whole", "DC", "comb"])
def test_precoded_points_on_the_flat_of_the_curve_are_in_doubt(order, backoff_db, snr_db, gaps):
    found, ser = received_slot(order, np.full(2, backoff_db), snr_db, precoded=True, gaps=gaps)
    assert 0.5 < ser.mean() / found.predicted_ser.mean() < 2
    assert np.min(found.llr * (2.0 * ml.qam(order).bits(found.indices) - 1)) > -1


@given(st.lists(st.booleans(), min_size=24, max_size=24).filter(any))
@example([True] * 24)
def test_pulses_are_the_strongest_samples_of_single_points(small_grid, kept):
    grid = small_grid()
    data = grid.data.copy()
    data[:, grid.used] &= kept
    pulses, width = Pulses.of(replace(grid, data=data, transform_precoding=True)), sum(kept)
    wide = np.zeros((width, pulses.rate * width), complex)
    wide[:, np.flatnonzero(kept) - kept.index(True)] = np.fft.fft(np.eye(width))
    whole = np.fft.ifft(wide) * pulses.rate
    np.testing.assert_allclose(pulses.values, np.take_along_axis(whole, pulses.times, 1), atol=1e-9)
    assert np.mean(np.abs(pulses.values) ** 2, axis=0).sum() > pulses.rate / 4
    alone = pulses.others(np.fft.fft(np.eye(width), norm="ortho"))
    np.testing.assert_allclose(alone[range(width), range(width)], 0, atol=1e-9)

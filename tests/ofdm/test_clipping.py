"""The hardware-aware receiver behind amplifiers that clip hard, on slots from plain NumPy."""

import numpy as np
import ofdm_signals as plain
import pytest

import mimolearn as ml
from mimolearn import ofdm
from mimolearn.ofdm.receivers.amplifiers import Spectrum


def received_slot(order, backoffs_db, snr_db, seed=0, precoded=False, **options):
    """What the receiver finds, and each user's SER."""
    rng, qam, users = np.random.default_rng(seed), ml.qam(order), len(backoffs_db)
    grid = ofdm.nr_grid(prbs=11, users=users, constellation=qam, transform_precoding=precoded)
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

from types import SimpleNamespace

import numpy as np
import ofdm_signals as plain
import pytest

import mimolearn as ml
from mimolearn import ofdm


@pytest.fixture(scope="session")
def over_the_air():
    """Make small frames in plain NumPy. `gaps` gives a capture, with silence before each frame."""

    def send(
        seed=0, pattern="in turn", antennas=6, users=2, order=16, snr_db=22, symbols=14, gaps=(0,),
        amplifier=None, oversampling=1, image=0.0, clock_error=0.0, taps=4, gains_db=0.0, **path,
    ):  # fmt: skip
        rng, qam = np.random.default_rng(seed), ml.qam(order)
        layout = plain.layout(rng, pattern, users, symbols, fft=64, used=52, prefix=16)
        grid = ofdm.Grid(**layout._asdict(), constellation=qam)
        sent, pieces = [], []
        for gap in gaps:
            frame = plain.transmit(rng, layout, order, amplifier, oversampling, image, clock_error)
            sent.append(frame[0])
            pieces += [np.zeros((gap, users)), frame[1]]
        channel = plain.multipath(rng, antennas, users, taps)
        channel *= 10 ** (np.array(gains_db) / 20)
        received = plain.propagate(rng, np.concatenate(pieces), channel, **path)
        received += plain.noise(rng, layout, received.shape, snr_db)
        sent = np.concatenate(sent)
        return SimpleNamespace(
            grid=grid,
            layout=layout,
            received=received,
            sent=sent,
            indices=qam.nearest(sent),
            starts=np.cumsum(np.add(gaps, grid.length)) - grid.length,
        )

    return send


@pytest.fixture(scope="session")
def small_grid():
    """Make a grid whose users send pilots in turn, and then data."""

    def make(users=2, data_symbols=4, fft=32, used=24, prefix=4, order=16, seed=0, spacing_hz=30e3):
        rng, symbols = np.random.default_rng(seed), users + data_symbols
        pilots, data = np.zeros((symbols, fft, users), complex), np.zeros((symbols, fft), bool)
        band = slice((fft - used) // 2, (fft + used) // 2)
        for user in range(users):
            pilots[user, band, user] = rng.choice(ml.qam(4).points, used)
        data[users:, band] = True
        return ofdm.Grid(
            pilots=pilots,
            data=data,
            prefix=prefix,
            constellation=ml.qam(order),
            spacing_hz=spacing_hz,
        )

    return make

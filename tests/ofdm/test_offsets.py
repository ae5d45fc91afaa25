"""Carrier offsets on slots so narrow that the prefixes cannot tell the pilots' aliases apart."""

import numpy as np
import ofdm_signals as plain
import pytest

import mimolearn as ml
from mimolearn import ofdm


@pytest.mark.parametrize(("order", "snr_db"), [(16, 20), (64, 28)])
@pytest.mark.parametrize("seed", range(8))
def test_the_data_chooses_between_aliases_when_echoes_fill_the_prefix(order, snr_db, seed):
    rng = np.random.default_rng(seed)
    grid = ofdm.nr_grid(prbs=1, users=2, constellation=ml.qam(order))
    layout = plain.Layout(grid.pilots, grid.data, grid.prefix)
    samples, subcarriers = plain.transmit(rng, layout, order)[1], rng.uniform(-0.1, 0.1, 2)
    channel = plain.multipath(rng, 3, 2, taps=grid.prefix.min(), decay=30)
    received = plain.propagate(rng, samples, channel, offsets=subcarriers / grid.fft_size)
    found = ofdm.LMMSE(grid).receive(received + plain.noise(rng, layout, received.shape, snr_db))
    # Aliases lie 0.1 subcarriers apart.
    np.testing.assert_allclose(found.carrier_offset * grid.fft_size, subcarriers, atol=0.01)

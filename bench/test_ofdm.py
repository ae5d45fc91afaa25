"""A whole OFDM slot: made, sent, received and counted, in single precision."""

import numpy as np
import pytest

import mimolearn as ml
from mimolearn import ofdm

GRID = ofdm.nr_grid(prbs=52, users=8, constellation=ml.qam(16))
TORCH, BLOCKS = "torch by hand", "Sionna's blocks"


def link(snr_db, amplifier=None, bits=None):
    channel, front_end = ml.MultipathChannel(64, 8), bits and ml.FrontEnd(bits)
    uplink = ofdm.Uplink(grid=GRID, channel=channel, amplifier=amplifier, front_end=front_end)
    return uplink.start(snr_db, 0, dtype=np.complex64)


def slot_ser(link, receiver):
    slot = link.transmit()
    return np.mean(receiver.receive(slot.received).indices != slot.indices)


@pytest.mark.parametrize("route", ["mimolearn", TORCH, BLOCKS])
def test_lmmse_slot(race, route):
    case, receiver = "An OFDM slot with LMMSE", ofdm.LMMSE(GRID)
    if route == "mimolearn":
        sent = link(3, ml.Saleh(12), 6)
        assert race(case, lambda: slot_ser(sent, receiver)) < 0.01
        return
    pytest.importorskip("sionna")
    from peers import sionna_slot, torch_slot

    # Both sides are checked with ideal parts. At -3 dB the true channel is a little better than our
    # estimate. Sionna's nearest pilots are far worse, and first agree where neither side errs.
    snr_db = -3 if route == TORCH else 20
    response = link(snr_db).transmit().truth.response[0]
    peer = (torch_slot if route == TORCH else sionna_slot)(GRID, response, 10 ** (-snr_db / 10))
    ser, ours = race(case, peer, {TORCH: 2, BLOCKS: 100}), slot_ser(link(snr_db), receiver)
    assert ours == pytest.approx(1.3 * ser, rel=0.3, abs=2e-3)


@pytest.mark.parametrize("route", ["mimolearn", "the slot with LMMSE"])
def test_hardware_aware_slot(race, route):
    sent = link(0, ml.Saleh(6), 3 if route == "mimolearn" else 6)
    ours = route == "mimolearn"
    receiver = ofdm.HardwareAwareReceiver(GRID, sent.adc) if ours else ofdm.LMMSE(GRID)
    case = "An OFDM slot, hardware-aware behind 3 bits"
    assert race(case, lambda: slot_ser(sent, receiver), {route: 1 / 20}) < (0.01 if ours else 0.2)

"""How much back-off, and how many bits, a 5G uplink saves with the hardware-aware receiver.

Block error rates with Sionna's 5G LDPC code, which needs the `peers` extra. It writes nr_ldpc.png.
"""

import matplotlib.pyplot as plt
import numpy as np
import torch
from joblib import Parallel, delayed
from sionna.phy.fec.ldpc import LDPC5GDecoder, LDPC5GEncoder

import mimolearn as ml
from mimolearn import ofdm

ANTENNAS, USERS, SNR_DB, SLOTS, TARGET_BLER = 64, 8, 4, 3, 0.1
BACKOFFS_DB, BITS = np.arange(-6, 8), [1, 2, 3, 4]
RECEIVERS = {
    "LMMSE": lambda truth: ofdm.LMMSE(truth.grid),
    "Hardware-aware": lambda truth: ofdm.HardwareAwareReceiver(truth.grid, truth.adc),
}
QAM, WORDS, CODE_RATE = ml.qam(64), 2, 5 / 6  # each user's code words in a slot
GRID = ofdm.nr_grid(prbs=24, users=USERS, constellation=QAM)


def block_error_rates(seed, backoff_db=None, bits=None):
    """Each receiver's, on one slot."""
    length = GRID.data_length * QAM.bits_per_symbol // WORDS
    encoder = LDPC5GEncoder(round(CODE_RATE * length), length, QAM.bits_per_symbol)
    message = np.random.default_rng(seed).integers(0, 2, (USERS, WORDS, encoder.k))
    coded = encoder(torch.tensor(message, dtype=torch.float32)).numpy().astype(int)
    indices = QAM.nearest(QAM.modulate(coded.reshape(USERS, -1))).T
    uplink = ofdm.Uplink(
        grid=GRID,
        channel=ml.MultipathChannel(ANTENNAS, USERS, "TDL-C", delay_spread_s=300e-9),
        amplifier=None if backoff_db is None else ml.Rapp(backoff_db),
        front_end=None if bits is None else ml.FrontEnd(bits),
    )
    slot, rates = uplink.start(SNR_DB, rng=seed).transmit(indices), []
    for receiver in RECEIVERS.values():
        llr = receiver(slot.truth).receive(slot.received).llr.transpose(1, 0, 2)
        decoded = LDPC5GDecoder(encoder)(
            torch.tensor(llr.reshape(coded.shape), dtype=torch.float32)
        )
        rates.append((decoded.numpy() != message).any(axis=-1).mean())
    return rates


def curves(name, values):
    calls = (delayed(block_error_rates)(seed, **{name: v}) for v in values for seed in range(SLOTS))
    return np.reshape(Parallel(-1)(calls), (len(values), SLOTS, -1)).mean(axis=1).T


def least_that_works(values, rates):
    """The lowest value from which the block error rate stays at the target or below."""
    return values[len(values) - np.cumprod(rates[::-1] <= TARGET_BLER).sum() :][:1]


def needs(figure_path):
    """Each receiver's least back-off, the ACLR there, and its least bits. It also draws them."""
    found = {}
    figure, (left, right) = plt.subplots(1, 2, sharey=True, figsize=(8, 3.4), layout="constrained")
    results = curves("backoff_db", BACKOFFS_DB), curves("bits", BITS)
    for name, by_backoff, by_bits, marker in zip(RECEIVERS, *results, "so", strict=True):
        left.plot(BACKOFFS_DB, by_backoff, marker=marker, label=name)
        right.plot(BITS, by_bits, marker=marker, label=name)
        (backoff_db,) = least_that_works(BACKOFFS_DB, by_backoff)
        (bits,) = least_that_works(BITS, by_bits)
        found[name] = backoff_db, ofdm.signal_quality(GRID, ml.Rapp(backoff_db)).aclr_db.min(), bits
    left.set(xlabel="Back-off of a Rapp amplifier (dB)", ylabel="Block error rate")
    right.set(xlabel="Converters' bits", xticks=BITS)
    for axes in (left, right):
        axes.axhline(TARGET_BLER, color="grey", linestyle=":")
    right.legend()
    figure.suptitle(f"{ANTENNAS} antennas, {USERS} users, 64-QAM, code rate 5/6, SNR {SNR_DB} dB")
    figure.savefig(figure_path, dpi=130)
    return found


if __name__ == "__main__":
    for name, (backoff_db, aclr_db, bits) in needs("nr_ldpc.png").items():
        print(f"{name} needs a back-off of {backoff_db} dB (ACLR {aclr_db:.1f} dB), or {bits} bits")

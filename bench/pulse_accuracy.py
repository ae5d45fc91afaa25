"""`detect` on oversampled captures and on echoes, from plain NumPy."""

import manual
import numpy as np
from pulse_signals import plain_ser, record

import mimolearn as ml

APART = {"period": 4, "rolloff": 0.25, "spread": 0.5, "ppm": 20, "own_offset": 1e-3}
# Antennas, users, order and SNR, then what differs from APART.
OVERSAMPLED = {
    "16 x 4, 16-QAM, 6 dB": ((16, 4, 16, 6), {}),
    "The same, 100,000 symbols": ((16, 4, 16, 6), {"symbols": 100_000}),
    "The same, 64 pilots after every 500 symbols": ((16, 4, 16, 6), {"pilot_count": 64, "data_length": 500}),
    "The same, 2.5 samples a symbol, roll-off 0.1": ((16, 4, 16, 6), {"period": 2.5, "rolloff": 0.1}),
    "The same, clocks from -300 to -100 ppm": ((16, 4, 16, 6), {"ppm": -200, "own_ppm": 100, "tail": 4}),
    "The same, Hadamard pilots": ((16, 4, 16, 6), {"pilots": "hadamard"}),
    "8 x 4, 16-QAM, 10 dB": ((8, 4, 16, 10), {}),
    "16 x 8, 64-QAM, 13 dB": ((16, 8, 64, 13), {}),
    "64 x 8, QPSK, -8 dB": ((64, 8, 4, -8), {}),
}  # fmt: skip
ECHO = {"echoes": [(1, -6)]}
SYMBOL_SPACED = {
    "16 x 4, 6 dB, an echo at -6 dB": ((16, 4, 16, 6), ECHO),
    "The same, 16 pilots": ((16, 4, 16, 6), {**ECHO, "pilot_count": 16}),
    "The same, DFT pilots": ((16, 4, 16, 6), {**ECHO, "pilots": "dft"}),
    "16 x 4, 6 dB, sampled 0.2 symbol late": ((16, 4, 16, 6), {"late": 0.2}),
    "64 x 8, 0 dB, echoes at -6 and -9 dB": ((64, 8, 16, 0), {"echoes": [(1, -6), (3, -9)]}),
    "4 x 4, 20 dB, an echo at -6 dB": ((4, 4, 16, 20), ECHO),
}


def error_rates(samples, made, order, **options):
    """The SER that is counted and the one that is predicted. Lost rows count as errors."""
    qam = ml.qam(order)
    result = ml.detect(samples, constellation=qam, pilots=made.pilots, **options)
    right = result.indices[: len(made.truth)] == qam.nearest(made.truth)[: result.rows]
    return 1 - right.sum() / made.truth.size, result.predicted_ser.mean()


def oversampled(seed, sizes, changes):
    """Our SER and its prediction, and the SER of ideal sampling at the same SNR and 1 dB lower."""
    signal = {**APART, "symbols": 5000, **changes}
    made, worse = (record(seed, *sizes[:3], sizes[3] - less, **signal) for less in (0, 1))
    frames = {"data_length": signal.get("data_length")}
    pulse = {"samples_per_symbol": signal["period"], "rolloff": signal["rolloff"]}
    ideal = (error_rates(each.ideal, each, sizes[2], **frames)[0] for each in (made, worse))
    return *error_rates(made.samples, made, sizes[2], **frames, **pulse), *ideal


def symbol_spaced(seed, sizes, changes):
    made = record(seed, *sizes, 5000, **changes)
    plain = plain_ser(made.samples, made.pilots, made.truth, sizes[2], start=40).mean()
    ours, ideal = (error_rates(samples, made, sizes[2]) for samples in (made.samples, made.ideal))
    return *ours, plain, ideal[0]


def pulses_table(options):
    rows, seeds = [], range(options.seed, options.seed + options.draws)
    for name, (sizes, changes) in OVERSAMPLED.items():
        drawn = seeds[:1] if "symbols" in changes else seeds
        rates = np.mean([oversampled(seed, sizes, changes) for seed in drawn], axis=0)
        ours, _, ideal, worse = rates
        loss = np.log(ours / ideal) / np.log(worse / ideal)
        rows.append([name, *(f"{rate:.4f}" for rate in rates[:3]), f"{loss:.1f}"])
    return ["Capture", "SER", "Predicted", "Ideal sampling", "Loss (dB)"], rows


def echoes_table(options):
    rows, seeds = [], range(options.seed, options.seed + options.draws)
    for name, (sizes, changes) in SYMBOL_SPACED.items():
        means = np.mean([symbol_spaced(seed, sizes, changes) for seed in seeds], axis=0)
        rows.append([name, *(f"{mean:.4f}" for mean in means)])
    return ["Capture", "SER", "Predicted", "Plain LMMSE", "No echo"], rows


if __name__ == "__main__":
    manual.main(__doc__, {"pulses": pulses_table, "echoes": echoes_table}, seed=100, draws=6)

"""The OFDM receivers on recordings, and on slots from plain NumPy."""

import manual
import numpy as np
import ofdm_signals as plain
from data_sets import DATA
from joblib import Parallel, delayed
from scipy.io import loadmat

import mimolearn as ml
from mimolearn import ofdm

RENEW = DATA / "renew-iris"
# Each recording's order, the antennas that are kept, and the bits that it is requantized to.
COMPRESSED = ("mimo_60_145_try_3", "mimo_60_145_try_4")
RECORDINGS = [
    *((name, 16, 8, None) for name in COMPRESSED),
    ("rx_mimo_data_08_02", 4, 8, None),
    ("simo_189_24_145", 16, 2, None),
    *((name, 16, 3, None) for name in COMPRESSED),
    *((name, 16, 8, 3) for name in COMPRESSED),
]
# Antennas, users, amplifier, bits, order and SNR.
SETTINGS = {
    "32 x 4, Saleh at 6 dB, 16-QAM, 4 dB": (32, 4, plain.saleh(6), None, 16, 4),
    "32 x 4, Rapp at 3 dB, 64-QAM, 12 dB": (32, 4, plain.rapp(3), None, 64, 12),
    "32 x 4, Saleh at 6 dB, 3 bits, 16-QAM, 6 dB": (32, 4, plain.saleh(6), 3, 16, 6),
    "64 x 8, 1 bit, 16-QAM, 10 dB": (64, 8, None, 1, 16, 10),
    "64 x 8, 2 bits, 16-QAM, 3 dB": (64, 8, None, 2, 16, 3),
    "64 x 8, 3 bits, 64-QAM, 12 dB": (64, 8, None, 3, 64, 12),
    "32 x 4, ideal, 16-QAM, 4 dB": (32, 4, None, None, 16, 4),
    "32 x 4, ideal, 64-QAM, 8 dB": (32, 4, None, None, 64, 8),
    "64 x 8, ideal, QPSK, -7 dB": (64, 8, None, None, 4, -7),
    "4 x 4, ideal, 16-QAM, 22 dB": (4, 4, None, None, 16, 22),
    "1 x 1, ideal, 16-QAM, 24 dB": (1, 1, None, None, 16, 24),
}


def recording(folder, name, antennas, bits):
    """The (samples, antennas) of a RENEW frame, cut and requantized."""
    samples = next(v for k, v in loadmat(folder / f"{name}.mat").items() if not k.startswith("_"))
    samples = (samples if len(samples) > samples.shape[1] else samples.T)[:, :antennas]
    return plain.quantize(samples, bits, load=2.34)[0] if bits else samples


def slot(seed, antennas, users, amplifier, bits, order, snr_db):
    """The SER of the textbook receiver and of our two, and what the last predicts."""
    rng, qam = np.random.default_rng(seed), ml.qam(order)
    layout = plain.layout(rng, "overlaid", users)
    sent, samples = plain.transmit(rng, layout, order, amplifier)
    received = plain.propagate(rng, samples, plain.multipath(rng, antennas, users))
    received += plain.noise(rng, layout, received.shape, snr_db)
    received, full_scale = plain.quantize(received, bits) if bits else (received, None)
    grid = ofdm.Grid(**layout._asdict(), constellation=qam)
    linear = ofdm.LMMSE(grid).receive(received)
    aware = ofdm.HardwareAwareReceiver(grid, bits and ml.ADC(bits, full_scale)).receive(received)
    decided = [plain.textbook(layout, received, order)]
    decided += [qam.points[linear.indices], qam.points[aware.indices]]
    return [*(np.mean(~np.isclose(each, sent)) for each in decided), aware.predicted_ser.mean()]


def detected(name, order, antennas, bits):
    """What `LMMSE` and the hardware-aware receiver make of a recording."""
    given = {"grid": RENEW / f"{name}.npz", "truth": RENEW / f"{name}.npz"}
    given |= {"capture": recording(RENEW, name, antennas, bits), "constellation": ml.qam(order)}
    return ml.detect(**given, receiver="lmmse"), ml.detect(**given, adc_bits=bits)


def recordings_table(options):
    rows = []
    for name, order, antennas, bits in RECORDINGS if options.has_data("renew-iris") else ():
        rows.append([f"`{name}`", antennas, bits or 12])
        for found in detected(name, order, antennas, bits):
            evm = ", ".join(f"{db:.1f}" for db in 20 * np.log10(found.evm))
            rows[-1].append(f"{found.symbol_errors.sum()}; {evm}")
    return ["Frame", "Antennas", "Bits", "`LMMSE`: errors; EVM (dB)", "Hardware-aware"], rows


def simulated_table(options):
    rows, slots = [], range(options.slots)
    for number, (name, setting) in enumerate(SETTINGS.items()):
        calls = (delayed(slot)([options.seed, number, n], *setting) for n in slots)
        rates = Parallel(options.jobs)(calls)
        errors = np.std(rates, axis=0, ddof=1) / np.sqrt(options.slots)
        cells = [f"{rate:.2e}" for rate in np.mean(rates, axis=0)]
        cells[2] += f" ± {errors[2]:.0e}"
        rows.append([name, *cells])
    return ["Setting", "Textbook", "`LMMSE`", "Hardware-aware", "It predicts"], rows


if __name__ == "__main__":
    tables = {"recordings": recordings_table, "slots": simulated_table}
    manual.main(__doc__, tables, seed=1, slots=32)

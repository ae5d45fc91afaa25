"""The amplifier models on measurements, their leakage, and OnlineELM's defaults."""

import manual
import numpy as np
from data_sets import DATA

import mimolearn as ml
from mimolearn import ofdm

QAM = ml.qam(16)


def measured_amplifier(name, part):
    """OpenDPD's input and output samples."""
    paths = (DATA / "opendpd" / name / f"{part}_{end}.csv" for end in ("input", "output"))
    return [np.loadtxt(path, delimiter=",", skiprows=1) @ [1, 1j] for path in paths]


def fits_table(options):
    rows = []
    for name, part in (("DPA_200MHz", "train"), ("APA_200MHz", "val")):
        if options.has_data(f"opendpd/{name}"):
            (x, y), (x_test, y_test) = (measured_amplifier(name, each) for each in (part, "test"))
            gain = np.vdot(x, y) / np.vdot(x, x)
            fitted = ml.MemoryPolynomial.fit(x, y)
            outputs = gain * x_test, ml.Polynomial.fit(x, y)(x_test), fitted(x_test)
            errors = [np.linalg.norm(each - y_test) / np.linalg.norm(y_test) for each in outputs]
            peak = np.abs(fitted(10 * x_test)).max() / np.abs(y).max()
            rows.append([name, part, *(f"{20 * np.log10(e):.1f}" for e in errors), f"{peak:.2f}"])
    models = ["A linear gain: NMSE (dB)", "`Polynomial`", "`MemoryPolynomial`"]
    return ["Set", "Fitted on", *models, "Its peak at 20 dB overdrive"], rows


def leakage_table(options):
    rows = []
    for make, backoff_db in (
        (ml.Saleh, 6),
        (ml.Saleh, 12),
        (ml.Saleh, 18),
        (ml.Rapp, 3),
        (ml.Rapp, 6),
    ):
        rows.append([f"`{make.__name__}`", backoff_db])
        for precoded in (False, True):
            grid = ofdm.nr_grid(prbs=24, users=8, constellation=QAM, transform_precoding=precoded)
            quality = ofdm.signal_quality(grid, make(backoff_db))
            rows[-1].append(f"{quality.aclr_db.mean():.1f}; {quality.evm_db.mean():.1f}")
    return ["Amplifier", "Back-off (dB)", "ACLR; EVM (dB)", "With transform precoding"], rows


def online_table(options):
    settings = [(0.95, True), (0.98, True), (0.995, True), (0.98, False), (0.995, False)]
    receivers = {
        f"{forgetting}, {'stays' if keep else 'fades'}": ml.OnlineELM(
            QAM, forgetting, keep_ridge=keep
        )
        for forgetting, keep in settings
    }
    frames = {"pilot_length": 3000, "repilot_length": 300, "data_length": 700, "frames": 8}
    sweep = {"trials": 12, "sampling": "uniform", "rng": options.seed, "jobs": options.jobs}
    rows = [[name] for name in receivers]
    for speed_kmh in (0, 10, 100):
        uplink = ml.Uplink(
            constellation=QAM,
            amplifier=ml.Saleh(9),
            channel=ml.RayChannel(speed_kmh=speed_kmh),
            front_end=ml.FrontEnd(6, bias=0.1),
        )
        result = ml.simulate(uplink, receivers, 10, **frames, **sweep)
        for cells, row in zip(rows, result.rows, strict=True):
            cells.append(f"{row.ser:.1e}" if row.errors else f"< {row.ser_high:.0e}")
    return ["Forgetting, ridge", "Still", "10 km/h", "100 km/h"], rows


if __name__ == "__main__":
    tables = {"amplifiers": fits_table, "leakage": leakage_table, "online-elm": online_table}
    manual.main(__doc__, tables, seed=2)

"""The hardware-aware receivers beside informed references."""

import manual
import numpy as np
from data_sets import DATA
from joblib import Parallel, delayed

import mimolearn as ml

QAM = ml.qam(16)
CHANNELS = "techtile-csi/channels.npy"


def uplink(backoff_db, bits=6, **parts):
    defaults = {"constellation": QAM, "amplifier": ml.Saleh(backoff_db), "channel": ml.RayChannel()}
    return ml.Uplink(**defaults | parts, front_end=ml.FrontEnd(bits))


def ours(qam=QAM, detector="auto", **options):
    return ml.Entry(
        lambda truth: ml.HardwareAwareReceiver(qam, truth.adc, detector=detector), **options
    )


def informed(reference, qam=QAM):
    return ml.Entry(lambda truth: reference(qam, truth), pilot_length=0)


def cases(options):
    """Label, uplink, SNR, pilots, data length and receivers; a reference comes last."""
    lmmse = {"informed LMMSE": informed(ml.InformedLMMSE)}
    refined = {"after refine": ours(refine_length=2000)}
    plain = {"default": ours()} | refined | {"LMMSE only": ours(detector="lmmse")}
    yield "Back-off 0", uplink(0), 0, 100, 2000, plain | lmmse
    yield "Back-off 6", uplink(6), -2, 100, 2000, plain | lmmse
    yield "Back-off 0", uplink(0), 20, 100, 5000, {"default": ours()}
    qpsk = {"after refine": ours(refine_length=2000, pilot_constellation=ml.qam(4))}
    yield "Back-off 6, QPSK pilots", uplink(6), 10, 100, 2000, qpsk
    coarse = {"default": ours(), "informed EP": informed(ml.InformedEP)}
    yield "1 bit, back-off 9", uplink(9, bits=1), 10, 300, 1000, coarse
    yield "2 bits, back-off 0", uplink(0, bits=2), 10, 300, 1000, coarse
    tracking = {"tracking": ml.Entry(lambda truth: ml.TrackingReceiver(QAM, truth.adc))}
    yield (
        "100 km/h, back-off 0",
        uplink(0, channel=ml.RayChannel(speed_kmh=100)),
        10,
        100,
        20_000,
        tracking,
    )

    names, usual = ("alpha_a", "epsilon_a", "alpha_phi", "epsilon_phi"), ml.Saleh()
    amplifiers = [
        ml.Saleh(
            9, **{name: getattr(usual, name) * by for name, by in zip(names, row, strict=True)}
        )
        for row in np.random.default_rng(0).uniform(0.9, 1.1, (10, 4))
    ]
    qam = ml.qam(64)
    dense = {
        "default": ours(qam),
        "LMMSE only": ours(qam, "lmmse"),
        "informed LMMSE": informed(ml.InformedLMMSE, qam),
    }
    yield (
        "64-QAM, back-off 9, ±10%",
        uplink(9, constellation=qam, amplifier=amplifiers),
        4,
        300,
        2000,
        dense,
    )
    if options.has_data(CHANNELS):
        measured = uplink(0, channel=ml.MeasuredChannel(np.load(DATA / CHANNELS), users=8))
        yield "Techtile, 8 users, back-off 0", measured, 14, 100, 2000, {"default": ours()} | lmmse
    if options.has_sionna():
        from peers import SionnaEP

        loaded = ml.Uplink(constellation=QAM, channel=ml.RayleighChannel(32, 24))
        both = {"informed EP": informed(ml.InformedEP), "Sionna's EPDetector": informed(SionnaEP)}
        yield "32 x 24 Rayleigh, ideal parts", loaded, 2, 0, 100, both


def shown(row):
    if not row.errors:
        return f"< {row.ser_high:.1e}"
    return f"{row.ser:.2e} [{row.ser_low:.1e}, {row.ser_high:.1e}]"


def calibration_counts(bits, seed):
    """Expected and observed bit errors among bits whose LLR predicts about 0.01, and about 0.1."""
    link = uplink(6, bits).start(-4, rng=seed)
    pilots, data = link.transmit(100), link.transmit(300 if bits == 1 else 5000)
    receiver = ml.HardwareAwareReceiver(QAM, data.truth.adc).fit(pilots.received, pilots.symbols)
    llr = receiver.llr(data.received)
    predicted, wrong = np.exp(-np.logaddexp(0, np.abs(llr))), (llr > 0) != QAM.bits(data.indices)
    bands = [(predicted > 0.7 * p) & (predicted < 1.4 * p) for p in (0.01, 0.1)]
    return [(predicted[band].sum(), wrong[band].sum()) for band in bands]


def receivers_table(options):
    lines = []
    for label, link, snr_db, pilots, length, receivers in cases(options):
        sweep = {"pilot_length": pilots, "data_length": length, "trials": options.trials}
        sweep |= {"sampling": "uniform", "rng": options.seed, "jobs": options.jobs}
        rows = ml.simulate(link, receivers, snr_db, **sweep).rows
        for row in rows:
            case = [label, snr_db, pilots] if row is rows[0] else [""] * 3
            ratio = f"{row.ser / rows[-1].ser:.2f}" if row is not rows[-1] and rows[-1].ser else ""
            lines.append([*case, row.receiver, shown(row), ratio])
    return ["Case", "SNR (dB)", "Pilots", "Receiver", "SER [95% interval]", "x reference"], lines


def calibration_table(options):
    rows = []
    for bits in (1, 6):
        seeds = [np.random.default_rng([options.seed, trial]) for trial in range(options.trials)]
        counts = Parallel(options.jobs)(delayed(calibration_counts)(bits, seed) for seed in seeds)
        for p, (expected, observed) in zip((0.01, 0.1), np.sum(counts, axis=0), strict=True):
            band = f"{0.7 * p:g} to {1.4 * p:g}"
            rows.append([bits, band, f"{expected:.0f}", f"{observed / expected:.2f}"])
    return ["Bits", "Predicted error probability", "Expected errors", "Observed / expected"], rows


def coarse_counts(antennas, users, order, bits, seed):
    """For each receiver: wrong bits, those that the LLRs predict, and wrong ones past 9."""
    qam, channel, counts = ml.qam(order), ml.RayleighChannel(antennas, users), []
    link = uplink(9, bits, constellation=qam, channel=channel).start(30, rng=seed)
    pilots, data = link.transmit(200), link.transmit(1000)
    for make in (ml.HardwareAwareReceiver, ml.TrackingReceiver):
        llr = make(qam, link.adc).fit(pilots.received, pilots.symbols).llr(data.received)
        size, wrong = np.abs(llr), (llr > 0) != qam.bits(data.indices)
        counts.append([wrong.mean(), np.mean(1 / (1 + np.exp(size))), np.mean(wrong & (size > 9))])
    return counts


def coarse_table(options):
    rows = []
    for case in (32, 8, 4, 1), (64, 4, 16, 1), (64, 2, 16, 1), (128, 3, 64, 1), (32, 4, 64, 2):
        seeds = [np.random.default_rng([options.seed, n]) for n in range(options.trials // 5)]
        shares = Parallel(options.jobs)(delayed(coarse_counts)(*case, seed) for seed in seeds)
        for name, means in zip(("still", "tracking"), np.mean(shares, axis=0), strict=True):
            label = "{} x {}, {}-QAM".format(*case).replace(" 4-QAM", " QPSK")
            rows.append([label, case[3], name, *(f"{each:.1e}" for each in means)])
    return ["Case", "Bits", "Receiver", "BER", "Predicted", "Wrong, with an LLR past ±9"], rows


if __name__ == "__main__":
    tables = {"receivers": receivers_table, "llrs": calibration_table, "coarse-llrs": coarse_table}
    manual.main(__doc__, tables, trials=200, seed=1)

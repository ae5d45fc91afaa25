"""How often a default sweep's 95% interval holds the long-run SER, and how precise it is.

The long-run SER is the mean of all the runs, which is unbiased. SERs near 1e-5 get a quarter of the
seeds, and are not pooled. `--uniform N` also prints the SER of N uniform trials.
"""

import manual
import numpy as np
from data_sets import DATA
from joblib import Parallel, delayed

import mimolearn as ml

QAM = ml.qam(16)
CHANNELS = "techtile-csi/channels.npy"
NO_PILOTS = {"pilot_length": 0, "repilot_length": 0}
STILL = {"pilot_length": 100, "data_length": 500}


def cases(vectors):
    """Each name's channel, front end and framing; SNRs, and one for an SER near 1e-5."""
    moving = ml.RayChannel(64, 4, speed_kmh=30)
    yield "Ray 64 x 4", ml.RayChannel(64, 4), None, STILL, (1, 7, 12), 20
    yield "Ray 256 x 10", ml.RayChannel(256, 10), None, STILL, (-6, -2, 1), 7
    yield "Rayleigh 16 x 8", ml.RayleighChannel(16, 8), None, STILL, (7, 10, 11), 13
    if vectors is not None:
        yield "Techtile, 8 users", ml.MeasuredChannel(vectors, 8), None, STILL, (5, 8, 10), 13
    yield "Ray 64 x 4, 2 bits", ml.RayChannel(64, 4), ml.FrontEnd(2), STILL, (5, 20), None
    yield (
        "Ray 64 x 4, 30 km/h",
        moving,
        None,
        STILL | {"data_length": 100, "frames": 5},
        (2, 13),
        None,
    )


def entries():
    """Zero forcing has ideal amplifiers, or their distortion would be its floor."""
    return {
        "ZF": ml.Entry(lambda truth: ml.ZeroForcing(QAM, truth.channel), **NO_PILOTS),
        "hardware-aware": ml.Entry(lambda truth: ml.HardwareAwareReceiver(QAM, truth.adc)),
    }


def run(name, channel, front_end, framing, snrs, **options):
    amplifier = None if name == "ZF" else ml.Saleh(6)
    uplink = ml.Uplink(constellation=QAM, channel=channel, amplifier=amplifier, front_end=front_end)
    result = ml.simulate(uplink, {name: entries()[name]}, snrs, **framing, **options)
    return [(row.ser, row.ser_low, row.ser_high) for row in result.rows]


def intervals_table(options):
    rows, pooled = [], []
    vectors = np.load(DATA / CHANNELS) if options.has_data(CHANNELS) else None
    for case, *setting, snrs, highest in cases(vectors):
        for name in (name for name in entries() if options.only in f"{case} {name}"):
            found = measure(name, [*setting, snrs], options.seeds, options)
            pooled += [held for _, _, held, _, _ in found]
            if highest:
                found += measure(name, [*setting, [highest]], options.seeds // 4, options)
            rows += [
                [case, name, snr, f"{ser:.1e}", f"{held:.0%}", f"{limit:.1f}", f"{error:.2f}"]
                for snr, ser, held, limit, error in found
            ]
    rows.append(["Pooled", "", "", "", f"{np.mean(pooled):.0%}", "", ""])
    figures = ["SER", "Held", "Median upper limit / SER", "Rms error"]
    return ["Case", "Receiver", "SNR (dB)", *figures], rows


def measure(name, setting, count, options):
    """For each SNR: the SER, how often the interval held it, its upper limit and the rms error."""
    seeds, found = range(options.first_seed, options.first_seed + count), []
    calls = (delayed(run)(name, *setting, trials=16, rng=seed) for seed in seeds)
    runs = np.array(Parallel(options.jobs)(calls)).transpose(1, 2, 0)
    if options.uniform:
        long = {"trials": options.uniform, "sampling": "uniform", "jobs": options.jobs}
        print(setting[0], name, setting[-1], run(name, *setting, rng=seeds.stop, **long))
    for snr, (ser, low, high) in zip(setting[-1], runs, strict=True):
        truth = ser.mean()
        held = np.mean((low <= truth) & (truth <= high))
        found.append((snr, truth, held, np.median(high) / truth, ser.std() / truth))
    return found


if __name__ == "__main__":
    settings = {"seeds": 200, "first_seed": 1000, "only": "", "uniform": 0}
    manual.main(__doc__, {"intervals": intervals_table}, **settings)

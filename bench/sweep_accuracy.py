"""How often a default sweep's 95% interval holds the long-run SER, and how precise it is.

python bench/sweep_accuracy.py [--seeds 200] [--first-seed 0] [--channels FILE.npy] [--only TEXT]

The long-run SER is the mean of all the runs, which is unbiased. SERs near 1e-5 get a quarter of the
seeds, and are not pooled. `--uniform N` checks it against N
uniform trials.
"""

import argparse

import numpy as np
from joblib import Parallel, delayed

import mimolearn as ml

QAM = ml.qam(16)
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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--channels")
    parser.add_argument("--only", default="")
    parser.add_argument("--uniform", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=-1)
    given = parser.parse_args()
    held = []
    print("| Case | Receiver | SNR (dB) | SER | Held | Median upper limit / SER | Rms error |")
    print("|---" * 7 + "|")
    for case, *setting, snrs, highest in cases(given.channels and np.load(given.channels)):
        for name in entries():
            if given.only in f"{case} {name}":
                held += report(case, name, [*setting, snrs], given.seeds, given)
                if highest:
                    report(case, name, [*setting, [highest]], given.seeds // 4, given)
    print(f"Pooled: {np.mean(held):.1%}")


def report(case, name, setting, count, given):
    """Print a line for each SNR, and return how often each one's interval held."""
    seeds, held = range(given.first_seed, given.first_seed + count), []
    calls = (delayed(run)(name, *setting, trials=16, rng=seed) for seed in seeds)
    runs = np.array(Parallel(given.jobs)(calls)).transpose(1, 2, 0)
    checks = [""] * len(runs)
    if given.uniform:
        options = {"trials": given.uniform, "sampling": "uniform", "jobs": given.jobs}
        long = run(name, *setting, rng=seeds.stop, **options)
        checks = [" uniform: {:.1e} [{:.1e}, {:.1e}]".format(*each) for each in long]
    for snr, (ser, low, high), check in zip(setting[-1], runs, checks, strict=True):
        truth = ser.mean()
        held.append(np.mean((low <= truth) & (truth <= high)))
        figures = f"{held[-1]:.0%} | {np.median(high) / truth:.1f} | {ser.std() / truth:.2f}"
        print(f"| {case} | {name} | {snr} | {truth:.1e} | {figures} |{check}", flush=True)
    return held


if __name__ == "__main__":
    main()

"""Time at ten times the usual size, memory of a long trial, and import time: python bench/growth.py"""

import subprocess
import sys
import timeit

import numpy as np
from threadpoolctl import threadpool_limits

import mimolearn as ml
from mimolearn import positioning

QAM = ml.qam(16)
USUAL = {"antennas": 256, "users": 10, "pilots": 3000, "data": 3000}
RECEIVERS = {
    "ZF": (ml.ZeroForcing, 1),
    "natural ELM": (ml.NaturalELM, 1),
    "sigmoid ELM": (ml.SigmoidELM, 1),
    "hardware-aware, LMMSE": (lambda qam: ml.HardwareAwareReceiver(qam, detector="lmmse"), 1 / 10),
    "tracking": (ml.TrackingReceiver, 1 / 10),
}  # with the share of the pilots that each gets
LONG_TRIAL = """
import mimolearn as ml
qam = ml.qam(16)
uplink = ml.Uplink(constellation=qam, amplifier=ml.Saleh(6), channel=ml.RayChannel(), front_end=ml.FrontEnd(6))
ml.simulate(uplink, {"ELM": ml.NaturalELM(qam)}, 0, data_length=10**7, trials=1)
print([line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")][0])
"""
IMPORT = "import time, numpy, scipy.linalg; t = time.perf_counter(); import mimolearn; print(time.perf_counter() - t)"


def seconds(call):
    first = timeit.timeit(call, number=1)
    return first if first > 0.5 else min(first, *timeit.repeat(call, number=1, repeat=2))


def uplink(antennas, users):
    channel = ml.RayChannel(antennas, users)
    return ml.Uplink(
        constellation=QAM, amplifier=ml.Saleh(6), channel=channel, front_end=ml.FrontEnd(6)
    )


def receiver_times(make, share, antennas, users, pilots, data):
    link, receiver = uplink(antennas, users).start(10, rng=0), make(QAM)
    training, frame = link.transmit(round(pilots * share)), link.transmit(data)
    fit = seconds(lambda: receiver.fit(training.received, training.symbols))
    return fit, seconds(lambda: receiver.detect(frame.received))


def trial_time(antennas, users, pilots, data):
    sweep = {"pilot_length": pilots // 10, "data_length": 30 * data, "trials": 1, "rng": 0}
    return seconds(
        lambda: ml.simulate(uplink(antennas, users), {"ZF": ml.ZeroForcing(QAM)}, 0, **sweep)
    )


def survey_times(name, rows):
    rng = np.random.default_rng(0)
    layout, places = (
        positioning.DistributedAntennas.random(30, rng=rng),
        rng.uniform(0, 500, (rows, 2)),
    )
    rss, model = layout.rss(places, shadowing_var=1, rng=rng), getattr(positioning, name)()
    return seconds(lambda: model.fit(rss, places)), seconds(lambda: model.predict(rss[:400]))


def python(code):
    return float(
        subprocess.run([sys.executable, "-c", code], check=True, capture_output=True).stdout
    )


def show(label, usual, *grown):
    print(
        f"| {label} | {usual * 1e3:.3g} |", *(f"{time / usual:.1f} |" for time in grown), flush=True
    )


def main():
    sizes = [USUAL] + [USUAL | {name: 10 * size} for name, size in USUAL.items()]
    print("| Work | Usual (ms) | Antennas | Users | Pilots | Data |\n|---|---|---|---|---|---|")
    show("A trial with ZF", *(trial_time(**size) for size in sizes))
    for name, receiver in RECEIVERS.items():
        fits, detections = zip(*(receiver_times(*receiver, **size) for size in sizes), strict=True)
        show(f"{name}: fit", *fits)
        show(f"{name}: detect", *detections)
    print("\n| Work | 400 survey rows (ms) | 4000 rows |\n|---|---|---|")
    for name in ("RecGP", "RadioMap", "Localizer"):
        fits, predictions = zip(*(survey_times(name, rows) for rows in (400, 4000)), strict=True)
        show(f"{name}: fit", *fits)
        show(f"{name}: 400 queries", *predictions)
    if sys.platform == "linux":
        print(f"\nA trial of 1e8 symbols peaks at {python(LONG_TRIAL) / 1024:.0f} MB")
    print(
        f"import mimolearn adds {min(python(IMPORT) for _ in range(5)):.3f} s to NumPy and scipy.linalg"
    )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()

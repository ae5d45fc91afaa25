"""Time at ten times the usual size, memory of a long trial, and import time."""

import subprocess
import sys
import timeit

import manual
import numpy as np
from threadpoolctl import threadpool_limits

import mimolearn as ml
from mimolearn import ofdm, positioning

QAM = ml.qam(16)
USUAL = {"antennas": 256, "users": 10, "pilots": 3000, "data": 3000}
USUAL_SLOT = {"antennas": 48, "users": 3, "subcarriers": 300, "symbols": 12, "slots": 1}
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


def slot_grid(users, subcarriers, symbols):
    """Thirty users could take turns on five combs of six pilot symbols, which open the frame."""
    size, rng = 2 ** int(np.log2(1.2 * subcarriers) + 1), np.random.default_rng(0)
    band = size // 2 - subcarriers // 2 + np.arange(subcarriers)
    pilots, data = (
        np.zeros((6 + symbols, size, users), complex),
        np.zeros((6 + symbols, size), bool),
    )
    for user in range(users):
        comb = band[user // 6 :: 5]
        pilots[user % 6, comb, user] = 5**0.5 * 1j ** rng.integers(4, size=len(comb))
    data[6:, band] = True
    return ofdm.Grid(
        pilots=pilots, data=data, prefix=size // 14, constellation=QAM, spacing_hz=30e3
    )


def slot_times(antennas, users, subcarriers, symbols, slots):
    """Of the link alone, and of a trial with each receiver."""
    grid, channel = slot_grid(users, subcarriers, symbols), ml.MultipathChannel(antennas, users)
    parts = ofdm.Uplink(grid=grid, channel=channel, amplifier=ml.Saleh(9), front_end=ml.FrontEnd(6))
    sweep = {"frames": slots, "trials": 1, "rng": 0, "dtype": np.complex64}
    snr_db = 18 - 10 * np.log10(antennas - users)  # for about the same SER at every size
    link = parts.start(snr_db, 0, dtype=np.complex64)
    return seconds(lambda: [link.transmit() for _ in range(slots)]), *(
        seconds(lambda each=each: ml.simulate(parts, {"ours": each(grid)}, snr_db, **sweep))
        for each in (ofdm.LMMSE, ofdm.HardwareAwareReceiver)
    )


def row(label, usual, *grown):
    return [
        label,
        f"{usual * 1e3:.3g}" if usual < 1 else round(usual * 1e3),
        *(f"{time / usual:.1f}" for time in grown),
    ]


def tenfold(usual):
    return [usual] + [usual | {name: 10 * size} for name, size in usual.items()]


def narrowband_table(options):
    sizes = tenfold(USUAL)
    rows = [row("A trial with ZF", *(trial_time(**size) for size in sizes))]
    for name, receiver in RECEIVERS.items():
        fits, detections = zip(*(receiver_times(*receiver, **size) for size in sizes), strict=True)
        rows += [row(f"{name}: fit", *fits), row(f"{name}: detect", *detections)]
    return ["Work", "Usual (ms)", "Antennas", "Users", "Pilots", "Data"], rows


def ofdm_table(options):
    times = zip(*(slot_times(**size) for size in tenfold(USUAL_SLOT)), strict=True)
    labels = "The link alone", "A trial with `LMMSE`", "A trial, hardware-aware"
    rows = [row(label, *each) for label, each in zip(labels, times, strict=True)]
    return ["Work", "Usual (ms)", "Antennas", "Users", "Subcarriers", "Symbols", "Slots"], rows


def surveys_table(options):
    rows = []
    for name in ("RecGP", "RadioMap", "Localizer"):
        fits, predictions = zip(*(survey_times(name, rows) for rows in (400, 4000)), strict=True)
        rows += [row(f"{name}: fit", *fits), row(f"{name}: 400 queries", *predictions)]
    return ["Work", "400 survey rows (ms)", "4000 rows"], rows


def other_table(options):
    rows, grid = [], ofdm.nr_grid(prbs=273, users=8, constellation=QAM)
    uplink = ofdm.Uplink(grid=grid, channel=ml.MultipathChannel(32, 8), amplifier=ml.Saleh(9))
    received = uplink.start(8, rng=0).transmit().received
    for make in (ofdm.LMMSE, ofdm.HardwareAwareReceiver):
        taken = timeit.timeit(lambda make=make: make(grid).receive(received), number=1)
        rows.append(row(f"A slot of 273 resource blocks at 32 x 8: `{make.__name__}`", taken))
    rng = np.random.default_rng(0)
    layout, times = positioning.DistributedAntennas.random(12, side_m=100, rng=rng), np.arange(200)
    places = rng.uniform(0, 100, (400, 2))
    tracker = positioning.Tracker().fit(layout.rss(places, shadowing_var=9, rng=rng), places)
    rss = layout.rss(10 + np.outer(times, [0.4, 0.2]), shadowing_var=9, rng=rng)
    for label, work in {
        "located alone": lambda: tracker.predict(rss),
        "smoothed": lambda: tracker.predict(rss, time=times),
        "live": lambda: [tracker.update(scan, time=n) for n, scan in enumerate(rss)],
    }.items():
        taken = timeit.timeit(work, number=1) / len(rss)
        rows.append(row(f"`Tracker`, a scan of 12 antennas: {label}", taken))
    return ["Work", "Time (ms)"], rows


def footprint_table(options):
    peak = f"{python(LONG_TRIAL) / 1024:.0f} MB" if sys.platform == "linux" else "not measured"
    start = f"{min(python(IMPORT) for _ in range(5)):.2f} s"
    return [
        "A trial of 1e8 symbols peaks at",
        "`import mimolearn` adds to NumPy and `scipy.linalg`",
    ], [[peak, start]]


TABLES = {
    "narrowband-growth": narrowband_table,
    "ofdm-growth": ofdm_table,
    "survey-growth": surveys_table,
    "other-times": other_table,
    "footprint": footprint_table,
}

if __name__ == "__main__":
    with threadpool_limits(1):
        manual.main(__doc__, TABLES)

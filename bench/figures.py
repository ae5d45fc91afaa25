"""Redraws the manual's figures: python bench/figures.py [NAME...]

`mimolearn reproduce` draws the papers' figures, and nr_accuracy.py draws nr-ldpc.png. The block
diagrams need Graphviz.
"""

import argparse
import contextlib
import runpy
import shutil
import subprocess
import tempfile

import numpy as np
from data_sets import DATA
from joblib import Parallel, delayed
from manual import DOCS
from measured_surveys import SPLITS
from ofdm_accuracy import COMPRESSED, RENEW, detected

import mimolearn as ml
from mimolearn import positioning
from mimolearn.cli import main as command
from mimolearn.plots.positioning import plot_locations
from mimolearn.plots.posterior import plot_posterior
from mimolearn.plots.style import BLUE, RED, new_figure

QAM = ml.qam(16)
GREY = "0.55"
FOLDER = DOCS / "figures"


def save(figure, name):
    figure.savefig(FOLDER / f"{name}.png", dpi=110)


def over_the_air():
    results = detected(COMPRESSED[0], 16, 8, None)
    sent = QAM.nearest(np.load(RENEW / f"{COMPRESSED[0]}.npz")["truth"])
    figure, panels = new_figure(1, 2, panel=(3.7, 3.9))
    for axes, name, found in zip(panels, ("LMMSE", "Hardware-aware"), results, strict=True):
        wrong = found.indices != sent
        for chosen, colour, size in ((~wrong, GREY, 2), (wrong, RED, 5)):
            axes.plot(
                found.symbols[chosen].real, found.symbols[chosen].imag, ".", c=colour, ms=size
            )
        axes.set(xlim=(-1.5, 1.5), ylim=(-1.5, 1.5), aspect="equal", xlabel="In phase")
        axes.set_title(f"{name}: {wrong.sum()} errors in {wrong.size}", fontsize=11)
    panels[0].set_ylabel("Quadrature")
    save(figure, "over-the-air")
    capture, arrays = RENEW / f"{COMPRESSED[0]}.mat", RENEW / f"{COMPRESSED[0]}.npz"
    with contextlib.chdir(RENEW):
        save(ml.detect(capture.name, grid=arrays, constellation=QAM).plot(), "renew")


def learned_points():
    amplifiers = [ml.Saleh(0), ml.Saleh(9), ml.Rapp(-3)]
    uplink = ml.Uplink(constellation=QAM, amplifier=amplifiers, channel=ml.RayleighChannel(64, 3))
    frame = uplink.start(8, rng=1).transmit(2100)
    result = ml.detect(
        frame.received, constellation=QAM, pilots=frame.symbols[:100], receiver="hardware-aware"
    )
    save(result.plot(), "learned-points")


def moving_channel():
    channel, rows = ml.RayChannel(64, 4, speed_kmh=100), 100
    uplink = ml.Uplink(constellation=QAM, amplifier=ml.Saleh(9), channel=channel)
    link = uplink.start(10, rng=1)
    pilots = link.transmit(100)
    tracker, still = (
        make(QAM).fit(pilots.received, pilots.symbols) for make in (ml.TrackingReceiver, ml.MMSE)
    )
    records = []
    for _ in range(120):
        data = link.transmit(rows)
        gains = (
            data.truth.channel[0, 0],
            tracker.channel_[0, 0] * np.vdot(data.truth.points[0], tracker.points_[0]) / 16,
        )
        decided = tracker.track(data.received), still.detect(data.received)
        records.append([*np.real(gains), *(np.mean(each != data.indices) for each in decided)])
    true, tracked, ours, theirs = np.transpose(records)
    times = rows * np.arange(len(true))
    figure, (left, right) = new_figure(1, 2, panel=(4.4, 3))
    left.plot(times, true, c="black", label="true")
    left.plot(times, tracked, "--", c=BLUE, label="tracked")
    right.plot(times, theirs, c="black", label="MMSE from the pilots")
    right.plot(times, ours, "--", c=BLUE, label="TrackingReceiver")
    for axes, label in ((left, "One channel gain's real part"), (right, "Symbol error rate")):
        axes.set(xlabel="Symbols since the last pilot", ylabel=label)
        axes.legend()
    save(figure, "moving-channel")


def surveys():
    train, test = SPLITS["POWDER, grid split"][1](DATA)
    estimates = positioning.Localizer().fit(train.rss, train.xy).predict(test.rss)
    save(plot_locations(train.xy, estimates, test.xy, method="Localizer"), "localizer")

    train, test = SPLITS["TETAM"][1](DATA)
    tracker = positioning.Tracker().fit(train.rss, train.xy, time=train.time, track=train.track)
    walks = np.unique(test.track)
    figure, panels = new_figure(1, len(walks), panel=(4.4, 4), sharex=True, sharey=True)
    for axes, walk in zip(panels, walks, strict=True):
        rows = test.track == walk
        axes.plot(*test.xy[rows].T, c="black", label="true")
        axes.plot(*tracker.predict(test.rss[rows]).T, ".", c=GREY, label="single scans")
        smoothed = tracker.predict(test.rss[rows], time=test.time[rows])
        axes.plot(*smoothed.T, "--", c=BLUE, label="smoothed")
        axes.set(xlabel="x (m)", ylabel="y (m)", aspect="equal")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=3)
    save(figure, "tracker")


def posterior():
    rng = np.random.default_rng(3)
    layout = positioning.DistributedAntennas.random(4, side_m=100, rng=rng)
    surveyed, user = rng.uniform(0, 100, (300, 2)), np.array([[60.0, 40.0]])
    model = positioning.RadioMap().fit(layout.rss(surveyed, shadowing_var=9, rng=rng), surveyed)
    scan = layout.rss(user, shadowing_var=9, rng=rng)[0]
    save(plot_posterior(model, scan, true=user[0]), "posterior")


def intervals():
    uplink = ml.Uplink(constellation=QAM, channel=ml.RayChannel(64, 4))
    receivers = {"ZF": lambda truth: ml.ZeroForcing(QAM, truth.channel)}

    def run(seed, sampling, trials=16):
        sweep = {"pilot_length": 0, "data_length": 500, "trials": trials, "sampling": sampling}
        return ml.simulate(uplink, receivers, 7, **sweep, rng=seed).rows[0]

    long_run = run(0, "uniform", 20_000).ser
    figure, panels = new_figure(1, 2, panel=(4.4, 3), sharey=True)
    for axes, sampling in zip(panels, ("uniform", "auto"), strict=True):
        rows = Parallel(-1)(delayed(run)(seed, sampling) for seed in range(1, 31))
        held = [row.ser_low <= long_run <= row.ser_high for row in rows]
        for seed, (row, holds) in enumerate(zip(rows, held, strict=True), 1):
            colour = BLUE if holds else RED
            axes.plot([seed, seed], [max(row.ser_low, 1e-7), row.ser_high], c=colour)
            axes.plot(seed, row.ser or np.nan, ".", c=colour)
        axes.axhline(long_run, c="black", lw=1)
        axes.set(xlabel="Seed", yscale="log", ylim=(1e-6, 0.1))
        axes.set_title(f'sampling="{sampling}": {sum(held)} of {len(held)} hold', fontsize=11)
    panels[0].set_ylabel("Symbol error rate")
    save(figure, "intervals")


def sweeps():
    for name in ("ser", "one-bit", "nr-uplink"):
        scenario = DOCS.parent / "examples" / f"{name.replace('-', '_')}.toml"
        command(["ser", *[str(scenario)] * scenario.exists(), "--out", name])
        shutil.copyfile(f"{name}/ser.png", FOLDER / f"{name}.png")


def tutorials():
    runner = runpy.run_path(str(DOCS / "tutorials/run.py"))
    for page in runner["PAGES"].values():
        runner["run"](page)
    for name in ("users.png", "results/ser.png", "bits.png", "path.png"):
        shutil.copyfile(name, FOLDER / f"tutorial-{name.rpartition('/')[2]}")


def diagrams():
    style = ["-Gbgcolor=white", "-Gnodesep=0.25", "-Granksep=0.3", "-Nshape=box"]
    style += ["-Nstyle=rounded,filled", "-Nfillcolor=#E3F0F8", f"-Ncolor={BLUE}", "-Ecolor=#555555"]
    style += [f"-{kind}{key}" for kind in "GNE" for key in ("fontname=Helvetica", "fontsize=11")]
    for source in (DOCS / "diagrams").glob("*.dot"):
        subprocess.run(
            ["dot", "-Tsvg", *style, source, "-o", source.with_suffix(".svg")], check=True
        )


if __name__ == "__main__":
    drawers = [over_the_air, learned_points, moving_channel, surveys, posterior, intervals]
    drawers = {each.__name__: each for each in (*drawers, sweeps, tutorials, diagrams)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(drawers)}; by default all")
    for name in parser.parse_args().names or drawers:
        with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
            drawers[name]()

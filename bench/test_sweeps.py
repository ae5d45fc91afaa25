"""The time to an answer, and a second core."""

import os

import numpy as np
import pytest

import mimolearn as ml
from mimolearn import ofdm

QAM = ml.qam(16)
PARTS = {"amplifier": ml.Saleh(6), "front_end": ml.FrontEnd(6)}
SMALL = ml.Uplink(constellation=QAM, channel=ml.RayChannel(64, 4), **PARTS)
AWARE = {"aware": lambda truth: ml.HardwareAwareReceiver(QAM, truth.adc)}
FRAMES = {"pilot_length": 100, "data_length": 500}
RMS_ERROR = 0.3


def row(sampling, trials, seed):
    return ml.simulate(
        SMALL, AWARE, 5.5, trials=trials, sampling=sampling, rng=seed, **FRAMES
    ).rows[0]


@pytest.mark.parametrize("route", ["mimolearn", "uniform sampling"])
def test_time_to_an_answer(race, route):
    """Runs scatter by their variance over their trials, so each is scaled to `RMS_ERROR`."""
    sampling, trials, runs = ("auto", 16, 80) if route == "mimolearn" else ("uniform", 40, 100)
    rates = np.array([row(sampling, trials, seed).ser for seed in range(runs)])
    assert rates.mean() == pytest.approx(1.17e-3, rel=0.3)  # that of 2400 trials by importance
    share = float(RMS_ERROR * rates.mean() / rates.std(ddof=1)) ** 2
    race(
        "An SER near 1e-3 within 30%, hardware-aware",
        lambda: [row(sampling, trials, seed) for seed in range(4)],
        {route: 30},
        share=4 * share,
    )


def linear(jobs):
    uplink = ml.Uplink(constellation=QAM, channel=ml.RayChannel(), **PARTS)
    frames = {"pilot_length": 300, "data_length": 204_800}
    return ml.simulate(uplink, {"MMSE": ml.MMSE(QAM)}, -6, trials=16, rng=0, jobs=jobs, **frames)


def aware(jobs):
    return ml.simulate(SMALL, AWARE, [2, 5, 8, 11], trials=64, rng=0, jobs=jobs, **FRAMES)


def slots(jobs):
    grid = ofdm.nr_grid(prbs=24, users=8, constellation=QAM)
    uplink = ofdm.Uplink(grid=grid, channel=ml.MultipathChannel(64, 8), **PARTS)
    return ml.simulate(uplink, {"LMMSE": ofdm.LMMSE(grid)}, 0, trials=24, rng=0, jobs=jobs)


SWEEPS = {"MMSE": linear, "hardware-aware": aware, "OFDM": slots}


@pytest.mark.skipif(os.cpu_count() < 2, reason="needs two cores")
@pytest.mark.parametrize("route", ["mimolearn", "one core"])
@pytest.mark.parametrize("name", SWEEPS)
def test_two_cores(race, name, route):
    jobs = 2 if route == "mimolearn" else 1
    found = race(
        f"A sweep on two cores, {name}", lambda: SWEEPS[name](jobs), {route: 1.8}, rounds=1
    )
    if jobs == 1:
        assert [each.errors for each in found.rows] == [
            each.errors for each in SWEEPS[name](2).rows
        ]

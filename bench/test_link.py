"""Long simulations."""

from dataclasses import replace

import numpy as np
import pytest

import mimolearn as ml

QAM = ml.qam(16)
USES = 204_800
SNR_DB = -6
UPLINK = ml.Uplink(
    constellation=QAM, amplifier=ml.Saleh(6), channel=ml.RayChannel(), front_end=ml.FrontEnd(6)
)
IDEAL = replace(UPLINK, amplifier=None, front_end=None)


def simulated(uplink, dtype=np.complex128, informed=False, **options):
    receiver = ml.MMSE(QAM)
    if informed:
        receiver = ml.Entry(
            lambda truth: ml.MMSE(QAM, truth.channel, truth.noise_var), pilot_length=0
        )
    options = {"pilot_length": 300, "data_length": USES, "trials": 1} | options
    return (
        ml.simulate(uplink, {"MMSE": receiver}, SNR_DB, rng=0, dtype=dtype, **options).rows[0].ser
    )


def numpy_link(uses):
    truth, rng = UPLINK.start(SNR_DB, rng=0).truth, np.random.default_rng(0)
    step = truth.adc.step.repeat(2)

    def send(length):
        indices = rng.integers(0, 16, (length, 10))
        noise = rng.normal(0, np.sqrt(truth.noise_var / 2), (length, 512))
        y = (truth.points[0][indices] @ truth.channel.T).view(float) + noise
        return indices, (step * (np.clip(np.floor(y / step), -32, 31) + 0.5)).view(complex)

    indices, received = send(300)
    weights = np.linalg.pinv(np.linalg.lstsq(QAM.points[indices], received)[0])
    errors = 0
    for _ in range(uses // 2048):
        indices, received = send(2048)
        errors += np.sum(
            np.abs((received @ weights)[..., None] - QAM.points).argmin(axis=-1) != indices
        )
    return errors / uses / 10


@pytest.mark.parametrize("route", ["mimolearn", "Sionna", "its two matrix products"])
@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_link(race, route, dtype):
    case, targets = (
        f"simulate, {USES:,} channel uses, {dtype}",
        {"Sionna": 6 if dtype == "complex64" else 9, "its two matrix products": 0.45},
    )
    if route == "mimolearn":
        assert race(case, lambda: simulated(UPLINK, dtype)) == pytest.approx(
            numpy_link(20_480), rel=0.2
        )
    elif route == "Sionna":
        pytest.importorskip("sionna")
        from peers import sionna_link

        peer = sionna_link(IDEAL.start(SNR_DB, rng=0).truth, dtype, USES // 5)
        ser = race(case, peer, targets, share=1 / 5)
        assert ser == pytest.approx(simulated(IDEAL, dtype, informed=True), rel=0.15)
    else:  # as many operations in a square product, which runs at BLAS's best rate
        square = np.ones((1024, 1024), np.finfo(dtype).dtype)
        out = np.empty_like(square)
        race(
            case,
            lambda: np.matmul(square, square, out=out),
            targets,
            share=1024**3 / (USES * 2 * 512 * 20),
        )


@pytest.mark.parametrize("route", ["mimolearn", "plain NumPy"])
def test_link_beside_numpy(race, route):
    case = "simulate, complex128"
    if route == "mimolearn":
        race(case, lambda: simulated(UPLINK))
    else:
        ser = race(case, lambda: numpy_link(USES // 5), {route: 3}, share=1 / 5)
        assert ser == pytest.approx(simulated(UPLINK), rel=0.2)


@pytest.mark.parametrize("route", ["mimolearn", "the fixed channel"])
@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_moving_link(race, route, dtype):
    uplink = replace(UPLINK, channel=ml.RayChannel(speed_kmh=100 * (route == "mimolearn")))
    race(
        f"simulate at 100 km/h, {dtype}",
        lambda: simulated(uplink, dtype),
        {"the fixed channel": 1 / 3},
    )

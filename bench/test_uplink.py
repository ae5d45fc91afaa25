"""The uplink's kernels beside the same work in plain NumPy, after checking that both agree."""

import numpy as np
import pytest

import mimolearn as ml

QAM = ml.qam(16)
each_route = pytest.mark.parametrize("route", ["mimolearn", "numpy"])


def noise(*shape):
    return np.random.default_rng(0).normal(0, 0.5**0.5, (*shape, 2)) @ [1, 1j]


def numpy_adc(y, step, bias):
    levels = np.clip(np.floor((y + bias).view(float) / step), -32, 31)
    return (step * (levels + 0.5)).view(complex)


def numpy_saleh(x):
    power = np.abs(x) ** 2
    return x * 1.96 / (1 + 0.99 * power) * np.exp(2.53j * power / (1 + 2.82 * power))


@each_route
@pytest.mark.benchmark(group="ADC, 3000 x 256")
def test_quantizer(benchmark, route):
    y, bias = 3 * noise(3000, 256), 0.1 * noise(256)
    adc = ml.ADC(6, 8.0, bias)
    np.testing.assert_array_equal(adc(y), numpy_adc(y, 0.25, bias))
    benchmark(adc if route == "mimolearn" else lambda y: numpy_adc(y, 0.25, bias), y)


@each_route
@pytest.mark.benchmark(group="Saleh, a million samples")
def test_saleh(benchmark, route):
    x = noise(10**6)
    np.testing.assert_allclose(ml.Saleh()(x), numpy_saleh(x))
    benchmark(ml.Saleh() if route == "mimolearn" else numpy_saleh, x)


@each_route
@pytest.mark.benchmark(group="OS-ELM, 100 calls of one row")
def test_online_elm(benchmark, route):
    received, pilots = noise(1100, 256), noise(1100, 10)
    rows, targets = received.view(float), pilots.view(float)
    receiver = ml.OnlineELM(QAM, 0.999, ridge=1.0).fit(received[:1000], pilots[:1000])
    p = np.linalg.inv(rows[:1000].T @ rows[:1000] + np.eye(512))
    beta = p @ rows[:1000].T @ targets[:1000]

    def ours():
        for t in range(1000, 1100):
            receiver.partial_fit(received[t : t + 1], pilots[t : t + 1])
        return receiver.weights_

    def plain():
        for row, target in zip(rows[1000:], targets[1000:], strict=True):
            spread = p @ row
            gain = spread / (0.999 + row @ spread)
            beta[:] += np.outer(gain, target - row @ beta)
            p[:] = (p - np.outer(gain, spread)) / 0.999
        return beta

    np.testing.assert_allclose(ours(), plain(), atol=1e-9)
    benchmark(ours if route == "mimolearn" else plain)


@each_route
@pytest.mark.benchmark(group="a trial of 100,000 symbols")
def test_trial(benchmark, route):
    uplink = ml.Uplink(
        constellation=QAM, amplifier=ml.Saleh(6), channel=ml.RayChannel(), front_end=ml.FrontEnd(6)
    )
    truth, rng = uplink.start(-4, rng=0).truth, np.random.default_rng(0)

    def ours():
        receivers = {"ZF": ml.ZeroForcing(QAM)}
        return ml.simulate(uplink, receivers, -4, data_length=10**5, trials=1, rng=0).rows[0].ser

    def send(length):
        indices = rng.integers(0, 16, (length, 10))
        added = rng.normal(0, np.sqrt(truth.noise_var / 2), (length, 512)).view(complex)
        y = truth.points[0][indices] @ truth.channel.T + added
        return indices, numpy_adc(y, truth.adc.step.repeat(2), 0)

    def plain():
        indices, received = send(3000)
        weights = np.linalg.pinv(np.linalg.lstsq(QAM.points[indices], received)[0])
        errors = 0
        for _ in range(40):
            indices, received = send(2500)
            decided = np.abs((received @ weights)[..., None] - QAM.points).argmin(axis=-1)
            errors += np.sum(decided != indices)
        return errors / 10**6

    assert ours() == pytest.approx(plain(), rel=0.1)
    benchmark.pedantic(ours if route == "mimolearn" else plain, rounds=3)

"""Each kernel against the sum or the solve that it stands for."""

import numpy as np
import ofdm_signals as plain
import pytest
from scipy.special import logsumexp, softmax

from mimolearn import _kernels
from mimolearn.ofdm.receivers.equalizer import equalize


def lattice(order):
    points = plain.qam_points(order)
    return points, int(order**0.5), 2 * np.abs(points.real).min()


@pytest.mark.parametrize("count", [1, 7, 300])
@pytest.mark.parametrize("order", [4, 16, 256])
def test_symbol_posterior(each_build, noise, order, count):
    points, levels, spacing = lattice(order)
    z, precision = 1.5 * noise(0, count), np.geomspace(0.1, 1e6, count)
    mean, variance = np.empty(count, complex), np.empty(count)
    _kernels.ofdm.symbol_posterior(
        z.view(float), precision, levels, spacing, mean.view(float), variance
    )
    chance = softmax(-precision[:, None] * np.abs(z[:, None] - points) ** 2, axis=1)
    np.testing.assert_allclose(mean, chance @ points, atol=1e-9)
    expected = np.sum(chance * np.abs(points - mean[:, None]) ** 2, axis=1)
    np.testing.assert_allclose(variance, expected, atol=1e-9)


@pytest.mark.parametrize("count", [5, 300])
def test_phase_likelihood_and_its_derivatives(each_build, noise, count):
    points, levels, spacing = lattice(16)
    z, is_data = noise(0, count), np.arange(count) % 3 > 0
    pilots, precision = noise(1, count) * ~is_data, np.linspace(3, 30, count)
    frequency = np.linspace(-0.4, 0.4, count)

    def log_likelihood(phase, ramp, gain):
        factor = np.exp(gain + 1j * (phase + ramp * frequency))
        to_points = -precision[:, None] * np.abs(z[:, None] - factor[:, None] * points) ** 2
        to_pilots = -precision * np.abs(z - factor * pilots) ** 2
        return np.where(is_data, logsumexp(to_points, axis=1) - np.log(16), to_pilots).sum()

    out, at, step = np.empty((1, 1, 7)), np.array([0.3, -0.7, 0]), 1e-4
    rows = [each[None] for each in (z.view(float), precision, pilots.view(float), 1.0 * is_data)]
    _kernels.ofdm.phase_likelihood(*rows, frequency, levels, spacing, at[None, :1], at[1:2], out)
    middle = log_likelihood(*at)
    above, below = (
        np.array([log_likelihood(*at + d) for d in s * np.eye(3)]) for s in (step, -step)
    )
    expected = [
        middle,
        *(above - below) / (2 * step),
        *((2 * middle - above - below) / step**2)[:2],
    ]
    np.testing.assert_allclose(out[0, 0, :6], expected, rtol=1e-4)


@pytest.mark.parametrize(("antennas", "streams"), [(1, 1), (5, 3), (2, 3), (12, 9)])
def test_equalizer_is_the_gaussian_posterior(each_build, noise, antennas, streams):
    rng = np.random.default_rng(0)
    received, modes = noise(1, 4, 3, antennas), noise(2, 4, streams, 2, antennas)
    shapes = rng.normal(size=(3, streams, 2))
    mean, variance = noise(3, 4, 3, streams), rng.uniform(0.1, 2, (4, 3, streams))
    noise_var, scale = rng.uniform(0.1, 1, (3, antennas)), rng.uniform(1, 2, 4)
    # The last symbol repeats the one before, and on two subcarriers so does its prior.
    shapes[2], noise_var[2], variance[:2, 2] = shapes[1], noise_var[1], variance[:2, 1]
    absorbed, covariance = np.zeros((3, antennas)), np.zeros((4, streams, streams), complex)
    found = equalize(received, (modes, shapes), noise_var, scale, (mean, variance), np.ones((4, 3)))
    for f, s in np.ndindex(4, 3):
        h, v = np.einsum("mb,mbn->nm", shapes[s], modes[f]), variance[f, s]
        error = received[f, s] - h @ mean[f, s]
        inverse = np.linalg.inv((h * v) @ h.conj().T + np.diag(noise_var[s] * scale[f]))
        matched, gain = h.conj().T @ inverse @ error, (h.conj().T @ inverse @ h).diagonal().real
        np.testing.assert_allclose(found.mean[f, s], mean[f, s] + v * matched)
        np.testing.assert_allclose(found.extrinsic[f, s], mean[f, s] + matched / gain)
        np.testing.assert_allclose(found.extrinsic_var[f, s], 1 / gain - v)
        np.testing.assert_allclose(found.misfit[f, s], np.vdot(error, inverse @ error).real)
        np.testing.assert_allclose(found.residual[f, s], received[f, s] - h @ found.mean[f, s])
        absorbed[s] += ((h * v) @ h.conj().T @ inverse).diagonal().real
        covariance[f] += np.diag(v) - (h * v).conj().T @ inverse @ (h * v)
    np.testing.assert_allclose(found.absorbed, absorbed)
    np.testing.assert_allclose(found.covariance, covariance)


@pytest.mark.parametrize(("v", "w"), [(0.5, 0.2), (0.02, 0.01), (1e-4, 1e-2), (1e-6, 1e-6)])
def test_amplifier_posterior_is_the_integral_over_the_plane(each_build, noise, v, w):
    slope, radii = 0.3 - 0.1j, np.arange(1, 2501) / 500
    series = np.polynomial.Chebyshev.fit(radii, plain.saleh(6)(radii) / radii - slope, 15, (0, 5))

    def amplifier(u):
        return u * (slope + series(np.minimum(np.abs(u), 5)))

    a = noise(0, 5)
    true = a + v**0.5 * noise(1, 5)
    b = amplifier(true) - slope * true + w**0.5 * noise(2, 5)
    mean_u, mean_d, moments = np.empty((1, 10)), np.empty((1, 10)), np.empty((1, 4))
    _kernels.ofdm.amplifier_posterior(
        a.view(float)[None], np.array([v]), b.view(float)[None], np.array([w]),
        series.coef.astype(np.complex64).view('f')[None], 5, np.array([32]),
        mean_u, mean_d, moments,
    )  # fmt: skip
    side = np.linspace(-5, 5, 121) * v**0.5
    u = a[:, None] + np.add.outer(side, 1j * side).ravel()
    d = amplifier(u) - slope * u
    chance = softmax(-(np.abs(u - a[:, None]) ** 2) / v - np.abs(d - b[:, None]) ** 2 / w, axis=1)
    for values, found in ((u, mean_u), (d, mean_d)):
        expected = np.sum(chance * values, axis=1)
        np.testing.assert_allclose(found.view(complex)[0], expected, atol=5e-3 * v**0.5)
        values -= expected[:, None]
    products = [np.sum(chance * each) / 5 for each in (u * u.conj(), d * d.conj(), d * u.conj())]
    np.testing.assert_allclose([*moments[0, :2], moments[0, 2:] @ [1, 1j]], products, atol=5e-3 * v)

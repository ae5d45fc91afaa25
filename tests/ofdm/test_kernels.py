"""Each kernel against the sum or the solve that it stands for."""

from functools import partial

import numpy as np
import ofdm_signals as plain
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import log_expit, logsumexp, softmax

import mimolearn as ml
from mimolearn import _kernels
from mimolearn.ofdm import rows
from mimolearn.ofdm.receivers.base import _mixed
from mimolearn.ofdm.receivers.equalizer import Detail, equalize
from mimolearn.ofdm.receivers.windows import Windows


def lattice(order):
    points = plain.qam_points(order)
    return points, int(order**0.5), 2 * np.abs(points.real).min()


@pytest.mark.parametrize("count", [1, 7, 300])
@pytest.mark.parametrize("order", [4, 16, 256])
def test_symbol_posterior(each_build, noise, order, count):
    points, levels, spacing = lattice(order)
    z, precision = 1.5 * noise(0, count), np.geomspace(0.1, 1e6, count)
    mean, variance, errors = np.empty(count, complex), np.empty(count), np.empty(count)
    arguments = z[None].view(float), 1 / precision[None], np.zeros((1, 2 * count))
    arguments += np.ones((1, count), np.uint8), levels, spacing
    _kernels.ofdm.symbol_posterior(*arguments, mean[None].view(float), variance[None])
    _kernels.ofdm.symbol_posterior(*arguments, np.empty((0, 1)), errors[None])
    chance = softmax(-precision[:, None] * np.abs(z[:, None] - points) ** 2, axis=1)
    np.testing.assert_allclose(mean, chance @ points, atol=1e-6)
    expected = np.sum(chance * np.abs(points - mean[:, None]) ** 2, axis=1)
    np.testing.assert_allclose(variance, expected, 1e-5, 1e-7)
    np.testing.assert_allclose(errors, expected + np.abs(z - chance @ points) ** 2, 1e-5, 1e-7)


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


@pytest.mark.parametrize(("dtype", "atol"), [(np.complex64, 1e-3), (np.complex128, 1e-9)])
@pytest.mark.parametrize(("antennas", "streams"), [(1, 1), (5, 3), (2, 3), (37, 9)])
def test_equalizer_is_the_gaussian_posterior(each_build, noise, antennas, streams, dtype, atol):
    rng, users = np.random.default_rng(0), max(streams - 1, 1)
    received, modes = noise(1, 7, 4, antennas), noise(2, 7, streams, 2, antennas)
    shapes, rotation = rng.normal(size=(4, streams, 2)), 1 + noise(4, users, 4, 7) / 4
    mean, variance = noise(3, users, 4, 7), rng.uniform(0.1, 2, (users, 4, 7))
    noise_var, scale = rng.uniform(0.1, 1, (4, antennas)), rng.uniform(1, 2, 7)
    # The third symbol repeats the one before, as does some of its prior. The last does not count.
    shapes[2], noise_var[2], mean[:, 0] = shapes[1], noise_var[1], 0
    variance[:, 2, :2], rotation[:, 2, :2] = variance[:, 1, :2], rotation[:, 1, :2]
    absorbed, covariance = np.zeros((4, antennas)), np.zeros((7, streams, streams), complex)
    weight, close = np.ones((7, 4)) * [1, 1, 1, 0], partial(np.testing.assert_allclose, atol=atol)
    arguments = received.astype(dtype), (modes, shapes), noise_var, scale, (mean, variance)
    found = equalize(*arguments, rotation, weight, Detail.NOISE)
    for f, s in np.ndindex(7, 3):
        h, turn = np.einsum("mb,mbn->nm", shapes[s], modes[f]), rotation[:, s, f]
        centre, v = np.zeros(streams, complex), np.ones(streams)
        centre[:users], v[:users] = mean[:, s, f] * turn, variance[:, s, f] * np.abs(turn) ** 2
        error = received[f, s] - h @ centre
        inverse = np.linalg.inv((h * v) @ h.conj().T + np.diag(noise_var[s] * scale[f]))
        matched, gain = h.conj().T @ inverse @ error, (h.conj().T @ inverse @ h).diagonal().real
        close(found.mean[f, s], centre + v * matched)
        close(found.extrinsic.symbols[:, s, f], (centre + matched / gain)[:users] / turn, atol)
        close(found.extrinsic.variance[:, s, f], (1 / gain - v)[:users] / np.abs(turn) ** 2, atol)
        close(found.misfit[s, f], np.vdot(error, inverse @ error).real, 10 * atol)
        close(found.residual[f, s], received[f, s] - h @ found.mean[f, s])
        absorbed[s] += ((h * v) @ h.conj().T @ inverse).diagonal().real
        covariance[f] += np.diag(v) - (h * v).conj().T @ inverse @ (h * v)
    close(found.absorbed, absorbed)
    close(found.covariance, covariance)
    quick = equalize(*arguments, rotation, weight, Detail.ESTIMATES)
    np.testing.assert_array_equal(quick.extrinsic, found.extrinsic)


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
@pytest.mark.parametrize("antennas", [1, 19, 70])
def test_sums_over_rows_of_antennas(each_build, noise, antennas, dtype):
    values, factors = noise(0, 5, 4, antennas).astype(dtype), noise(1, 5, 2, 3).transpose(0, 2, 1)
    close = partial(np.testing.assert_allclose, atol=500 * np.finfo(dtype).eps * antennas)
    close(rows.combined(factors, values, np.array([3, 0])), factors @ values[:, [3, 0]])
    weight, precision = np.abs(noise(2, 5, 4)), np.abs(noise(3, 4, antennas))
    squares = weight[..., None] * np.abs(values) ** 2 * precision
    for found, axis in zip(rows.energies(values, weight, precision), (2, 0), strict=True):
        close(found, squares.sum(axis=axis))
    flat, places = values.reshape(20, -1), np.array([[7, 0, 19], [7, 3, 2]])
    wanted = (flat[places] - flat[5]) * factors[0].T[..., None]
    close(rows.shifted(flat, places, flat[5], factors[0].T), wanted)
    close(rows.covariance_of(flat), flat.T @ flat.conj())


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


@given(*[st.floats(-1e4, 1e4)] * 2)
def test_mixed_llrs_are_those_of_the_mixed_probabilities(sharp, wide):
    one, zero = (
        logsumexp(log_expit([sign * sharp, sign * wide]), b=[0.9, 0.1]) for sign in (1, -1)
    )
    assert _mixed(np.array([sharp]), np.array([wide]))[0] == pytest.approx(one - zero, abs=1e-9)


def test_cancelling_leakage_leaves_each_subcarrier_alone(noise):
    grid = ml.ofdm.nr_grid(prbs=2, users=2, constellation=ml.qam(4))
    elements = grid.elements(np.random.default_rng(0).integers(4, size=(grid.data_length, 2)))
    windows, offsets, channel = Windows(grid, 5, 0), np.array([0.3, -0.02]), noise(0, 2, 3)
    offsets /= grid.fft_size
    turned = grid.waveform(elements) * np.exp(2j * np.pi * np.outer(range(grid.length), offsets))
    phases = np.exp(2j * np.pi * np.outer(offsets, windows.times))
    sent = elements[:, grid.used].transpose(2, 0, 1) * phases[..., None]
    leakage = windows.leakage(np.tile(channel, (len(grid.used), 1, 1)), sent, offsets)
    left = (windows.spectrum(turned @ channel) - leakage)[windows.used]
    np.testing.assert_allclose(left, sent.T @ channel, atol=5e-3)


@pytest.mark.parametrize("order", [4, 256])
def test_bent_distances_pass_each_point_through_the_curve(each_build, noise, order):
    z, assumed, others = noise(0, 9, 1), noise(1, 9, 1), 2 * noise(2, 9, 3)
    points, pulse = plain.qam_points(order)[:, None], np.abs(noise(3, 9, 3))

    def bend(amplitude):  # the table holds its last value
        return (0.2 + 0.1j) * np.cos(np.minimum(amplitude, 3))

    def distortion(x):
        u = others[:, None] + pulse[:, None] * x[..., None]
        return np.sum(u * bend(np.abs(u)) * pulse[:, None], axis=2)

    table, out = bend(np.arange(3001) / 1000).astype(np.complex64), np.empty((9, order))
    given = (each.view(float) for each in (z, assumed, others))
    _kernels.ofdm.bent_distances(*given, pulse, table.view("f"), 1000, points.view(float), out)
    expected = np.abs(z + distortion(assumed) - points.T - distortion(points.T))
    np.testing.assert_allclose(np.sqrt(out), expected, atol=5e-3)

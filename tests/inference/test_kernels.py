"""The structured receivers' kernels against plain NumPy and SciPy."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp, softmax
from scipy.stats import norm, truncnorm

import mimolearn as ml
from mimolearn import _kernels
from mimolearn.channels.draws import real_form
from mimolearn.inference import cells
from mimolearn.inference.evidence import Alphabets, Evidence


@pytest.mark.parametrize("order", [4, 16, 256])
@pytest.mark.parametrize("precision_rows", [1, 37])
def test_decisions_on_distorted_points(each_build, noise, order, precision_rows):
    rng = np.random.default_rng(0)
    z, points = noise(1, 37, 3), noise(2, 3, order)
    precision, spread = rng.uniform(1, 90, (precision_rows, 6)), rng.uniform(0, 0.1, (3, order))
    evidence, gap = Evidence(z.view(float), precision), z[..., None] - points
    along, across = precision[:, ::2, None], precision[:, 1::2, None]
    nearest = (along * gap.real**2 + across * gap.imag**2).argmin(axis=-1)
    np.testing.assert_array_equal(evidence.indices(Alphabets(points, spread)), nearest)

    metric = norm.logpdf(gap.real, 0, np.sqrt(1 / along + spread / 2))
    metric += norm.logpdf(gap.imag, 0, np.sqrt(1 / across + spread / 2))
    probabilities, fit = evidence.probabilities(Alphabets(points, spread))
    np.testing.assert_allclose(probabilities, softmax(metric, axis=-1).transpose(1, 2, 0), 1e-10)
    np.testing.assert_allclose(fit, (logsumexp(metric, axis=-1) + np.log(2 * np.pi)).sum(axis=0))
    llr = [
        logsumexp(metric[..., bit == 1], axis=-1) - logsumexp(metric[..., bit == 0], axis=-1)
        for bit in ml.qam(order).bits(np.arange(order)).T
    ]
    np.testing.assert_allclose(evidence.llr(Alphabets(points, spread)), np.stack(llr, -1), 0, 1e-10)


def cell_scores(low, high, mean, variance, dtype=float):
    low, high, mean = (np.array([each], dtype) for each in np.broadcast_arrays(low, high, mean))
    slope, curvature = cells.cell_scores((low, high), mean, np.full(mean.size, variance))
    return slope[0], curvature[0]


@pytest.mark.parametrize(("dtype", "atol"), [(float, 1e-7), (np.float32, 1e-4)])
def test_cell_scores_are_truncated_normal_moments(each_build, dtype, atol):
    edges = [-1e12, -25, -6, -1, -0.9, 0, 0.3, 2, 9, 1e12]
    low, high = np.array(list(itertools.combinations(edges, 2))).T
    slope, curvature = cell_scores(2 * low + 1, 2 * high + 1, 1, 4.0, dtype)
    mean, variance = truncnorm.stats(low.clip(-80), high.clip(max=80))
    np.testing.assert_allclose(2 * slope, mean, atol=atol)
    np.testing.assert_allclose(4 * curvature, 1 - variance, atol=10 * atol)


@given(st.floats(-1e9, 1e9), st.floats(1e-9, 1e9), st.floats(1e-12, 1e12))
def test_cell_scores_stay_finite(low, width, variance):
    slope, curvature = cell_scores([low], low + width, 0, variance)
    assert np.isfinite(slope[0])
    assert 0 <= curvature[0] * variance <= 1 + 1e-9


def plain_ep(y, truth, rounds):
    """One channel use by dense algebra. Returns each real axis's cavity mean and precision."""
    mixing = real_form(truth.channel).T / np.sqrt(truth.noise_var / 2)
    y = y.view(float) / np.sqrt(truth.noise_var / 2)
    points = np.stack([truth.points.real, truth.points.imag], axis=1)
    precision, shift = np.ones(mixing.shape[1]), np.zeros(mixing.shape[1])
    weight, pull, step = np.ones(len(y)), y, min(1 / rounds, 0.5)
    seen_mean, seen_var = np.zeros(len(y)), np.sum(mixing**2, axis=1) / 2

    def solve():
        covariance = np.linalg.inv(mixing.T @ (weight[:, None] * mixing) + np.diag(precision))
        mean = covariance @ (mixing.T @ pull + shift)
        sharp = 1 / covariance.diagonal() - precision
        return mean, covariance, (mean / covariance.diagonal() - shift) / sharp, sharp

    for number in range(rounds):
        if truth.adc:  # one bit: the sign of a Gaussian input, seen through unit noise
            total, sign = np.sqrt(seen_var + 1), np.sign(y)
            score = sign * seen_mean / total
            ratio = np.exp(norm.logpdf(score) - norm.logcdf(score))
            variance = seen_var - seen_var**2 * ratio * (score + ratio) / total**2
            weight = 1 / variance - 1 / seen_var
            pull = (seen_mean + sign * seen_var * ratio / total) / variance - seen_mean / seen_var
        for _ in range((2 if truth.adc else 1) * (number > 0)):
            *_, z, sharp = solve()
            metric = -0.5 * sharp.reshape(-1, 2, 1) * (z.reshape(-1, 2, 1) - points) ** 2
            chance = softmax(metric.sum(axis=1), axis=-1)[:, None]
            centre = np.sum(chance * points, axis=-1).ravel()
            variance = np.sum(chance * points**2, axis=-1).ravel() - centre**2
            variance = np.maximum(variance, 1e-3 / np.maximum(sharp, 1))
            taken = step * (1 / variance > sharp)
            precision = precision + taken * (1 / variance - sharp - precision)
            shift = shift + taken * (centre / variance - z * sharp - shift)
        mean, covariance, z, sharp = solve()
        posterior_var = np.einsum("ni,ij,nj->n", mixing, covariance, mixing)
        seen_var = 1 / (1 / posterior_var - weight)
        seen_mean = seen_var * (mixing @ mean / posterior_var - pull)
    return z, sharp


@pytest.mark.parametrize(("front_end", "tolerance"), [(None, 1e-8), (ml.FrontEnd(1), 2e-3)])
def test_ep_matches_dense_algebra(each_build, small_link, front_end, tolerance):
    frame = small_link(0, antennas=19, front_end=front_end).transmit(35)
    evidence = ml.InformedEP(ml.qam(16), frame.truth, rounds=4)._detector(frame.received)
    z, precision = np.transpose([plain_ep(y, frame.truth, 4) for y in frame.received], (1, 0, 2))
    np.testing.assert_allclose(evidence.z, z, atol=tolerance)
    np.testing.assert_allclose(evidence.precision, precision, rtol=tolerance)


def test_ep_is_close_to_an_exhaustive_search(small_link):
    qam = ml.qam(4)
    frame = small_link(0, antennas=10, users=5, constellation=qam, front_end=None).transmit(4000)
    truth = frame.truth
    labels = np.array(list(itertools.product(range(4), repeat=5)))
    signals = truth.points[np.arange(5), labels] @ truth.channel.T
    fits = 2 * (frame.received @ signals.conj().T).real - np.sum(np.abs(signals) ** 2, axis=1)
    best = np.mean(labels[fits.argmax(axis=1)] != frame.indices)
    ep, linear = (
        np.mean(reference(qam, truth).detect(frame.received) != frame.indices)
        for reference in (ml.InformedEP, ml.InformedLMMSE)
    )
    assert ep < 1.5 * best < linear


def test_informed_lmmse_is_mmse_on_the_true_points(small_link):
    frame = small_link(0, front_end=None, amplifier=ml.Saleh(0)).transmit(500)
    truth, qam = frame.truth, ml.qam(16)
    z = ml.MMSE(qam, truth.channel, truth.noise_var).equalize(frame.received)
    found = ml.InformedLMMSE(qam, truth).detect_all(frame.received)
    np.testing.assert_allclose(found.distorted, z)
    np.testing.assert_array_equal(found.indices, np.abs(z[..., None] - truth.points).argmin(-1))


@pytest.mark.parametrize(("antennas", "scale"), [(1, 1e-12), (7, 1e-2), (33, 1), (64, 100)])
def test_sign_log_likelihoods_are_sums_of_normal_tails(each_build, antennas, scale):
    rng = np.random.default_rng(0)
    signs, mean = rng.integers(-1, 2, (3, 2 * antennas)) * 1.0, rng.normal(size=(3, 2 * antennas))
    variance, out = scale * rng.uniform(1, 2, (3, antennas)), np.empty(3)
    expected = norm.logcdf(signs * mean / np.sqrt(variance / 2).repeat(2, axis=1))
    _kernels.common.sign_log_likelihoods(signs, mean, variance, out)
    np.testing.assert_allclose(out, expected.sum(axis=1), rtol=1e-9, atol=1e-8)

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, DotProduct, WhiteKernel

from mimolearn.positioning import ExactGP, Kernel, MarginalLikelihood

SHAPES = [(1, 1), (7, 3), (33, 1), (101, 30)]  # odd sizes reach the loops' scalar tails


def problem(rows, width, seed=0):
    rng = np.random.default_rng(seed)
    kernel = Kernel(1.7, rng.uniform(0.5, 2, width) * width**0.5, 0.3, 0.05)
    return kernel, rng.normal(1, 1, (rows, width)), rng.normal(size=rows)


def plain_kernel(kernel, a, b):
    squares = (((a[:, None] - b) / kernel.length_scales) ** 2).sum(axis=-1)
    return kernel.signal_var * np.exp(-squares / 2) + kernel.linear_var * a @ b.T


@pytest.mark.parametrize(("rows", "width"), SHAPES)
def test_kernel_equals_numpy(each_build, rows, width):
    kernel, b, _ = problem(rows, width)
    a = np.random.default_rng(1).normal(0, 3, (205, width))
    assert_allclose(kernel(a, b), plain_kernel(kernel, a, b), rtol=1e-12, atol=1e-13)


def test_kernel_keeps_its_digits_far_from_the_origin(each_build):
    a = 5e6 + np.random.default_rng(0).normal(0, 30, (40, 2))
    kernel = Kernel(length_scales=2.0)
    assert_allclose(kernel(a, a), plain_kernel(kernel, a, a), atol=1e-11)


@pytest.mark.parametrize(("rows", "width"), SHAPES)
def test_gp_equals_scikit_learn(each_build, rows, width):
    kernel, X, y = problem(rows, width)
    peer = GaussianProcessRegressor(
        ConstantKernel(1.7) * RBF(kernel.length_scales)
        + ConstantKernel(0.3) * DotProduct(0, "fixed")
        + WhiteKernel(0.05),
        alpha=0,
        optimizer=None,
    ).fit(X, y)
    expected, expected_gradient = peer.log_marginal_likelihood(peer.kernel_.theta, True)
    likelihood = MarginalLikelihood(X, y)
    likelihood(Kernel(noise_var=1))  # nothing may carry over in the work arrays
    value, gradient = likelihood(kernel)
    assert_allclose(value, expected, rtol=1e-10)
    assert_allclose(gradient, expected_gradient, rtol=1e-8, atol=1e-9)

    queries = np.random.default_rng(1).normal(1, 1, (600, width))
    gp = ExactGP(kernel).fit(X, y)
    mean, variance = gp.predict(queries, return_var=True)
    expected_mean, expected_std = peer.predict(queries, return_std=True)
    assert_allclose(gp.log_likelihood_, expected, rtol=1e-10)
    assert_allclose(mean, expected_mean, atol=1e-9)
    assert_allclose(variance + 0.05, expected_std**2, rtol=1e-9)
    assert_allclose(gp.factor_, peer.L_, atol=1e-10)


@given(st.integers(1, 20), st.integers(1, 5), st.integers(0, 1000))
def test_gradient_equals_finite_differences(rows, width, seed):
    _, X, y = problem(rows, width, seed)
    logs = np.random.default_rng(seed).uniform(-2, 2, width + 3)
    likelihood = MarginalLikelihood(X, y)
    slopes = [
        (
            likelihood(Kernel.from_logs(logs + step))[0]
            - likelihood(Kernel.from_logs(logs - step))[0]
        )
        / 2e-5
        for step in 1e-5 * np.eye(len(logs))
    ]
    assert_allclose(likelihood(Kernel.from_logs(logs))[1], slopes, rtol=1e-5, atol=1e-6)


def test_leaving_out_equals_refitting():
    kernel, X, y = problem(12, 3)
    rows = np.array([5, 0, 5, 11])
    queries = np.random.default_rng(1).normal(size=(4, 3))
    refitted = [
        ExactGP(kernel).fit(np.delete(X, row, axis=0), np.delete(y, row)).predict([query])[0]
        for row, query in zip(rows, queries, strict=True)
    ]
    assert_allclose(ExactGP(kernel).fit(X, y).leaving_out(rows)(queries), refitted)


@pytest.mark.parametrize(("noise_var", "expected"), [(1, (4 / 3, 1 / 3)), (0, (2, 0))])
def test_duplicate_rows(each_build, noise_var, expected):
    gp = ExactGP(Kernel(noise_var=noise_var)).fit([[0], [0]], [1, 3])
    assert_allclose(np.ravel(gp.predict([[0]], return_var=True)), expected, atol=1e-5)


def test_variance_is_never_negative(each_build):
    mean, variance = ExactGP(Kernel()).fit([[0]], [1]).predict([[1], [0]], return_var=True)
    assert_allclose([mean[0], variance[0]], [0.6065307, 0.6321206], atol=1e-7)
    assert 0 <= variance[1] <= 1e-6
    X = np.linspace(0, 1, 80)[:, None]
    _, variance = ExactGP(Kernel()).fit(X, X[:, 0]).predict(X, return_var=True)
    assert 0 <= variance.min() <= variance.max() <= 1e-6


def test_awkward_arrays_give_the_same_values(tmp_path):
    kernel, X, y = problem(20, 3)
    gp = ExactGP(kernel).fit(X, y)
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    for view in (mapped, X.astype(">f8"), np.asfortranarray(X), X[::-1].copy()[::-1]):
        assert_array_equal(ExactGP(kernel).fit(view, y).predict(view), gp.predict(X))
    assert gp.predict(X[:0], return_var=True)[1].shape == (0,)
    assert gp.predict(X.astype(np.float32)).dtype == np.float32


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Kernel(noise_var=-1), "noise_var"),
        (lambda: Kernel(length_scales=[1, 0]), "length_scales"),
        (lambda: ExactGP(Kernel(length_scales=[1, 1])).fit([[1, 2, 3]], [1]), "length_scales"),
        (lambda: ExactGP(Kernel()).fit([[np.nan]], [1]), "X holds NaN"),
        (lambda: ExactGP(Kernel()).fit([[1]], [1, 2]), "y has 2"),
        (lambda: ExactGP(Kernel()).fit([[1]], [1]).predict([[1, 2]]), "1 columns"),
        (lambda: ExactGP(Kernel()).fit(np.ones((10_001, 1)), np.ones(10_001)), "10000 rows"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()

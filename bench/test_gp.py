"""The GP's kernel, likelihood with gradient, and mean, each beside its peer."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, DotProduct, WhiteKernel

from mimolearn.positioning import ExactGP, Kernel, MarginalLikelihood

TRAINING_ROWS = 400
QUERIES = 5000


@pytest.fixture(params=[30, 60])
def problem(request):
    antennas = request.param
    rng = np.random.default_rng(0)
    kernel = Kernel(1.5, rng.uniform(0.5, 2, antennas) * antennas**0.5, 0.01, 0.01)
    X = rng.normal(size=(TRAINING_ROWS, antennas))
    return kernel, X, np.sin(X[:, 0]) + X[:, 1], rng.normal(size=(QUERIES, antennas))


def fitted_peer(kernel, X, y):
    covariance = (
        ConstantKernel(kernel.signal_var) * RBF(kernel.length_scales)
        + ConstantKernel(kernel.linear_var) * DotProduct(0, "fixed")
        + WhiteKernel(kernel.noise_var)
    )
    return GaussianProcessRegressor(covariance, alpha=0, optimizer=None).fit(X, y)


@pytest.mark.parametrize("route", ["mimolearn", "plain NumPy"])
def test_kernel(race, problem, route):
    kernel, X, _, queries = problem

    def plain():
        squares = cdist(queries / kernel.length_scales, X / kernel.length_scales, "sqeuclidean")
        return kernel.signal_var * np.exp(-0.5 * squares) + (kernel.linear_var * queries) @ X.T

    routes = {"mimolearn": lambda: kernel(queries, X), "plain NumPy": plain}
    np.testing.assert_allclose(routes["mimolearn"](), plain(), atol=1e-12)
    race(f"GP kernel, {QUERIES} x {TRAINING_ROWS}, {X.shape[1]} antennas", routes[route])


@pytest.mark.parametrize("route", ["mimolearn", "scikit-learn", "GPy"])
def test_likelihood_and_gradient(race, problem, route):
    kernel, X, y, _ = problem
    likelihood, peer = MarginalLikelihood(X, y), fitted_peer(kernel, X, y)
    logs = peer.kernel_.theta
    routes = {
        "mimolearn": lambda: likelihood(Kernel.from_logs(logs)),
        "scikit-learn": lambda: peer.log_marginal_likelihood(logs, True, clone_kernel=False),
    }
    if route == "GPy":
        pytest.importorskip("GPy")
        from peers import gpy_likelihood

        routes[route] = gpy_likelihood(kernel, X, y)
    expected = np.append(*routes["scikit-learn"]())
    # GPy adds a jitter of 1e-8 to the noise.
    np.testing.assert_allclose(
        np.append(*routes[route]()), expected, 1e-4 if route == "GPy" else 1e-8
    )
    case = f"GP likelihood and gradient, {TRAINING_ROWS} x {X.shape[1]}"
    race(case, routes[route], {"scikit-learn": 14, "GPy": 6})


@pytest.mark.parametrize("route", ["mimolearn", "scikit-learn"])
def test_mean(race, problem, route):
    kernel, X, y, queries = problem
    models = {"mimolearn": ExactGP(kernel).fit(X, y), "scikit-learn": fitted_peer(kernel, X, y)}
    np.testing.assert_allclose(*(model.predict(queries) for model in models.values()), atol=1e-9)
    case = f"GP mean at {QUERIES} points, {X.shape[1]} antennas"
    race(case, lambda: models[route].predict(queries), {"scikit-learn": 6})

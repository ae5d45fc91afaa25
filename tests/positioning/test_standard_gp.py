import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, DotProduct, WhiteKernel

from mimolearn.positioning import DistributedAntennas, StandardGP


def survey(rows, seed):
    rng = np.random.default_rng(seed)
    positions = rng.uniform(0, 200, (rows, 2))
    layout = DistributedAntennas.random(5, side_m=200, rng=0)
    return layout.rss(positions, shadowing_var=4, rng=rng), positions


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("optimizer", ["lbfgs", "cg"])
def test_the_fit_is_a_maximum_by_scikit_learns_likelihood(optimizer):
    rss, positions = survey(80, seed=1)
    x = positions[:, 0]
    model = StandardGP(optimizer=optimizer).fit(rss, x)
    (gp,) = model.gps_
    kernel = (
        ConstantKernel(gp.kernel.signal_var) * RBF(gp.kernel.length_scales)
        + ConstantKernel(gp.kernel.linear_var, (1e-10, 1e5)) * DotProduct(0, "fixed")
        + WhiteKernel(gp.kernel.noise_var)
    )
    mean = rss.mean(axis=0)
    scale = (rss - mean).std()
    climbed = GaussianProcessRegressor(kernel, normalize_y=True).fit((rss - mean) / scale, x)
    assert climbed.log_marginal_likelihood_value_ < gp.log_likelihood_ + 0.1

    fixed = GaussianProcessRegressor(kernel, normalize_y=True, optimizer=None, alpha=0)
    queries, _ = survey(30, seed=2)
    expected, std = fixed.fit((rss - mean) / scale, x).predict((queries - mean) / scale, True)
    predicted, cov = model.predict(queries, return_cov=True)
    assert_allclose(predicted, expected, rtol=1e-7)
    assert_allclose(cov[:, 0, 0], std**2, rtol=1e-7)


def test_a_large_survey_is_sampled_from_end_to_end():
    rss, positions = survey(50_000, seed=1)
    order = positions[:, 0].argsort()
    model = StandardGP(max_rows=600, max_tuning_rows=420, n_restarts=0)
    model.fit(rss[order], positions[order])
    assert model.n_rows_used_ == 600
    assert model.score(*survey(500, seed=2)) > 0.95


def test_conjugate_gradient_keeps_climbing_with_the_noise_at_its_bound():
    positions = np.random.default_rng(0).uniform(0, 500, (200, 2))
    clean = DistributedAntennas.random(15, rng=1).rss(positions)
    cg, lbfgs = (
        StandardGP(optimizer=name, n_restarts=0).fit(clean, positions[:, 0]).gps_[0]
        for name in ("cg", "lbfgs")
    )
    assert cg.kernel.noise_var < 2e-6
    assert cg.log_likelihood_ == pytest.approx(lbfgs.log_likelihood_, rel=0.01)

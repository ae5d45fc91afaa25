import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from mimolearn.positioning import DistributedAntennas, RecGP, StandardGP


def scenario(antennas, rows, queries=1000):
    rng = np.random.default_rng(11)
    layout = DistributedAntennas.random(antennas, rng=rng)
    return layout, rng.uniform(0, 500, (rows, 2)), rng.uniform(0, 500, (queries, 2))


def share_in_90_percent_ellipses(model, rss, places):
    predicted, cov = model.predict(rss, return_cov=True)
    errors = predicted - places
    distances = np.einsum("ni,nij,nj->n", errors, np.linalg.inv(cov), errors)
    return np.mean(distances < -2 * np.log(0.1))


@pytest.mark.parametrize("center", [False, True])
def test_it_is_the_standard_gp_on_reconstructed_queries(center):
    layout, positions, places = scenario(8, 60)
    rss, queries = layout.rss(positions), layout.rss(places, shadowing_var=3, rng=0)
    mean = center * rss.mean(axis=0)
    basis = np.linalg.eigh((rss - mean).T @ (rss - mean)).eigenvectors[:, -4:]
    expected = StandardGP().fit(rss, positions).predict(mean + (queries - mean) @ basis @ basis.T)
    predicted, cov = RecGP(4, center=center).fit(rss, positions).predict(queries, return_cov=True)
    assert_allclose(predicted, expected, atol=1e-4)
    other = RecGP(0.9, center=center).fit(rss, positions)
    overridden, overridden_cov = other.predict(queries, return_cov=True, n_components=4)
    assert_allclose(overridden, predicted)
    assert_allclose(overridden_cov, cov)


@pytest.mark.parametrize("antennas", [30, 60])
@pytest.mark.slow
def test_the_chosen_count_is_near_the_best_on_test_error(antennas):
    layout, positions, places = scenario(antennas, 200, 500)
    model = RecGP(n_restarts=0).fit(layout.rss(positions), positions)
    for variance in (1, 3, 5):
        queries = layout.rss(places, shadowing_var=variance, rng=variance)
        rmse = {
            count: np.linalg.norm(model.predict(queries, n_components=count) - places) / 500**0.5
            for count in range(1, antennas + 1)
        }
        assert rmse[model.n_components_] < 1.15 * min(rmse.values())
        assert rmse[model.choose_components(variance)] < 1.10 * min(rmse.values())
        assert rmse[model.n_components_] < rmse[antennas]  # all components: the standard GP


@pytest.mark.parametrize("variance", [1, 5])
def test_ellipses_allow_for_the_given_shadowing(variance):
    layout, positions, places = scenario(20, 200)
    model = RecGP(shadowing_var=variance).fit(layout.rss(positions), positions)
    assert model.n_components_ == model.choose_components(variance)
    queries = layout.rss(places, shadowing_var=variance, rng=0)
    assert 0.84 < share_in_90_percent_ellipses(model, queries, places) < 0.95


def test_a_count_is_cut_to_the_antennas_that_were_heard():
    layout, positions, _ = scenario(4, 20)
    rss = layout.rss(positions)
    rss[:, 0] = np.nan
    assert RecGP(4).fit(rss, positions).n_components_ == 3


@pytest.mark.parametrize(
    "settings", [{"n_components": 5}, {"n_components": 0}, {"shadowing_var": -1}]
)
def test_bad_settings_are_named(settings):
    layout, positions, _ = scenario(4, 20)
    with pytest.raises(ValueError, match=next(iter(settings))):
        RecGP(**settings).fit(layout.rss(positions), positions)


@pytest.mark.slow
def test_a_measured_survey(measured):
    def read(part):
        table = pd.read_csv(measured(f"sodindoorloc/{part}_CETC331.csv"))
        return table.filter(like="MAC").replace(100, np.nan), table[["ECoord", "NCoord"]].to_numpy()

    model = RecGP(n_restarts=0, max_tuning_rows=450, max_rows=800).fit(*read("Training"))
    queries, places = read("Testing")
    assert np.linalg.norm(model.predict(queries) - places, axis=1).mean() < 4

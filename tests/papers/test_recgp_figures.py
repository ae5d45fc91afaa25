import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mimolearn.papers import recgp_1, recgp_2, recgp_3, recgp_scenario
from mimolearn.papers.recgp_scenario import draw_survey, gp_errors, margin, pooled_rmse
from mimolearn.positioning import DistributedAntennas, RecGP, StandardGP
from mimolearn.positioning.ensemble import candidates, holdout

FIGURES = (recgp_1, recgp_2, recgp_3)


@pytest.fixture(scope="module")
def tables():
    """The quick figures, on smaller arrays and with a shorter validation for the `Localizer`."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(recgp_scenario, "ANTENNAS", (15, 30))
        patch.setattr(recgp_1, "ANTENNAS", (10, 20, 30))
        patch.setattr(holdout, "ENOUGH_PLACES", 1)
        patch.setattr(holdout, "LEAST_FOLDS", 2)
        patch.setattr(holdout, "QUERY_ROWS", 40)
        patch.setattr(candidates, "TREES", 5)
        yield {figure: figure.compute(quick=True) for figure in FIGURES}
    gp_errors.cache_clear()


@pytest.mark.parametrize("centred", [False, True])
def test_spectra_match_a_truncated_svd(tables, centred):
    values, errors, shares = [], [], []
    for number in range(10):
        rng = np.random.default_rng([1, 30, number])
        rss = DistributedAntennas.random(30, rng=rng).rss(rng.uniform(0, 500, (1000, 2)))
        rss -= centred * rss.mean(axis=0)
        u, d, vt = np.linalg.svd(rss, full_matrices=False)
        values.append(d[3])
        errors.append(np.sum((rss - u[:, :4] * d[:4] @ vt[:4]) ** 2))
        shares.append(errors[-1] / np.sum(rss**2))
    row = tables[recgp_1].set_index(["antennas", "centred", "components"]).loc[30, centred, 4]
    assert row.singular_value_db == pytest.approx(np.mean(values))
    assert row.singular_value_db_deviation == pytest.approx(np.abs(values - np.mean(values)).max())
    assert row.error_db2 == pytest.approx(np.mean(errors))
    half = 2.262157 * np.std(shares, ddof=1) / np.sqrt(10)
    assert row.energy_lost_high == pytest.approx(np.mean(shares) + half)


def test_each_line_matches_its_own_estimator(tables):
    survey = draw_survey(30, 0, quick=True)
    rows = gp_errors(True, 1, 1).query("antennas == 30 and layout == 0 and shadowing_var == 5")
    estimators = {
        "standard GP": StandardGP(),
        "RecGP, default L": RecGP(),
        "RecGP, L given the variance": RecGP(shadowing_var=5),
    }
    for method, model in estimators.items():
        estimates = model.fit(survey.train_rss, survey.train_xy).predict(survey.test_rss[5])
        mse = 2 * np.mean((estimates - survey.test_xy) ** 2)
        assert rows.set_index("method").loc[method, "mse"] == pytest.approx(mse)

    misses = [
        model.predict(survey.test_rss[5], n_components=L) - survey.test_xy for L in range(1, 31)
    ]
    winners = list((np.reshape(misses, (30, 10, 50)) ** 2).sum(axis=2).argmin(axis=0) + 1)
    papers = rows.set_index("method").loc["RecGP, the paper's L", "components"]
    assert winners.count(papers) == max(map(winners.count, winners))


def test_our_methods_lie_near_the_bound_and_far_under_recgp(tables):
    rmse = tables[recgp_2].pivot(index=["antennas", "shadowing_var"], columns="method")["rmse_m"]
    for method in ("RadioMap", "Localizer"):
        assert (rmse[method] / rmse["Cramér-Rao bound"]).between(0.9, 1.5).all()
        assert (rmse[method] < rmse["RecGP, default L"] / 3).all()


def test_all_components_give_the_standard_gp(tables):
    standard = tables[recgp_2].query("method == 'standard GP'")
    whole = tables[recgp_3].query("components == antennas")
    np.testing.assert_array_equal(whole["rmse_m"], standard["rmse_m"])


@pytest.mark.parametrize("figure", [recgp_1, recgp_3])  # recgp_2 shares recgp_3's loop
def test_workers_change_no_digit(tables, figure):
    assert figure.compute(quick=True, jobs=2).to_csv() == tables[figure].to_csv()


@pytest.mark.parametrize("figure", FIGURES)
def test_plots_render_with_labelled_axes(tables, figure):
    drawn = figure.plot(tables[figure])
    drawn.savefig(io.BytesIO(), dpi=30)
    assert drawn.axes[0].get_ylabel() and drawn.axes[-1].get_xlabel()


def test_seeds_and_layouts_share_no_survey():
    surveys = [draw_survey(30, number, quick=True, seed=s) for number in (1, 2) for s in (1, 2)]
    assert len({survey.train_rss.tobytes() for survey in surveys}) == 4


def test_doubling_the_antennas_changes_nothing_else():
    small, large = (draw_survey(antennas, 0, quick=True) for antennas in (30, 60))
    np.testing.assert_array_equal(small.train_rss, large.train_rss[:, :30])
    np.testing.assert_array_equal(small.test_xy, large.test_xy)


def test_intervals_cover_the_true_rmse():
    mse = np.random.default_rng(0).gamma(20, 400 / 20, 10_000)
    pooled = pooled_rmse(pd.DataFrame({"run": np.arange(10_000) // 5, "mse": mse}), ["run"])
    assert 0.93 < ((pooled.rmse_m_low < 20) & (pooled.rmse_m_high > 20)).mean() < 0.97
    assert margin(1, 5) == pytest.approx(2.776445 / np.sqrt(5))


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.lists(st.floats(1e-3, 1e5), min_size=2, max_size=8))
def test_intervals_are_positive_and_hold_the_pooled_rmse(mse):
    row = pooled_rmse(pd.DataFrame({"run": 0, "mse": mse}), ["run"]).iloc[0]
    assert 0 < row.rmse_m_low <= row.rmse_m <= row.rmse_m_high
    assert row.rmse_m == pytest.approx(np.sqrt(np.mean(mse)))

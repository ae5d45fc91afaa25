"""The positioning paper's scenario, and errors pooled over random antenna layouts."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from matplotlib.axes import Axes
from numpy.typing import NDArray
from scipy import stats
from threadpoolctl import threadpool_limits

from ..positioning import DistributedAntennas, Localizer, RadioMap, RecGP, cramer_rao_bound

SIDE_M = 500
ANTENNAS = (30, 60)
TEST_USERS = 25
EVERY_L = "RecGP, each L"
BOUND = "Cramér-Rao bound"


class Survey(NamedTuple):
    """One layout's data. Test rows come in realizations of `TEST_USERS` rows each."""

    layout: DistributedAntennas
    train_rss: NDArray
    train_xy: NDArray
    test_rss: dict[int, NDArray]  # by shadowing variance, in dB^2
    test_xy: NDArray

    def squared_errors(self, estimates: NDArray) -> NDArray:
        """Each realization's mean of dx^2 + dy^2."""
        return ((estimates - self.test_xy) ** 2).sum(axis=1).reshape(-1, TEST_USERS).mean(axis=1)


def draw_survey(antennas: int, number: int, *, quick: bool = False, seed: int = 1) -> Survey:
    """Layouts of one `number` share their users, and the larger extends the smaller."""
    placing, walking, shadowing = np.random.SeedSequence([seed, number]).generate_state(3)
    layout = DistributedAntennas.random(antennas, side_m=SIDE_M, rng=placing)
    rng = np.random.default_rng(walking)
    train_xy = rng.uniform(0, SIDE_M, (100 if quick else 400, 2))
    test_xy = rng.uniform(0, SIDE_M, (TEST_USERS * (10 if quick else 200), 2))
    test_rss = {
        variance: layout.rss(test_xy, shadowing_var=variance, rng=shadowing)
        for variance in ((1, 5) if quick else (1, 2, 3, 4, 5))
    }
    return Survey(layout, layout.rss(train_xy), train_xy, test_rss, test_xy)


def in_parallel(task: Callable[..., Any], cases: Iterable[tuple], jobs: int) -> list:
    """`task(*case)` for each case, on one BLAS thread so that `jobs` changes no digit."""

    def run(case: tuple) -> Any:
        with threadpool_limits(1):
            return task(*case)

    return Parallel(jobs)(delayed(run)(case) for case in cases)


def over_layouts(
    measure: Callable[[Survey], Iterable[dict]], quick: bool, seed: int, jobs: int
) -> pd.DataFrame:
    """The records (method, shadowing_var, mse, ...) that `measure` yields for each layout."""

    def task(antennas: int, number: int) -> pd.DataFrame:
        survey = draw_survey(antennas, number, quick=quick, seed=seed)
        return pd.DataFrame(measure(survey)).assign(antennas=antennas, layout=number)

    cases = [(antennas, number) for antennas in ANTENNAS for number in range(3 if quick else 5)]
    return pd.concat(in_parallel(task, cases, jobs), ignore_index=True)


def measure_gps(survey: Survey) -> Iterable[dict]:
    """One fit serves every L. All M components keep a query whole: that is the standard GP."""
    model = RecGP().fit(survey.train_rss, survey.train_xy)
    counts = range(1, model.n_features_in_ + 1)
    for variance, rss in survey.test_rss.items():
        errors = np.array(
            [survey.squared_errors(model.predict(rss, n_components=L)) for L in counts]
        )
        chosen = {
            "standard GP": counts[-1],
            "RecGP, the paper's L": counts[np.bincount(errors.argmin(axis=0)).argmax()],
            "RecGP, default L": model.n_components_,
            "RecGP, L given the variance": model.choose_components(variance),
        }
        for method, L in [*chosen.items(), *((EVERY_L, L) for L in counts)]:
            mse = errors[L - 1].mean()
            yield {"method": method, "shadowing_var": variance, "components": L, "mse": mse}


def measure_ours(survey: Survey) -> Iterable[dict]:
    """Our methods with their defaults, and the bound at the same test users."""
    for method, model in (("RadioMap", RadioMap()), ("Localizer", Localizer())):
        model.fit(survey.train_rss, survey.train_xy)
        for variance, rss in survey.test_rss.items():
            mse = survey.squared_errors(model.predict(rss)).mean()
            yield {"method": method, "shadowing_var": variance, "mse": mse}
    for variance in survey.test_rss:
        mse = cramer_rao_bound(survey.layout, survey.test_xy, variance).mean()
        yield {"method": BOUND, "shadowing_var": variance, "mse": mse}


@lru_cache(maxsize=1)
def gp_errors(quick: bool, seed: int, jobs: int) -> pd.DataFrame:
    """The table that figures 2 and 3 share; leave it unchanged."""
    return over_layouts(measure_gps, quick, seed, jobs)


def margin(deviation: Any, count: Any) -> Any:
    """Half the width of Student's 95% interval for the mean of `count` independent values."""
    return stats.t.ppf(0.975, count - 1) * deviation / np.sqrt(count)


def pooled_rmse(errors: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """RMSE over all layouts. Its 95% interval is taken on a log scale, so it stays positive."""
    mse = errors.groupby(by, sort=False)["mse"]
    rmse = np.sqrt(mse.mean())
    factor = np.exp(margin(mse.std(), mse.size()) / (2 * mse.mean()))
    return pd.DataFrame({"rmse_m": rmse, "rmse_m_low": rmse / factor, "rmse_m_high": rmse * factor})


def draw_with_band(axes: Axes, rows: pd.DataFrame, x: str, y: str, **style: Any) -> None:
    """A curve, shaded from the column `y`_low to `y`_high."""
    axes.plot(rows[x], rows[y], **style)
    low, high = rows[f"{y}_low"], rows[f"{y}_high"]
    axes.fill_between(rows[x], low, high, color=style["color"], alpha=0.12, linewidth=0)

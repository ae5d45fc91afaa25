"""The localizers beside the best possible estimate, in the RecGP paper's scenario."""

import manual
import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import special

from mimolearn import positioning

SIDE_M = 500
GRID = np.mgrid[1:SIDE_M:2, 1:SIDE_M:2].reshape(2, -1).T.astype(float)
ELLIPSE_90 = -2 * np.log(0.1)
BEST, METHODS = "true model", ["RecGP", "RadioMap", "Localizer"]


def true_posterior_mean(layout, rss, variance):
    """Plain NumPy, knowing the antennas, the path loss, the floor, the variance and the area."""
    floor = layout.noise_floor_dbm
    means = positioning.DistributedAntennas(layout.positions, noise_floor_dbm=None).rss(GRID).T
    under = special.log_ndtr((floor - means) / np.sqrt(variance))
    terms = np.vstack([means / variance, -(means**2) / (2 * variance), under])
    above = rss > floor
    parts = np.array_split(np.hstack([rss * above, above, ~above]), len(rss) // 100 + 1)
    return np.vstack([special.softmax(part @ terms, axis=1) @ GRID for part in parts])


def measure(antennas, queries, seed):
    rng, records = np.random.default_rng(seed), []
    layout = positioning.DistributedAntennas.random(antennas, rng=rng)
    surveyed, users = rng.uniform(0, SIDE_M, (400, 2)), rng.uniform(0, SIDE_M, (queries, 2))
    models = {
        name: getattr(positioning, name)().fit(layout.rss(surveyed), surveyed) for name in METHODS
    }
    for variance in (1, 5):
        rss = layout.rss(users, shadowing_var=variance, rng=rng)
        case = {"antennas": antennas, "variance": variance}
        misses = true_posterior_mean(layout, rss, variance) - users
        records.append(case | {"method": BEST, "mse": (misses**2).sum(axis=1).mean()})
        for name, model in models.items():
            estimates, cov = model.predict(rss, return_cov=True)
            misses = estimates - users
            inside = np.einsum("ni,nij,nj->n", misses, np.linalg.inv(cov), misses) < ELLIPSE_90
            mse = (misses**2).sum(axis=1).mean()
            records.append(case | {"method": name, "mse": mse, "inside": inside.mean()})
    return pd.DataFrame(records)


def simulated_table(options):
    layouts = Parallel(options.jobs)(
        delayed(measure)(antennas, options.queries, [options.seed, antennas, number])
        for antennas in (30, 60)
        for number in range(options.layouts)
    )
    rows = []
    for case, records in pd.concat(layouts).groupby(["antennas", "variance"]):
        means = records.groupby("method").mean()
        rmse = np.sqrt(means["mse"])
        cells = [f"{rmse[name] / rmse[BEST]:.2f} ({means['inside'][name]:.0%})" for name in METHODS]
        rows.append([*case, f"{rmse[BEST]:.2f}", *cells])
    methods = (f"`{name}`" for name in METHODS)
    return ["Antennas", "Shadowing (dB²)", "Best possible RMSE (m)", *methods], rows


if __name__ == "__main__":
    manual.main(__doc__, {"simulated-rss": simulated_table}, layouts=5, queries=500, seed=1)

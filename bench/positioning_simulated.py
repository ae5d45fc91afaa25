"""Accuracy and speed in the RecGP paper's scenario: python bench/positioning_simulated.py"""

import argparse
import time

import numpy as np
import pandas as pd
from scipy.special import log_ndtr, softmax
from threadpoolctl import threadpool_limits

from mimolearn import positioning

SIDE_M = 500
GRID = np.mgrid[1:SIDE_M:2, 1:SIDE_M:2].reshape(2, -1).T.astype(float)
ELLIPSE_90 = -2 * np.log(0.1)
BEST = "true model"


def true_posterior_mean(layout, rss, variance):
    """Plain NumPy, knowing the antennas, the path loss, the floor, the variance and the area."""
    floor = layout.noise_floor_dbm
    means = positioning.DistributedAntennas(layout.positions, noise_floor_dbm=None).rss(GRID).T
    under = log_ndtr((floor - means) / np.sqrt(variance))
    terms = np.vstack([means / variance, -(means**2) / (2 * variance), under])
    above = rss > floor
    parts = np.array_split(np.hstack([rss * above, above, ~above]), len(rss) // 100 + 1)
    return np.vstack([softmax(part @ terms, axis=1) @ GRID for part in parts])


def measure(antennas, methods, queries, rng):
    layout = positioning.DistributedAntennas.random(antennas, rng=rng)
    surveyed, users = rng.uniform(0, SIDE_M, (400, 2)), rng.uniform(0, SIDE_M, (queries, 2))
    models = {
        name: getattr(positioning, name)().fit(layout.rss(surveyed), surveyed) for name in methods
    }
    for variance in (1, 5):
        rss = layout.rss(users, shadowing_var=variance, rng=rng)
        case = {"antennas": antennas, "variance": variance}
        misses = true_posterior_mean(layout, rss, variance) - users
        yield case | {"method": BEST, "mse": (misses**2).sum(axis=1).mean()}
        for name, model in models.items():
            start = time.process_time()
            estimates, cov = model.predict(rss, return_cov=True)
            seconds = (time.process_time() - start) / queries
            misses = estimates - users
            inside = np.einsum("ni,nij,nj->n", misses, np.linalg.inv(cov), misses) < ELLIPSE_90
            mse = (misses**2).sum(axis=1).mean()
            yield case | {"method": name, "mse": mse, "inside": inside.mean(), "seconds": seconds}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--methods", nargs="+", default=["RadioMap", "Localizer", "RecGP"])
    parser.add_argument("--layouts", type=int, default=5)
    parser.add_argument("--queries", type=int, default=500)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    records = []
    with threadpool_limits(1):
        for antennas in (30, 60):
            for number in range(options.layouts):
                rng = np.random.default_rng([options.seed, antennas, number])
                records += measure(antennas, options.methods, options.queries, rng)
    pooled = pd.DataFrame(records).groupby(["antennas", "variance", "method"], sort=False).mean()
    rmse = np.sqrt(pooled["mse"])
    table = {
        "RMSE (m)": rmse,
        "over the true model's": rmse / rmse.xs(BEST, level="method"),
        "in the 90% ellipse": pooled["inside"],
        "queries a second": (1 / pooled["seconds"]).round(-2),
    }
    print(pd.DataFrame(table).sort_index().round(3).to_string(na_rep=""))


if __name__ == "__main__":
    main()

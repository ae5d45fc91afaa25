"""Localizer beside three baselines on measured surveys: python bench/survey_accuracy.py FOLDER

docs/localizer.md lists the files that FOLDER holds. A survey whose files are absent is skipped.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
from measured_surveys import OTHER_SPLITS, SPLITS
from scipy import stats
from scipy.spatial.distance import cdist
from sklearn.ensemble import ExtraTreesRegressor

from mimolearn import positioning


def five_neighbours(distances, xy):
    """Weighted by 1 / distance. Ties go to the earlier row; exact matches share all the weight."""
    nearest = np.argsort(distances, axis=1, kind="stable")[:, :5]
    distances = np.take_along_axis(distances, nearest, axis=1)
    weights = np.where(distances[:, :1] == 0, distances == 0, 1 / np.maximum(distances, 1e-300))
    return np.einsum("nk,nkd->nd", weights / weights.sum(axis=1, keepdims=True), xy[nearest])


def baselines(train, test):
    """Each baseline's estimates. Not heard is 1 dB under the weakest reading of either set."""
    fill = min(np.nanmin(train.rss), np.nanmin(test.rss)) - 1
    rows = ~np.isnan(train.rss).all(axis=1)
    known, asked = (np.nan_to_num(rss - fill) for rss in (train.rss[rows], test.rss))
    xy = train.xy[rows]
    trees = ExtraTreesRegressor(100, max_features=0.3, random_state=0).fit(known, xy - xy.mean(0))
    return {
        "5 neighbours": five_neighbours(cdist(asked, known), xy),
        "Sørensen": five_neighbours(cdist(asked**np.e, known**np.e, "braycurtis"), xy),
        "trees": trees.predict(asked) + xy.mean(0),
    }


def measure(train, test, seed):
    """One row of the table, and Localizer's estimates."""

    def mean_error(estimates):
        return np.linalg.norm(estimates - test.xy, axis=1).mean()

    row = {name: mean_error(estimates) for name, estimates in baselines(train, test).items()}
    best = min(row.values())
    start = time.perf_counter()
    model = positioning.Localizer(random_state=seed).fit(
        train.rss, train.xy, floor=train.floor, groups=train.track
    )
    seconds = time.perf_counter() - start
    estimates, cov = model.predict(test.rss, return_cov=True)
    located = ~np.isnan(estimates[:, 0])
    misses = (estimates - test.xy)[located]
    squares = np.einsum("ni,nij,nj->n", misses, np.linalg.inv(cov[located]), misses)
    # The baselines answer every row, so declining to must gain nothing.
    row["Localizer"] = mean_error(np.where(located[:, None], estimates, model.centroid_))
    row["ratio"] = row["Localizer"] / best
    row["in 90% ellipse (%)"] = 100 * np.sum(squares <= stats.chi2.ppf(0.9, 2)) / len(located)
    if train.floor is not None:
        row["right floor (%)"] = 100 * np.mean(model.predict_floor(test.rss) == test.floor)
    row["fit (s)"] = seconds
    return row, estimates


def main():
    splits = SPLITS | OTHER_SPLITS
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=splits, default=list(SPLITS))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--maps", type=Path, help="a folder for one map a survey")
    options = parser.parse_args()
    rows = {}
    for name in options.only:
        try:
            train, test = splits[name](options.folder)
        except FileNotFoundError as error:
            print(f"{name} skipped: {error.filename} is absent")
            continue
        rows[name], estimates = measure(train, test, options.seed)
        if options.maps:
            from mimolearn.plots.positioning import plot_locations

            options.maps.mkdir(parents=True, exist_ok=True)
            figure = plot_locations(train.xy, estimates, test.xy, method="Localizer")
            figure.savefig(options.maps / f"{name}.png", dpi=90)
    if not rows:
        parser.error(f"{options.folder} holds none of the surveys")
    table = pd.DataFrame.from_dict(rows, orient="index")
    print("Mean error in metres; the ratio is to the best baseline")
    print(table.to_string(float_format="{:.2f}".format, na_rep=""))
    print(f"geometric mean of {len(table)} ratios: {stats.gmean(table.ratio):.3f}")


if __name__ == "__main__":
    main()

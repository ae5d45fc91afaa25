"""Localizer or Tracker beside three baselines: python bench/survey_accuracy.py FOLDER [--tracks]

docs/localizer.md lists the files that FOLDER holds. A survey whose files are absent is skipped.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
from measured_surveys import OTHER_SPLITS, SPLITS, TRACKED
from scipy import stats

from mimolearn import positioning
from mimolearn.positioning.baselines import baselines


def baseline_errors(train, test):
    found = baselines(train.rss, train.xy, test.rss)
    return {name: mean_error(estimates, test) for name, estimates in found.items()}


def mean_error(estimates, test):
    return np.linalg.norm(estimates - test.xy, axis=1).mean()


def scored(model, test, **options):
    """A model's estimates, their mean error, and the percentage inside its 90% ellipses."""
    estimates, cov = model.predict(test.rss, return_cov=True, **options)
    located = ~np.isnan(estimates[:, 0])
    misses = (estimates - test.xy)[located]
    squares = np.einsum("ni,nij,nj->n", misses, np.linalg.inv(cov[located]), misses)
    # The baselines answer every row, so declining to must gain nothing.
    error = mean_error(np.where(located[:, None], estimates, model.centroid_), test)
    return estimates, error, 100 * np.sum(squares <= stats.chi2.ppf(0.9, 2)) / len(located)


def measure(train, test, seed, grouped=True):
    """One row of the table of single scans, and Localizer's estimates."""
    row = baseline_errors(train, test)
    best = min(row.values())
    start = time.process_time()
    model = positioning.Localizer(random_state=seed)
    model.fit(train.rss, train.xy, floor=train.floor, groups=train.track if grouped else None)
    seconds = time.process_time() - start
    estimates, error, inside = scored(model, test)
    row |= {"Localizer": error, "ratio": error / best, "validated": model.validated_error_}
    row["in 90% ellipse (%)"] = inside
    if train.floor is not None:
        row["right floor (%)"] = 100 * np.mean(model.predict_floor(test.rss) == test.floor)
    row["fit (CPU s)"] = seconds
    return row, estimates


def measure_tracks(train, test, seed, grouped=True):
    """One row of the table of tracks, and the smoothed estimates."""
    row = {"best baseline": min(baseline_errors(train, test).values())}
    along = {"time": train.time, "track": train.track} if grouped else {}
    tracker = positioning.Tracker(random_state=seed).fit(train.rss, train.xy, **along)
    row["single scans"] = scored(tracker, test)[1]
    for name, smooth in (("causal", False), ("smoothed", True)):
        estimates, row[name], row[f"{name} in 90% (%)"] = scored(
            tracker, test, time=test.time, track=test.track, smooth=smooth
        )
    return row, estimates


def main():
    splits = SPLITS | OTHER_SPLITS
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=splits)
    parser.add_argument("--tracks", action="store_true", help="follow the surveys that have times")
    parser.add_argument("--ungrouped", action="store_true", help="fit without times or walks")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--maps", type=Path, help="a folder for one map a survey")
    options = parser.parse_args()
    rows, run = {}, measure_tracks if options.tracks else measure
    if options.tracks and set(options.only or ()) - set(TRACKED):
        parser.error(f"only {', '.join(TRACKED)} have times")
    for name in options.only or (TRACKED if options.tracks else SPLITS):
        try:
            train, test = splits[name](options.folder)
        except FileNotFoundError as error:
            print(f"{name} skipped: {error.filename} is absent")
            continue
        rows[name], estimates = run(train, test, options.seed, not options.ungrouped)
        if options.maps:
            from mimolearn.plots.positioning import plot_locations

            options.maps.mkdir(parents=True, exist_ok=True)
            method = "Tracker" if options.tracks else "Localizer"
            figure = plot_locations(train.xy, estimates, test.xy, method=method)
            figure.savefig(options.maps / f"{name}.png", dpi=90)
    if not rows:
        parser.error(f"{options.folder} holds none of the surveys")
    table = pd.DataFrame.from_dict(rows, orient="index")
    print("Mean error in metres")
    print(table.to_string(float_format="{:.2f}".format, na_rep=""))
    if not options.tracks:
        print(f"geometric mean of the ratios to the best baseline: {stats.gmean(table.ratio):.3f}")


if __name__ == "__main__":
    main()

"""Localizer and Tracker on measured surveys, beside three baselines. `--only TEXT` picks surveys."""

import time
from functools import cache

import manual
import numpy as np
from data_sets import DATA
from measured_surveys import SPLITS, TRACKED
from scipy import stats
from threadpoolctl import threadpool_limits

from mimolearn import positioning
from mimolearn.positioning.baselines import baselines


def baseline_errors(train, test):
    found = baselines(train.rss, train.xy, test.rss)
    return {name: mean_error(estimates, test) for name, estimates in found.items()}


def mean_error(estimates, test):
    return np.linalg.norm(estimates - test.xy, axis=1).mean()


def scored(model, test, **options):
    """A model's mean error, and the share inside its 90% ellipses."""
    estimates, cov = model.predict(test.rss, return_cov=True, **options)
    located = ~np.isnan(estimates[:, 0])
    misses = (estimates - test.xy)[located]
    squares = np.einsum("ni,nij,nj->n", misses, np.linalg.inv(cov[located]), misses)
    # The baselines answer every row, so declining to must gain nothing.
    error = mean_error(np.where(located[:, None], estimates, model.centroid_), test)
    return error, np.sum(squares <= stats.chi2.ppf(0.9, 2)) / len(located)


def surveys(splits, options):
    for name, (folder, load) in splits.items():
        if options.only in name and options.has_data(folder):
            yield name, *load(DATA)


def metres(value):
    return f"{value:#.3g}".rstrip(".")


@cache
def fitted(name, seed):
    """A Localizer, and the seconds that its fit took."""
    train, _ = SPLITS[name][1](DATA)
    start = time.perf_counter()
    model = positioning.Localizer(random_state=seed)
    model.fit(train.rss, train.xy, floor=train.floor, groups=train.track)
    return model, time.perf_counter() - start


def surveys_table(options):
    rows, ratios, shares = [], {}, []
    for name, train, test in surveys(SPLITS, options):
        others, model = baseline_errors(train, test).values(), fitted(name, options.seed)[0]
        error, inside = scored(model, test)
        ratios[name], floors = error / min(others), ""
        shares.append(inside)
        if train.floor is not None:
            floors = f"{np.mean(model.predict_floor(test.rss) == test.floor):.1%}"
        cells = [f"{ratios[name]:.2f}", metres(model.validated_error_), f"{inside:.0%}", floors]
        rows.append([name, *map(metres, [*others, error]), *cells])
    for label, mark, inside in ("All", "", f"{np.mean(shares):.0%}"), ("Those marked †", "†", ""):
        if chosen := [ratio for name, ratio in ratios.items() if mark in name]:
            rows.append([label, *[""] * 4, f"{stats.gmean(chosen):.2f}", "", inside, ""])
    methods = ["5 neighbours", "Sørensen", "Trees", "`Localizer`"]
    return ["Survey", *methods, "Ratio", "Validated", "In 90% ellipse", "Right floor"], rows


def gp_table(options):
    rows, name = [], "SODIndoorLoc CETC331"
    for _, train, test in surveys({name: SPLITS[name]}, options):
        for make in (positioning.StandardGP, positioning.RecGP):
            error, inside = scored(make(random_state=options.seed).fit(train.rss, train.xy), test)
            rows.append([f"`{make.__name__}`", metres(error), f"{inside:.0%}"])
    return ["On CETC331", "Mean error (m)", "In 90% ellipse"], rows


def times_table(options):
    rows = []
    for name, train, test in surveys(SPLITS, options):
        (model, seconds), start = fitted(name, options.seed), time.perf_counter()
        model.predict(test.rss, return_cov=True)
        query_ms = 1e3 * (time.perf_counter() - start) / len(test.rss)
        size = "{} x {}".format(*train.rss.shape)
        rows.append([name.rstrip(" †"), size, f"{seconds:.0f}", f"{query_ms:.2f}"])
    return ["Survey", "Scans x antennas", "Fit (s)", "A query (ms)"], rows


def tracks_table(options):
    rows = []
    for label in ("", ", no training tracks"):
        for name, train, test in surveys(TRACKED, options):
            along = {} if label else {"time": train.time, "track": train.track}
            tracker = positioning.Tracker(random_state=options.seed)
            tracker.fit(train.rss, train.xy, **along)
            best = min(baseline_errors(train, test).values())
            rows.append([name + label, metres(best), metres(scored(tracker, test)[0])])
            for smooth in (False, True):
                error, inside = scored(
                    tracker, test, time=test.time, track=test.track, smooth=smooth
                )
                rows[-1].append(f"{metres(error)} ({inside:.0%})")
    return ["Survey", "Best baseline", "Single scans", "Causal", "Smoothed"], rows


if __name__ == "__main__":
    tables = {
        "surveys": surveys_table,
        "survey-times": times_table,
        "measured-gps": gp_table,
        "tracks": tracks_table,
    }
    with threadpool_limits(1):
        manual.main(__doc__, tables, seed=0, only="")

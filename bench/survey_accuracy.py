"""Localizer beside three baselines on measured surveys: python bench/survey_accuracy.py FOLDER

docs/localizer.md lists the files that FOLDER holds. A survey whose files are absent is skipped.
"""

import argparse
import json
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats
from scipy.io import netcdf_file
from scipy.spatial.distance import cdist
from sklearn.ensemble import ExtraTreesRegressor

from mimolearn import positioning

EARTH_RADIUS_M = 6_371_000


class Scans(NamedTuple):
    rss: np.ndarray
    xy: np.ndarray
    floor: np.ndarray | None = None


def scans(table, antennas, unheard, position, floor=None):
    rss = table[antennas].to_numpy(float)
    floors = table[floor].to_numpy() if floor and table[floor].nunique() > 1 else None
    return Scans(np.where(np.isin(rss, unheard), np.nan, rss), table[position].to_numpy(), floors)


def sod(training, testing, folder):
    for name in (f"Training_{training}.csv", f"Testing_{testing}.csv"):
        table = pd.read_csv(folder / "sodindoorloc" / name)
        antennas = table.filter(regex="^MAC").columns
        yield scans(table, antennas, [100, -105], ["ECoord", "NCoord"], "FloorID")


def uji(folder):
    for name in ("trainingData.csv.gz", "validationData.csv.gz"):
        table = pd.read_csv(folder / "ujiindoorloc" / name)
        antennas = table.filter(regex="^WAP").columns
        yield scans(table, antennas, [100], ["LONGITUDE", "LATITUDE"], "FLOOR")


def powder(split, folder):
    def listed(*names):
        files = [folder / "powder-frs" / f"{name}.json" for name in names]
        times = [time for file in files for time in json.loads(file.read_text())]
        return pd.to_datetime(table.timestamp).isin(pd.to_datetime(times))

    table = pd.read_csv(folder / "powder-frs" / "single_tx.csv")
    fixed = [name for name in table if not name.startswith(("timestamp", "bus", "tx_"))]
    parallel_m = EARTH_RADIUS_M * np.cos(np.radians(40.765))
    table["east"] = parallel_m * np.radians(table.tx_y_coord + 111.84)
    table["north"] = EARTH_RADIUS_M * np.radians(table.tx_x_coord - 40.765)
    for rows in (~listed(split, "november", "indoor", "off_campus", "unused"), listed(split)):
        yield scans(table[rows], fixed, [-101], ["east", "north"])


def techtile(folder):
    name = "csi_EXP003__EXP005__EXP006__EXP007__EXP008__EXP009.nc"
    with netcdf_file(folder / "techtile-csi" / name, mmap=False) as file:
        real, imag, x, y = (
            file.variables[key][:].astype(float)
            for key in ("csi_real", "csi_imag", "rover_x", "rover_y")
        )
    rss = 20 * np.log10(np.hypot(real, imag)).reshape(x.size, -1)
    xy = np.column_stack([x.ravel(), y.ravel()])
    complete = np.flatnonzero(np.isfinite(np.hstack([rss, xy])).all(axis=1))
    for rows in (np.delete(complete, np.s_[4::5]), complete[4::5]):
        yield Scans(rss[rows], xy[rows])


SPLITS = {
    "CETC331": partial(sod, "CETC331", "CETC331"),
    "HCXY": partial(sod, "HCXY_AP_Avg", "HCXY_AP"),
    "SYL": partial(sod, "SYL_AP_Avg", "SYL_AP"),
    "POWDER-random": partial(powder, "random_test"),
    "POWDER-grid": partial(powder, "grid_test"),
    "UJIIndoorLoc": uji,
}
OTHER_SPLITS = {
    "HCXY-scans": partial(sod, "HCXY_AP_30", "HCXY_AP"),
    "POWDER-november": partial(powder, "november"),
    "Techtile": techtile,
}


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
    model = positioning.Localizer(random_state=seed).fit(train.rss, train.xy, floor=train.floor)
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

"""The measured surveys and their splits, read with plain pandas and SciPy.

Each loader takes the folder that docs/data.md describes, and yields training and test scans.
"""

import json
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.io import loadmat, netcdf_file

EARTH_RADIUS_M = 6_371_000


class Scans(NamedTuple):
    rss: np.ndarray
    xy: np.ndarray
    floor: np.ndarray | None = None
    time: np.ndarray | None = None
    track: np.ndarray | None = None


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
    """`split` names a file of test rows, or is "tracks": every fourth stretch of 5 minutes."""

    def listed(*names):
        files = [folder / "powder-frs" / f"{name}.json" for name in names]
        return times.isin(pd.to_datetime([t for f in files for t in json.loads(f.read_text())]))

    table = pd.read_csv(folder / "powder-frs" / "single_tx.csv")
    fixed = [name for name in table if not name.startswith(("timestamp", "bus", "tx_"))]
    parallel_m = EARTH_RADIUS_M * np.cos(np.radians(40.765))
    table["east"] = parallel_m * np.radians(table.tx_y_coord + 111.84)
    table["north"] = EARTH_RADIUS_M * np.radians(table.tx_x_coord - 40.765)
    times = pd.to_datetime(table.timestamp)
    seconds = (times - pd.Timestamp(0)).dt.total_seconds().to_numpy()
    pool = ~listed("november", "indoor", "off_campus", "unused")
    test = pool & (seconds // 300 % 4 == 0) if split == "tracks" else listed(split)
    for rows in (pool & ~test, test):
        found = scans(table[rows], fixed, [-101], ["east", "north"])
        yield found._replace(time=seconds[rows]) if split == "tracks" else found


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


def database(name, folder):
    arrays = loadmat(folder / "indoor-mat" / f"{name}.mat", simplify_cells=True)["database"]
    for part in ("training", "test"):
        rss, labels = (arrays[part + field].astype(float) for field in ("Macs", "Labels"))
        floors = labels[:, 3] if np.ptp(labels[:, 3]) else None
        yield Scans(np.where(rss == 100, np.nan, rss), labels[:, :2], floors)


def ncepu(folder):
    for part in ("trn01", "tst01"):
        rss, labels = (
            np.loadtxt(folder / "ncepu" / f"{part}{name}.csv", delimiter=",")
            for name in ("rss", "crd")
        )
        yield Scans(np.where(rss == 100, np.nan, rss), labels[:, :2])


def um_dsi(folder):
    days = [folder / "um-dsi" / day for day in ("2019-06-11", "2020-02-19")]
    lines = [(day / "rssis.csv").read_text().splitlines() for day in days]
    rows = [dict(pair.split(":") for pair in line.split(",") if pair) for line in chain(*lines)]
    parts = np.split(pd.DataFrame(rows).sort_index(axis=1).to_numpy(float), [len(lines[0])])
    for day, rss in zip(days, parts, strict=True):
        yield Scans(rss, np.loadtxt(day / "coordinates.csv", delimiter=",")[:, :2])


def walks(readings):
    """Training and test scans, from a table with one reading a row."""
    keys = ["test", "walk", "scan"]
    rss = readings.pivot_table(index=keys, columns="ap", values="rssi")
    means = readings.groupby(keys)[["x", "y", "time"]].mean()
    for test in (False, True):
        part = means.loc[test]
        xy, walk = part[["x", "y"]].to_numpy(), part.index.get_level_values("walk").to_numpy()
        yield Scans(rss.loc[test].to_numpy(), xy, None, part.time.to_numpy(), walk)


def ilc(folder):
    readings = pd.concat(
        pd.read_csv(folder / "ilc-walks" / f"{part}.csv.gz").assign(test=part == "test")
        for part in ("train", "test")
    )
    return walks(readings.assign(scan=readings.time))


def tetam(folder):
    """A scan is the mean of a second's readings."""
    columns = {0: "time", 1: "ap", 3: "rssi", 4: "x", 5: "y"}
    names = [f"straight_0{number}" for number in range(1, 6)]
    names += [
        f"{a}_{b}_rotation" for a in ("rectangular", "zigzagging") for b in ("with", "without")
    ]
    tables = []
    for name in names:
        file = folder / "tetam-ble" / f"{name}_all_sensors.mbd"
        table = pd.read_csv(file, header=None, usecols=columns, dtype={1: str})
        table = table.rename(columns=columns).assign(walk=name, test="without" in name)
        tables.append(table.assign(scan=(table.time - table.time.min()) // 1))
    return walks(pd.concat(tables))


# By the name in the manual: the data set's folder, and the loader.
SPLITS = {
    "SODIndoorLoc CETC331": ("sodindoorloc", partial(sod, "CETC331", "CETC331")),
    "SODIndoorLoc HCXY, averaged": ("sodindoorloc", partial(sod, "HCXY_AP_Avg", "HCXY_AP")),
    "SODIndoorLoc HCXY, 30 scans a place": ("sodindoorloc", partial(sod, "HCXY_AP_30", "HCXY_AP")),
    "SODIndoorLoc SYL, averaged": ("sodindoorloc", partial(sod, "SYL_AP_Avg", "SYL_AP")),
    "POWDER, random split": ("powder-frs", partial(powder, "random_test")),
    "POWDER, grid split": ("powder-frs", partial(powder, "grid_test")),
    "Techtile": ("techtile-csi", techtile),
    "UJIIndoorLoc": ("ujiindoorloc", uji),
    "TUT2": ("indoor-mat", partial(database, "TUT2")),
    "TETAM": ("tetam-ble", tetam),
    "ILC walks": ("ilc-walks", ilc),
    # Those with a dagger played no part in choosing the method.
    **{f"{name} †": ("indoor-mat", partial(database, name)) for name in ("TUT5", "DSI1", "LIB1")},
    "NCEPU †": ("ncepu", ncepu),
    "UM-DSI †": ("um-dsi", um_dsi),
}
TRACKED = {
    "TETAM": SPLITS["TETAM"],
    "POWDER": ("powder-frs", partial(powder, "tracks")),
    "ILC walks": SPLITS["ILC walks"],
}

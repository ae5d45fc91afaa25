"""Surveys as they are published: no header, positions apart, pairs, one reading a row."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import loadmat

from mimolearn.errors import InputError
from mimolearn.io.surveys import read_surveys, read_test
from mimolearn.io.tables import table as tables

RSS = np.array([[-40.5, -70, np.nan], [-55, np.nan, -61], [-72, -48, -50]])
XY = [[1, 2], [4, 2.25], [8, 9]]
BARE = "-40.5,-70,100\n-55,100,-61\n-72,-48,-50\n"
PLACES = "1,2,3\n4,2.25,3\n8,9,4\n"
PAIRS = "b:-70,a:-40.5\na:-55,c:-61\nc:-50,b:-48,a:-72\n"


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def file(text, name="s.dat"):
    Path(name).write_text(text)
    return name


def joined(*texts, by=","):
    return "".join(by.join(cells) + "\n" for cells in zip(*map(str.split, texts), strict=True))


BESIDE = {
    "bare": (BARE, PLACES),
    "titles": ("Car park\n2019\n\n" + BARE, "# metres\n" + PLACES),
    "decimal commas": (BARE.replace(",", ";").replace(".", ","), PLACES.replace(",", "\t")),
    "spaces": (BARE.replace(",", "  "), PLACES.replace(",", " ")),
    "trailing separator": (BARE.replace("\n", ",\n"), PLACES),
    "blanks": (BARE.replace("100", ""), PLACES),
    "empty rows": (BARE.replace("\n", "\n,,\n"), PLACES + "\n\n"),
    "numbers for names": ("0,1,2\n" + BARE, "east,north,level\n" + PLACES),
    "other names": ("a,b,c\n" + BARE, "u,v,level\n" + PLACES),
    "an id in both": (joined("id 7 8 9", "a,b,c\n" + BARE), joined("id 7 8 9", "u,v,w\n" + PLACES)),
    "pairs": (PAIRS, PLACES),
    "pairs with =": (PAIRS.replace(":", "=").replace(",", "; "), PLACES),
    "pairs with spaces": (PAIRS.replace(",", " "), PLACES),
    "pairs with a marker": ("c:100," + PAIRS, PLACES),
    "padded pairs": (PAIRS.replace("\n", ",\n", 2), PLACES),
    "pairs and empty lines": (PAIRS.replace("\n", "\n\n"), PLACES),
    "MAC addresses": (PAIRS.replace(":", "0:11:22:33:44:55:"), PLACES),
    "a time before pairs": (joined("10:00:01 10:00:02 10:00:03", PAIRS), PLACES),
}


@pytest.mark.parametrize("form", BESIDE)
def test_positions_in_a_file_of_their_own(form):
    rss, places = file(BESIDE[form][0]), file(BESIDE[form][1], "p.txt")
    train, test = read_surveys(rss, rss, train_positions=places, test_positions=places)
    for survey in (train, test, read_test(rss, train.layout, test_positions=places)):
        assert_array_equal(survey.rss, RSS)
        assert_array_equal(survey.positions, XY)


def test_numbers_name_the_columns_of_the_positions_file_first():
    rss, places = file(BARE), file(PLACES, "p.txt")
    train, test = read_surveys(rss, rss, train_positions=places, floor="3", position="x,y")
    assert train.floors.tolist() == ["3", "3", "4"] and test.floors is None
    assert_array_equal(test.rss, RSS)
    for names in ("1,2,3", "x,y,z"):
        survey, _ = read_surveys(rss, train_positions=places, position=names)
        assert survey.positions[2].tolist() == [8, 9, 4]


def test_a_table_with_no_header_is_matched_by_its_width():
    both = file(joined(PLACES, BARE))
    with pytest.raises(InputError, match="whether these columns are RSS: 3"):
        read_surveys(both, position="1,2")
    for options in ({"floor": "3"}, {"rss": "4-6"}):
        train, test = read_surveys(both, file(BARE, "t.csv"), position="1,2", **options)
        assert_array_equal([train.rss, test.rss], [RSS, RSS])
    for other, cause in [("-1,-50\n", "2 columns, and 6 in"), ("4,5,6\n" + BARE, "has a header")]:
        with pytest.raises(InputError, match=cause):
            read_surveys(both, file(other, "t.csv"), position="1,2", floor="3")


def in_one_cell(spell):
    scans = [{n: v for n, v in zip("abc", row, strict=True) if v < 0} for row in RSS.tolist()]
    table = pd.DataFrame(XY, columns=["x", "y"]).assign(wifi=list(map(spell, scans)))
    return table[["x", "wifi", "y"]].to_csv(index=False)


@pytest.mark.parametrize(
    "text",
    [
        "x,y,scan\n" + joined("1,2 4,2.25 8,9", PAIRS),
        "scan,x,y\n" + joined(PAIRS, "1,2 4,2.25 8,9"),
        in_one_cell(json.dumps),
        in_one_cell(lambda scan: ";".join(f"{n}:{v}" for n, v in scan.items())),
    ],
)
def test_pairs_beside_other_columns(text):
    survey, _ = read_surveys(file(text))
    assert_array_equal(survey.rss, RSS)
    assert_array_equal(survey.positions, XY)


def test_pairs_in_a_remark_are_no_readings():
    text = "x,y,a,b,c,remark\n" + joined("1,2 4,2.25 8,9", BARE, "gain=-3 " * 3)
    assert_array_equal(read_surveys(file(text))[0].rss, RSS)


def test_serial_days_and_a_reading_without_its_position():
    rows = [
        f"{45000 + n // 2 / 8640},{n // 2},{n // 2 if n else ''},ap{n % 2},-50" for n in range(6)
    ]
    name = file("\n".join(["time,x,y,ap,rssi", ",m,m,,dBm", *rows]))
    survey, _ = read_surveys(name, long="ap,rssi")
    assert survey.rss.tolist() == [[-50, -50]] * 3
    assert_allclose(np.diff(survey.times), 10, atol=1e-5)


def test_an_empty_line_among_pairs_is_a_silent_scan():
    train = file("x,y,a,b,007\n1,2,-40,-50,-60\n")
    _, test = read_surveys(train, file("A:-1,7:-30\n\nb:-20,z:-3\n\n", "t.txt"))
    assert_array_equal(test.rss, [[-1, np.nan, -30], [np.nan] * 3, [np.nan, -20, np.nan]])


@pytest.mark.parametrize(
    ("rss", "places", "cause"),
    [
        (BARE, PLACES + "1,1,1\n", "has 3 rows and p.txt has 4"),
        (BARE, PLACES.replace("9", "nine"), "p.txt, line 3, column y: 'nine'"),
        (BARE + "-50\n", PLACES, "line 4: 1 cells, but the first row has 3"),
        (PAIRS.replace("c:-61", "c-61"), PLACES, "line 2: 'c-61' is no id:dBm pair"),
        ("id,a\n1,-40\n2,-50\n", "id,x,y\n2,0,0\n1,3,3\n", "'1' differs from p.txt, line 2"),
    ],
)
def test_files_that_do_not_pair_up_are_refused(rss, places, cause):
    with pytest.raises(InputError, match=cause):
        read_surveys(file(rss), train_positions=file(places, "p.txt"))


def wide_survey(seed, rows=12):
    """Two scans at each place, each of which hears the first two antennas."""
    rng = np.random.default_rng(seed)
    rss = rng.integers(-90, -30, (rows, 4)).astype(float)
    rss[2:, 2:][rng.random((rows - 2, 2)) < 0.4] = np.nan
    xy = np.repeat(rng.uniform(0, 30, (rows // 2, 2)).round(2), 2, axis=0)
    table = pd.DataFrame(rss, columns=["01", "0a", "1e5", "zz"])
    return (
        rss,
        xy,
        table.assign(x=xy[:, 0], y=xy[:, 1], time=np.arange(rows) * 2.5, scan=range(rows)),
    )


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(0, 10**6), st.sampled_from(["time", "scan", "order", "melted", "window"]))
def test_one_reading_a_row_gives_back_the_scans(seed, key):
    rss, xy, table = wide_survey(seed)
    long = table.melt(["x", "y", "time", "scan"], var_name="ap", value_name="dbm").fillna(100)
    if key != "melted":
        long = long[long.dbm < 0].sort_values("scan", kind="stable")
    if key == "window":  # each reading twice, at times of its own
        long = pd.concat([long.assign(dbm=long.dbm - 1), long.assign(dbm=long.dbm + 1)])
        long["time"] += np.linspace(0, 2, len(long)) + 1.7e9
    columns = {"time": ["time"], "window": ["time"], "scan": ["scan"]}.get(key, [])
    long[["x", "y", "ap", "dbm", *columns]].to_csv("s.csv", index=False)
    survey, _ = read_surveys("s.csv", long="ap,dbm", window=2.5 if key == "window" else None)
    assert survey.antennas == ("01", "0a", "1e5", "zz")
    assert_array_equal(survey.rss, rss)
    assert_allclose(survey.positions, xy)


def test_one_reading_a_row_is_pointed_out_and_its_size_is_bounded(monkeypatch):
    rows = [f"{n // 3},0,ap{n % 3},-5{n},{n}" for n in range(9)]
    name = file("\n".join(["x,y,ap,rssi,time", *rows]))
    for options in ({}, {"rss": "rssi"}):
        with pytest.raises(InputError, match="Give `long` ap,rssi"):
            read_surveys(name, **options)
    assert len(read_surveys(name, long="ap,rssi", rss="rssi", time="none")[0].antennas) == 3
    assert read_surveys(name, long="ap,rssi", rss="ap[12]", time="none")[0].rss.shape == (3, 2)
    assert read_surveys(name, long="none")[0].antennas == ("rssi",)
    with pytest.raises(InputError, match=r"hears 1.0 of 3 antennas; give `window`"):
        read_surveys(name, long="ap,rssi")
    monkeypatch.setattr(tables, "MAX_CELLS", 100)
    with pytest.raises(InputError, match="scans by antennas, has more than the limit"):
        read_surveys(file("".join(f"{n},1,a{n}:-50,b{n}:-60\n" for n in range(9))), position="1,2")


def test_several_files_join_on_all_their_antennas():
    first = file("x,y,a,b,walk,t\n1,2,-40,-50,w,0\n3,4,-41,-51,w,1\n", "a.csv")
    second = file("t;walk;c;B;y;x\n0;w;-60;-52;6;5\n1;v;-61;-53;8;7\n", "b.csv")
    later = file("x,y,a,walk,t\n9,9,-70,v,60\n", "c.csv")
    train, test = read_surveys([first, second, later], [later, first], track="walk")
    assert train.antennas == ("a", "b", "c")
    assert_array_equal(train.rss[1:3], [[-41, -51, np.nan], [np.nan, -52, -60]])
    assert train.tracks.tolist() == [0, 0, 1, 2, 2]  # the two w overlap in time
    assert test.labels.file.tolist() == ["c.csv", "a.csv", "a.csv"]
    assert read_surveys([first, second], track="file")[0].tracks.tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize(
    "times",
    [
        ("3", "93.5"),
        ("45000", "45090.5"),
        ("1700000000000", "1700000090500"),
        ("20190611235930000", "20190612000100500"),
        ("2024-03-31T00:59:00+00:00", "2024-03-31 02:00:30.5+01:00"),
        ("31/01/2024 23:59:00", "01/02/2024 00:00:30.5"),
        ("01/31/2024 11:59:00 PM", "02/01/2024 12:00:30.5 AM"),
        ("01.02.2024 10:00:00", '"01.02.2024 10:01:30,5"'),
        ("9:59:00", "10:00:30.5"),
    ],
)
def test_times_become_seconds(times):
    survey, _ = read_surveys(file(f"x,y,a,at\n1,2,-40,{times[0]}\n3,4,-50,{times[1]}\n"), time="at")
    assert np.diff(survey.times) == pytest.approx(90.5)
    assert survey.labels.time[0] == times[0]


def test_a_date_that_no_clock_gives_is_named():
    name = file("x,y,a,at\n1,2,-40,2024-01-31 10:00\n3,4,-50,0001-01-01 10:00\n")
    with pytest.raises(InputError, match=r"line 3.*is no time"):
        read_surveys(name, time="at")


@pytest.mark.parametrize(
    ("second", "cause"),
    [("02/02/2024 10:00", "day or the month first"), ("", "line 3.*is no time")],
)
def test_doubtful_times_are_refused_only_if_they_were_named(second, cause):
    name = file(f"x,y,a,time\n1,2,-40,01/02/2024 10:00\n3,4,-50,{second}\n")
    assert read_surveys(name)[0].times is None
    with pytest.raises(InputError, match=cause):
        read_surveys(name, time="time")


def times_of(name, cells):
    rows = "".join(f"{row},2,-40,{cell}\n" for row, cell in enumerate(cells))
    return read_surveys(file(f"x,y,a,{name}\n{rows}"), time=name.split(",")[0])[0].times


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("uptime_ms", [1_500_000_000, 1_500_060_000]),  # as large as Unix seconds
        ("elapsedRealtimeNanos", [2 * 10**15, 2 * 10**15 + 60 * 10**9]),  # and as microseconds
        ("elapsedMs", [0, 60_000]),
        ("micros", [5, 60_000_005]),
        ("time", [0, 1_700_000_000_000, 1_700_000_060_000]),  # the clock was not yet set
        ("time,date", ["23:59,2024-01-01", "00:00,2024-01-02"]),
        ("time,date", ["11:59:00 PM,2024-01-01", "12:00:00 am,2024-01-02"]),
        ("time,date", ["23:59:00+01:00,2024-01-01", "00:00:00+01:00,2024-01-02"]),
    ],
)
def test_a_minute_in_any_unit_or_across_midnight(name, cells):
    assert np.diff(times_of(name, cells))[-1] == pytest.approx(60)


def test_minutes_and_seconds_are_not_taken_for_hours_and_minutes():
    with pytest.raises(InputError, match=r"line 3.*has no hour"):
        times_of("time", ["14:30", "14:30.4"])


@pytest.mark.parametrize("start", [0, 1.7e9])
@pytest.mark.parametrize("ticks", [1, 2, 3])
def test_a_reading_on_a_boundary_opens_the_next_window(start, ticks):
    rows = [f"{k},0,{start + k / 10:.1f},{ap},-{30 + k}\n" for k in range(60) for ap in "ab"]
    name = file("x,y,time,ap,rssi\n" + "".join(rows))
    survey, _ = read_surveys(name, long="ap,rssi", window=ticks / 10)
    assert_allclose(survey.positions[:, 0], np.arange(60).reshape(-1, ticks).mean(axis=1))


def test_a_file_that_becomes_one_track_unasked_is_named():
    train = file("x,y,a,walk,file\n1,2,-40,u,p\n3,4,-50,v,q\n")
    test = file("a\n-45\n-46\n", "t.csv")
    assert "t.csv: no column walk" in str(read_surveys(train, test, track="walk")[1].notes)
    assert "from its column file, rename" in str(read_surveys(train, track="file")[0].notes)


def test_a_marker_may_be_text_and_a_column_a_number():
    name = file("1,2,-40,0\n3,4,-50,-75\n")
    survey, _ = read_surveys(name, position=(1, 2), rss=range(3, 5), missing="-75", keep="0")
    assert_array_equal(survey.rss, [[-40, 0], [-50, np.nan]])
    assert read_surveys(name, position=(1, 2), rss=3, missing="110")[0].layout.missing == (110,)


def assert_same(surveys, expected):
    for survey, (rss, xy) in zip(surveys, expected, strict=True):
        assert_array_equal(survey.rss, pd.DataFrame(rss).replace(100, np.nan).astype(float))
        assert_allclose(survey.positions, np.asarray(xy)[:, :2], rtol=1e-14)


@pytest.mark.parametrize("name", ["DSI1", "LIB1", "TUT2", "TUT5"])
def test_published_structs(measured, name):
    path = measured(f"indoor-mat/{name}.mat")
    arrays = loadmat(path, simplify_cells=True)["database"]
    expected = [(arrays[f"{half}Macs"], arrays[f"{half}Labels"]) for half in ("training", "test")]
    assert_same(read_surveys(path), expected)


def test_published_bare_tables(measured):
    rss, xy = ([measured(f"ncepu/{h}01{k}.csv") for h in ("trn", "tst")] for k in ("rss", "crd"))
    expected = [[np.loadtxt(f, delimiter=",") for f in pair] for pair in zip(rss, xy, strict=True)]
    assert_same(read_surveys(*rss, train_positions=xy[0], test_positions=xy[1]), expected)


def test_published_pairs(measured):
    days = [measured(f"um-dsi/{day}") for day in ("2019-06-11", "2020-02-19")]
    rss, xy = ([day / f"{name}.csv" for day in days] for name in ("rssis", "coordinates"))
    frames = [
        pd.DataFrame(dict(p.split(":") for p in line.split(",")) for line in f.read_text().split())
        for f in rss
    ]
    expected = [
        (frame.reindex(columns=sorted(frames[0])), np.loadtxt(places, delimiter=","))
        for frame, places in zip(frames, xy, strict=True)
    ]
    assert_same(read_surveys(*rss, train_positions=xy[0], test_positions=xy[1]), expected)


def pivoted(tables):
    rss = [t.pivot_table("rssi", ["walk", "time"], "ap") for t in tables]
    xy = [t.groupby(["walk", "time"])[["x", "y"]].mean() for t in tables]
    return [(a.reindex(columns=rss[0].columns), b) for a, b in zip(rss, xy, strict=True)]


def test_published_phone_walks(measured):
    files = [measured(f"ilc-walks/{half}.csv.gz") for half in ("train", "test")]
    expected = pivoted(list(map(pd.read_csv, files)))
    assert_same(read_surveys(*files, long="ap,rssi", time="time", track="walk"), expected)


def test_published_beacon_logs(measured):
    files = sorted(measured("tetam-ble").glob("*.mbd"))
    halves = [[f for f in files if ("without" in f.name) == test] for test in (False, True)]

    def log(path):
        names = ["time", "ap", "beacon", "rssi", "x", "y"]
        table = pd.read_csv(path, header=None, usecols=range(6), names=names, dtype={"ap": str})
        return table.assign(walk=path.name, time=(table.time - table.time.min()) // 1)

    found = read_surveys(*halves, position="5,6", long="2,4", time="1", window=1, track="file")
    assert_same(found, pivoted([pd.concat(map(log, half)) for half in halves]))

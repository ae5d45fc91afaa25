import gzip

import numpy as np
import pandas as pd
import pyproj
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from mimolearn.errors import InputError
from mimolearn.io.surveys import read_surveys
from mimolearn.io.tables import table as tables

CLEAN = "x,y,ap1,ap2,ap3,floor\n0.5,1,-40.5,-70,100,1\n4,2.25,-55,100,-61,2\n8,9,-72,-48,-50,1\n"
RSS = [[-40.5, -70, np.nan], [-55, np.nan, -61], [-72, -48, -50]]
POSITIONS = [[0.5, 1], [4, 2.25], [8, 9]]


@pytest.fixture
def read(tmp_path):
    def read(train=CLEAN, test=CLEAN, **options):
        for name, text in (("train.csv", train), ("test.csv", test)):
            (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        if "latlon" not in options:
            options.setdefault("position", ("x", "y"))
        return read_surveys(tmp_path / "train.csv", tmp_path / "test.csv", **options)

    return read


SAME = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "title": "Survey; hall 2, in x, y\n\naxes,x,y\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,,,,\n  \n"),
    "upper case and spaces": CLEAN.upper().replace(",", " , "),
    "units": CLEAN.replace("floor\n", "floor\n[m],[m],dBm,dBm,dBm,-\n"),
    "dashes for units": CLEAN.replace("floor\n", "floor\n-,-,-,-,-,\n"),
    "spaces": CLEAN.replace(",", "   ").replace("\n", " \n "),
    "savetxt": "# " + CLEAN,
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "minus sign": CLEAN.replace("-", "\N{MINUS SIGN}"),
    "header repeated": CLEAN.replace("\n8", "\nx,y,ap1,ap2,ap3,floor\n8"),
    "index column": "".join(f"{i or ''},{line}\n" for i, line in enumerate(CLEAN.split())),
    **{f"marker {v!r}": CLEAN.replace("100", v) for v in ["", "NaN", "-inf", "-200", "NA", "0"]},
}


@pytest.mark.parametrize("text", SAME.values(), ids=SAME)
def test_a_file_as_users_save_it_reads_like_the_clean_one(read, text):
    for survey in (*read(train=text), *read(test=text)):
        assert_array_equal(survey.rss, RSS)
        assert_array_equal(survey.positions, POSITIONS)


REFUSED = {
    "no header": "",
    "no rows": "x,y,ap1\n",
    "no column 'y'": CLEAN.replace("x,y", "x,z"),
    "2 columns named 'ap1'": CLEAN.replace("ap2", "AP1"),
    "line 3, column ap1: 'oops'": CLEAN.replace("-55", "oops"),
    "line 5: 3 cells": CLEAN + "1,2,-5",
    "line 3: check the quotation": CLEAN.replace(",2\n", ',"2\n'),
    "'1,234' may be": CLEAN.replace("2.25", '"1,234"'),
    "summary row": "id,x,y,ap1\na,1,2,-40\nb,3,9,-50\nTotal,4,11,-90\n",
    "is no RSS": CLEAN.replace("-55", "-5500"),
    "column y: '3.4e38' is too large": CLEAN.replace("2.25", "3.4e38"),
    "UTF-8": CLEAN.encode("utf-16"),
    "RSS: etage": CLEAN.replace("floor", "etage"),
    "RSS: ap4": CLEAN.replace("floor", "ap4"),
    "RSS: noise": "x,y,north,south,noise\n1,2,-40,-50,-95\n",
    "RSS: depth": "x,y,ap1,ap2,depth\n1,2,-40,-50,-35\n",
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_doubtful_file_is_refused_with_its_cause(read, cause):
    with pytest.raises(InputError, match=cause):
        read(train=REFUSED[cause])


def test_a_wide_glob_lets_no_floor_in_but_a_name_is_obeyed(read):
    with pytest.raises(InputError, match="RSS: floor"):
        read(rss="*")
    assert read(rss=["AP[12]", "floor"])[0].antennas == ("ap1", "ap2", "floor")


@pytest.mark.parametrize(
    ("header", "row", "patterns", "antennas"),
    [
        ("ap1,ap2,ap3,spare", "-40,-50,100,", [], "ap1,ap2,ap3"),
        ("north,south,spare,phoneModel,remark", "-40,-50,,7,ok", [], "north,south,spare"),
        ("deviceA,deviceB,floor", "-40,-50,1", ["device*"], "deviceA,deviceB"),
        ("north,south", "40,50", ["*"], "north,south"),
    ],
)
def test_silent_and_oddly_named_antennas_are_found(read, header, row, patterns, antennas):
    text = f"x,y,{header}\n1,2,{row}\n"
    assert ",".join(read(text, text, rss=patterns)[0].antennas) == antennas


def test_antennas_are_matched_by_name(read):
    _, test = read(test="AP3,ap9,ap1\n-33,-44,-55\n")
    assert_array_equal(test.rss, [[-55, np.nan, -33]])
    assert test.positions is None
    assert any("not heard: ap2" in note for note in test.notes)
    assert any("lacks them: ap9" in note for note in test.notes)


def test_unusable_rows_leave_training_but_stay_in_the_test(read):
    text = CLEAN + ",3,-50,-50,-50,1\n1,1,100,100,100,1\n"
    train, test = read(text, text)
    assert_array_equal(train.rss, RSS)
    assert "1 with no position, 1 hearing nothing" in train.notes[-1]
    assert len(test.rss) == 5
    assert np.isnan(test.positions[3]).all()


def test_a_silent_scan_of_empty_cells_keeps_its_row(read):
    _, test = read(test="ap1,ap2,ap3\n-40,,-50\n,,\n-60,-70,\n")
    assert np.isnan(test.rss).sum(axis=1).tolist() == [1, 3, 1]


def test_gzip_and_size_limits(tmp_path, monkeypatch):
    path = tmp_path / "survey.csv.gz"
    path.write_bytes(gzip.compress(CLEAN.encode()))
    assert_array_equal(read_surveys(path, path, position="x,y")[1].rss, RSS)
    for limit in ("MAX_CELLS", "MAX_COLUMNS", "MAX_CHARACTERS"):
        with monkeypatch.context() as patch, pytest.raises(InputError, match="limit of 5"):
            patch.setattr(tables, limit, 5)
            read_surveys(path, path, position="x,y")
    path.write_bytes(path.read_bytes()[:-12])
    with pytest.raises(InputError, match="gzip"):
        read_surveys(path, path, position="x,y")


def at(points, names="x,y"):
    return f"{names},ap1,ap2\n" + "".join(f"{a},{b},-40,-50\n" for a, b in points)


CAMPUS = [(40.76, -111.84), (40.77, -111.83), (40.75, -111.86)]


@pytest.mark.parametrize("points", [CAMPUS, [(-17, 179.99), (-17.01, -179.99), (-17.02, 179.98)]])
def test_degrees_become_true_metres_and_come_back(read, points):
    train, _ = read(at(points), at(points), latlon="x,y")
    (lat0, lon0), _, (lat2, lon2) = points
    geodesic = pyproj.Geod(ellps="WGS84").inv(lon0, lat0, lon2, lat2)[2]
    assert_allclose(np.hypot(*(train.positions[0] - train.positions[2])), geodesic, rtol=1e-6)
    assert_allclose(train.plane.to_degrees(train.positions), points, atol=1e-9)


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        (at(CAMPUS), {}, "look like degrees"),
        (at([*CAMPUS * 5, (0, 0)]), {"position": "y,x"}, "look like degrees"),
        (at(POSITIONS, "lat,lon"), {"position": "lon,lat"}, "look like degrees"),
        (at([(51.21345, 4.40012), (52.37021, 4.89517), (50.85034, 6.35171)]), {}, "`metres`"),
        (at(CAMPUS), {"latlon": "y,x"}, "latitude first"),
        (at([(52, 4), (52.1, 4)], "lat,lon"), {"latlon": "lon,lat"}, "latitude first"),
        (at([*CAMPUS, (3, 7)]), {"latlon": "x,y"}, "line 5: the position is over"),
    ],
)
def test_degrees_and_metres_are_not_confused(read, text, options, cause):
    with pytest.raises(InputError, match=cause):
        read(text, text, **options)


@pytest.mark.parametrize("points", [[(0.1, 0.2), (0.6, 0.4)], [(45, 17.5), (48, 19)]])
def test_small_local_metres_are_metres(read, points):
    assert_array_equal(read(at(points), at(points))[0].positions, points)


@pytest.mark.parametrize(
    ("name", "options", "columns", "marker"),
    [
        ("sodindoorloc/Training_CETC331.csv", {"position": "ECoord,NCoord"}, "^MAC", 100),
        ("sodindoorloc/Training_SYL_AP_Avg.csv", {"position": "ECoord,NCoord"}, "^MAC", -105),
        ("ujiindoorloc/validationData.csv.gz", {"position": "LONGITUDE,LATITUDE"}, "^WAP", 100),
        (
            "powder-frs/single_tx.csv",
            {"latlon": "tx_x_coord,tx_y_coord", "rss": ["*-b210", "*-comp"]},
            "(b210|comp)$",
            -101,
        ),
    ],
)
def test_measured_surveys_read_as_their_authors_describe(measured, name, options, columns, marker):
    expected = pd.read_csv(measured(name)).filter(regex=columns)
    _, test = read_surveys(measured(name), measured(name), **options)
    assert_allclose(test.rss, expected.where(expected != marker))

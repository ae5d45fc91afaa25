import re

import numpy as np
import pandas as pd
import pyproj
import pytest
from numpy.testing import assert_allclose

from mimolearn import catalogue
from mimolearn.cli import main
from mimolearn.io import models
from mimolearn.io.surveys import SurveyLocalizer, read_surveys
from mimolearn.positioning import RadioMap

ANTENNAS = np.array([[-2, -2], [22, -2], [-2, 22], [22, 22], [10, 25]])
METHODS = [part.name for part in catalogue.LOCALIZERS]
ELLIPSE = ["ellipse_major_m", "ellipse_minor_m", "ellipse_angle_deg"]
COMMAND = ["locate", "train.csv", "test.csv", "--position", "x,y"]


@pytest.fixture(autouse=True)
def surveys(tmp_path, monkeypatch, rough_localizers):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    for name, rows in (("train.csv", 50), ("test.csv", 12)):
        xy = rng.uniform(0, 20, (rows, 2))
        rss = -30 - 30 * np.log10(np.linalg.norm(xy[:, None] - ANTENNAS, axis=2))
        table = pd.DataFrame(rss + rng.normal(0, 0.2, rss.shape)).add_prefix("ap")
        table.iloc[3] = 100
        table.assign(x=xy[:, 0], y=xy[:, 1], floor=1).to_csv(name, index=False)


def figures(text):
    return {name: float(value) for name, value in re.findall(r"(\S+) error +([\d.]+) m", text)}


@pytest.mark.parametrize("method", METHODS)
def test_printed_errors_are_those_of_the_written_positions(capsys, tmp_path, method):
    assert main([*COMMAND, "--method", method, "--out", "new/out.csv", "--plot", "map.png"]) == 0
    printed = capsys.readouterr()
    out, truth = pd.read_csv("new/out.csv"), pd.read_csv("test.csv")
    assert list(out) == ["x", "y", "error_m", *ELLIPSE, "row"]
    assert np.flatnonzero(out.x.isna()).tolist() == [3]
    errors = np.hypot(out.x - truth.x, out.y - truth.y).dropna()
    expected = [errors.mean(), errors.median(), (errors**2).mean() ** 0.5, errors.quantile(0.9)]
    assert_allclose(list(figures(printed.out).values()), expected, atol=1e-3)
    assert errors.mean() < 3  # always answering the middle gives about 7.7 m
    assert "located 11 of 12" in printed.out
    assert "1 of 50 training rows left out" in printed.err
    assert (tmp_path / "map.png").read_bytes().startswith(b"\x89PNG")


def test_estimates_repeat_and_do_not_depend_on_the_test_positions(capsys):
    assert main([*COMMAND, "--out", "with.csv"]) == 0
    pd.read_csv("test.csv", dtype=str).drop(columns=["x", "y"]).to_csv("test.csv", index=False)
    capsys.readouterr()
    assert main([*COMMAND, "--out", "without.csv"]) == 0
    assert not figures(capsys.readouterr().out)
    assert pd.read_csv("without.csv").equals(pd.read_csv("with.csv").drop(columns="error_m"))


def test_rows_that_the_method_leaves_out_are_counted(capsys):
    table = pd.read_csv("train.csv")
    pd.concat([table, table[:2]]).to_csv("train.csv", index=False)
    assert main([*COMMAND, "--method", "gp"]) == 0
    assert "left out 2 of 51 training rows" in capsys.readouterr().err


def test_the_default_method_says_what_it_chose(capsys):
    assert main(COMMAND) == 0
    printed = capsys.readouterr().out
    blend = printed.splitlines()[0]
    assert sum(map(int, re.findall(r"(\d+)% ", blend))) == pytest.approx(100, abs=3)
    assert "validated" in printed and "1 not located" in printed


@pytest.mark.parametrize(
    ("method", "trained", "typed"),
    [("localizer", ["-1", "2"], ["-1.0", "02"]), ("radiomap", ["Ground", "-1"], [" GROUND", "-1"])],
)
def test_floors_are_learned_written_and_scored(capsys, method, trained, typed):
    for name, labels in (("train.csv", trained), ("test.csv", typed)):
        table = pd.read_csv(name)
        upper = np.arange(len(table)) % 2
        table["ap5"] = np.where(table.ap0 == 100, 100, -80.5 + 40 * upper + table.x / 10)
        table["floor"] = np.array(labels)[upper]
        table.loc[0, "floor"] = ""
        table.to_csv(name, index=False)
    assert main([*COMMAND, "--floor", "FLOOR", "--method", method, "--out", "out.csv"]) == 0
    printed = capsys.readouterr()
    out = pd.read_csv("out.csv", dtype=str, keep_default_na=False)
    assert list(out)[:5] == ["x", "y", "floor", "error_m", "floor_probability"]
    assert out.floor.tolist() == [*trained, trained[0], "", *trained * 4]
    assert "right floor for 10 of 10" in printed.out
    assert "1 with no position or floor, 1 hearing nothing" in printed.err


def test_degrees_come_out_in_degrees_with_errors_in_metres(capsys):
    for name in ("train.csv", "test.csv"):
        table = pd.read_csv(name)
        table = table.assign(lat=60 + table.pop("y") / 111e3, lon=25 + table.pop("x") / 56e3)
        table.drop(columns=["x", "y"], errors="ignore").to_csv(name, index=False)
    assert main([*COMMAND[:3], "--latlon", "lat,lon", "--out", "out.csv"]) == 0
    out, truth = pd.read_csv("out.csv").drop(3), pd.read_csv("test.csv").drop(3)
    geodesic = pyproj.Geod(ellps="WGS84").inv(out.lon, out.lat, truth.lon, truth.lat)[2]
    assert_allclose(out.error_m, geodesic, atol=1e-4)
    assert figures(capsys.readouterr().out)["mean"] < 3


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--out", "./test.csv"], "overwrite"),
        (["--out", "link.csv"], "overwrite"),
        (["--out", "new/../train.csv"], "overwrite"),
        (["--out", "train.csv/out.csv"], "train.csv"),
        (["--out", "a.png", "--plot", "a.png"], "both"),
        (["--plot", "map.doc"], "--plot map.doc must end in one of .png"),
        (["--latlon", "x,y"], "either"),
        (["--position", "x"], "two different"),
        (["--rss", "MAC*"], "--rss 'MAC*'; it has ap0"),
        (["--missing", "0", "--keep", "0"], "as --missing and as --keep"),
        (["--method", "magic"], "recgp"),
        (["--floor", "storey"], "no column 'storey'"),
        (["--floor", "X"], "also a position"),
        (["--floor", "floor", "--building", "floor"], "also given as --floor"),
        (["--out", "a.geojson"], "GeoJSON needs degrees, from --latlon"),
        (["--window", "1"], "needs --long"),
        (["--long", "ap0,ap1", "--window", "0"], "--window must be a positive"),
        (["--long", "ap0"], "--long takes two column names"),
        (["--time", "clock"], "no column 'clock'"),
        (["--causal"], "needs each scan's time"),
        (["--causal", "--alone"], "--alone follows none"),
        (["--folds", "3"], "--folds is for cross-validation"),
        (["--test", "test.csv"], "before each one"),
        (["--test-positions", "a.csv", "--test-positions", "b.csv"], "one file for each test"),
        (["--test-positions", "a.csv", "--out", "a.csv"], "overwrite"),
        (["--floor", "floor", "--method", "gp"], "--method localizer"),
    ],
)
def test_mistakes_are_found_before_the_fit(capsys, monkeypatch, tmp_path, options, cause):
    (tmp_path / "link.csv").symlink_to("train.csv")
    monkeypatch.setattr(SurveyLocalizer, "fit", lambda *_, **__: pytest.fail("the fit began"))
    assert main(COMMAND + options) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line


def rewrite(change):
    for name in ("train.csv", "test.csv"):
        change(pd.read_csv(name)).to_csv(name, index=False)


def test_a_third_coordinate_counts_in_the_error():
    rewrite(lambda table: table.assign(z=np.arange(len(table)) % 3))
    options = ["--position", "x,y,z", "--method", "gp", "--out", "out.csv", "--plot", "map.png"]
    assert main(COMMAND[:3] + options) == 0
    out, truth = pd.read_csv("out.csv"), pd.read_csv("test.csv")
    assert list(out)[:4] == ["x", "y", "z", "error_m"]
    assert_allclose(out.error_m**2, sum((out[axis] - truth[axis]) ** 2 for axis in "xyz"))


def test_metres_that_look_like_degrees_can_be_declared(capsys):
    rewrite(lambda table: table.assign(x=40 + table.x / 10, y=table.y / 10))
    assert main([*COMMAND, "--method", "gp"]) == 2
    assert "--metres" in capsys.readouterr().err
    assert main([*COMMAND, "--method", "gp", "--metres"]) == 0


@pytest.mark.parametrize("method", METHODS)
def test_a_saved_model_gives_identical_output(capsys, tmp_path, method):
    rewrite(
        lambda table: table.assign(
            x=60 + table.x / 111e3, y=25 + table.y / 56e3, floor=np.where(table.x > 9, "Roof", "-1")
        ).replace(100, -77)
    )
    options = ["--latlon", "x,y", "--missing", "-77", "--method", method, "--save", "model"]
    floors = ["--floor", "floor"] if method in ("localizer", "radiomap") else []
    assert main([*COMMAND[:3], *options, *floors, "--out", "fitted.csv"]) == 0
    fitted = capsys.readouterr().out
    (tmp_path / "train.csv").unlink()
    table = pd.read_csv("test.csv", dtype=str).replace("Roof", "ROOF")
    table.iloc[:, ::-1].rename(columns=str.upper).to_csv("test.csv", index=False)
    assert (
        main(["locate", "test.csv", "--model", "model", "--out", "a.csv", "--plot", "a.png"]) == 0
    )
    assert (tmp_path / "a.csv").read_bytes() == (tmp_path / "fitted.csv").read_bytes()
    loaded = capsys.readouterr().out
    assert "located 11 of 12" in loaded and fitted.endswith(loaded)


def test_a_model_from_python_needs_named_antennas(capsys):
    train, test = (pd.read_csv(name).replace(100, np.nan) for name in ("train.csv", "test.csv"))
    rss = train.filter(like="ap").iloc[:, ::-1]
    model = RadioMap(random_state=0).fit(rss, train[["x", "y"]], floor=train.floor)
    models.save(model, "named")
    assert (
        main(["locate", "test.csv", "--model", "named", "--out", "a.csv", "--plot", "a.png"]) == 0
    )
    assert_allclose(pd.read_csv("a.csv")[["x", "y"]], model.predict(test[list(rss)]))
    assert "right floor for 11 of 11" in capsys.readouterr().out
    models.save(model.fit(rss.to_numpy(), train[["x", "y"]]), "bare")
    assert main(["locate", "test.csv", "--model", "bare"]) == 2
    assert "does not name its antennas" in capsys.readouterr().err


def test_options_that_contradict_a_model_are_refused(capsys):
    assert main(["locate", "train.csv", "--position", "x,y", "--method", "gp", "--save", "m"]) == 0
    for options, cause in [
        (["--latlon", "x,y"], "trained with --position x,y"),
        (["--position", "y,x"], "in the order x,y"),
        (["--floor", "floor"], "without floors"),
        (["--method", "gp"], "already trained"),
        (["--compare"], "already trained"),
        (["--causal"], "train it with --time"),
        (["--out", "m"], "overwrite"),
        (["train.csv"], "TEST --model FILE"),
    ]:
        assert main(["locate", "test.csv", "--model", "m", *options]) == 2
        assert cause in capsys.readouterr().err


def test_python_gives_what_the_command_gives(capsys):
    assert main([*COMMAND, "--method", "gp", "--out", "out.csv"]) == 0
    training, _ = read_surveys("train.csv", None, position="x,y")
    SurveyLocalizer.fit(training, "gp").save("m")
    localizer = SurveyLocalizer.load("m")
    found = localizer.locate(localizer.read_test("test.csv"))
    assert f"{found}\n" == capsys.readouterr().out
    assert_allclose(found.table(), pd.read_csv("out.csv"))
    with pytest.raises(ValueError, match="`floor`: m was trained without floors"):
        SurveyLocalizer.load("m", floor="floor")


def test_a_layout_that_does_not_fit_its_model_is_refused(capsys):
    assert main(["locate", "train.csv", "--position", "x,y", "--method", "gp", "--save", "m"]) == 0
    model, metadata = models.load_with_metadata("m")
    for change in (
        {"antennas": ["ap0"]},
        {"places": [[1], []]},
        {"floors": 1},
        {"floor_name": "f"},
        {"plane": {"latitude": 99, "longitude": 0}},
    ):
        models.save(model, "m", metadata={"survey": metadata["survey"] | change})
        assert main(["locate", "test.csv", "--model", "m"]) == 2
        assert "not written by locate" in capsys.readouterr().err

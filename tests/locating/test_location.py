import io
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.patches import Ellipse
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import mimolearn as ml
from mimolearn.cli import main
from mimolearn.io.surveys import SurveyLocalizer, read_surveys
from mimolearn.io.surveys.locations import Locations
from mimolearn.locating.comparison import half_width
from mimolearn.locating.methods import Plan
from mimolearn.locating.validation import cross_validate, split
from mimolearn.positioning import Localizer, RadioMap, StandardGP, Tracker
from mimolearn.positioning.baselines import baselines

ANTENNAS = np.array([[-2, -2], [22, -2], [-2, 22], [22, 22], [10, 25]])


def walks(seed, count, steps=12):
    rng = np.random.default_rng(seed)
    ends = rng.uniform(0, 20, (2, count, 2))
    xy = np.linspace(*ends, steps, axis=1).reshape(-1, 2)
    rss = -30 - 30 * np.log10(np.linalg.norm(xy[:, None] - ANTENNAS, axis=2))
    table = pd.DataFrame((rss + rng.normal(0, 1, rss.shape)).round(1)).add_prefix("ap")
    walk, time = np.divmod(np.arange(len(xy)), steps)
    return table.assign(x=xy[:, 0].round(2), y=xy[:, 1].round(2), walk=walk, time=time)


TRAIN, TEST = walks(0, 5), walks(1, 2)


def arrays(table):
    return table.filter(like="ap").to_numpy(), table[["x", "y"]].to_numpy()


def save(train, test):
    train.to_csv("train.csv", index=False)
    test.to_csv("test.csv", index=False)


@pytest.fixture(autouse=True)
def surveys(tmp_path, monkeypatch, rough_localizers):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("mimolearn.positioning.baselines.TREES", 5)
    save(TRAIN, TEST)


def run(line):
    assert main(["locate", *line.split()]) == 0


def test_cross_validation_holds_out_whole_tracks(capsys):
    run("train.csv --track walk --alone --method gp --out out.csv --plot map.png")
    assert "5 folds, holding out whole tracks" in capsys.readouterr().out
    out = pd.read_csv("out.csv")
    for walk, held in TRAIN.groupby("walk"):
        model = StandardGP(random_state=0).fit(*arrays(TRAIN[TRAIN.walk != walk]))
        assert_allclose(out.loc[held.index, ["x", "y"]], model.predict(arrays(held)[0]), atol=1e-4)


def test_folds_keep_places_or_stretches_together_and_progress_only_rises():
    pd.concat([TRAIN, TRAIN.assign(time=TRAIN.time + 12)]).to_csv("train.csv", index=False)
    survey, _ = read_surveys("train.csv")
    fold, _ = split(survey, 3, 0, follow=False)
    assert_array_equal(fold[:60], fold[60:])
    assert np.bincount(fold).tolist() == [40] * 3
    stretch, _ = split(survey, 3, 0, follow=True)
    assert np.count_nonzero(np.diff(stretch[np.argsort(survey.times, kind="stable")])) == 2
    seen = []
    cross_validate(survey, fold % 2, Plan("localizer", 0, False, False, False), seen.append)
    assert seen == sorted(seen) and seen[-1] == 1 and len(set(seen)) > 4


def test_a_terminal_gets_a_progress_bar(monkeypatch):
    monkeypatch.setattr("sys.stderr", terminal := io.StringIO())
    terminal.isatty = lambda: True
    run("train.csv test.csv --method gp")
    assert "fitting:   0%|" in terminal.getvalue()


def test_tracks_are_followed_as_from_python_and_by_a_saved_model(capsys):
    test = TEST.sample(frac=1, random_state=0)
    save(TRAIN, test)
    tracker = Tracker().fit(*arrays(TRAIN), time=TRAIN.time, track=TRAIN.walk)
    rss, along = arrays(test)[0], {"time": test.time, "track": test.walk}
    for line, expected in {
        "train.csv test.csv --time time --track walk --save m": tracker.predict(rss, **along),
        "test.csv --model m": tracker.predict(rss, **along),
        "test.csv --model m --causal": tracker.predict(rss, **along, smooth=False),
        "test.csv --model m --alone": tracker.localizer_.predict(rss),
    }.items():
        run(f"{line} --out out.csv")
        out = pd.read_csv("out.csv")
        assert_allclose(out[["x", "y"]], expected)
        assert_array_equal(out[["walk", "time"]], test[["walk", "time"]])
    assert "each scan by itself is" in capsys.readouterr().out


def test_files_as_tracks_group_the_validation(monkeypatch):
    fits = []
    fit = Localizer.fit

    def spy(self, X, y, floor=None, *, groups=None, progress=None):
        fits.append(groups)
        return fit(self, X, y, floor, groups=groups)

    monkeypatch.setattr(Localizer, "fit", spy)
    for walk, rows in TRAIN.groupby("walk"):
        rows.drop(columns=["walk", "time"]).to_csv(f"{walk}.csv", index=False)
    run("--train 0.csv --train 1.csv --test 2.csv --test 3.csv --track file --out out.csv")
    assert_array_equal(fits, [TRAIN.walk[:24]])
    assert pd.read_csv("out.csv").file.tolist() == ["2.csv"] * 12 + ["3.csv"] * 12


def test_the_comparison_lists_every_method_on_the_same_rows():
    test = TEST.copy()
    test.iloc[5, :5] = 100
    save(TRAIN.assign(floor=1), test.assign(floor=1))
    options = {"track": "walk", "floor": "floor", "method": "radiomap"}
    result = ml.locate("train.csv", "test.csv", compare=True, **options)
    table = result.comparison
    assert list(table.index) == [
        "radiomap, smoothed", "radiomap, causal", "radiomap", "localizer", "recgp", "gp",
        "5 neighbours", "Sørensen", "trees",
    ]  # fmt: skip
    rss, xy = arrays(TEST.drop(5))
    plain = baselines(*arrays(TRAIN), rss)
    errors = {name: np.hypot(*(found - xy).T).mean() for name, found in plain.items()}
    assert_allclose(table.mean_m[list(errors)], list(errors.values()))
    assert_allclose(table.over_best_baseline_m, table.mean_m - min(errors.values()), atol=1e-12)
    for name, row in table.iterrows():
        high = row.mean_m + row.mean_half_width_m
        assert re.search(rf"\n{name} +{row.mean_m:.3f} +\S+ to {high:.2f}", str(result))


def test_intervals_are_students_on_the_clusters_means():
    means = np.random.default_rng(0).exponential(3, 9)
    low, high = stats.ttest_1samp(means, 0).confidence_interval()
    cluster = np.repeat(np.arange(9), 4)
    assert half_width(means[cluster], cluster) == pytest.approx((high - low) / 2)


def test_ellipses_hold_nine_tenths_of_a_gaussian():
    rng = np.random.default_rng(0)
    table = pd.concat([TRAIN] * 40)
    table.to_csv("train.csv", index=False)
    survey, _ = read_surveys("train.csv")
    roots = rng.normal(0, 1, (len(table), 2, 2))
    estimates = survey.positions + np.einsum("nij,nj->ni", roots, rng.normal(0, 1, (len(table), 2)))
    found = Locations("any", survey, estimates, roots @ roots.transpose(0, 2, 1))
    assert found.inside_ellipse.mean() == pytest.approx(0.9, abs=0.02)
    assert f"90% ellipse for {found.inside_ellipse.sum():.0f} of 2400" in str(found)
    for row in found.table()[:100].itertuples():
        axes = 2 * row.ellipse_major_m, 2 * row.ellipse_minor_m
        drawn = Ellipse((row.x, row.y), *axes, angle=row.ellipse_angle_deg)
        inside = drawn.contains_point(survey.positions[row.Index], radius=0)
        assert inside == found.inside_ellipse[row.Index]


def test_buildings_are_learned_with_floors_and_saved(capsys):
    def placed(table):
        level = table.index % 4
        names = np.array(["A / B", "=C"])[level // 2]
        return table.assign(floor=level % 2 - 1, house=names, ap5=-90 + 15 * level + table.x / 10)

    train, test = placed(TRAIN), placed(TEST)
    save(train, test.assign(floor=[5, *test.floor[1:]]))
    run("train.csv --floor floor --building house --method radiomap --save m")
    run("test.csv --model m --out out.csv --plot map.svg")
    printed, out = capsys.readouterr().out, pd.read_csv("out.csv")
    assert "right building for 24 of 24" in printed
    assert "right building and floor for 23 of 24" in printed
    assert out.house.tolist() == test.house.replace("=C", "'=C").tolist()
    assert out.floor.tolist() == test.floor.tolist()
    model = RadioMap(random_state=0).fit(*arrays(train), floor=train.index % 4)
    chances = model.predict_floor_proba(arrays(test)[0])
    assert_allclose(out.floor_probability, chances.max(axis=1), atol=0.01)
    assert len(set(SurveyLocalizer.load("m").place_levels)) == 4


def test_geojson_holds_the_table_and_ids_stay_text(capsys):
    def in_degrees(table):
        return table.assign(lat=60 + table.y / 111e3, lon=25 + table.x / 56e3).drop(
            columns=["x", "y"]
        )

    ids = ["007", "=1+1", "1e5", "é", *map(str, range(20))]
    test = in_degrees(TEST).assign(id=ids)
    test.iloc[1, :5] = 100
    save(in_degrees(TRAIN), test)
    for name in ("out.csv", "out.geojson", "out.geojson"):
        run(f"train.csv test.csv --method gp --out {name}")
    out = pd.read_csv("out.csv", dtype={"id": str})
    features = json.loads(Path("out.geojson").read_bytes())["features"]
    assert out.id.tolist() == ["007", "'=1+1", *ids[2:]]
    assert [each["properties"]["id"] for each in features] == ids
    assert features[1]["geometry"] is None and features[1]["properties"]["error_m"] is None
    assert_allclose(features[2]["geometry"]["coordinates"], [out.lon[2], out.lat[2]], rtol=1e-12)
    Path("mine.geojson").write_text('{"type": "FeatureCollection", "features": []}')
    assert main(["locate", "train.csv", "test.csv", "--out", "mine.geojson"]) == 2
    assert "holds something other" in capsys.readouterr().err


def test_a_basement_is_text_in_geojson_like_any_floor():
    table = TRAIN.assign(
        lat=60 + TRAIN.y / 111e3, lon=25 + TRAIN.x / 56e3, floor=(TRAIN.x > 10) - 1
    )
    save(table, table)
    run("train.csv test.csv --latlon lat,lon --rss ap* --floor floor --out o.geojson")
    features = json.loads(Path("o.geojson").read_bytes())["features"]
    assert {each["properties"]["floor"] for each in features} == {"-1", "0"}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"train": TRAIN}, "path, got DataFrame"),
        ({"test": np.zeros((3, 5))}, "path, got ndarray"),
        ({"test": [TEST]}, "path, got DataFrame"),
        ({"missing": "n/a"}, "`missing` takes numbers"),
        ({"window": "1"}, "`window` must be a positive number"),
        ({"seed": -1}, "`seed` must be"),
        ({"seed": 1.5}, "`seed` must be"),
    ],
)
def test_an_argument_of_the_wrong_kind_is_named(options, cause):
    with pytest.raises(ml.InputError, match=cause):
        ml.locate(**{"train": "train.csv"} | options)


def test_one_place_cannot_be_cross_validated():
    TRAIN.assign(x=1, y=2).to_csv("train.csv", index=False)
    with pytest.raises(ml.InputError, match="two places or more"):
        ml.locate("train.csv")

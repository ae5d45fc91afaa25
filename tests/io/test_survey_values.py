"""What is a reading, a marker or a position, with both files in view."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from mimolearn.errors import InputError
from mimolearn.io.surveys import read_surveys, read_test
from mimolearn.io.surveys.markers import Census, find_markers

UTM = np.array([431_000, 4_512_000])


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def scans(seed, rows=60):
    rng = np.random.default_rng(seed)
    rss = rng.normal(-70, 10, (rows, 6)).round()
    rss[:, 1:][rng.random((rows, 5)) < 0.4] = np.nan
    return rss


def saved(name, rss, fill=np.nan, xy=None):
    xy = np.random.default_rng(len(name)).integers(1, 50, (len(rss), 2)) if xy is None else xy
    table = pd.DataFrame(np.where(np.isnan(rss), fill, rss)).add_prefix("ap")
    table.assign(x=xy[:, 0], y=xy[:, 1]).to_csv(name, index=False)
    return name


def markers(*files, **options):
    counted = [Census.of("f", rss, np.indices(rss.shape)[1]) for rss in map(np.array, files)]
    return [sorted(each) for each in find_markers(counted, **options)]


@given(st.integers(0, 10**6), st.integers(5, 400), st.floats(2, 15), st.integers(0, 2))
def test_real_readings_are_not_taken_for_markers(seed, rows, spread, decimals):
    rss = np.random.default_rng(seed).normal(-75, spread, (2, rows, 8)).round(decimals)
    assert markers(*rss) == [[], []]


@pytest.mark.parametrize(
    ("fills", "odd_reading"),
    [
        ([0], -14),
        ([0, 127], -50),
        ([0, 1], -50),
        ([-200] * 20 + [-199, -198], -50),
        ([-150] * 20 + [-149], -50),
        ([-105], -107),
        ([-105], 0.5),
    ],
)
def test_markers_outlast_an_odd_reading_and_each_other(fills, odd_reading):
    train, test = scans(0), scans(1)
    test[0, 0] = odd_reading
    fill = np.resize(fills, train.size + 1)[1:].reshape(train.shape)
    found = read_surveys(saved("train.csv", train, fill), saved("test.csv", test, fill))
    later = read_test("test.csv", read_surveys("train.csv")[0].layout)
    for survey, expected in zip([*found, later], (train, test, test), strict=True):
        assert_array_equal(survey.rss, expected)


def test_a_pile_at_the_weakest_value_is_a_marker_unless_the_file_has_another():
    rss = np.random.default_rng(0).normal(-90, 15, (300, 8)).round().clip(-105)
    assert markers(rss, [[-105.0, -99, -60]]) == [[-105], [-105]]
    assert markers(rss, keep=[-105]) == [[]]
    assert markers(rss, np.where(np.arange(8) % 2, 100, rss)) == [[-105], [100]]


def test_strong_readings_that_reach_zero_are_readings():
    assert markers(np.random.default_rng(0).integers(-90, 1, (300, 8)) * 1.0) == [[]]


def test_weak_readings_under_one_strong_one_are_readings():
    rss = np.random.default_rng(0).integers(-130, -112, (50, 4)) * 1.0
    assert markers(rss, [[-60.0, -120]]) == [[], []]


def test_stray_values_are_kept_and_named():
    rss = scans(0)
    rss[:2, 0] = 29, 42
    survey, _ = read_surveys(saved("s.csv", rss))
    assert_array_equal(survey.rss, rss)
    assert "far too strong: 29, 42" in survey.notes[-1]


@pytest.mark.parametrize("fill", [0, -70])
def test_doubt_about_a_marker_stops_until_the_user_says(fill):
    rss = scans(0)
    rss[:, 0] = -np.arange(60) % 12 - 12  # strong readings, up to -1
    rss[rss == fill] = np.nan
    name = saved("s.csv", rss, fill)
    with pytest.raises(InputError, match=f"`missing` {fill} if it does, or `keep` {fill}"):
        read_surveys(name, rss="ap*")
    assert_array_equal(read_surveys(name, rss="ap*", missing=fill)[0].rss, rss)
    assert not np.isnan(read_surveys(name, rss="ap*", keep=fill)[0].rss).any()


@pytest.mark.parametrize(
    ("convert", "cause"),
    [
        (lambda rss: (2 * (rss + 100)).clip(0, 100), "in percent"),
        (np.abs, "minus signs"),
        (lambda rss: 10 ** (rss / 10), "linear power"),
    ],
)
@pytest.mark.parametrize("fill", [0, 100, np.nan])
def test_files_in_different_units_are_refused(convert, cause, fill):
    train, test = saved("train.csv", scans(0), fill), saved("test.csv", convert(scans(1)), fill)
    with pytest.raises(InputError, match=f"units differ.*test.csv.*{cause}"):
        read_surveys(train, test)
    with pytest.raises(InputError, match="units differ"):
        read_test(test, read_surveys(train)[0].layout)


def test_an_offset_of_thirty_decibels_is_noted():
    train, _ = read_surveys(saved("train.csv", scans(0)), saved("test.csv", scans(1) - 30))
    assert any("check their units" in note for note in train.notes)


@pytest.mark.parametrize(
    ("origin", "scale", "options"), [(UTM, 1, {}), ([52, 4], 1e-5, {"latlon": "x,y"})]
)
def test_a_row_with_no_fix_is_named_and_left_out(origin, scale, options):
    rss, xy = scans(0), origin + scale * np.random.default_rng(0).uniform(0, 90, (60, 2))
    xy[7] = 0
    name, other = saved("train.csv", rss, xy=xy), saved("test.csv", rss[7:8], xy=xy[7:8])
    train, test = read_surveys(name, other, **options)
    assert_array_equal(train.rss, np.delete(rss, 7, axis=0))
    assert any("train.csv, line 9: the position 0, 0" in note for note in train.notes)
    assert test.positions is None and read_test(other, train.layout).positions is None


def test_the_origin_of_a_local_survey_is_a_place():
    xy = np.random.default_rng(0).uniform(20, 50, (60, 2))
    xy[7] = 0
    assert len(read_surveys(saved("s.csv", scans(0), xy=xy))[0].rss) == 60


def test_scoring_on_training_rows_is_said():
    name = saved("train.csv", scans(0))
    train, test = read_surveys(name, name)
    for survey in (test, read_test(name, train.layout)):
        assert "60 of 60 test rows are the same as training rows" in survey.notes[-1]
    assert "same as" not in " ".join(read_surveys(name, saved("test.csv", scans(1)))[1].notes)

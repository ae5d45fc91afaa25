import copy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import chi2
from sklearn.utils.estimator_checks import parametrize_with_checks

import mimolearn as ml
from mimolearn.positioning import DistributedAntennas, Localizer, RadioMap, StandardGP, Tracker

LAYOUT = DistributedAntennas.random(8, side_m=100, rng=1)


def walks(seed, count, length=40, speed=1.0):
    """RSS, positions, uneven times and tracks of users who turn gently and bounce off the walls."""
    rng = np.random.default_rng(seed)
    steps = rng.uniform(0.5, 2.5, (count, length))
    heading = rng.uniform(0, 7, (count, 1)) + rng.normal(0, 0.2, steps.shape).cumsum(axis=1)
    moved = (speed * steps * np.exp(1j * heading)).cumsum(axis=1)
    xy = rng.uniform(0, 100, (count, 1, 2)) + np.dstack([moved.real, moved.imag])
    xy = np.abs((xy.reshape(-1, 2) + 100) % 200 - 100)
    time, track = 1.7e9 + steps.cumsum(axis=1).ravel(), np.repeat(np.arange(count), length)
    return LAYOUT.rss(xy, shadowing_var=25, rng=rng), xy, time, track


def with_floors(rss, floor, seed):
    """One more antenna, which names the floor rightly in about five scans of six."""
    noise = np.random.default_rng(seed).normal(0, 5, len(rss))
    return np.column_stack([rss, -70 + 10 * (floor == "up") + noise])


RSS, XY, TIME, TRACK = walks(1, 5)


@pytest.fixture(scope="module", params=["tracks", "no tracks"])
def tracker(request):
    rss, xy, time, track = walks(0, 30, 20, speed=1.3)
    along = {"time": time, "track": track} if request.param == "tracks" else {}
    model = Tracker(RadioMap()).fit(rss, xy, **along)
    assert (model.motion_ is None) == (not along)
    return model


def error(estimates, truth=XY):
    return np.linalg.norm(estimates - truth, axis=1).mean()


def test_times_in_the_place_of_return_cov_are_refused(tracker):
    with pytest.raises(ml.InputError, match="give time= and track= by name"):
        tracker.predict(RSS, TIME)


def test_unix_milliseconds_are_not_taken_for_seconds(tracker):
    with pytest.raises(ml.InputError, match="too large for seconds"):
        tracker.predict(RSS, time=1.7e12 + 1e3 * TIME, track=TRACK)


def test_the_past_helps_the_future_helps_more_and_the_ellipses_hold(tracker):
    worse = 0.9 * error(tracker.predict(RSS))
    for smooth in (False, True):
        xy, cov = tracker.predict(RSS, time=TIME, track=TRACK, smooth=smooth, return_cov=True)
        assert error(xy) < worse
        squares = np.einsum("ni,nij,nj->n", xy - XY, np.linalg.inv(cov), xy - XY)
        assert 0.78 < np.mean(squares < chi2.ppf(0.9, 2)) < 0.995
        worse = 0.9 * error(xy)


@pytest.mark.parametrize("smooth", [False, True])
def test_it_is_no_worse_than_single_scans_where_there_is_nothing_to_follow(tracker, smooth):
    shuffled = np.random.default_rng(0).permutation(len(RSS))
    fast = walks(2, 5, speed=15)
    for rss, xy, time, track in [
        (RSS, XY, shuffled, None),
        (RSS[shuffled], XY[shuffled], np.zeros(len(RSS)), None),
        (RSS, XY, np.arange(len(RSS)), None),  # five users' walks, taken for one
        fast,
    ]:
        found = tracker.predict(rss, time=time, track=track, smooth=smooth)
        assert error(found, xy) < 1.06 * error(tracker.localizer_.predict(rss), xy)


def test_row_order_other_tracks_and_the_future_play_no_part(tracker):
    rows = np.random.default_rng(0).permutation(len(RSS))
    whole = tracker.predict(RSS, time=TIME, track=TRACK)
    assert_allclose(tracker.predict(RSS[rows], time=TIME[rows], track=TRACK[rows]), whole[rows])
    assert_allclose(tracker.predict(RSS[40:80], time=TIME[40:80]), whole[40:80])
    causal = tracker.predict(RSS, time=TIME, track=TRACK, smooth=False)
    assert_allclose(tracker.predict(RSS[40:55], time=TIME[40:55], smooth=False), causal[40:55])


def test_live_updates_are_the_causal_track_and_survive_saving(tracker, tmp_path):
    rss, live = RSS[:24].copy(), copy.copy(tracker)
    rss[[0, 9]] = np.nan
    found = [live.update(rss[row], time=TIME[row], return_cov=True) for row in range(12)]
    ml.save(live, tmp_path / "model")
    live = ml.load(tmp_path / "model")
    found += [live.update(rss[row], time=TIME[row], return_cov=True) for row in range(12, 24)]
    expected = tracker.predict(rss, time=TIME[:24], smooth=False, return_cov=True)
    for values, wanted in zip(zip(*found, strict=True), expected, strict=True):
        assert_allclose(values, wanted, rtol=1e-6)
    assert np.isnan(expected[0][0]).all() and np.isfinite(expected[0][1:]).all()
    with pytest.raises(ml.InputError, match="before the last scan's; call reset"):
        live.update(rss[1], time=TIME[1])
    assert np.isfinite(live.reset().update(rss[1], time=TIME[1])).all()


def test_rows_that_hear_nothing_are_placed_from_their_track(tracker):
    rss = RSS.copy()
    rss[::5] = rss[TRACK == 4] = np.nan
    found = tracker.predict(rss, time=TIME, track=TRACK)
    assert_array_equal(np.isnan(found[:, 0]), TRACK == 4)
    assert error(found[:160:5], XY[:160:5]) < error(tracker.predict(RSS[:160:5]), XY[:160:5])
    assert tracker.predict(RSS[:0], time=TIME[:0], return_cov=True)[1].shape == (0, 2, 2)


def test_after_a_long_gap_a_scan_stands_alone(tracker):
    found = tracker.predict(RSS[:9], time=1e7 * np.arange(9))
    assert np.median(np.abs(found - tracker.predict(RSS[:9]))) < 0.01


def test_floors_along_a_track(rough_localizers):
    rss, xy, time, track = walks(0, 30, 20, speed=1.3)
    rss, xy, time = (np.concatenate([each, each]) for each in (rss, xy, time))
    floor, track = np.repeat(["down", "up"], 600), np.tile(track, 2)  # each walk on both floors
    time[600:] += 1000
    model = Tracker().fit(with_floors(rss, floor, 0), xy, floor, time=time, track=track)
    truth = np.where((np.arange(len(XY)) + 20) // 40 % 2, "up", "down")  # a change on each track
    asked = with_floors(RSS, truth, 1)
    wrong = np.mean(model.predict_floor(asked, time=TIME, track=TRACK) != truth)
    assert wrong < 0.6 * np.mean(model.predict_floor(asked) != truth)
    live = [model.update(asked[i], time=TIME[i], return_floor_proba=True)[1] for i in range(6)]
    assert_allclose(live, model.predict_floor_proba(asked[:6], time=TIME[:6], smooth=False))


@pytest.mark.parametrize("localizer", [Localizer(), RadioMap()])
def test_a_walk_through_one_of_two_alike_rooms(rough_localizers, localizer):
    def rss_at(x, rng):  # the corridor's two ends, past 30 m from its middle, look alike
        side = x * np.maximum(1 - np.abs(x) / 30, 0)
        return np.column_stack([-40 - abs(x), -100 + abs(x), side - 70]) + rng.normal(
            0, 1, (len(x), 3)
        )

    rng, surveyed, walk = (
        np.random.default_rng(0),
        np.linspace(-60, 60, 241),
        np.arange(55.0, 5, -1),
    )
    model, rss = Tracker(localizer).fit(rss_at(surveyed, rng), surveyed), rss_at(walk, rng)
    alone, followed = (np.abs(model.predict(rss, time=t) - walk)[:20] for t in (None, range(50)))
    assert np.median(followed) < np.median(alone) / 3 and np.median(alone) > 30


@pytest.mark.parametrize("columns", [0, [0, 2], [0, 1, 2], [0, 1, 3, 4]])
def test_any_coordinates_tables_and_single_precision(rough_localizers, columns):
    y = np.column_stack([XY, np.full(200, 1.5), XY**2 / 100]).astype(np.float32)[:, columns]
    table, seen = pd.DataFrame(RSS, columns=list("abcdefgh"), dtype=np.float32), []
    model = Tracker().fit(table[:80], y[:80], time=TIME[:80], progress=seen.append)
    assert seen == sorted(seen) and seen[-1] == 1
    xy, cov = model.predict(table, track=TRACK, return_cov=True)
    assert (xy.shape, xy.dtype) == (y.shape, np.float32)
    assert (np.linalg.eigvalsh(cov.astype(float)) > 0).all()
    assert model.update(table.iloc[0], time=0).shape == y.shape[1:]


@pytest.mark.parametrize("rows", [[0], [0, 0, 0], [0, 1]])
def test_tiny_surveys(rough_localizers, rows):
    model = Tracker().fit(RSS[rows], XY[rows], time=TIME[rows], track=TRACK[rows])
    assert error(model.predict(RSS[:9], time=TIME[:9]), XY[0]) < 5


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda model: model.predict(RSS, time=TIME[:3]), "200 rows but time has shape"),
        (lambda model: model.predict(RSS, track=TRACK[:3]), "200 rows but track has shape"),
        (lambda model: model.predict(RSS[:1], time=["noon"]), "time must hold seconds"),
        (lambda model: model.predict_floor(RSS, time=TIME), "fitted with floor"),
        (lambda model: model.update(RSS, time=0), "scan must be 1-D"),
        (lambda model: model.update(RSS[0], time=[0, 1]), "time must be one value"),
        (lambda _: Tracker().update(RSS[0], time=0), "not fitted"),
        (lambda _: Tracker("radiomap").fit(RSS, XY), "localizer must be"),
        (lambda _: Tracker(Tracker()).fit(RSS, XY), "localizer must be"),
        (lambda _: Tracker(StandardGP()).fit(RSS, XY, TRACK), "StandardGP names no floors"),
    ],
)
def test_bad_input_is_named(tracker, call, cause):
    with pytest.raises(ml.InputError, match=cause):
        call(tracker)


@parametrize_with_checks([Tracker(RadioMap())])
def test_scikit_learn_conventions(rough_localizers, estimator, check):
    check(estimator)

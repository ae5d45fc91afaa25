import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

from mimolearn.positioning.ensemble.holdout import ASKED, CASES, DEAFER, GROUPS, plan
from mimolearn.positioning.ensemble.scans import Scans
from mimolearn.positioning.ensemble.walks import find_walks


def survey(rng, places, repeats=1, antennas=9):
    rss = rng.uniform(-100, -40, (places * repeats, antennas))
    rss[:, 1:][rng.random((len(rss), antennas - 1)) < 0.3] = np.nan
    xy = np.tile(rng.uniform(0, 50, (places, 2)), (repeats, 1))
    return Scans(rss, xy, np.zeros(len(rss), np.intp), 1, -101.0)


@given(st.integers(0, 1000), st.integers(2, 60), st.integers(1, 3))
def test_no_fold_keeps_a_scan_from_a_place_that_it_asks_about(seed, places, repeats):
    rng = np.random.default_rng(seed)
    scans = survey(rng, places, repeats)
    for split in plan(scans, None, rng)[0]:
        fold = split.fold(scans, np.zeros(len(scans.rss), bool), rng)
        assert cdist(scans.offsets[fold.rows], fold.kept.offsets).min() > 0
        assert np.isfinite(fold.rss).any(axis=1).all()
        clean = np.char.endswith(np.array(CASES)[fold.cases], "as surveyed")
        assert_allclose(fold.rss[clean], scans.rss[fold.rows[clean]])


@given(st.integers(0, 1000), st.integers(2, 50))
def test_each_group_is_held_out_whole_and_once(seed, count):
    rng = np.random.default_rng(seed)
    scans, groups, asked = survey(rng, 60), rng.permutation(60) % count, []
    for split in plan(scans, groups, rng)[0]:
        fold = split.fold(scans, np.ones(60, bool), rng)
        asked += list(fold.rows[fold.cases == ASKED])
        assert split.hold_out != GROUPS or not np.isin(groups[fold.rows], groups[split.kept]).any()
    assert sorted(asked) == list(range(60))


def test_a_less_sensitive_device_reports_about_the_stronger_half():
    rng = np.random.default_rng(0)
    scans = survey(rng, 200, antennas=40)
    kept = np.isfinite(scans.disturbed(np.arange(200), DEAFER, rng))
    assert 0.45 < kept.sum() / np.isfinite(scans.rss).sum() < 0.55
    assert scans.rss[kept].mean() > np.nanmean(scans.rss[~kept]) + 20


def test_walks_are_found_in_any_row_order_only_where_readings_repeat():
    rng = np.random.default_rng(0)
    walk, along = np.divmod(np.arange(120), 20)
    xy = np.column_stack([along, walk]).astype(float)  # side by side, as close as their own scans
    rss = np.round(-70 + xy @ rng.normal(0, 0.3, (2, 80)) + rng.normal(0, 2, (120, 80)))
    order = rng.permutation(120)

    def found():
        return find_walks(Scans(rss[order], xy[order], np.zeros(120, np.intp), 1, -101.0))

    assert found() is None
    for row in np.flatnonzero(along):
        rss[row] = np.where(rng.random(80) < 0.6, rss[row - 1], rss[row])
    assert adjusted_rand_score(found(), walk[order]) == 1

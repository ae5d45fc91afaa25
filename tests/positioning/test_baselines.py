import numpy as np
from numpy.testing import assert_allclose
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.neighbors import KNeighborsRegressor

from mimolearn.positioning import baselines as module


def test_the_baselines_are_scikit_learns(monkeypatch):
    monkeypatch.setattr(module, "BATCH_PAIRS", 100)
    rng = np.random.default_rng(0)
    rss, xy = rng.uniform(-90, -40, (50, 7)), rng.uniform(0, 30, (40, 2))
    rss[rng.random(rss.shape) < 0.2] = np.nan
    rss[-1] = rss[0]  # an exact match
    found = module.baselines(rss[:40], xy, rss[40:], seed=3)
    strengths = np.nan_to_num(rss - np.nanmin(rss) + 1)
    for name, model, inputs in [
        ("5 neighbours", KNeighborsRegressor(weights="distance"), strengths),
        ("Sørensen", KNeighborsRegressor(weights="distance", metric="braycurtis"), strengths**np.e),
        ("trees", ExtraTreesRegressor(100, max_features=0.3, random_state=3), strengths),
    ]:
        expected = model.fit(inputs[:40], xy - xy.mean(0)).predict(inputs[40:]) + xy.mean(0)
        assert_allclose(found[name], expected)

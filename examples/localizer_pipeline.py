"""A localizer in a scikit-learn pipeline, with a grid search that holds out places."""

import numpy as np
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

from mimolearn.positioning import DistributedAntennas, RadioMap, RecGP

rng = np.random.default_rng(0)
layout = DistributedAntennas.random(12, side_m=200, rng=rng)
place = np.arange(80).repeat(2)  # two scans at each
positions = rng.uniform(0, 200, (80, 2))[place]
rss = layout.rss(positions, shadowing_var=3, rng=rng)


def weak_as_unheard(rss):
    return np.where(rss < -105, np.nan, rss)


pipeline = Pipeline([("clean", FunctionTransformer(weak_as_unheard)), ("locate", RadioMap())])
grid = [
    {"locate": [RadioMap()], "locate__shadowing_var": [None, 3]},
    {"locate": [RecGP(n_restarts=0)], "locate__n_components": [3, 8]},
]
search = GridSearchCV(pipeline, grid, cv=GroupKFold(3)).fit(rss, positions, groups=place)
print(search.best_params_, f"R² = {search.best_score_:.3f}")

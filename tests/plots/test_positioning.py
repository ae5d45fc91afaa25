import io

import numpy as np
from numpy.testing import assert_allclose

from mimolearn.plots.positioning import plot_locations

TRAINING = [[0, 0], [10, 0], [0, 10]]
ESTIMATED = [[3, 4], [np.nan, np.nan], [1, 2]]


def test_the_cdf_steps_at_the_errors_of_located_rows():
    figure = plot_locations(TRAINING, ESTIMATED, [[0, 0], [5, 5], [1, 1]])
    assert_allclose(figure.axes[1].lines[0].get_xydata()[-2:], [[1, 0.5], [5, 1]])
    assert len(figure.axes[0].collections[0].get_segments()) == 2


def test_without_truth_there_is_only_a_map_and_names_stay_text():
    figure = plot_locations(TRAINING, ESTIMATED, names=(r"$\nonsense$", "north"))
    figure.savefig(io.BytesIO(), format="png", dpi=30)
    (axes,) = figure.axes
    assert axes.get_ylabel() == "north (m)"

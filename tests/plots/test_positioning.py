import io

import numpy as np
from numpy.testing import assert_allclose

from mimolearn.io.surveys import read_surveys
from mimolearn.io.surveys.locations import Locations
from mimolearn.plots.positioning import plot_locations, plot_survey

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


def test_each_floor_has_a_map_and_tracks_break_where_they_leave_it(tmp_path):
    floors = ["10", "10", r"$\bad$", r"$\bad$", "10", "10", "2", "2"]
    rows = [f"{t},{t % 3},-{40 + t},-{70 - t},{f},{t},{t // 7}" for t, f in enumerate(floors)]
    (tmp_path / "s.csv").write_text("\n".join(["x,y,ap1,ap2,floor,time,walk", *rows]))
    survey, _ = read_surveys(tmp_path / "s.csv", floor="floor", track="walk")
    levels = np.array(["2", *floors[1:]])
    found = Locations("mine", survey, survey.positions + 0.5, levels=levels, followed=True)
    figure = plot_survey(None, found)
    figure.savefig(io.BytesIO(), format="png", dpi=20)
    assert [axes.get_title() for axes in figure.axes] == [
        "floor 2", "floor 10", r"floor \$\bad\$", ""
    ]  # fmt: skip
    true_tracks = [
        [run[:, 0].tolist() for run in a.collections[1].get_segments()] for a in figure.axes[:2]
    ]
    assert true_tracks == [[[6], [7]], [[0, 1], [4, 5]]]
    assert figure.axes[1].lines[-1].get_xydata().tolist() == [[0.5, 0.5]]  # on the wrong floor

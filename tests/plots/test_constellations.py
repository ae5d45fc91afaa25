import numpy as np

import mimolearn as ml
from mimolearn.plots.constellations import plot_constellations


def test_each_panel_shows_its_own_user(noise, tmp_path):
    estimates, points = noise(0, 30, 5), np.outer(np.arange(1, 6), ml.qam(4).points)
    figure = plot_constellations(estimates, points, np.arange(5) / 10, "$a^$.npy")
    figure.savefig(tmp_path / "a.png", dpi=30)
    assert len(figure.axes) == 5
    samples, marks = figure.axes[3].lines
    np.testing.assert_array_equal(samples.get_xdata(), estimates[:, 3].real)
    np.testing.assert_array_equal(marks.get_ydata(), points[3].imag)
    assert figure.axes[3].get_title() == "User 3: EVM 30.0%"

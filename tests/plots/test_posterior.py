import io

import numpy as np
import pytest

from mimolearn.plots.posterior import plot_posterior
from mimolearn.positioning import DistributedAntennas, RadioMap

LAYOUT = DistributedAntennas.random(8, side_m=200, rng=0)
PLACES = np.random.default_rng(1).uniform(0, 200, (40, 2))


@pytest.mark.parametrize("floor", [None, ["$x^$"] * 40])
def test_the_heat_map_is_a_density_that_peaks_at_the_user(floor):
    model = RadioMap(4).fit(LAYOUT.rss(PLACES), PLACES, floor=floor)
    figure = plot_posterior(model, LAYOUT.rss([[60, 120]])[0], true=[60, 120])
    figure.savefig(io.BytesIO(), dpi=30)
    tiles = figure.axes[0].collections[0]
    peak = tiles.get_paths()[tiles.get_array().argmax()].vertices[:4]
    assert np.hypot(*(peak.mean(axis=0) - [60, 120])) < 4
    assert tiles.get_array().sum() * np.ptp(peak, axis=0).prod() == pytest.approx(1, abs=0.01)


def test_one_coordinate_is_refused():
    model = RadioMap().fit(LAYOUT.rss(PLACES), PLACES[:, 0])
    with pytest.raises(ValueError, match="two coordinates"):
        plot_posterior(model, LAYOUT.rss(PLACES)[0])

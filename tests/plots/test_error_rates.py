import io

import numpy as np

import mimolearn as ml
from mimolearn.plots.error_rates import plot_ser


def test_zero_errors_are_bounds_and_names_stay_text():
    qam = ml.qam(4)
    uplink = ml.Uplink(constellation=qam, channel=ml.RayleighChannel(8, 1))
    result = ml.simulate(
        uplink, {r"_$\oops$": ml.MMSE(qam)}, [30, -5], data_length=500, trials=2, rng=0
    )
    figure = plot_ser(result)
    figure.savefig(io.BytesIO())
    curve, bounds = figure.axes[0].lines
    np.testing.assert_array_equal(curve.get_xydata(), [[-5, result.rows[1].ser], [30, np.nan]])
    np.testing.assert_array_equal(bounds.get_xydata(), [[30, result.rows[0].ser_high]])
    assert "oops" in figure.legends[0].get_texts()[0].get_text()

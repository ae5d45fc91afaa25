import io

import numpy as np
import pytest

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


@pytest.fixture(scope="module")
def three():
    qam = ml.qam(4)
    uplink = ml.Uplink(constellation=qam, channel=ml.RayleighChannel(8, 1))
    receivers = {
        "mmse": ml.MMSE(qam),
        "zero_forcing, mine": ml.ZeroForcing(qam),
        "ELM": ml.NaturalELM(qam),
    }
    return ml.simulate(uplink, receivers, [-5, 30], data_length=500, trials=2, rng=0)


def test_equal_bounds_lie_apart_and_types_are_written_out(three):
    figure = plot_ser(three)
    figure.savefig(io.BytesIO())
    bounds = [line for line in figure.axes[0].lines if line.get_marker() == "v"]
    places = [line.get_transform().transform(line.get_xydata())[0, 0] for line in bounds]
    assert np.diff(places).min() > bounds[0].get_markersize() * figure.dpi / 72
    labels = [text.get_text() for text in figure.legends[0].get_texts()]
    assert labels[:3] == ["MMSE", "Zero forcing, mine", "ELM"]


@pytest.mark.parametrize(("metric", "curves"), [("ber", 3), ("rate", 3), ("nmse", 2)])
def test_other_metrics(three, metric, curves):
    lines = [
        line for line in plot_ser(three, metric=metric).axes[0].lines if line.get_marker() != "v"
    ]
    assert len(lines) == curves
    assert lines[0].get_ydata()[0] == getattr(three.rows[0], metric)
    with pytest.raises(ml.InputError, match="metric must be one of"):
        plot_ser(three, metric="evm")


def test_an_infinite_snr_is_drawn_and_a_missing_metric_is_named():
    qam = ml.qam(4)
    uplink = ml.Uplink(constellation=qam, channel=ml.RayleighChannel(8, 1))
    receivers = {"ELM": ml.NaturalELM(qam)}
    result = ml.simulate(uplink, receivers, [np.inf, -5], data_length=500, trials=2, rng=0)
    axes = plot_ser(result).axes[0]
    assert [label.get_text() for label in axes.get_xticklabels()] == ["-5", "inf"]
    assert axes.lines[1].get_xdata() == axes.get_xticks()[1]
    with pytest.raises(ml.InputError, match="has any nmse"):
        plot_ser(result, metric="nmse")

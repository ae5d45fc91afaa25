import io

import pandas as pd
import pytest

from mimolearn.cli import main
from mimolearn.papers import elm_regimes, elm_scenario, figure_module


@pytest.fixture(autouse=True)
def a_smaller_array(monkeypatch):
    """The figures' findings hold with fewer antennas, whose readouts cost far less to train."""
    monkeypatch.setattr(elm_scenario, "ANTENNAS", 96)


def quick_table(name):
    module = figure_module(name)
    table = module.compute(quick=True)
    module.plot(table).savefig(io.BytesIO(), dpi=40)
    assert ((table["ser_low"] <= table["ser"]) & (table["ser"] <= table["ser_high"])).all()
    return table


@pytest.mark.slow
def test_a_true_channel_is_no_use_behind_the_amplifier():
    ser = (
        quick_table("elm-3").query("backoff_db == 6 and snr_db == 10").set_index("receiver")["ser"]
    )
    assert ser["ZF, true channel"] > 0.5 > 1e-3 > ser["ZF, estimated channel"]


@pytest.mark.slow
def test_distance_bins_add_up_and_errors_grow_with_distance():
    table = quick_table("elm-5").query("backoff_db == 9 and snr_db == 10")
    for _, rows in table.groupby("receiver"):
        whole, bins = rows.iloc[0], rows.iloc[1:]
        assert (bins["errors"].sum(), bins["symbols"].sum()) == (whole["errors"], whole["symbols"])
        assert bins["ser"].iloc[0] < bins["ser"].iloc[-1]


@pytest.mark.slow
def test_clipping_helps_one_user_but_not_ten(monkeypatch):
    monkeypatch.setattr(elm_regimes, "SEARCH", elm_regimes.SEARCH[-4:])  # one converter range
    table = quick_table("elm-regimes").query("study == 'map'")
    clipped = table.query("adc_bits == 6 and load == 0.3 and bias_rms == 1").set_index("users")
    ideal = table[table["adc_bits"].isna()].set_index("users")
    assert clipped["ser"][1] < ideal["ser"][1] / 100
    assert clipped["ser"][10] == pytest.approx(ideal["ser"][10], rel=0.2)


def test_the_command_repeats_whatever_the_workers(tmp_path):
    for jobs in "12":
        assert (
            main(["reproduce", "ELM-4", "--quick", "--jobs", jobs, "--out", str(tmp_path / jobs)])
            == 0
        )
    assert (tmp_path / "1/elm-4.csv").read_bytes() == (tmp_path / "2/elm-4.csv").read_bytes()
    assert (tmp_path / "1/elm-4.png").exists()
    assert pd.read_csv(tmp_path / "1/elm-4.csv")["receiver"].nunique() == 4


def test_an_unknown_figure_lists_the_choices(capsys):
    assert main(["reproduce", "elm-6"]) == 2
    assert "'elm-5'" in capsys.readouterr().err

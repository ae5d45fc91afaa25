"""Every catalogued part can be run from TOML, and a new one needs only its line."""

import runpy
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import pytest

import mimolearn as ml
from mimolearn import catalogue
from mimolearn.scenarios import load_scenario, run_scenario
from mimolearn.scenarios.keys import part_fields, parts_for

# A value for each key that has no default. A new part with another such key adds it here.
REQUIRED = {"coefficients": "[1, 0, -0.05]", "file": '"channels.npy"'}
USUAL = {
    "amplifier": 'type = "ideal"',
    "channel": 'type = "rayleigh"',
    "receivers": 'type = "mmse"',
}
MANUAL = runpy.run_path(str(Path(__file__).parents[2] / "docs/tools/parts_table.py"))


@pytest.fixture
def run(tmp_path, noise):
    def run(**tables):
        text = "sweep = { snr_db = 25, antennas = 16, users = 2 }\nstopping.trials = 2\n"
        text += "frames = { pilot_length = 300, data_length = 100 }\n"
        text += "".join(f"{name} = {{ {keys} }}\n" for name, keys in (USUAL | tables).items())
        np.save(tmp_path / "channels.npy", noise(0, 9, 16))
        (tmp_path / "s.toml").write_text(text)
        return run_scenario(load_scenario(tmp_path / "s.toml")).results[0].rows[0]

    return run


@pytest.mark.parametrize(
    ("table", "part"),
    [pytest.param(table, part, id=part.name) for table in USUAL for part in parts_for(table)],
)
def test_a_catalogued_part_runs_from_toml(run, table, part):
    fields = part_fields(table, part)
    keys = [f"{key} = {REQUIRED[key]}" for key in fields if fields[key][1] is ...]
    keys += ["backoff_db = 12"] if "backoff_db" in fields else []
    most = 0.4 if part.name == "mrc" else 0.02  # it leaves the other user's signal in
    assert run(**{table: ", ".join([f'type = "{part.name}"', *keys])}).ser < most


def test_the_manual_lists_every_part():
    page = MANUAL["PAGE"].read_text(encoding="utf-8")
    assert page == MANUAL["rewritten"](page), "run python docs/tools/parts_table.py"


@dataclass(frozen=True)
class Conjugating:
    which: Literal["all", "none"] = "none"

    def __call__(self, x):
        return x.conj() if self.which == "all" else x


@dataclass(frozen=True)
class Weak(ml.RayleighChannel):
    gain: float = 1.0

    def draw(self, rng):
        return ml.channels.FixedDraw(self.gain * super().draw(rng).matrix())


class Told(ml.ZeroForcing):
    def __init__(self, constellation, channel=None, adc=None, *, scale: float | None = None):
        assert adc is None
        super().__init__(constellation, None if channel is None else channel * (scale or 1))


def test_a_new_part_takes_one_catalogue_line(run, monkeypatch):
    for name, cls in (("AMPLIFIERS", Conjugating), ("CHANNELS", Weak), ("RECEIVERS", Told)):
        monkeypatch.setattr(ml.hardware, cls.__name__, cls, raising=False)
        line = catalogue.Part(cls.__name__.lower(), f"hardware.{cls.__name__}")
        monkeypatch.setattr(catalogue, name, (*getattr(catalogue, name), line))
    row = run(
        amplifier='type = "conjugating", which = "All"',
        channel='type = "weak", gain = 0.05',
        receivers='type = "told", informed = true, scale = 1.1, name = "rx"',
    )
    uplink = ml.Uplink(constellation=ml.qam(16), amplifier=np.conj, channel=Weak(16, 2, 0.05))
    entry = ml.Entry(lambda truth: ml.ZeroForcing(ml.qam(16), 1.1 * truth.channel), pilot_length=0)
    sizes = {"pilot_length": 300, "data_length": 100, "trials": 2, "rng": 1}
    assert [row] == ml.simulate(uplink, {"rx": entry}, 25, **sizes).rows
    with pytest.raises(ml.InputError, match=r"belongs in \[\[receivers\]\] with type told"):
        run(channel="scale = 2")
    assert "`told`" in MANUAL["rewritten"](MANUAL["PAGE"].read_text(encoding="utf-8"))

"""Damaged and edited files must be refused in one line, or else give something that works.

MIMOLEARN_FUZZ_SEED picks other files, and MIMOLEARN_FUZZ_ROUNDS says how many each test tries.
"""

import io
import json
import os
import random
import zipfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

import mimolearn as ml
from mimolearn.io.recordings.grids import read_cycle
from mimolearn.io.surveys import read_surveys
from mimolearn.scenarios import load_scenario

from . import mutations

pytestmark = [pytest.mark.slow, pytest.mark.fuzz]

SEED = os.environ.get("MIMOLEARN_FUZZ_SEED", "0")
ROUNDS = int(os.environ.get("MIMOLEARN_FUZZ_ROUNDS", "150"))
ROOT = Path(__file__).parents[2]


@pytest.fixture
def rounds(request, tmp_path, monkeypatch):
    """A generator for each round. The file of a round that fails stays in pytest's folder."""
    monkeypatch.chdir(tmp_path)
    return (random.Random(f"{SEED} {request.node.name} {n}") for n in range(ROUNDS))


@contextmanager
def works_or_is_refused():
    try:
        yield
    except ml.InputError as error:
        assert 10 < len(str(error)) < 1000 and "\n" not in str(error)


def spoil_text(rng, path, text):
    for _ in range(rng.randint(1, 3)):
        text = mutations.of_text(rng, text)
    content = text.encode()
    Path(path).write_bytes(mutations.of_bytes(rng, content) if rng.random() < 0.2 else content)


def spoil_arrays(rng, path, arrays):
    name = rng.choice(sorted(arrays))
    arrays = arrays | {name: mutations.of_array(rng, arrays[name])}
    if path.endswith(".mat"):
        savemat(path, arrays)
    else:
        np.savez(path, **arrays)
    if rng.random() < 0.2:
        Path(path).write_bytes(mutations.of_bytes(rng, Path(path).read_bytes()))


def survey_table():
    x, y = np.divmod(np.arange(12.0), 4)
    rss = {"ap1": -40 - 3 * x, "ap2": -45.5 - 2 * y, "ap3": np.where(y > 1, 100, -70 - x)}
    return pd.DataFrame({"x": x, "y": y, "floor": x // 2, "time": np.arange(12), **rss})


def read_survey(path, clean, rng, **options):
    with works_or_is_refused():
        for survey in read_surveys(*rng.sample([path, clean], 2), **options):
            assert survey.rss.shape[1] == len(survey.antennas)
            assert not (np.abs(survey.rss) > 300).any()
            assert survey.positions is None or len(survey.positions) == len(survey.rss)


def text_layouts():
    table = survey_table()
    dated = table.assign(time=pd.to_datetime(table["time"] + 17 * 10**8, unit="s"))
    long = table.melt(["x", "y", "floor", "time"], var_name="ap", value_name="rssi")
    pairs = [f"{row.x},{row.y},a:{row.ap1},b:{row.ap2}" for row in table.itertuples()]
    degrees = table.assign(x=40 + table["x"] / 1e4, y=-111 + table["y"] / 1e4)
    return {
        "plain": (table.to_csv(index=False), {"floor": "floor", "time": "time"}),
        "semicolons": (dated.to_csv(index=False, sep=";", decimal=","), {"time": "time"}),
        "no header": (table.to_csv(index=False, header=False), {"position": "1,2", "rss": "5-7"}),
        "long": (long.to_csv(index=False), {"long": "ap,rssi", "window": 1, "track": "floor"}),
        "pairs": ("\n".join(["x,y,scan", *pairs]), {}),
        "degrees": (degrees.to_csv(index=False), {"latlon": "x,y", "building": "floor"}),
    }


@pytest.mark.parametrize("layout", text_layouts())
def test_text_tables(rounds, layout):
    text, options = text_layouts()[layout]
    Path("clean.csv").write_text(text)
    assert len(read_surveys("clean.csv", **options)[0].rss) == 12
    for rng in rounds:
        spoil_text(rng, "spoilt.csv", text)
        read_survey("spoilt.csv", "clean.csv", rng, **options)


@pytest.mark.parametrize("suffix", [".xlsx", ".parquet", ".csv.gz"])
def test_packed_tables(rounds, suffix):
    write = {".xlsx": "to_excel", ".parquet": "to_parquet", ".csv.gz": "to_csv"}[suffix]
    clean, spoilt = Path("clean" + suffix), Path("spoilt" + suffix)
    getattr(survey_table(), write)(clean, index=False)
    assert len(read_surveys(clean)[0].rss) == 12
    for rng in rounds:
        if rng.random() < 0.5:
            spoilt.write_bytes(mutations.of_bytes(rng, clean.read_bytes()))
        else:
            table = survey_table()
            name = rng.choice(list(table))
            table[name] = np.resize(mutations.of_array(rng, table[name]).real, len(table))
            getattr(table, write)(spoilt, index=False)
        read_survey(spoilt, clean, rng, floor="floor", time="time")


def test_matlab_tables(rounds):
    table = survey_table()
    arrays = {name: table[name].to_numpy() for name in ("x", "y", "floor")}
    arrays["rss"] = table[["ap1", "ap2", "ap3"]].to_numpy()
    savemat("clean.mat", arrays)
    assert len(read_surveys("clean.mat")[0].rss) == 12
    for rng in rounds:
        spoil_arrays(rng, "spoilt.mat", arrays)
        read_survey("spoilt.mat", "clean.mat", rng, floor="floor")


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.toml")), ids=lambda path: path.stem)
def test_scenarios(rounds, path):
    lines = path.read_text("utf-8").splitlines()
    text = "\n".join(line.partition("#")[0] for line in lines)
    for rng in rounds:
        spoil_text(rng, "spoilt.toml", text)
        with works_or_is_refused():
            record = load_scenario("spoilt.toml").record
            assert json.loads(json.dumps(record, allow_nan=False)) == record


@pytest.mark.parametrize("suffix", [".npz", ".mat"])
@pytest.mark.parametrize("slots", [1, 2])
def test_grids(rounds, suffix, slots):
    qam = ml.qam(4)
    cycle = [ml.ofdm.nr_grid(prbs=1, users=2, constellation=qam, slot=n) for n in range(slots)]
    arrays = {"spacing_hz": 30e3, "transform_precoding": False}
    for name in ("pilots", "data", "prefix"):
        arrays[name] = np.squeeze([getattr(grid, name) for grid in cycle])
    for rng in rounds:
        spoil_arrays(rng, "spoilt" + suffix, arrays)
        with works_or_is_refused():
            for grid in read_cycle("spoilt" + suffix, qam):
                samples = grid.modulate(np.zeros((grid.data_length, grid.users), int))
                assert samples.shape == (grid.length, grid.users) and np.isfinite(samples).all()


def spoil_model(rng, source, path):
    with zipfile.ZipFile(source) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    name = rng.choice([*entries, *["model.json"] * len(entries)])
    if rng.random() < 0.1:
        entries[name] = mutations.of_bytes(rng, entries[name])
    elif name == "model.json":
        index = json.loads(entries[name])
        name = mutations.of_json(rng, index)
        entries["model.json"] = json.dumps(index)
    else:
        array = mutations.of_array(rng, np.load(io.BytesIO(entries[name])))
        np.save(content := io.BytesIO(), array)
        entries[name] = content.getvalue()
    with zipfile.ZipFile(path, "w") as archive:
        for entry, content in entries.items():
            archive.writestr(entry, content)
    if rng.random() < 0.1:
        Path(path).write_bytes(mutations.of_bytes(rng, Path(path).read_bytes()))
    return name


def use(model, inputs):
    if "frame" in inputs:
        return model.receive(inputs["frame"]).llr
    if "received" in inputs:
        return model.llr(inputs["received"])
    if hasattr(model, "predict_floor"):
        model.predict_floor(inputs["rss"])
    return model.predict(inputs["rss"], return_cov=True)[0]


@pytest.mark.parametrize(
    "path",
    sorted(ROOT.glob("tests/io/saved/*/*.model")),
    ids=lambda path: f"{path.parent.name}-{path.stem}",
)
def test_models(rounds, path):
    inputs = dict(np.load(path.with_suffix(".npz")))
    assert use(ml.load(path), inputs).size
    for rng in rounds:
        edited = spoil_model(rng, path, "spoilt.model")
        # No check can tell every edited weight from a fitted one, and such a model may overflow.
        with works_or_is_refused(), np.errstate(all="ignore"):
            assert use(ml.load("spoilt.model"), inputs).size, edited

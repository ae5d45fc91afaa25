"""Saved models. `python tests/io/test_models.py` writes fixtures for a new format version."""

import functools
import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone

import mimolearn as ml
from mimolearn.io.models import FORMAT_VERSION, load_with_metadata
from mimolearn.positioning import DistributedAntennas, Localizer, RadioMap, RecGP, StandardGP

QAM = ml.qam(16)
FIXTURES = Path(__file__).parent / "saved"
RECEIVERS = {
    "ZeroForcing": lambda truth: ml.ZeroForcing(QAM, truth.channel),
    "MMSE": lambda truth: ml.MMSE(QAM, unbiased=False),
    "TrainedZF": lambda truth: ml.TrainedZF(QAM, split=False),
    "NaturalELM": lambda truth: ml.NaturalELM(QAM),
    "SigmoidELM": lambda truth: ml.SigmoidELM(QAM, 9, rng=np.random.default_rng(0)),
    "OnlineELM": lambda truth: ml.OnlineELM(QAM),
    "OnlineELM-paper": lambda truth: ml.OnlineELM(QAM, ridge=np.float32(2)),
    "HardwareAwareReceiver": lambda truth: ml.HardwareAwareReceiver(QAM, detector="lmmse"),
    "HardwareAwareReceiver-cells": lambda truth: ml.HardwareAwareReceiver(QAM, truth.adc),
    "TrackingReceiver": lambda truth: ml.TrackingReceiver(QAM),
    "TrackingReceiver-cells": lambda truth: ml.TrackingReceiver(QAM, truth.adc),
    "InformedLMMSE": lambda truth: ml.InformedLMMSE(QAM, truth),
    "InformedEP": lambda truth: ml.InformedEP(QAM, truth),
}
LOCALIZERS = {cls.__name__: cls for cls in (StandardGP, RecGP, RadioMap, Localizer)}


def fitted_receiver(name):
    """A receiver in mid-stream, with one dead antenna, and what it gets next."""
    channel = ml.RayChannel(7, 2, speed_kmh=30)
    uplink = ml.Uplink(
        constellation=QAM, amplifier=ml.Saleh(6), channel=channel, front_end=ml.FrontEnd(3)
    )
    frame = uplink.start(20, rng=0).transmit(550)
    received = frame.received * (np.arange(7) != 3)
    receiver = RECEIVERS[name](frame.truth).fit(received[:50], frame.symbols[:50])
    if hasattr(receiver, "track"):
        receiver.track(received[50:150])
    elif hasattr(receiver, "partial_fit"):
        receiver.partial_fit(received[50:51], frame.symbols[50:51])
    return receiver, {"received": received[150:], "symbols": frame.symbols[150:]}


@functools.cache
def fitted_localizer(name):
    rng = np.random.default_rng(0)
    layout, places = DistributedAntennas.random(4, side_m=60, rng=rng), rng.uniform(0, 60, (26, 2))
    rss = np.column_stack([layout.rss(places, shadowing_var=4, rng=rng), np.full(26, np.nan)])
    rss[rng.random(rss.shape) < 0.1] = np.nan
    floors = (
        {"floor": np.where(places[6:, 0] > 30, "up", "down")}
        if name in ("RadioMap", "Localizer")
        else {}
    )
    return LOCALIZERS[name]().fit(rss[6:], places[6:] + 5e6, **floors), {"rss": rss[:6]}


def fitted(name):
    return fitted_receiver(name) if name in RECEIVERS else fitted_localizer(name)


def behaviour(model, inputs):
    """All that a model gives, carrying on where it can."""
    if "rss" in inputs:
        found = list(model.predict(inputs["rss"], return_cov=True))
        return found + (
            [model.predict_floor(inputs["rss"]) == "up"] if hasattr(model, "floors_") else []
        )
    received, symbols = inputs["received"], inputs["symbols"]
    found = [model.equalize(received[:3]), model.llr(received[:20])]
    if hasattr(model, "track"):
        found.append(model.track(received[:300]))
    if hasattr(model, "partial_fit"):
        model.partial_fit(received[300:380], symbols[300:380])
    if hasattr(model, "refine"):
        model.refine(received)
    return [*found, model.equalize(received[380:])]


@pytest.mark.parametrize("name", [*RECEIVERS, *LOCALIZERS])
def test_a_loaded_model_carries_on_exactly(name, tmp_path):
    model, inputs = fitted(name)
    ml.save(model, tmp_path / "model", metadata={"note": ["mine"]})
    loaded, metadata = load_with_metadata(tmp_path / "model")
    assert (type(loaded), metadata) == (type(model), {"note": ["mine"]})
    assert set(vars(loaded)) >= set(vars(model))
    for found, expected in zip(behaviour(loaded, inputs), behaviour(model, inputs), strict=True):
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize(
    "path", sorted(FIXTURES.glob("*/*.model")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_files_of_every_released_format_keep_opening(path):
    with np.load(path.with_suffix(".npz")) as stored:
        found = behaviour(ml.load(path), stored)
        for number, values in enumerate(found):
            # EP on converter cells runs in single precision, which each processor rounds its way.
            rtol = 1e-3 if "received" in stored else 1e-9
            np.testing.assert_allclose(values, stored[f"arr_{number}"], rtol=rtol, atol=0.02)


def test_each_kind_has_a_fixture():
    assert {path.stem for path in FIXTURES.glob(f"v{FORMAT_VERSION}/*.model")} == {
        *RECEIVERS,
        *LOCALIZERS,
    }


def test_column_names_and_settings_survive(tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(15, 3)), columns=list("abc"))
    model = RecGP(0.9, random_state=np.random.RandomState(0)).fit(table, table["a"])
    ml.save(model, tmp_path / "model")
    loaded = ml.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict(table), model.predict(table))
    assert clone(loaded).n_components == 0.9
    with pytest.raises(ValueError, match="feature names"):
        loaded.predict(table[list("cba")])


def altered(source, target, change):
    """Copy a file, letting `change(index, arrays)` edit it."""
    with zipfile.ZipFile(source) as archive:
        index = json.loads(archive.read("model.json"))
        arrays = {name: np.load(io.BytesIO(archive.read(name))) for name in archive.namelist()[1:]}
    change(index, arrays)
    with zipfile.ZipFile(target, "w") as archive:
        archive.writestr("model.json", json.dumps(index))
        for name, array in arrays.items():
            with archive.open(name, "w") as file:
                np.save(file, array)
    return target


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda index, _: index.update(format_version=2), "version 2, from a newer mimolearn"),
        (lambda index, _: index["model"].update(kind="os.system"), "unexpected kind"),
        (lambda index, _: index["model"].update(users_=3), "does not fit"),
        (lambda index, _: index["model"].pop("ridge_"), "ridge_ is missing"),
        (lambda _, arrays: arrays.pop("model/weights_.npy"), "holds no model/weights_"),
        (lambda _, arrays: arrays["model/weights_.npy"].fill(np.nan), "NaN"),
        (lambda _, arrays: arrays.update({"model/weights_.npy": np.array([print])}), "[Pp]ickle"),
    ],
)
def test_a_spoilt_file_is_refused_with_its_cause(tmp_path, change, cause):
    with pytest.raises(ValueError, match=cause):
        ml.load(altered(FIXTURES / "v1/NaturalELM.model", tmp_path / "model", change))


@pytest.mark.parametrize("name", ["TrackingReceiver-cells", "RecGP", "Localizer"])
def test_no_array_can_change_size_unnoticed(name, tmp_path):
    source = FIXTURES / f"v1/{name}.model"
    with zipfile.ZipFile(source) as archive:
        entries = [
            entry
            for entry in archive.namelist()[1:]
            if not entry.endswith(("places.npy", "roots.npy", "shares.npy"))
        ]
    for entry in entries:

        def shorten(_, arrays, entry=entry):
            arrays[entry] = arrays[entry][:-1] if arrays[entry].size > 1 else np.ones((2, 2))

        with pytest.raises(ValueError, match="not a valid saved model"):
            ml.load(altered(source, tmp_path / "model", shorten))


def test_trees_that_loop_are_refused(tmp_path):
    def loop(_, arrays):
        next(array for name, array in arrays.items() if name.endswith("children.npy")).fill(0)

    with pytest.raises(ValueError, match="a tree is malformed"):
        ml.load(altered(FIXTURES / "v1/Localizer.model", tmp_path / "model", loop))


@given(st.floats(0, 0.999))
def test_a_truncated_file_is_refused(tmp_path_factory, share):
    whole, path = (
        (FIXTURES / "v1/OnlineELM.model").read_bytes(),
        tmp_path_factory.mktemp("cut") / "model",
    )
    path.write_bytes(whole[: int(share * len(whole))])
    with pytest.raises(ValueError, match="truncated"):
        ml.load(path)


def test_a_refused_save_keeps_the_old_file(tmp_path):
    class Own(ml.NaturalELM):
        pass

    path = tmp_path / "model"
    path.write_text("old")
    for model, cause in [
        (Own(QAM), "own receivers"),
        (ml.NaturalELM(QAM), "not been fitted"),
        (RecGP(), "not been fitted"),
    ]:
        with pytest.raises(ValueError, match=cause):
            ml.save(model, path)
    assert path.read_text() == "old"


if __name__ == "__main__":
    folder = FIXTURES / f"v{FORMAT_VERSION}"
    folder.mkdir(parents=True)
    for name in (*RECEIVERS, *LOCALIZERS):
        model, inputs = fitted(name)
        ml.save(model, folder / f"{name}.model")
        np.savez_compressed(folder / name, *behaviour(model, inputs), **inputs)

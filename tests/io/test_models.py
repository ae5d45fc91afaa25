"""Saved models. `PYTHONPATH=bench python tests/io/test_models.py` writes any missing fixtures."""

import io
import json
import zipfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import ofdm_signals as plain
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from plain_captures import Case
from sklearn.base import clone

import mimolearn as ml
from mimolearn import catalogue
from mimolearn.io.models import FORMAT_VERSION, load_with_metadata
from mimolearn.ofdm.receivers.amplifiers import features
from mimolearn.positioning import DistributedAntennas, RecGP

QAM = ml.qam(16)
FIXTURES = Path(__file__).parent / "saved"
# Settings to try beside each catalogued model's defaults, by the fixture's name.
VARIANTS = {
    "narrowband/zero_forcing": {"known": lambda truth: {"channel": truth.channel}},
    "narrowband/mmse": {"biased": lambda truth: {"unbiased": False}},
    "narrowband/bussgang_lmmse": {"cells": lambda truth: {"adc": truth.adc}},
    "narrowband/maximum_likelihood": {"cells": lambda truth: {"adc": truth.adc}},
    "narrowband/trained_zf": {"complex": lambda truth: {"split": False}},
    "narrowband/sigmoid_elm": {"": lambda truth: {"hidden": 9, "rng": np.random.default_rng(0)}},
    "narrowband/online_elm": {"paper": lambda truth: {"ridge": np.float32(2)}},
    "narrowband/hardware_aware": {
        "lmmse": lambda truth: {"detector": "lmmse"},
        "cells": lambda truth: {"adc": truth.adc},
    },
    "narrowband/tracking": {"cells": lambda truth: {"adc": truth.adc}},
    "ofdm/hardware_aware": {"cells": lambda truth: {"adc": truth.adc, "rounds": 6}},
}
CASES = {
    f"{kind.replace('/', '-')}-{variant}".rstrip("-"): (kind, settings)
    for kind in catalogue.models()
    for variant, settings in ({"": lambda truth: {}} | VARIANTS.get(kind, {})).items()
}


def fitted_receiver(part, settings):
    """A receiver in mid-stream, with one dead antenna, and what it gets next."""
    channel = ml.RayChannel(7, 2, speed_kmh=30)
    uplink = ml.Uplink(
        constellation=QAM, amplifier=ml.Saleh(6), channel=channel, front_end=ml.FrontEnd(3)
    )
    frame = uplink.start(20, rng=0).transmit(550)
    received = frame.received * (np.arange(7) != 3)
    needs = {"truth": frame.truth} if part.takes("truth") else {}
    receiver = part.cls(QAM, **needs, **settings(frame.truth))
    receiver.fit(received[:50], frame.symbols[:50])
    if hasattr(receiver, "track"):
        receiver.track(received[50:150])
    elif hasattr(receiver, "partial_fit"):
        receiver.partial_fit(received[50:51], frame.symbols[50:51])
    return receiver, {"received": received[150:], "symbols": frame.symbols[150:]}


def used_ofdm_receiver(part, settings):
    """One that has seen a frame, where it learns from that, and the frame."""
    rng = np.random.default_rng(0)
    layout = plain.layout(rng, "overlaid", 2, symbols=6, fft=32, used=24, prefix=4)
    samples = plain.transmit(rng, layout, 16, plain.rapp(5))[1]
    received = plain.propagate(rng, samples, plain.multipath(rng, 8, 2, 2))
    received, full_scale = plain.quantize(received + plain.noise(rng, layout, (216, 8), 25), 4)
    grid = ml.ofdm.Grid(**layout._asdict(), constellation=QAM, spacing_hz=15e3)
    receiver = part.cls(grid, **settings(SimpleNamespace(adc=ml.ADC(4, full_scale))))
    getattr(receiver, "track", receiver.receive)(received)
    return receiver, {"frame": received}


def fitted_localizer(part, settings):
    rng = np.random.default_rng(0)
    layout, places = DistributedAntennas.random(4, side_m=60, rng=rng), rng.uniform(0, 60, (26, 2))
    rss = np.column_stack([layout.rss(places, shadowing_var=4, rng=rng), np.full(26, np.nan)])
    rss[rng.random(rss.shape) < 0.1] = np.nan
    floors = {"floor": np.where(places[6:, 0] > 30, "up", "down")}
    model = part.cls(**settings(None))
    model.fit(rss[6:], places[6:] + 5e6, **floors if hasattr(model, "predict_floor") else {})
    return model, {"rss": rss[:6]}


def fitted(case):
    kind, settings = CASES[case]
    fit = {
        "narrowband": fitted_receiver,
        "ofdm": used_ofdm_receiver,
        "positioning": fitted_localizer,
    }
    return fit[kind.split("/")[0]](catalogue.models()[kind], settings)


def outputs(model, inputs):
    """What a model gives at once, with no further learning."""
    if "frame" in inputs:
        curves = [each.best()[0][:, :-1] @ features() for each in getattr(model, "evidence_", [])]
        return [model.receive(inputs["frame"]).indices, *(each[:, ::32] for each in curves)]
    if "rss" not in inputs:
        return [model.equalize(inputs["received"][:3]), model.llr(inputs["received"][:20])]
    found = list(model.predict(inputs["rss"], return_cov=True))
    if hasattr(model, "predict_floor"):
        found.append(model.predict_floor(inputs["rss"]) == "up")
    return found


def carried_on(model, inputs):
    """What a model gives as it goes on learning."""
    if "rss" in inputs:
        return []
    if "frame" in inputs:
        return [getattr(model, "track", model.receive)(inputs["frame"]).llr for _ in range(2)]
    received, symbols = inputs["received"], inputs["symbols"]
    found = [model.track(received[:300])] if hasattr(model, "track") else []
    if hasattr(model, "partial_fit"):
        model.partial_fit(received[300:380], symbols[300:380])
    if hasattr(model, "refine"):
        model.refine(received)
    return [*found, model.equalize(received[380:])]


@pytest.mark.parametrize("case", CASES)
def test_a_loaded_model_carries_on_exactly(case, tmp_path):
    model, inputs = fitted(case)
    ml.save(model, tmp_path / "model", metadata={"note": ["mine"]})
    loaded, metadata = load_with_metadata(tmp_path / "model")
    assert (type(loaded), metadata) == (type(model), {"note": ["mine"]})
    assert set(vars(loaded)) >= set(vars(model)), "an attribute is neither declared nor rebuilt"
    for use in (outputs, carried_on):
        np.testing.assert_equal(use(loaded, inputs), use(model, inputs))


@pytest.mark.parametrize(
    "path", sorted(FIXTURES.glob("*/*.model")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_files_of_every_released_format_keep_opening(path, tmp_path):
    ml.save(ml.load(path), tmp_path / "again")
    with np.load(path.with_suffix(".npz")) as stored:
        # EP on converter cells runs in single precision, which each processor rounds its way.
        rtol = 1e-3 if "received" in stored else 1e-9
        for source in (path, tmp_path / "again"):
            for number, values in enumerate(outputs(ml.load(source), stored)):
                # A tracker of format 1 learns anew from the end of the block that it was saved in.
                rows = slice(2 if path.match("v1/Tracking*") else None)
                wanted = stored[f"arr_{number}"][rows]
                np.testing.assert_allclose(values[rows], wanted, rtol=rtol, atol=0.02)


def test_a_tracker_of_format_1_gets_through_trouble_in_its_first_block(tmp_path, noise):
    def lengthen(index, _):
        index["model"]["_block"] = 256

    tracker = ml.load(altered(FIXTURES / "v1/TrackingReceiver.model", tmp_path / "m", lengthen))
    assert tracker.track(100 * noise(0, 400, 7)).shape == (400, 2)
    assert not tracker.locked_


def test_each_catalogued_model_has_a_fixture():
    found = {path.stem for path in FIXTURES.glob(f"v{FORMAT_VERSION}/*.model")}
    assert found == set(CASES), "run PYTHONPATH=bench python tests/io/test_models.py"


def test_every_catalogued_receiver_and_localizer_can_be_saved():
    lists = [
        v for k, v in vars(catalogue).items() if k.endswith(("RECEIVERS", "LOCALIZERS", "TRACKERS"))
    ]
    left_out = {part for parts in lists for part in parts} - set(catalogue.models().values())
    assert [part.cls for part in left_out] == [ml.ofdm.InformedEP]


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
        (lambda index, _: index.update(format_version=3), "version 3, from a newer mimolearn"),
        (lambda index, _: index["model"].update(kind="os.system"), "unexpected kind"),
        (lambda index, _: index["model"].update(users_=3), "does not fit"),
        (lambda index, _: index["model"].pop("ridge_"), "ridge_ is missing"),
        (lambda _, arrays: arrays.pop("model/weights_.npy"), "holds no model/weights_"),
        (lambda _, arrays: arrays["model/weights_.npy"].fill(np.nan), "NaN"),
        (lambda _, arrays: arrays.update({"model/weights_.npy": np.array([print])}), "[Pp]ickle"),
    ],
)
@pytest.mark.parametrize("name", ["v1/NaturalELM", "v2/narrowband-natural_elm"])
def test_a_spoilt_file_is_refused_with_its_cause(tmp_path, name, change, cause):
    with pytest.raises(ml.InputError, match=cause):
        ml.load(altered(FIXTURES / f"{name}.model", tmp_path / "model", change))


def fields_of(table):
    """Each table in a model, with each of its keys."""
    for key, value in list(table.items()):
        yield table, key
        if isinstance(value, dict):
            yield from fields_of(value)


@pytest.mark.parametrize(
    ("name", "field", "value", "cause"),
    [
        ("InformedEP", "method_rounds", 10**9, "method_rounds is 1000000000, which is out of"),
        ("InformedEP", "adc", None, "the converter is missing"),
        ("HardwareAwareReceiver", "rounds", 10**9, "rounds is 1000000000, which is out of"),
        ("HardwareAwareReceiver", "method", "guess", "'guess', which is unknown"),
        ("TrackingReceiver", "_block", 10**9, "block_length is 1000000000, which is out of"),
        ("OnlineELM", "early_chunks", [52, -1], "out of range"),
        ("OnlineELM", "early_chunks", [50], "does not fit"),
        ("NaturalELM", "ridge_", 10**400, "no valid float"),
        ("RecGP", "n_components_", 99, "n_components must be"),
        ("Localizer", "witness", False, "cues"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_an_absurd_value_is_refused(tmp_path, name, field, value, cause):
    def edit(index, _):
        for table, key in fields_of(index["model"]):
            if key == field:
                table[key] = value

    with pytest.raises(ml.InputError, match=cause):
        ml.load(altered(FIXTURES / f"v1/{name}.model", tmp_path / "model", edit))


@pytest.mark.parametrize(
    ("name", "entry", "value"),
    [
        ("v1/TrackingReceiver-cells", "curves_/coefficients", 1e300),
        ("v1/TrackingReceiver", "filter_/noise_var", -1),
        ("v1/MMSE", "error_var_", -1),
        ("v2/narrowband-hardware_aware", "model_/alphabets/spread", -1),
        ("v2/positioning-gp", "gps_/0/kernel/length_scales", 0),
    ],
)
def test_an_impossible_value_in_an_array_is_refused(tmp_path, name, entry, value):
    def edit(_, arrays):
        arrays[f"model/{entry}.npy"].flat[0] = value

    with pytest.raises(ml.InputError, match="holds a value that is out of range"):
        ml.load(altered(FIXTURES / f"{name}.model", tmp_path / "model", edit))


@pytest.mark.parametrize("entry", ["model/floors_.npy", "table_/levels.npy"])
def test_a_floor_index_out_of_range_is_refused(tmp_path, entry):
    def edit(_, arrays):
        next(v for k, v in arrays.items() if "candidates_" in k and k.endswith(entry))[-1] = 2

    with pytest.raises(ml.InputError, match="unknown floor"):
        ml.load(altered(FIXTURES / "v1/Localizer.model", tmp_path / "model", edit))


@pytest.mark.parametrize("name", ["TrackingReceiver-cells", "RecGP", "Localizer"])
def test_no_array_can_change_size_unnoticed(name, tmp_path):
    source = FIXTURES / f"v1/{name}.model"
    with zipfile.ZipFile(source) as archive:
        entries = [
            entry
            for entry in archive.namelist()[1:]
            if not entry.endswith(("places.npy", "roots.npy", "_signs.npy"))
            and "_held" not in entry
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


def test_a_refused_save_keeps_the_old_file(tmp_path, small_link):
    class Own(ml.NaturalELM):
        pass

    class OwnADC(ml.ADC):
        pass

    frame = small_link().transmit(20)
    receiver = ml.HardwareAwareReceiver(QAM, OwnADC(None)).fit(frame.received, frame.symbols)
    path = tmp_path / "model"
    path.write_text("old")
    for model, cause in [
        (Own(QAM), "own receivers"),
        (type("MMSE", (ml.MMSE,), {})(QAM), "own receivers"),
        (receiver, "model/adc is a OwnADC"),
        (ml.NaturalELM(QAM), "not been fitted"),
        (RecGP(), "not been fitted"),
    ]:
        with pytest.raises(ValueError, match=cause):
            ml.save(model, path)
    for metadata in (["mine"], {"mine": print}):
        with pytest.raises(ml.InputError, match="metadata must"):
            ml.save(ml.ZeroForcing(QAM, np.eye(2)), path, metadata=metadata)
    assert path.read_text() == "old"


if __name__ == "__main__":
    folder = FIXTURES / f"v{FORMAT_VERSION}"
    folder.mkdir(exist_ok=True)
    for case in CASES:
        if not (folder / f"{case}.model").exists():
            model, inputs = fitted(case)
            ml.save(model, folder / f"{case}.model")
            inputs = {
                name: inputs[name][: None if name == "frame" else 20]
                for name in {"received", "rss", "frame"} & set(inputs)
            }
            np.savez_compressed(folder / case, *outputs(model, inputs), **inputs)


@pytest.mark.parametrize("make", [ml.TrackingReceiver, ml.HardwareAwareReceiver])
@pytest.mark.parametrize("rows", [0, 40, 330, 340, 400])
def test_a_receiver_saved_in_its_start_up_or_in_trouble_carries_on(make, rows, tmp_path):
    case = Case(pilot_kind="dft", own_offsets=3e-4, interferer_db=8, interferer_span=(320, np.inf))
    received, pilots, _ = case.capture(0)
    receiver, rest = make(QAM).fit(received[:128], pilots), received[128 + rows : 900]
    receiver.track(received[128 : 128 + rows])
    ml.save(receiver, tmp_path / "model")
    np.testing.assert_allclose(ml.load(tmp_path / "model").llr(rest), receiver.llr(rest), atol=0.01)

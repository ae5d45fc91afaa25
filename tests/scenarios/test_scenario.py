import json
import tomllib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mimolearn as ml
from mimolearn.scenarios import Scenario, load_scenario, run_scenario

SMALL = """\
seed = 3
modulation = "16qam"
[sweep]
snr_db = [0, 6]
[amplifier]
type = "saleh"
backoff_db = 6
[channel]
type = "rayleigh"
antennas = 12
users = 2
[frames]
pilot_length = 100
data_length = 200
[stopping]
trials = 3
[[receivers]]
type = "trained_zf"
"""
QAM = ml.qam(16)
SIZES = {"pilot_length": 100, "data_length": 200, "trials": 3, "rng": 3}


def small(**tables):
    return tomllib.loads(SMALL) | tables


@pytest.fixture
def load(tmp_path):
    def load(text, **options):
        (tmp_path / "s.toml").write_bytes(text.encode())
        return load_scenario(tmp_path / "s.toml", **options)

    return load


def test_receivers_and_entry_options_count_as_in_simulate():
    told, qpsk = {"pilot_length": 0, "repilot_length": 0}, ml.qam(4)
    pairs = [
        ({"type": "zero_forcing", "front_end": "ideal"},
         ml.Entry(ml.ZeroForcing(QAM), front_end=None)),
        ({"type": "mmse", "informed": True, "unbiased": False},
         ml.Entry(lambda t: ml.MMSE(QAM, t.channel, t.noise_var, unbiased=False), **told)),
        ({"type": "trained_zf", "split": False, "pilot_modulation": "QPSK"},
         ml.Entry(ml.TrainedZF(QAM, split=False), pilot_constellation=qpsk)),
        ({"type": "natural_elm", "ridge": 2, "front_end": {"bias": 0.1}},
         ml.Entry(ml.NaturalELM(QAM, 2), front_end=ml.FrontEnd(3, 2.0, 0.1))),
        ({"type": "sigmoid_elm", "hidden": 30}, ml.SigmoidELM(QAM, 30)),
        ({"type": "online_elm", "forgetting": 0.99, "update": "fit", "repilot_length": 70},
         ml.Entry(ml.OnlineELM(QAM, 0.99), update="fit", repilot_length=70)),
        ({"type": "hardware_aware", "refine_length": 50, "pilot_length": 60},
         ml.Entry(lambda t: ml.HardwareAwareReceiver(QAM, t.adc), refine_length=50,
                  pilot_length=60)),
        ({"type": "tracking", "use_adc": False}, ml.TrackingReceiver(QAM)),
        ({"type": "informed_lmmse"}, ml.Entry(lambda t: ml.InformedLMMSE(QAM, t), **told)),
        ({"type": "informed_ep", "rounds": 2},
         ml.Entry(lambda t: ml.InformedEP(QAM, t, 2), **told)),
    ]  # fmt: skip
    frames = {"frames": 2, "repilot_length": 50, "position_bins": 2}
    document = small(
        receivers=[table | {"name": table["type"]} for table, _ in pairs],
        channel={"antennas": 12, "users": 2, "speed_kmh": 30, "rays": 3},
        front_end={"bits": 3, "load": 2},
        amplifier=[
            {"type": "rapp", "smoothness": 3},
            {"type": "polynomial", "coefficients": [1, 0, [-0.1, 0.02]]},
        ],
    )
    document["frames"] |= frames
    uplink = ml.Uplink(
        constellation=QAM,
        channel=ml.RayChannel(12, 2, 30, rays=3),
        front_end=ml.FrontEnd(3, 2.0),
        amplifier=[ml.Rapp(smoothness=3), ml.Polynomial((1, 0, -0.1 + 0.02j))],
    )
    expected = ml.simulate(uplink, {t["type"]: e for t, e in pairs}, [0, 6], **SIZES, **frames)
    result = run_scenario(Scenario(document))
    assert result.results == [expected]
    assert result.by_position()["errors"].sum() == sum(row.errors for row in expected.rows)


def test_every_key_can_be_swept_at_once():
    first = dict(bits=2, backoff_db=3, antennas=8, users=1, speed_kmh=0, pilot_length=40)
    last = dict(bits=np.inf, backoff_db=9, antennas=10, users=2, speed_kmh=90, pilot_length=60)
    sweep = {key: [first[key], last[key]] for key in first} | {"snr_db": 2}
    document = small(
        sweep=sweep, channel={}, amplifier={"type": "saleh"}, frames={"data_length": 200}
    )
    result = run_scenario(Scenario(document))
    table = result.to_frame()
    assert len(table) == len(str(result).splitlines()) - 1 == 64
    for point, place in ((first, 0), (last, -1)):
        uplink = ml.Uplink(
            constellation=QAM,
            amplifier=ml.Saleh(point["backoff_db"]),
            channel=ml.RayChannel(point["antennas"], point["users"], point["speed_kmh"]),
            front_end=None if place else ml.FrontEnd(2),
        )
        sizes = SIZES | {"pilot_length": point["pilot_length"]}
        (row,) = ml.simulate(uplink, {"trained_zf": ml.TrainedZF(QAM)}, 2, **sizes).rows
        assert result.row("trained_zf", **point) == row
        assert table.iloc[place, 1:7].tolist() == list(point.values())
        assert table["errors"].iloc[place] == row.errors


def test_the_plot_follows_what_was_swept():
    document = small(sweep={"snr_db": [0, 5], "bits": [1, 3, np.inf]})
    result = run_scenario(Scenario(document))
    left, right = result.plot().axes
    assert (left.get_xlabel(), right.get_title()) == ("ADC bits", "SNR (dB): 5")
    assert [label.get_text() for label in left.get_xticklabels()] == ["1", "3", "inf"]
    rates = [result.row("trained_zf", 5, bits=bits).ser for bits in (1, 3, np.inf)]
    assert right.lines[0].get_ydata().tolist() == rates


@pytest.mark.parametrize(
    "text",
    [
        SMALL.upper(),
        "\ufeff" + SMALL.replace("\n", "\r\n"),
        "# a note\n" + SMALL.replace(" = ", "\t=  ").replace("\n", "  # why\n\n"),
        SMALL.replace("antennas = 12\nusers = 2", "users = 2.0\nantennas = 12"),
        SMALL.replace("16qam", "16-QAM").replace("trained_zf", "Trained ZF"),
        'title = "New"\n' + SMALL + "split = true\n",
    ],
)
def test_spelling_is_not_a_change(load, text):
    assert load(text).id == load(SMALL).id


def test_any_other_value_is_a_change(load):
    edits = [("seed = 3", "seed = 4"), ("[0, 6]", "[0, 7]"), ("= 12", "= 13"), ("16qam", "qpsk")]
    ids = {load(SMALL.replace(*edit)).id for edit in edits}
    assert len(ids | {load(SMALL).id, load(SMALL, trials=9).id}) == 6
    assert load(SMALL, seed=4).id in ids


def test_measured_channels_count_by_content_not_by_name(load, tmp_path, noise):
    text, vectors = SMALL.replace('"rayleigh"', '"measured"\nfile = "H.npy"'), noise(0, 20, 16)
    np.save(tmp_path / "H.npy", vectors)
    np.save(tmp_path / "copy.npy", np.asfortranarray(vectors))
    scenario = load(text)
    assert load(text.replace("H.npy", "copy.npy")).id == scenario.id
    channel = ml.MeasuredChannel(vectors[:, :12], 2)
    uplink = ml.Uplink(constellation=QAM, amplifier=ml.Saleh(6), channel=channel)
    expected = ml.simulate(uplink, {"trained_zf": ml.TrainedZF(QAM)}, [0, 6], **SIZES)
    vectors[3, 3] += 1e-9
    np.save(tmp_path / "H.npy", vectors)
    assert load(text).id != scenario.id
    assert run_scenario(scenario).results == [expected]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("antennas", "antenas", r"\[channel\].*'antenas'.*mean 'antennas'"),
        ("[frames]", "[frams]", "table 'frams'.*mean 'frames'"),
        ("[[receivers]]", "[[receiver]]", "mean 'receivers'"),
        ("trained_zf", "traind_zf", "mean 'trained_zf'"),
        ('type = "saleh"', 'tpye = "saleh"', "mean 'type'"),
        ("snr_db", "snr", "mean 'snr_db'"),
        ("seed = 3", "trials = 3", r"belongs in \[stopping\]"),
        ("users = 2", "speed_kmh = 2", "with type ray"),
        ("users = 2", 'users = "2"', "users must be a number"),
        ("users = 2", "users = 2.5", "users must be an integer"),
        ("users = 2", "users = 0", r"\[channel\]: users must be"),
        ("users = 2", "users = [1, 2]", r"users takes one number.*\[sweep\]"),
        ("users = 2", "users = 2\nUsers = 3", "users is given twice"),
        ("[0, 6]", "[0, 0.0]", "snr_db lists a value twice"),
        ("[0, 6]", "[nan]", "snr_db must be a number"),
        ("[0, 6]", "0\nbits = [0]", "bits must be from 1 to 16"),
        ("[0, 6]", "0\nusers = [1]", r"also set in \[channel\]"),
        ("[0, 6]", "0\nspeed_kmh = [1]", "rayleigh channel has none"),
        ('"trained_zf"', '"trained_zf"\nridge = -1', "'trained_zf': ridge must be"),
        ('"rayleigh"', '"measured"\nfile = "no.npy"', "no.npy does not exist"),
        ("seed = 3", "format = 2\nnew_key = 1", "reads format 1"),
        ('"trained_zf"', '"mmse"\ninformed = True', "line 19.*lower case"),
        ("seed = 3", "seed 3", "not valid TOML.*line 1"),
        ("users = 2", "users = 1e12", "GB of memory"),
    ],
)
def test_a_mistake_names_its_cause(load, old, new, cause):
    with pytest.raises(ml.InputError, match=f"s.toml: .*{cause}"):
        load(SMALL.replace(old, new))


_SCALARS = st.booleans() | st.integers() | st.floats() | st.text(max_size=3) | st.dates()
_PLACES = [(name, key) for name, t in small().items() if isinstance(t, dict) for key in (None, *t)]


@given(
    st.sampled_from([*_PLACES, ("receivers", None), ("front_end", None), ("seed", None)]),
    _SCALARS | st.lists(_SCALARS, max_size=2) | st.dictionaries(st.text(max_size=3), _SCALARS),
)
def test_any_value_is_taken_or_refused_cleanly(place, value):
    document, (name, key) = small(), place
    document[name] = value if key is None else document[name] | {key: value}
    try:
        record = Scenario(document).record
    except ml.InputError as error:
        assert name in str(error) or "memory" in str(error)
    else:
        assert json.loads(json.dumps(record, allow_nan=False)) == record


def test_examples_and_the_manuals_scenarios_run(load):
    root = Path(__file__).parents[2]
    texts = [path.read_text() for path in root.glob("examples/*.toml")]
    manual = (root / "docs/scenarios.md").read_text()
    texts += [block.split("```")[0] for block in manual.split("```toml\n")[1:]]
    assert len(texts) >= 3
    for text in texts:
        assert run_scenario(load(text, trials=1)).to_frame()["ser"].min() < 0.05

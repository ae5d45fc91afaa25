import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg

import mimolearn as ml
from mimolearn.narrowband.pilots import pilot_symbols

QAM = ml.qam(16)
UPLINK = ml.Uplink(constellation=QAM, channel=ml.RayleighChannel(8, 3))


@given(st.sampled_from(["dft", "hadamard", "zadoff-chu"]), st.integers(1, 20), st.integers(0, 40))
def test_named_pilots_are_orthogonal(name, users, extra):
    length = users + extra
    if name == "hadamard":
        length = 2 ** int(np.ceil(np.log2(users))) * (1 + extra)
    pilots = pilot_symbols(name, length, users)
    np.testing.assert_allclose(np.abs(pilots), 1)
    np.testing.assert_allclose(pilots.conj().T @ pilots, length * np.eye(users), atol=1e-9)


def test_named_pilots_are_the_textbook_sequences():
    np.testing.assert_allclose(pilot_symbols("dft", 24, 3), linalg.dft(24)[:, [2, 10, 18]])
    np.testing.assert_array_equal(pilot_symbols("hadamard", 8, 3), linalg.hadamard(8)[:, 1:4])
    root = np.exp(-1j * np.pi * np.arange(13) * np.arange(1, 14) / 13)
    shifts = np.stack([np.roll(root, -shift) for shift in (0, 4, 8)], axis=1)
    np.testing.assert_allclose(pilot_symbols("zadoff-chu", 13, 3), shifts)


def test_pilots_pass_through_amplifiers_and_oscillators(small_link, noise):
    own, amplifier = noise(0, 40, 3), ml.Saleh(3)
    link = small_link(np.inf, amplifier=amplifier, front_end=None, carrier_offset=0.01)
    frame = link.transmit(30, pilots=own)
    sent = amplifier(own[:30]) / np.sqrt(np.mean(np.abs(amplifier(QAM.points)) ** 2))
    sent *= np.exp(0.02j * np.pi * np.arange(30))[:, None]
    np.testing.assert_allclose(frame.received, sent @ frame.truth.channel.T)
    np.testing.assert_array_equal(frame.symbols, own[:30])
    assert link.time == 30


def pilots_seen(options, **framing):
    seen = []

    class Recorder(ml.MMSE):
        def fit(self, received, pilots):
            seen.append(pilots)
            return super().fit(received, pilots)

    entry = ml.Entry(Recorder(QAM), **options)
    ml.simulate(UPLINK, {"rx": entry}, 5, data_length=10, frames=2, trials=1, rng=0, **framing)
    return seen


def test_an_entry_takes_the_sweeps_pilots_or_its_own(noise):
    own, framing = noise(0, 20, 3), {"pilots": "Zadoff_Chu", "pilot_length": 9, "repilot_length": 4}
    first, later = pilots_seen({}, **framing)
    np.testing.assert_array_equal(first, pilot_symbols("zadoff-chu", 9, 3))
    np.testing.assert_array_equal(later, pilot_symbols("zadoff-chu", 4, 3))
    for seen in (
        pilots_seen({"pilots": own}, **framing),
        pilots_seen({}, pilots=own, repilot_length=4),
    ):
        np.testing.assert_array_equal(np.vstack(seen), np.vstack([own, own[:4]]))
    first, _ = pilots_seen({"pilot_constellation": ml.qam(4)}, **framing)
    assert np.isin(first, ml.qam(4).points).all()


@pytest.mark.parametrize(
    ("options", "framing", "cause"),
    [
        ({}, {"pilots": "dtf"}, "unknown pilots 'dtf'"),
        ({}, {"pilots": "dft", "pilot_length": 2}, "pilot_length must be at least 3"),
        ({"pilots": "zadoff-chu"}, {"repilot_length": 2}, "repilot_length must be at least 3"),
        ({"pilot_length": 6}, {"pilots": "hadamard"}, "pilot_length must be a multiple of 4"),
        ({}, {"pilots": np.eye(3), "pilot_length": 4}, "only 3 rows"),
        ({"pilots": np.eye(4)}, {}, "pilots must have shape.*3 columns"),
        ({"pilots": np.full((3, 3), np.nan)}, {}, "pilots holds NaN"),
        ({"pilots": "dft", "pilot_constellation": QAM}, {}, "not both"),
    ],
)
def test_impossible_pilots_are_refused(options, framing, cause):
    with pytest.raises(ml.InputError, match=cause):
        pilots_seen(options, **framing)

"""The engine on a waveform that shares nothing with the narrowband uplink."""

from dataclasses import dataclass

import pytest
from scipy import stats

import mimolearn as ml
from mimolearn.simulation.experiment import Counts, Payload, noise_variance
from mimolearn.simulation.streams import Stream


class Repetition:
    """Each slot sends 50 signs twice. A receiver gives the copies their weights."""

    def experiment(self, entry, *, frames=1):
        payload = Payload(users=1, bits_per_symbol=1, run_length=50, runs=frames, position_bins=2)
        return Slots(entry.receiver, payload)


@dataclass
class Slots:
    weights: tuple
    payload: Payload

    def memory_need(self):
        return {f"{self.payload.runs} slots": 16 * self.payload.symbols}

    def run(self, snr_db, streams):
        noise = streams.generator(Stream.NOISE).normal(size=(self.payload.runs, 2, 25, 2))
        wrong = (1 + noise * noise_variance(snr_db) ** 0.5) @ self.weights < 0
        return Counts(wrong.sum()[None], wrong.sum()[None], wrong.sum(axis=(0, 2)))


def test_another_waveform_gets_rates_positions_and_early_stopping():
    receivers = {"both": (1, 1), "first": ml.Entry((1, 0))}
    result = ml.simulate(Repetition(), receivers, 3, frames=40, trials=50, rng=0)
    for row, copies in zip(result.rows, (2, 1), strict=True):
        assert row.symbols == row.bits == 50 * 40 * 50
        assert row.ser == pytest.approx(stats.norm.sf((copies * 10**0.3) ** 0.5), rel=0.06)
        assert [(b.start, b.symbols) for b in row.by_position] == [(0, 50_000), (25, 50_000)]
    target = result.rows[0].error_counts[:20].sum()
    early = ml.simulate(Repetition(), receivers, 3, frames=40, target_errors=target, rng=0)
    assert [row.trials for row in early.rows] == [20, 16]


def test_its_sizes_and_keywords_are_its_own():
    with pytest.raises(ml.InputError, match="1000000000000 slots would need"):
        ml.simulate(Repetition(), {"both": (1, 1)}, 0, frames=10**12)
    with pytest.raises(TypeError, match="pilot_length"):
        ml.simulate(Repetition(), {"both": (1, 1)}, 0, pilot_length=10)


def test_a_fault_in_a_trial_is_not_blamed_on_the_input():
    with pytest.raises(ValueError, match="matmul") as raised:
        ml.simulate(Repetition(), {"three": (1, 1, 1)}, 0)
    assert not isinstance(raised.value, ml.InputError)
    assert raised.value.__notes__ == ["while running 'three' at 0 dB, trial 0"]

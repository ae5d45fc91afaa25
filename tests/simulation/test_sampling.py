"""Draws that are chosen by importance: unbiased, precise, and honest about what they missed."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import mimolearn as ml
from mimolearn.channels import FixedDraw
from mimolearn.channels.batches import batch_of
from mimolearn.simulation.estimates import Estimator
from mimolearn.simulation.forecast import Forecast
from mimolearn.simulation.sampling import Choice, plain_trials

QPSK, QAM = ml.qam(4), ml.qam(16)
CHANNELS = [
    ml.RayChannel(33, 3),
    ml.RayChannel(8, 5, speed_kmh=200, rays=2, equal_power=False),
    ml.RayChannel(16, 2, angular_spread_deg=0),
    ml.RayleighChannel(6, 4, correlation=0.5),
    ml.RicianChannel(2, 3),
    ml.MeasuredChannel(np.random.default_rng(0).normal(size=(9, 12)).view(complex), 4),
]


def informed(qam):
    return {"ZF": ml.Entry(lambda truth: ml.ZeroForcing(qam, truth.channel), pilot_length=0)}


def qpsk_ser(snr):
    return 1 - stats.norm.cdf(np.sqrt(snr)) ** 2


@dataclass
class Sometimes:
    """One user on one antenna, who is 20 dB weaker with this chance."""

    chance: float
    antennas = users = 1

    def draw(self, rng):
        return FixedDraw([[0.1 if rng.random() < self.chance else rng.uniform(1, 1.01)]])


@pytest.mark.parametrize("channel", CHANNELS, ids=lambda each: type(each).__name__)
def test_the_forecast_is_lmmses_ser_on_each_draw(each_build, channel):
    forecast = Forecast(ml.Uplink(constellation=QPSK, channel=channel), 100, 900)
    scores, draw = forecast.draws(np.random.default_rng(0), 131, 3.0)
    matrices = np.array([[draw(n).matrix(t) for t in forecast.times] for n in range(131)])
    gram = matrices.conj().swapaxes(2, 3) @ matrices * 10**0.3 + np.eye(channel.users)
    sinr = 1 / np.linalg.inv(gram).diagonal(axis1=2, axis2=3).real - 1
    halfway = np.sqrt(sinr * (gram.diagonal(axis1=2, axis2=3).real - 1))
    union = 2 * stats.norm.sf(np.sqrt([halfway * 10**-0.1, sinr * 10**0.15, sinr * 10**-0.3]))
    np.testing.assert_allclose(scores, (union / (1 + union / 2)).mean(axis=(2, 3)), rtol=2e-3)
    assert (len(forecast.times) > 1) == bool(getattr(channel, "speed_kmh", 0))


@pytest.mark.parametrize("channel", CHANNELS, ids=lambda each: type(each).__name__)
def test_a_batch_has_the_law_of_single_draws(channel):
    rng = np.random.default_rng(0)
    batches = channel.batch(rng, 1500), batch_of(channel, [channel.draw(rng) for _ in range(1500)])
    for row, column in ((0, 0), (1, 0), (-1, -1)):
        first, second = (each.grams(50)[row, column, 0].round(6) for each in batches)
        assert stats.ks_2samp(first, second).pvalue > 1e-3


@pytest.mark.slow
def test_rayleigh_zero_forcing_from_16_trials():
    uplink = ml.Uplink(constellation=QPSK, channel=ml.RayleighChannel(4, 3))
    truth = stats.gamma(2).expect(lambda gain: qpsk_ser(10**1.8 * gain))
    rows = [
        ml.simulate(uplink, informed(QPSK), 18, data_length=500, trials=16, rng=seed).rows[0]
        for seed in range(24)
    ]
    ser = np.array([row.ser for row in rows])
    assert abs(ser.mean() - truth) < 3.5 * stats.sem(ser)
    assert ser.std() < 0.35 * truth
    assert sum(row.ser_low < truth < row.ser_high < 4 * truth for row in rows) >= 21
    assert rows[0].errors / rows[0].symbols > 10 * truth  # the counts stay raw


def test_users_and_positions_share_the_weights():
    uplink = ml.Uplink(constellation=QAM, channel=ml.RayChannel(16, 3))
    (row,) = ml.simulate(uplink, informed(QAM), 10, data_length=400, position_bins=4, rng=0).rows
    assert row.weights.sum() == pytest.approx(1)
    assert row.ser == pytest.approx(row.weights @ row.error_counts.sum(axis=1) / 1200)
    assert row.ser == pytest.approx(row.ser_by_user.mean())
    assert row.ber == pytest.approx(row.ber_by_user.mean())
    assert row.ser == pytest.approx(np.mean([each.ser for each in row.by_position]))


def test_a_floor_that_the_forecast_misses_stays_flat():
    uplink = ml.Uplink(constellation=QAM, channel=ml.RayChannel(32, 3), amplifier=ml.Saleh(3))
    rows = [
        ml.simulate(
            uplink, informed(QAM), 20, data_length=500, trials=16, rng=0, sampling=how
        ).rows[0]
        for how in ("auto", "uniform")
    ]
    assert rows[0].ser == pytest.approx(rows[1].ser, rel=0.03)
    assert rows[0].ser_high - rows[0].ser_low < 0.2 * rows[0].ser


@pytest.mark.parametrize("trials", [5, 9, 16, 41])
@pytest.mark.parametrize("truth", [[0.5, 0.1, 0.01], [0.01, 0.1, 0.5], [0.2, 0.2, 0.2]])
def test_any_forecast_leaves_the_mean_unbiased(truth, trials):
    rng, chances, picked = np.random.default_rng(0), np.array([0.02, 0.18, 0.8]), [0.7, 0.25, 0.05]
    plain, means = plain_trials(np.arange(trials)), []
    for _ in range(1500):
        kinds = np.where(plain, rng.choice(3, trials, p=chances), rng.choice(3, trials, p=picked))
        errors = rng.binomial(200, np.array(truth)[kinds])
        choices = [Choice(ratio, 100) for ratio in (picked / chances)[kinds]]
        means.append(Estimator(choices, errors).weights @ errors / 200)
    assert abs(np.mean(means) - chances @ truth) < 3.5 * stats.sem(means)


@given(st.lists(st.tuples(st.integers(0, 20), st.floats(0, 1e4)), min_size=1, max_size=30))
def test_the_interval_holds_the_estimate(trials):
    errors, choices = np.array([n for n, _ in trials]), [Choice(r, 50, 0.1) for _, r in trials]
    rate, low, high = Estimator(choices, errors).error_rate(errors, 20)
    assert 0 <= low <= rate + 1e-12 <= high + 2e-12 <= 1 + 2e-12
    assert (rate > 0) == errors.any()


@pytest.mark.parametrize(("chance", "found"), [(2e-3, True), (3e-6, False)])
def test_a_users_own_rare_draws_are_found_or_allowed_for(chance, found):
    uplink = ml.Uplink(constellation=QPSK, channel=Sometimes(chance))
    (row,) = ml.simulate(uplink, informed(QPSK), 14, data_length=50_000, trials=16, rng=0).rows
    truth = chance * qpsk_ser(10**-0.6) + qpsk_ser(10**1.4)
    assert row.ser_low < truth < row.ser_high
    assert (row.ser > truth / 2) == found


def test_a_subclass_that_draws_otherwise_is_asked_for_every_draw():
    class Weaker(ml.RayleighChannel):
        def draw(self, rng):
            return FixedDraw(super().draw(rng).matrix() / 10)

    channels = {0: ml.RayleighChannel(3, 2), 20: Weaker(3, 2)}
    first, second = (
        ml.simulate(
            ml.Uplink(constellation=QPSK, channel=channel), informed(QPSK), 10 + more, rng=0
        ).rows[0]
        for more, channel in channels.items()
    )
    assert first.ser_low < second.ser < first.ser_high


def test_entries_snrs_workers_and_more_trials_change_no_trial():
    uplink = ml.Uplink(constellation=QAM, channel=ml.RayChannel(16, 3), front_end=ml.FrontEnd(4))
    options = {"pilot_length": 30, "data_length": 100, "rng": 3}
    (alone,) = ml.simulate(uplink, informed(QAM), 9, trials=18, **options).rows
    other = {"other": replace(informed(QAM)["ZF"], front_end=ml.FrontEnd(1))}
    more = ml.simulate(uplink, other | informed(QAM), [3, 9], trials=18, jobs=2, **options)
    assert more.row("ZF", 9) == alone
    longer = ml.simulate(uplink, informed(QAM), 9, trials=25, **options).rows[0]
    np.testing.assert_array_equal(longer.error_counts[:18], alone.error_counts)
    uniform = ml.simulate(uplink, informed(QAM), 9, trials=18, sampling="uniform", **options)
    plain = [0, 1, 2, 3, 16]
    np.testing.assert_array_equal(uniform.rows[0].error_counts[plain], alone.error_counts[plain])


def test_targets_count_weighted_errors():
    uplink = ml.Uplink(constellation=QAM, channel=ml.RayChannel(16, 3))

    def run(**options):
        return ml.simulate(uplink, informed(QAM), 15, data_length=200, rng=0, **options).rows[0]

    row = run(trials=200, target_errors=150)
    before = run(trials=row.trials - 1)
    assert round(before.ser * before.symbols) < 150 <= round(row.ser * row.symbols) < row.errors
    row = run(trials=200, target_width=0.4)
    before = run(trials=row.trials - 1)
    assert (row.ser_high - row.ser_low) / row.ser <= 0.4
    assert (before.ser_high - before.ser_low) / before.ser > 0.4


def test_an_unknown_sampling_is_refused():
    uplink = ml.Uplink(constellation=QAM, channel=ml.RayChannel(16, 3))
    with pytest.raises(ml.InputError, match="sampling must be"):
        ml.simulate(uplink, informed(QAM), 0, sampling="importance")

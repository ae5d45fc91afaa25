import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special

import mimolearn as ml
from mimolearn.channels import FixedDraw
from mimolearn.narrowband import routes, trial
from mimolearn.narrowband.receivers.base import LinearForm
from mimolearn.simulation.rate import generalized_mutual_information, rate_rows
from mimolearn.simulation.streams import Streams

QAM = ml.qam(16)
PARTS = {"amplifier": ml.Saleh(6), "front_end": ml.FrontEnd(4, bias=0.1), "user_power_db": [2, -2]}


def run(receiver, snr_db=3, channel=None, parts=PARTS, streams=None, **framing):
    uplink = ml.Uplink(constellation=QAM, channel=channel or ml.RayChannel(12, 2), **parts)
    framing = {"pilot_length": 100, "data_length": 1500} | framing
    return uplink.experiment(ml.Entry(receiver), **framing).run(snr_db, streams or Streams(0, 0))


def bicm_capacity(noise_var):
    nodes, weights = np.polynomial.hermite.hermgauss(30)
    z = QAM.points[:, None] + np.sqrt(noise_var) * (nodes[:, None] + 1j * nodes).ravel()
    metrics, labels = -(np.abs(z[..., None] - QAM.points) ** 2) / noise_var, QAM.bits(np.arange(16))
    loss = sum(
        special.logsumexp(metrics, -1)
        - special.logsumexp(metrics, -1, (bit[:, None] == bit)[:, None])
        for bit in labels.T
    )
    return 4 - loss.mean(axis=0) @ np.outer(weights, weights).ravel() / np.pi / np.log(2)


@pytest.mark.parametrize("snr_db", [-5, 5, 12])
@pytest.mark.parametrize("told", [True, False])
def test_the_rate_in_white_noise_is_the_bicm_capacity(snr_db, told):
    def receiver(truth):
        return ml.ZeroForcing(QAM, truth.channel, truth.noise_var if told else None)

    streams = Streams(0, 0, FixedDraw(np.eye(80, 64)))
    counts = run(receiver, snr_db, ml.RayleighChannel(80, 64), {}, streams, pilot_length=0)
    assert counts.rate == pytest.approx(bicm_capacity(10 ** (-snr_db / 10)), abs=0.025)


@given(st.floats(0.1, 3.5), st.floats(-8, 30), st.integers(1, 3), st.integers(0, 99))
def test_the_best_scale_is_found(mean, log_scale, width, seed):
    rng = np.random.default_rng(seed)
    bits = rng.integers(2, size=(300, 1, width))
    margins = rng.normal(mean, 1, bits.shape) * rng.lognormal(size=bits.shape)
    best = optimize.minimize_scalar(
        lambda log_s: np.logaddexp(0, -np.exp(log_s) * margins).sum() / 300 / np.log(2),
        bounds=(-15, 15),
    )
    found = generalized_mutual_information(10**log_scale * margins * (2 * bits - 1), bits)
    assert found[0] == pytest.approx(width - best.fun, abs=2e-3)


def test_the_rate_of_degenerate_llrs():
    llr = np.tile([np.inf, -3, 0, np.nan], (5, 1))[..., None]
    found = generalized_mutual_information(llr, np.ones(llr.shape, np.uint8))
    np.testing.assert_array_equal(found, [1, 0, 0, np.nan])


@given(st.integers(1, 3000) | st.integers(1, 2**50))
def test_the_measured_rows_are_few_and_even(total):
    rows = rate_rows(total)
    assert min(total, 512) <= len(rows) <= 1024
    assert np.all(np.diff([-1, *rows, total]) > 0)
    assert np.abs(rows / total - np.arange(len(rows)) / len(rows)).max() < 1 / 60


def test_the_measured_rows_cover_the_positions_in_a_frame():
    counts = np.histogram(rate_rows(64 * 1000) % 1000, 4, (0, 1000))[0]
    np.testing.assert_allclose(counts, 128, rtol=0.15)


def true_channel(truth):
    return ml.ZeroForcing(QAM, truth.channel)


@pytest.mark.parametrize("speed_kmh", [0, 100])
@pytest.mark.parametrize(
    "receiver", [ml.MMSE(QAM), ml.OnlineELM(QAM), true_channel, lambda t: ml.InformedLMMSE(QAM, t)]
)
def test_the_route_and_block_size_do_not_change_the_rate(monkeypatch, receiver, speed_kmh):
    options = {"channel": ml.RayChannel(12, 2, speed_kmh), "frames": 3, "data_length": 700}
    options["pilot_length"] = 0 if receiver is true_channel else 100
    rates = [run(receiver, **options).rate]
    monkeypatch.setattr(routes, "_BLOCK_SYMBOLS", 1)
    rates.append(run(receiver, **options).rate)
    monkeypatch.setattr(trial, "fused_route", lambda *given: None)
    monkeypatch.setattr(routes, "_BLOCK_SAMPLES", 1)
    rates.append(run(receiver, **options).rate)
    assert rates == pytest.approx([rates[0]] * 3, abs=1e-6)
    assert 0 < rates[0] < 4


@pytest.mark.parametrize("kind", [ml.TrackingReceiver, ml.HardwareAwareReceiver, ml.SigmoidELM])
def test_measuring_changes_no_count(monkeypatch, kind):
    options = {"channel": ml.RayChannel(12, 2, 50), "frames": 2, "repilot_length": 30}
    measured = run(kind(QAM), **options)
    monkeypatch.setattr("mimolearn.simulation.rate.rate_rows", lambda total: np.arange(0))
    monkeypatch.setattr(trial, "channel_nmse", lambda *given: np.nan)
    np.testing.assert_array_equal(measured[:2], run(kind(QAM), **options)[:2])
    assert 0 < measured.rate < 4


def test_a_subclass_keeps_its_own_track_and_llr():
    class Contrary(ml.TrackingReceiver):
        def track(self, received):
            return 15 - super().track(received)

    class Misleading(ml.MMSE):
        def llr(self, received):
            return -super().llr(received)

    class Terse(ml.MMSE):
        def linear_form(self):
            return LinearForm(*super().linear_form())

    contrary = run(Contrary(QAM))
    assert contrary.errors.sum() > 2900
    assert contrary.rate == run(ml.TrackingReceiver(QAM)).rate
    assert run(Misleading(QAM)).rate == 0
    assert run(Terse(QAM)).rate == pytest.approx(run(ml.MMSE(QAM)).rate, abs=1e-6)


class Guesser:
    rng = None

    def fit(self, received, pilots):
        pass

    def detect(self, received):
        return self.rng.integers(16, size=(len(received), 2))


@pytest.mark.parametrize("tracks", [False, True])
@pytest.mark.parametrize(
    ("llr", "measured"),
    [
        (lambda self, received: self.rng.normal(size=(len(received), 2, 4)), True),
        (lambda self, received: self.detect(received), False),
        (lambda self, received, noise_var: None, False),
    ],
)
def test_a_users_llr_cannot_disturb_its_receiver(llr, measured, tracks):
    plain = type("Plain", (Guesser,), {"track": Guesser.detect} if tracks else {})
    without, soft = (run(cls(), frames=2) for cls in (plain, type("Soft", (plain,), {"llr": llr})))
    np.testing.assert_array_equal(without[:2], soft[:2])
    assert np.isnan([without.rate, without.nmse]).all()
    assert 0 <= soft.rate < 0.05 if measured else np.isnan(soft.rate)


def test_least_squares_has_the_textbook_nmse():
    streams = Streams(0, 0, FixedDraw(np.exp(1j * np.outer(np.arange(2000), [1, 2]))))
    channel, parts = ml.RayleighChannel(2000, 2), {"user_power_db": [0, -10]}
    counts = run(
        ml.MMSE(QAM), 3, channel, parts, streams, pilots="dft", pilot_length=8, data_length=1
    )
    assert counts.nmse == pytest.approx(10**-0.3 / 8 * (1 + 10) / 2, rel=0.06)


@pytest.mark.parametrize("kind", [ml.MMSE, ml.HardwareAwareReceiver, ml.TrackingReceiver])
def test_the_amplifiers_gain_is_no_channel_error(kind):
    parts = {"amplifier": ml.Saleh(3)}
    assert run(kind(QAM), 30, parts=parts, pilot_length=3000, data_length=10).nmse < 1e-3


def test_an_informed_reference_has_no_channel_error():
    parts = {"amplifier": ml.Saleh(3), "carrier_offset": 0.01, "user_power_db": [3, 0]}
    counts = run(lambda truth: ml.InformedEP(QAM, truth), parts=parts, pilot_length=0, frames=2)
    assert counts.nmse < 1e-25

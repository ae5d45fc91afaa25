"""The OFDM uplink in `simulate`."""

import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import integrate, special, stats

import mimolearn as ml
from mimolearn import ofdm


class ZeroForcing:
    """With the true channel, in plain NumPy."""

    def __init__(self, truth):
        self.truth = truth

    def receive(self, received):
        grid, response = self.truth.grid, self.truth.response
        bodies = received[grid.body_starts[:, None] + np.arange(grid.fft_size)]
        spectra = np.fft.fftshift(np.fft.fft(bodies, axis=1, norm="ortho"), axes=1)
        channel = response[grid.data[:, grid.used]] / np.sqrt(grid.mean_power)
        inverse = np.linalg.inv(channel.conj().swapaxes(1, 2) @ channel)
        symbols = np.einsum("dkj,dnj,dn->dk", inverse, channel.conj(), spectra[grid.data])
        variance = self.truth.noise_var * np.einsum("dkk->dk", inverse).real
        qam = grid.constellation
        return SimpleNamespace(indices=qam.nearest(symbols), llr=qam.llr(symbols, variance))


ZF = {"zf": lambda truth: ZeroForcing(truth)}


def closed_form(snr_db, diversity):
    """The SER of QPSK after zero forcing on Rayleigh fading."""

    def weighted(gain):
        wrong = special.erfc(np.sqrt(gain * 10 ** (snr_db / 10) / 2)) / 2
        return (2 * wrong - wrong**2) * stats.gamma.pdf(gain, diversity)

    return integrate.quad(weighted, 0, np.inf)[0]


def test_zero_forcing_matches_the_closed_form_on_nr_slots():
    grid = ofdm.nr_grid(prbs=24, users=4, constellation=ml.qam(4), spacing_hz=15e3)
    uplink = ofdm.Uplink(grid=grid, channel=ml.MultipathChannel(32, 4))
    row = ml.simulate(uplink, ZF, -9, trials=24, rng=0).rows[0]
    assert row.ser_low < closed_form(-9, 29) < row.ser_high < 1.2 * row.ser_low
    assert row.symbols == 24 * 4 * grid.data_length and row.aclr_db is row.evm_db is None
    assert 1.7 < row.rate < 1.85 and row.ber == pytest.approx(row.ser / 2, rel=0.03)


@pytest.mark.parametrize(
    "channel", [ml.RayleighChannel(3, 2), ml.MultipathChannel(3, 2, delay_spread_s=10e-9)]
)
def test_nearly_flat_channels_are_sampled_by_importance(small_grid, channel):
    uplink = ofdm.Uplink(grid=small_grid(order=4, data_symbols=10), channel=channel)
    row = ml.simulate(uplink, ZF, 16, trials=32, rng=1).rows[0]
    assert np.ptp(row.weights) > 0.01 and row.errors > 5 * row.ser * row.symbols
    assert row.ser_low < closed_form(16, 2) < row.ser_high < 6 * row.ser_low


def test_dispersive_channels_are_sampled_uniformly(small_grid):
    uplink = ofdm.Uplink(grid=small_grid(), channel=ml.MultipathChannel(3, 2, "TDL-A", 2e-6))
    assert not np.ptp(ml.simulate(uplink, ZF, 16, trials=6, rng=1).rows[0].weights)


@pytest.mark.parametrize("speed_kmh", [0, 100])
def test_noise_interference_and_the_converters_range_have_the_stated_powers(small_grid, speed_kmh):
    grid, channel = small_grid(data_symbols=600), ml.MultipathChannel(4, 2, speed_kmh=speed_kmh)

    def first(snr_db, **parts):
        uplink = ofdm.Uplink(grid=grid, channel=channel, user_power_db=[0, 6], **parts)
        return uplink.start(snr_db, 2).transmit()

    clean, noisy, jammed = (
        first(np.inf),
        first(3),
        first(np.inf, interferer=ml.Interferer(angle_deg=9)),
    )
    assert noisy.truth.noise_var * grid.mean_power == pytest.approx(10**-0.3)
    assert np.var(noisy.received - clean.received) == pytest.approx(noisy.truth.noise_var, rel=0.02)
    assert np.var(jammed.received - clean.received) * grid.mean_power == pytest.approx(1, rel=0.03)
    coarse = first(3, front_end=ml.FrontEnd(3, load=2))
    np.testing.assert_array_equal(coarse.received, coarse.truth.adc(noisy.received))
    rms = noisy.received.real.std(axis=0)
    np.testing.assert_allclose(
        coarse.truth.adc.full_scale, 2 * rms, rtol=0.25 if speed_kmh else 0.03
    )


def test_entries_share_everything_and_depend_on_nothing_else(small_grid):
    grid = small_grid()
    uplink = ofdm.Uplink(
        grid=grid,
        channel=ml.MultipathChannel(4, 2, delay_spread_s=1e-6, speed_kmh=30),
        amplifier=[ml.Saleh(6), ml.Rapp(6)],
        front_end=ml.FrontEnd(3),
    )
    options = {"frames": 2, "trials": 3, "rng": 3}
    entries = ZF | {"ideal": ml.Entry(ZF["zf"], front_end=None), "lmmse": ofdm.LMMSE(grid)}
    result = ml.simulate(uplink, entries, [12], **options)
    assert result.row("zf") == ml.simulate(uplink, ZF, [5, 12], **options).row("zf", 12)
    assert result.row("ideal").errors < result.row("zf").errors
    link = uplink.start(12, 3)
    slots = [link.transmit() for _ in range(2)]
    wrong = sum((ofdm.LMMSE(grid).receive(s.received).indices != s.indices).sum(0) for s in slots)
    np.testing.assert_array_equal(result.row("lmmse").error_counts[0], wrong)

    row, table = result.row("lmmse"), result.to_frame()
    np.testing.assert_allclose(row.aclr_db_by_user, link.aclr_db, atol=2)
    assert row.aclr_db == row.aclr_db_by_user[0] < row.aclr_db_by_user[1] - 3
    assert table["evm_db"][0] == table["evm_db_user_0"][0] > table["evm_db_user_1"][0]
    assert "ACLR (dB)" in str(result)


@pytest.mark.parametrize("function", [False, True])
def test_a_tracking_receiver_carries_on_and_gets_each_slots_grid(small_grid, function):
    grids, seen = [small_grid(), small_grid(seed=1, data_symbols=2)], []

    class Tracker:
        def __init__(self, grid, age=0):
            self.grid, self.age = grid, age

        def with_grid(self, grid):
            return Tracker(grid, self.age)

        def receive(self, received):
            raise AssertionError

        def track(self, received):
            seen.append((self.age, grids.index(self.grid)))
            self.age += 1
            return np.zeros((self.grid.data_length, 2), int)

    uplink = ofdm.Uplink(grid=grids, channel=ml.RayleighChannel(2, 2))
    receiver = (lambda truth: Tracker(truth.grid)) if function else Tracker(grids[1])
    row = ml.simulate(uplink, {"rx": receiver}, 0, frames=3, trials=2, rng=0).rows[0]
    assert seen == [(0, 0), (1, 1), (2, 0)] * 2
    assert row.symbols == 2 * 2 * 24 * (4 + 2 + 4) and row.rate is None


def test_memory_does_not_grow_with_the_slots(small_grid):
    channel = ml.MultipathChannel(16, 2, speed_kmh=50)
    uplink = ofdm.Uplink(grid=small_grid(data_symbols=12), channel=channel, amplifier=np.conj)

    def peak(frames):
        tracemalloc.start()
        ml.simulate(uplink, ZF, 10, frames=frames, trials=1, rng=0)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    peak(1)
    assert peak(40) < 1.3 * peak(4)


def test_recorded_gains_have_one_time_a_symbol_by_default_and_run_out(small_grid):
    grid, gains = small_grid(users=1), np.exp(0.05j * np.arange(10))
    uplink = ofdm.Uplink(grid=grid, channel=ml.ImpulseResponses(gains.reshape(1, 1, 1, 1, -1), [0]))
    link = uplink.start(0, 0)
    found = np.concatenate([link.transmit().truth.response[:, 0, 0, 0] for _ in range(2)])
    np.testing.assert_allclose(found, gains, atol=2e-4)
    with pytest.raises(ml.InputError, match="gains last"):
        link.transmit()
    with pytest.raises(ml.InputError, match="gains last"):
        ml.simulate(uplink, ZF, 0, frames=3)


def test_bad_input_names_its_cause(small_grid):
    grid, flat, bare = small_grid(), ml.RayleighChannel(4, 2), small_grid(spacing_hz=None)
    for parts, words in [
        ({"grid": "nr"}, "must be an ofdm.Grid"),
        ({"grid": []}, "must be an ofdm.Grid"),
        ({"grid": [grid, small_grid(fft=64)]}, "same fft_size"),
        ({"channel": ml.RayleighChannel(4, 3)}, "2 users, but the channel has 3"),
        ({"grid": bare, "channel": ml.MultipathChannel(4, 2)}, "spacing_hz"),
        ({"grid": bare, "channel": ml.RayChannel(4, 2, 30)}, "spacing_hz"),
        ({"channel": ml.MultipathChannel(4, 2, delay_spread_s=300)}, "delays are in seconds"),
        ({"channel": ml.MultipathChannel(4, 2, speed_kmh=1e6)}, "Doppler"),
        ({"oversampling": 0}, "oversampling"),
        ({"user_power_db": [0]}, "1 values for 2 users"),
    ]:
        with pytest.raises(ml.InputError, match=words):
            ofdm.Uplink(**{"grid": grid, "channel": flat} | parts)

    uplink, fixed = ofdm.Uplink(grid=[grid, grid], channel=flat), SimpleNamespace(receive=len)
    for receiver, framing, words in [
        (ZF["zf"], {"pilot_length": 10}, "pilot_length means nothing for OFDM"),
        (ZF["zf"], {"slots": 2}, "takes frames and dtype"),
        (ml.Entry(ZF["zf"], refine_length=5), {}, "refine_length means nothing"),
        (ml.MMSE(ml.qam(16)), {}, "needs a receive method"),
        (ofdm.LMMSE(small_grid(seed=1)), {}, "differ in their pilots"),
        (fixed, {"frames": 2}, "has no with_grid"),
        (fixed, {}, "indices must have shape"),
    ]:
        with pytest.raises(ml.InputError, match=words):
            ml.simulate(uplink, {"rx": receiver}, 0, trials=1, **framing)


def test_sizes_that_cannot_fit_are_refused_at_once():
    grid = ofdm.nr_grid(prbs=273, users=1, constellation=ml.qam(4))
    uplink = ofdm.Uplink(grid=grid, channel=ml.MultipathChannel(300_000, 1))
    for run in (lambda: uplink.start(0), lambda: ml.simulate(uplink, ZF, 0)):
        with pytest.raises(ml.InputError, match=r"300000 antennas.*(GB of memory|can be received)"):
            run()


def test_a_receiver_that_knows_one_slot_is_refused(small_grid):
    uplink = ofdm.Uplink(grid=small_grid(), channel=ml.RayleighChannel(4, 2))
    truth = uplink.start(10, 0).transmit().truth
    for receiver in (ofdm.InformedEP(truth.grid, truth), ZeroForcing(truth)):
        with pytest.raises(ml.InputError, match="holds the truth of one slot"):
            ml.simulate(uplink, {"rx": receiver}, 10, trials=1)


def test_a_narrowband_uplink_points_an_ofdm_receiver_to_its_own(small_grid):
    uplink = ml.Uplink(constellation=ml.qam(16), channel=ml.RayleighChannel(4, 2))
    with pytest.raises(ml.InputError, match=r"needs an ofdm\.Uplink"):
        ml.simulate(uplink, {"rx": ofdm.LMMSE(small_grid())}, 10, trials=1)


@pytest.mark.parametrize(
    "part", [{"amplifier": ml.Saleh}, {"amplifier": [None, ml.Rapp]}, {"front_end": ml.FrontEnd}]
)
def test_either_uplink_refuses_a_class_for_a_part(small_grid, part):
    channel = ml.RayleighChannel(4, 2)
    with pytest.raises(ml.InputError, match="not the class"):
        ofdm.Uplink(grid=small_grid(), channel=channel, **part)
    with pytest.raises(ml.InputError, match="not the class"):
        ml.Uplink(constellation=ml.qam(4), channel=channel, **part)

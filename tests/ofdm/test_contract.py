"""What holds for every catalogued OFDM receiver, on signals from plain NumPy."""

import pickle

import numpy as np
import ofdm_signals as plain
import pytest

import mimolearn as ml
from mimolearn import catalogue, ofdm


@pytest.fixture(
    params=[part for part in catalogue.OFDM_RECEIVERS if not part.takes("truth")],
    ids=lambda part: part.name,
)
def make(request):
    return request.param.cls


def errors(found, frame):
    return np.sum(found.indices != frame.indices)


def test_is_in_the_namespace_and_runs_by_name(make, over_the_air):
    assert getattr(ofdm, make.__name__) is make
    frame, name = over_the_air(), next(p.name for p in catalogue.OFDM_RECEIVERS if p.cls is make)
    result = ml.detect(frame.received, grid=frame.grid, receiver=name)
    assert type(result.receiver) is make and not errors(result, frame)


@pytest.mark.parametrize(
    "pattern", ["overlaid", "in turn", "comb", "far apart", "codes", "scattered"]
)
def test_any_pilots_with_each_users_own_offset_and_timing(make, over_the_air, pattern):
    offsets = np.array([0.33, 0.22]) / 64
    frame = over_the_air(1, pattern, offsets=offsets, delays=[0.4, 7.7])
    found = make(frame.grid).receive(frame.received)
    assert not errors(found, frame) and found.locked.all()
    np.testing.assert_allclose(found.carrier_offset, offsets, atol=1e-3 / 64)
    assert np.mean(np.abs(found.symbols - frame.sent) ** 2) < 4e-3  # alone and in step, 1e-3


@pytest.mark.parametrize("spread", [0, 0.02])
def test_codes_over_symbols_do_not_confirm_false_offsets(make, over_the_air, spread):
    offsets = spread * np.array([1, -1, 0.3, 0]) / 64
    frame = over_the_air(0, "in time", 8, 4, order=256, snr_db=34, offsets=offsets)
    assert not errors(make(frame.grid).receive(frame.received), frame)


@pytest.mark.parametrize("pattern", ["far apart", "codes"])
def test_a_weak_user_beside_a_strong_one(make, over_the_air, pattern):
    frame = over_the_air(0, pattern, 8, 3, gains_db=[20, 0, 0], offsets=[1e-4, -3e-4, 2e-4])
    assert not errors(make(frame.grid).receive(frame.received), frame)


def test_a_tone_on_a_comb(make, over_the_air, noise):
    frame = over_the_air(0, "far apart", 8)
    tone = 3 * np.exp(0.37j * np.arange(frame.grid.length))[:, None] * noise(0, 8)
    assert errors(make(frame.grid).receive(frame.received + tone), frame) <= 4


def test_pilots_among_the_data_reveal_a_dropped_symbol(make, over_the_air):
    frame = over_the_air(0, "in turn", symbols=22)
    pilots, data, prefix = frame.layout
    data[:, 10::12], rng = False, np.random.default_rng(0)
    pilots[4:, 10:58:12] = rng.choice([-1, 1], (20, 4, 2))
    grid = ofdm.Grid(pilots=pilots, data=data, prefix=prefix, constellation=ml.qam(16))
    received = grid.modulate(rng.integers(0, 16, (grid.data_length, 2))) @ plain.gaussian(rng, 2, 6)
    received += 0.05 * plain.gaussian(rng, *received.shape)
    assert make(grid).receive(received).locked.all()
    found = make(grid).receive(np.vstack([received[:960], received[1040:], received[-80:]]))
    assert not found.locked.any() and found.predicted_ser.min() > 0.3


def test_phase_noise_and_sampling_drift(make, over_the_air):
    frame = over_the_air(symbols=120, clock_error=[6e-5, -6e-5], phase_noise=0.04 * 120**0.5)
    assert not errors(make(frame.grid).receive(frame.received), frame)


def test_dc_and_antennas_that_are_late_early_or_dead(make, over_the_air, noise):
    frame = over_the_air()
    shifted = [
        np.roll(each, n) for each, n in zip(frame.received.T, [0, 3, -2, 1, 0, 0], strict=True)
    ]
    received = (np.transpose(shifted) + noise(0, 6)) * (np.arange(6) < 5)
    assert not errors(make(frame.grid).receive(received), frame)


@pytest.mark.parametrize("taps", [1, 3])
def test_an_interferer_is_rejected(make, over_the_air, noise, taps):
    frame, rng = over_the_air(antennas=12), np.random.default_rng(0)
    other = plain.propagate(
        rng, 3 * noise(1, frame.grid.length, 1), plain.multipath(rng, 12, 1, taps)
    )
    assert errors(make(frame.grid).receive(frame.received + other), frame) <= 2


@pytest.mark.parametrize(("antennas", "users", "snr_db"), [(8, 2, 6), (1, 1, 17), (3, 3, 18)])
def test_beats_the_textbook_with_calibrated_llrs(make, over_the_air, antennas, users, snr_db):
    ours = theirs = predicted = wrong_bits = predicted_bits = 0
    for seed in range(3):
        frame = over_the_air(seed, antennas=antennas, users=users, snr_db=snr_db)
        found = make(frame.grid).receive(frame.received)
        theirs += np.sum(~np.isclose(plain.textbook(frame.layout, frame.received, 16), frame.sent))
        ours += errors(found, frame)
        predicted += found.predicted_ser.sum() * len(frame.sent)
        wrong_bits += np.sum((found.llr > 0) != ml.qam(16).bits(frame.indices))
        predicted_bits += np.exp(-np.logaddexp(0, np.abs(found.llr))).sum()
        np.testing.assert_array_equal(found.indices, ml.qam(16).nearest(found.symbols))
        gain = np.vdot(frame.sent, found.symbols) / np.vdot(frame.sent, frame.sent)
        assert abs(gain - 1) < 0.04
    assert 20 < ours < theirs
    assert 0.6 < ours / predicted < 1.7 and 0.6 < wrong_bits / predicted_bits < 1.7


@pytest.mark.parametrize(
    "spoil",
    [
        lambda y, noise: np.vstack([y[:800], 0.1 * noise[800:]]),
        lambda y, noise: np.vstack([y[:800], y[805:], y[:5]]),
        lambda y, noise: np.vstack([y[:800], y[800:] * np.exp(1j)]),
        lambda y, noise: noise,
    ],
    ids=["ends early", "dropped samples", "phase jump", "noise"],
)
def test_is_never_sure_of_garbage(make, over_the_air, noise, spoil):
    frame = over_the_air()
    found = make(frame.grid).receive(spoil(frame.received, noise(1, *frame.received.shape)))
    wrong = np.mean(found.indices != frame.indices, axis=0) > 0.03
    assert not np.any(wrong & found.locked)
    assert np.all(found.predicted_ser[wrong] > 0.1)


def test_a_loud_sample_costs_nothing_and_a_burst_its_own_symbol(make, over_the_air, noise):
    frame = over_the_air()
    frame.received[700] += 100
    assert not errors(make(frame.grid).receive(frame.received), frame)
    frame.received[656:720] += 10 * noise(0, 64, 6)
    found = make(frame.grid).receive(frame.received)
    assert len(np.unique(np.nonzero(found.indices != frame.indices)[0] // 52)) == 1
    np.testing.assert_allclose(found.predicted_ser, 0.9 / 12, rtol=0.25)


def test_scale_precision_and_no_noise(make, over_the_air):
    frame = over_the_air(snr_db=np.inf)
    receiver = pickle.loads(pickle.dumps(make(frame.grid)))
    for received in (1e-9 * frame.received, (1e6 * frame.received).astype(np.complex64)):
        received.flags.writeable = False
        found = receiver.receive(received)
        assert not errors(found, frame) and found.locked.all()
        assert (found.symbols.dtype, found.llr.dtype) == (received.dtype, received.real.dtype)
        assert found.llr.shape == (*frame.sent.shape, 4) and np.isfinite(found.llr).all()


def test_a_mistake_is_named(make, over_the_air):
    frame = over_the_air()
    for received, cause in [
        (frame.received.T, "grid's 1280 samples"),
        (frame.received[:, 0], "received must have shape"),
        (frame.received * np.nan, "NaN"),
        (frame.received * 0, "no signal"),
        (np.broadcast_to(1, (1280, 10**6)), "over"),
    ]:
        with pytest.raises(ml.InputError, match=cause):
            make(frame.grid).receive(received)
    with pytest.raises(ml.InputError, match=r"grid must be an ofdm\.Grid"):
        make(ml.qam(16))

import pickle

import numpy as np
import pytest

import mimolearn as ml
from mimolearn.narrowband.receivers.hardware_aware.beamspace import sparsified

QAM = ml.qam(16)


def compare(names, snr_db, pilot_length, *, qam=QAM, trials=6, pilots=None, **parts):
    """The SER of each named receiver, on the same draws."""
    defaults = {
        "amplifier": ml.Saleh(0),
        "channel": ml.RayChannel(64, 4),
        "front_end": ml.FrontEnd(6),
    }

    def ours(truth):
        return ml.HardwareAwareReceiver(qam, truth.adc)

    entries = {
        "ours": ml.Entry(ours, pilot_constellation=pilots),
        "refined": ml.Entry(ours, pilot_constellation=pilots, refine_length=1500),
        "lmmse": lambda truth: ml.InformedLMMSE(qam, truth),
        "ep": lambda truth: ml.InformedEP(qam, truth),
    }
    entries = {name: entries[name] for name in names}
    uplink = ml.Uplink(constellation=qam, **defaults | parts)
    options = {"pilot_length": pilot_length, "data_length": 1500, "trials": trials, "rng": 3}
    return [row.ser for row in ml.simulate(uplink, entries, snr_db, **options).rows]


def ser(receiver, frame):
    return np.mean(receiver.detect(frame.received) != frame.indices)


@pytest.mark.parametrize(("backoff_db", "snr_db"), [(0, 4), (6, 2)])
def test_few_pilots_come_close_to_the_informed_receiver(backoff_db, snr_db):
    ours, refined, informed = compare(
        ["ours", "refined", "lmmse"], snr_db, 60, amplifier=ml.Saleh(backoff_db)
    )
    assert 0 < ours < 2.2 * informed
    assert refined < 1.2 * informed


@pytest.mark.parametrize("order", [4, 16, 64, 256])
@pytest.mark.parametrize(
    "amplifier",
    [
        None,
        ml.Saleh(3),
        ml.Rapp(3, smoothness=3),
        lambda x: x * np.abs(x) ** 0.3 * np.exp(0.5j * np.abs(x)),
    ],
)
def test_no_error_floor_for_any_amplifier(order, amplifier):
    parts = {"amplifier": amplifier, "front_end": None, "channel": ml.RayleighChannel(32, 3)}
    assert compare(["ours"], 45, 100, qam=ml.qam(order), trials=1, **parts) == [0]


@pytest.mark.parametrize(("order", "backoff_db"), [(16, 6), (16, 0), (64, 6)])
def test_refine_finds_rings_that_qpsk_pilots_miss(order, backoff_db):
    options = {"qam": ml.qam(order), "amplifier": ml.Saleh(backoff_db), "trials": 2}
    assert compare(["refined"], 20, 60, pilots=ml.qam(4), **options)[0] < 1e-4


@pytest.mark.parametrize("kind", ["Zadoff-Chu", "DFT", "Gaussian", "faint"])
def test_any_pilots_will_do(noise, kind):
    time, amplifier, channel = np.arange(67)[:, None], ml.Saleh(3), noise(0, 32, 3)
    shifted = time + np.array([0, 9, 18])
    pilots = {
        "Zadoff-Chu": np.exp(-1j * np.pi * shifted * (shifted + 1) / 67),
        "DFT": np.exp(2j * np.pi * time * [0, 1, 2] / 67),  # the first is constant, like an offset
        "Gaussian": noise(1, 67, 3),
        "faint": 0.7 * np.exp(2j * np.pi * time * [1, 2, 3] / 67),
    }[kind]
    indices = np.random.default_rng(0).integers(0, 16, (1000, 3))
    received = amplifier(np.vstack([pilots, QAM.points[indices]])) @ channel.T + 0.1 * noise(
        2, 1067, 32
    )
    receiver = ml.HardwareAwareReceiver(QAM).fit(received[:67], pilots)
    if kind != "Gaussian":
        receiver.refine(received[67:])
    np.testing.assert_array_equal(receiver.detect(received[67:]), indices)


@pytest.mark.parametrize(("snr_db", "pilot_length"), [(-14, 100), (-8, 20), (-3, 100)])
@pytest.mark.parametrize("bits", [1, 6])
def test_refine_does_no_harm_at_low_snr(snr_db, pilot_length, bits):
    parts = {
        "amplifier": ml.Saleh(6),
        "channel": ml.RayleighChannel(32, 3),
        "front_end": ml.FrontEnd(bits),
    }
    ours, refined = compare(["ours", "refined"], snr_db, pilot_length, trials=2, **parts)
    assert refined < 1.01 * ours


@pytest.mark.parametrize(("bits", "backoff_db"), [(1, 9), (2, 0)])
def test_coarse_converters_use_their_likelihood(bits, backoff_db):
    parts = {"amplifier": ml.Saleh(backoff_db), "front_end": ml.FrontEnd(bits, bias=0.3)}
    ours, refined, ep, lmmse = compare(
        ["ours", "refined", "ep", "lmmse"], 10, 200, trials=3, **parts
    )
    assert max(ours, refined) < 2 * ep
    assert ours < lmmse / 2


@pytest.mark.parametrize(("bits", "told"), [(1, True), (6, True), (6, False)])
def test_llrs_are_calibrated(small_link, bits, told):
    link = small_link(-2, channel=ml.RayChannel(64, 4), front_end=ml.FrontEnd(bits))
    pilots, data = link.transmit(100), link.transmit(8000)
    receiver = ml.HardwareAwareReceiver(QAM, data.truth.adc if told else None)
    llr = receiver.fit(pilots.received, pilots.symbols).llr(data.received)
    predicted, wrong = np.exp(-np.logaddexp(0, np.abs(llr))), (llr > 0) != QAM.bits(data.indices)
    for low, high in [(0.005, 0.03), (0.07, 0.14)]:
        band = (predicted > low) & (predicted < high)
        assert 1 / 1.5 < wrong[band].sum() / predicted[band].sum() < 1.5


@pytest.mark.parametrize("bits", [2, 10])
def test_offsets_dead_and_noisy_antennas_and_unequal_users(noise, bits):
    channel, indices = (
        noise(0, 64, 3) * [1, 1, 0.1],
        np.random.default_rng(0).integers(0, 16, (2300, 3)),
    )
    sigma = np.where(np.arange(64) < 56, 0.03, 3)
    clean = (
        ml.Saleh(3)(QAM.points[indices]) @ channel.T
        + sigma * noise(1, 2300, 64)
        + 0.5 * noise(2, 64)
    )
    adc = ml.FrontEnd(bits, bias=0.2).for_signal(clean, rng=0)
    received = adc(clean)
    received[:, 0], received[:, 1] = 0, 0.7
    receiver = ml.HardwareAwareReceiver(QAM, adc).fit(received[:300], QAM.points[indices[:300]])
    errors = np.mean(receiver.detect(received[300:]) != indices[300:], axis=0)
    assert np.all(errors <= ([0, 0, 0] if bits == 10 else [0, 0, 0.35]))  # informed EP: 0.25
    np.testing.assert_allclose(receiver.noise_var_[56:], 9, rtol=0.5)
    assert not receiver.channel_[:2].any()


def test_it_learns_the_true_model(small_link):
    frame = small_link(25, amplifier=[ml.Saleh(0), ml.Rapp(0), None], front_end=None).transmit(500)
    receiver, truth = ml.HardwareAwareReceiver(QAM).fit(frame.received, frame.symbols), frame.truth
    learned = receiver.channel_[..., None] * receiver.points_
    np.testing.assert_allclose(learned, truth.channel[..., None] * truth.points, atol=0.015)
    np.testing.assert_allclose(receiver.noise_var_, truth.noise_var, rtol=0.1)
    np.testing.assert_allclose(receiver.equalize(frame.received), frame.symbols, atol=0.06)


@pytest.mark.parametrize(
    ("antennas", "users", "bits", "snr_db", "chosen"),
    [
        (128, 4, 6, -3, "lmmse"),
        (16, 12, 6, 8, "ep"),
        (64, 4, 1, 10, "ep"),
        (16, 12, 12, 50, "lmmse"),
    ],
)
def test_the_default_detector(small_link, antennas, users, bits, snr_db, chosen):
    frame = small_link(snr_db, 0, antennas, users, front_end=ml.FrontEnd(bits)).transmit(200)
    receiver = ml.HardwareAwareReceiver(QAM, frame.truth.adc).fit(frame.received, frame.symbols)
    assert receiver.detector_ == chosen


@pytest.mark.parametrize("make", [ml.HardwareAwareReceiver, ml.TrackingReceiver])
@pytest.mark.parametrize("scale", [1e-6, 1e4])
def test_a_converters_units_change_no_decision(small_link, make, scale):
    link = small_link(10, front_end=ml.FrontEnd(2, bias=0.2))
    pilots, data, adc = link.transmit(100), link.transmit(300), link.adc
    scaled = make(QAM, ml.ADC(2, adc.full_scale * scale, adc.bias * scale))
    np.testing.assert_array_equal(
        scaled.fit(pilots.received * scale, pilots.symbols).detect(data.received * scale),
        make(QAM, adc).fit(pilots.received, pilots.symbols).detect(data.received),
    )


def test_refine_keeps_bounded_memory_and_survives_bad_input(small_link):
    link = small_link(5)
    pilots, data = link.transmit(10), link.transmit(3000)
    receiver = ml.HardwareAwareReceiver(QAM, detector="lmmse").fit(pilots.received, pilots.symbols)
    # So few rows at a time are too few for `detect` to learn from by itself.
    alone = np.vstack([receiver.detect(rows) for rows in np.split(data.received, 100)])
    before = np.mean(alone != data.indices)
    size = len(pickle.dumps(receiver))
    with pytest.raises(ValueError, match="received holds NaN"):
        receiver.refine(data.received * np.nan)
    assert ser(receiver.refine(data.received[:0]), data) < before / 2
    for rows in np.split(data.received, [1, 500]):
        assert receiver.refine(rows) is receiver
    assert ser(receiver, data) < before / 2
    assert len(pickle.dumps(receiver)) < 1.1 * size


@pytest.mark.parametrize("make", [ml.HardwareAwareReceiver, ml.TrackingReceiver])
def test_bad_input_is_named(small_link, make):
    frame = small_link(front_end=ml.FrontEnd(2)).transmit(100)
    adc = frame.truth.adc
    for receiver, received, pilots, cause in [
        (make(QAM), frame.received[:2], frame.symbols[:2], "too few"),
        (make(QAM), frame.received, frame.symbols[:, [0, 0]], "cannot separate"),
        (make(QAM), 0 * frame.received, frame.symbols, "all zero"),
        (make(QAM, adc), frame.received[:, 1:], frame.symbols, "adc has 24 antennas"),
        (make(QAM, adc), frame.received * 1.5, frame.symbols, "adc's levels"),
    ]:
        with pytest.raises(ValueError, match=cause):
            receiver.fit(received, pilots)
    with pytest.raises(ValueError, match="adc must be an ADC"):
        make(QAM, ml.FrontEnd(2))


@pytest.mark.parametrize("error_var", [0.003, 0.1, 3])
def test_beams_help_a_line_array_and_spare_any_other(noise, error_var):
    live = np.arange(128) != 5
    for channel, most in [(ml.RayChannel(128, 20), 0.5), (ml.RayleighChannel(128, 20), 1.02)]:
        true = channel.draw(0).matrix()[live].T
        noisy = true + np.sqrt(error_var) * noise(1, 20, 127)
        cleaned, _ = sparsified(noisy, np.full(20, error_var), np.ones(20), live)
        assert np.mean(np.abs(cleaned - true) ** 2) < max(most, error_var > 1) * 1.05 * error_var


@pytest.mark.parametrize("offset", [0, 2e-5])
def test_colliding_users_need_a_tracker_only_if_the_channel_turns(offset):
    handed_over = 0
    for seed in range(12):
        rng = np.random.default_rng(seed)
        channel = rng.normal(0, 0.5**0.5, (32, 3, 2)) @ [1, 1j]
        channel[:, 1] = 0.96 * channel[:, 0] + 0.28 * channel[:, 1]
        sent = rng.choice(QAM.points, (4100, 3))
        turned = sent * np.exp(2j * np.pi * np.outer(np.arange(4100), [offset, 0, 0]))
        received = turned @ channel.T + rng.normal(0, 0.3, (4100, 32, 2)) @ [1, 1j]
        receiver = ml.HardwareAwareReceiver(QAM).fit(received[:100], sent[:100])
        receiver.track(received[100:])
        handed_over += receiver.tracker_ is not None
    assert handed_over == 12 if offset else handed_over <= 1

"""MRC, Bussgang LMMSE and maximum likelihood, against closed forms and plain NumPy."""

import itertools
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp
from scipy.stats import norm

import mimolearn as ml
from mimolearn.modulation import constellation_of
from mimolearn.narrowband.receivers.low_resolution import estimation

QPSK = ml.qam(4)


def dft(rows, users):
    return np.exp(2j * np.pi * np.outer(np.arange(rows), np.arange(users)) / rows)


def peak_bytes(call):
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def test_mrc_is_unbiased_and_has_the_closed_form_sinr(noise):
    channel = noise(0, 16, 4) * [1, 2, 0.5, 1]
    sent = np.random.default_rng(1).choice(QPSK.points, (100_000, 4))
    receiver = ml.MRC(QPSK, channel, 0.5)
    z = receiver.equalize(sent @ channel.T + 0.5**0.5 * noise(2, len(sent), 16))
    gram = np.abs(channel.conj().T @ channel)
    own = gram.diagonal()
    sinr = own**2 / (np.sum(gram**2, axis=1) - own**2 + 0.5 * own)
    np.testing.assert_allclose(1 / receiver.error_var_, sinr)
    np.testing.assert_allclose(np.mean(np.abs(z - sent) ** 2, axis=0), 1 / sinr, rtol=0.02)
    np.testing.assert_allclose(np.mean(z * sent.conj(), axis=0), 1, atol=0.02)


def test_mrc_measures_the_noise_that_it_was_not_told(small_link):
    frame = small_link(0, constellation=QPSK, amplifier=None, front_end=None).transmit(2000)
    told, untold = (ml.MRC(QPSK, frame.truth.channel, each) for each in (1, None))
    np.testing.assert_allclose(untold.llr(frame.received), told.llr(frame.received), rtol=0.02)


@pytest.mark.parametrize("snr", [0.1, 1, 100])
@pytest.mark.parametrize("told", [True, False])
def test_the_one_bit_estimator_has_the_mse_of_li_et_al(noise, snr, told):
    users, pilots = 8, dft(8, 8)
    channel = noise(0, 1000, users)
    adc = ml.FrontEnd(1).for_power(np.full(1000, users + 1 / snr))
    received = adc(pilots @ channel.T + noise(1, users, 1000) / np.sqrt(snr))
    receiver = ml.BussgangLMMSE(QPSK, adc, None, 1 / snr, channel_var=1 if told else None)
    mse = np.mean(np.abs(receiver.fit(received, pilots).channel_ - channel) ** 2)
    assert mse == pytest.approx(1 - 2 * users * snr / (np.pi * (users * snr + 1)), rel=0.03)


def arcsine_law(covariance):
    """The Bussgang gains and the covariance of (sign(Re y) + j sign(Im y)) / sqrt(2)."""
    scale = covariance.diagonal().real ** -0.5
    parts = (covariance * np.outer(scale, scale)).view(float).clip(-1, 1)
    return np.sqrt(2 / np.pi) * scale, 2 / np.pi * np.arcsin(parts).view(complex)


def test_the_estimator_is_the_papers_matrix_formula_for_unequal_users(noise):
    powers, pilots, adc = np.array([4, 1, 0.1]), noise(0, 40, 3), ml.ADC(1, np.sqrt(2))
    received = adc(pilots @ (noise(1, 6, 3) * np.sqrt(powers)).T + 0.3 * noise(2, 40, 6))
    gains, covariance = arcsine_law(pilots * powers @ pilots.conj().T + 0.09 * np.eye(40))
    expected = (pilots * powers).conj().T * gains @ np.linalg.solve(covariance, received)
    receiver = ml.BussgangLMMSE(QPSK, adc, None, 0.09, channel_var=powers).fit(received, pilots)
    np.testing.assert_allclose(receiver.channel_, expected.T, atol=1e-5)


def test_the_one_bit_detector_is_the_papers_matrix_formula(noise):
    channel, adc = noise(0, 12, 3) * [2, 1, 0.3], ml.ADC(1, np.sqrt(2))
    gains, covariance = arcsine_law(channel @ channel.conj().T + 0.1 * np.eye(12))
    through = gains[:, None] * channel
    combiner = np.linalg.solve(covariance, through).conj().T
    combiner /= (combiner @ through).diagonal()[:, None]
    received = adc(noise(1, 20, 12))
    found = ml.BussgangLMMSE(QPSK, adc, channel, 0.1).equalize(received)
    np.testing.assert_allclose(found, received @ combiner.T, atol=1e-5)


def test_without_converters_it_is_mmse(noise):
    channel, received = noise(0, 6, 4), noise(1, 20, 6)
    np.testing.assert_allclose(
        ml.BussgangLMMSE(QPSK, None, channel, 0.3).llr(received),
        ml.MMSE(QPSK, channel, 0.3).llr(received),
        atol=1e-6,
    )


@pytest.mark.parametrize("bits", [1, 3, [1, 1, 2, None]])
def test_it_matches_a_regression_on_gaussian_symbols_behind_a_bias(noise, bits):
    channel, sent = noise(0, 8, 3) * [1.5, 1, 0.5], noise(1, 200_000, 3)
    y = sent @ channel.T + 0.4 * noise(2, len(sent), 8)
    adc = ml.FrontEnd(bits, bias=1).for_signal(y, rng=0)
    rows = np.column_stack([adc(y).view(float), np.ones(len(y))])
    best = rows @ np.linalg.lstsq(rows, sent.view(float))[0]
    best /= np.mean(best * sent.view(float), axis=0) * 2
    found = ml.BussgangLMMSE(QPSK, adc, channel, 0.16).equalize(adc(y))
    mse = [np.mean(np.abs(z - sent) ** 2, axis=0) for z in (found, best.view(complex))]
    np.testing.assert_allclose(*mse, rtol=0.03)


@pytest.mark.parametrize("front_end", [(1, None, 0), (1, 6, 2), (2, None, 1), ([1, 4], None, 0)])
def test_it_finds_near_and_far_users_and_the_noise(noise, front_end):
    channel = noise(0, 64, 4) * [2, 1, 1, 0.3]
    pilots = np.random.default_rng(1).choice(QPSK.points, (400, 4))
    y = pilots @ channel.T + 1.5 * noise(2, 400, 64)
    adc = ml.FrontEnd(*front_end).for_signal(y, rng=0)
    receiver = ml.BussgangLMMSE(QPSK, adc).fit(adc(y), pilots)
    errors = np.sum(np.abs(receiver.channel_ - channel) ** 2, axis=0)
    assert np.all(errors / np.sum(np.abs(channel) ** 2, axis=0) < [0.04, 0.07, 0.07, 0.25])
    assert receiver.noise_var_ == pytest.approx(2.25, rel=0.35)


def test_blocks_of_pilots_lose_little_to_one_inverse(noise, monkeypatch):
    channel, pilots, adc = noise(0, 200, 4), noise(1, 1100, 4), ml.ADC(1, 1)
    received = adc(pilots @ channel.T + 0.3 * noise(2, 1100, 200))

    def mse():
        receiver = ml.BussgangLMMSE(QPSK, adc, None, 0.09, channel_var=1).fit(received, pilots)
        return np.mean(np.abs(receiver.channel_ - channel) ** 2)

    blocked = mse()
    monkeypatch.setattr(estimation, "EXACT_PILOTS", 1100)
    assert blocked < 1.03 * mse()


def test_long_pilots_need_no_square_matrix(small_link):
    frame = small_link(front_end=ml.FrontEnd(1)).transmit(3000)
    receiver = ml.BussgangLMMSE(ml.qam(16), frame.truth.adc)
    peak = peak_bytes(lambda: receiver.fit(frame.received, frame.symbols))
    assert peak < 3000**2 * 16 / 4
    assert 0.4 < peak / sum(receiver.memory_need(24, 3, 3000, "pilots").values()) < 2.5


def naive_log_likelihood(received, mean, noise_var, adc):
    sigma, total = np.sqrt(noise_var / 2), 0
    for n, part in itertools.product(range(len(mean)), (np.real, np.imag)):
        read, centre = part(received[:, n]), part(mean[n] + (adc.bias[n] if adc else 0))
        if adc is None or adc.bits is None or not adc.step[n]:
            total += norm.logpdf(read, centre, sigma)
            continue
        step, limit = adc.step[n], adc.full_scale[n] - adc.step[n]
        low = np.where(read < -limit, -np.inf, read - step / 2) - centre
        high = np.where(read > limit, np.inf, read + step / 2) - centre
        mass = np.where(low > 0, np.subtract(*norm.sf([low, high], 0, sigma)), 0)
        total += np.log(mass + (low <= 0) * np.subtract(*norm.cdf([high, low], 0, sigma)))
    return total


@pytest.mark.parametrize(
    ("order", "users", "bits"),
    [(4, 3, "none"), (4, 5, 1), (16, 2, 3), (8, 3, [1, 2, None]), (2, 4, 1), (64, 1, None)],
)
def test_maximum_likelihood_matches_a_naive_loop(small_link, order, users, bits):
    points = constellation_of(order)
    front_end = None if bits == "none" else ml.FrontEnd(bits, bias=0.4)
    parts = {"constellation": points, "amplifier": None, "front_end": front_end}
    frame = small_link(0, antennas=3, users=users, **parts).transmit(30)
    truth = frame.truth
    candidates = np.array(list(itertools.product(range(order), repeat=users)))
    scores = np.array(
        [
            naive_log_likelihood(frame.received, truth.channel @ x, truth.noise_var, truth.adc)
            for x in points.points[candidates]
        ]
    )
    ones = points.bits(candidates).reshape(len(candidates), -1).T == 1
    llr = np.array([logsumexp(scores[bit], 0) - logsumexp(scores[~bit], 0) for bit in ones])
    receiver = ml.MaximumLikelihood(points, truth.adc, truth.channel, truth.noise_var)
    np.testing.assert_array_equal(receiver.detect(frame.received), candidates[scores.argmax(0)])
    np.testing.assert_allclose(receiver.llr(frame.received).reshape(30, -1), llr.T, atol=1e-9)


@given(st.sampled_from([2, 4, 8]), st.sampled_from([1, 2, 12, None]), st.integers(0, 2**32))
def test_no_other_symbols_explain_noiseless_readings_better(small_link, order, bits, seed):
    points, front_end = constellation_of(order), ml.FrontEnd(bits, bias=0.2)
    parts = {"constellation": points, "amplifier": None, "front_end": front_end}
    frame = small_link(np.inf, seed, antennas=4, users=2, **parts).transmit(20)
    adc, channel = frame.truth.adc, frame.truth.channel
    found = ml.MaximumLikelihood(points, adc, channel, 0).detect_all(frame.received)
    np.testing.assert_allclose(adc(points.points[found.indices] @ channel.T), frame.received)
    assert np.isfinite(found.llr).all() and np.isfinite(found.symbols).all()


def test_the_search_holds_one_block_of_rows(small_link):
    frame = small_link(constellation=QPSK, antennas=8, front_end=ml.FrontEnd(2)).transmit(40_000)
    receiver = ml.MaximumLikelihood(QPSK, frame.truth.adc, frame.truth.channel, 0.03)
    short, long = (peak_bytes(lambda n=n: receiver.llr(frame.received[:n])) for n in (8192, None))
    results = 40_000 * 3 * 120
    assert long < short + results
    np.testing.assert_allclose(
        receiver.llr(frame.received)[-5:], receiver.llr(frame.received[-5:]), atol=1e-9
    )


def test_too_many_candidates_are_refused_at_once(noise):
    qam, message = ml.qam(16), r"5 users of 16-QAM has 16\*\*5 candidates.*at most 4 users"
    uplink = ml.Uplink(constellation=qam, channel=ml.RayleighChannel(8, 5))
    for call in (
        lambda: ml.MaximumLikelihood(qam, channel=noise(0, 8, 5)),
        lambda: ml.MaximumLikelihood(qam).fit(noise(0, 20, 8), noise(1, 20, 5)),
        lambda: ml.MaximumLikelihood(qam).memory_need(8, 5, 20, "pilot_length = 20"),
        lambda: ml.simulate(uplink, {"ml": ml.MaximumLikelihood(qam)}, 10),
    ):
        with pytest.raises(ml.InputError, match=message):
            call()


@pytest.mark.parametrize("told", [(), ("channel",), ("noise_var",), ("channel", "noise_var")])
def test_the_baselines_rank_as_in_the_literature_at_one_bit(small_link, told):
    parts = {"constellation": QPSK, "amplifier": None, "front_end": ml.FrontEnd(1)}
    link = small_link(10, antennas=16, users=4, **parts)
    pilots, data = link.transmit(200), link.transmit(10_000)
    known = {name: getattr(data.truth, name) for name in told}
    receivers = [cls(QPSK, link.adc, **known) for cls in (ml.MaximumLikelihood, ml.BussgangLMMSE)]
    receivers += [cls(QPSK, **known) for cls in (ml.ZeroForcing, ml.MRC)]
    ser = [
        np.mean(each.fit(pilots.received, pilots.symbols).detect(data.received) != data.indices)
        for each in receivers
    ]
    assert ser == sorted(ser) and ser[0] < ser[1] / 1.5


@pytest.mark.parametrize("cls", [ml.BussgangLMMSE, ml.MaximumLikelihood])
def test_with_adc_keeps_what_was_given(noise, cls):
    channel, adc = noise(0, 6, 2), ml.ADC(2, 2)
    received = adc(noise(1, 9, 6))
    made = cls(QPSK, None, channel, 0.2).with_adc(adc)
    np.testing.assert_array_equal(made.llr(received), cls(QPSK, adc, channel, 0.2).llr(received))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"adc": 1}, "adc must be an ADC"),
        ({"noise_var": -1}, "noise_var"),
        ({"channel": np.zeros((4, 2))}, "channel is all zero"),
        ({"channel": np.eye(4, 2), "adc": ml.ADC([1, 2], 1)}, "2 antennas but channel has 4"),
        ({"channel_var": 1}, "needs noise_var"),
        ({"channel_var": [1, 0], "noise_var": 1}, "channel_var must be"),
        ({"channel_var": [1, 1, 1], "noise_var": 1}, "3 values for 2 users"),
    ],
)
def test_bad_input_is_named(noise, settings, cause):
    with pytest.raises(ml.InputError, match=cause):
        ml.BussgangLMMSE(QPSK, **settings).fit(noise(0, 9, 4), noise(1, 9, 2))

import numpy as np
import pytest
from scipy.special import log_ndtr, logsumexp

import mimolearn as ml

QAM = ml.qam(16)


def link_of(antennas, users, snr_db, seed, bits=1, qam=QAM):
    channel = ml.RayleighChannel(antennas, users)
    link = ml.Uplink(constellation=qam, channel=channel, front_end=ml.FrontEnd(bits)).start(
        snr_db, seed
    )
    return link.transmit(200), link.transmit(1500)


def log_loss(llr, bits):
    return np.logaddexp(0, llr * (1 - 2.0 * bits)).mean()


def test_llrs_behind_one_bit_are_nearly_as_good_as_a_full_search():
    _, data = link_of(48, 2, 20, seed=0)
    pairs = np.indices((16, 16)).reshape(2, -1).T
    inputs = (QAM.points[pairs] @ data.truth.channel.T).view(float)
    inputs /= np.sqrt(data.truth.noise_var / 2)
    positive = data.received.view(float) > 0
    scores = positive @ log_ndtr(inputs).T + ~positive @ log_ndtr(-inputs).T
    ones = QAM.bits(pairs).reshape(256, 8).T == 1
    exact = [logsumexp(scores[:, one], 1) - logsumexp(scores[:, ~one], 1) for one in ones]
    bits = QAM.bits(data.indices)
    least = log_loss(np.transpose(exact).reshape(bits.shape), bits)
    assert least < log_loss(ml.InformedEP(QAM, data.truth).llr(data.received), bits) < 2.5 * least


@pytest.mark.parametrize("make", [ml.HardwareAwareReceiver, ml.TrackingReceiver])
def test_signs_cannot_tell_inner_points_from_corners(make):
    pilots, data = link_of(64, 3, 30, seed=1)
    receiver = make(QAM, data.truth.adc).fit(pilots.received, pilots.symbols)
    found, amplitudes = receiver.detect_all(data.received), np.abs(data.symbols)
    alike = (amplitudes < 0.5).all(axis=1) | (amplitudes > 1.2).all(axis=1)
    assert alike.sum() > 30
    assert np.median(np.abs(found.llr[alike, :, 2:])) < 2 < 9 < np.median(np.abs(found.llr[~alike]))
    np.testing.assert_array_equal(found.llr, receiver.llr(data.received))


@pytest.mark.slow
@pytest.mark.parametrize("make", [ml.HardwareAwareReceiver, ml.TrackingReceiver])
@pytest.mark.parametrize(
    ("antennas", "users", "order", "bits"), [(64, 4, 16, 1), (32, 8, 4, 1), (32, 4, 64, 2)]
)
def test_sure_bits_are_right_at_high_snr(make, antennas, users, order, bits):
    qam, sure_and_wrong = ml.qam(order), []
    for seed in range(100, 110):
        pilots, data = link_of(antennas, users, 30, seed, bits, qam)
        llr = make(qam, data.truth.adc).fit(pilots.received, pilots.symbols).llr(data.received)
        sure_and_wrong.append(llr * (1 - 2.0 * qam.bits(data.indices)) > 15)
    assert np.mean(sure_and_wrong) < 1e-4

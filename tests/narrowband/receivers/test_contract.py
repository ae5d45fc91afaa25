"""What holds for every catalogued receiver."""

import pickle

import numpy as np
import pytest

import mimolearn as ml
from mimolearn import catalogue

QAM = ml.qam(16)
# Settings to try beside each receiver's defaults, which the name "" replaces.
VARIANTS = {
    "trained_zf": {"complex": {"split": False}},
    "sigmoid_elm": {"": {"hidden": 96, "rng": 0}},
    "hardware_aware": {"ep": {"detector": "ep"}},
}
CASES = {
    f"{part.name}-{variant}".rstrip("-"): (part, settings)
    for part in catalogue.RECEIVERS
    for variant, settings in ({"": {}} | VARIANTS.get(part.name, {})).items()
}
# The SER that the other users cause in a receiver that does not cancel them, at these sizes.
FLOORS = {"mrc": 0.25}
# For what concerns pilots, which the informed references ignore.
learners = pytest.mark.parametrize(
    "case", [name for name, (part, _) in CASES.items() if not part.takes("truth")]
)


@pytest.fixture(params=CASES)
def case(request):
    return request.param


@pytest.fixture
def make(case, frames):
    part, settings = CASES[case]
    needs = {"truth": frames[0].truth} if part.takes("truth") else {}
    return lambda: part.cls(QAM, **needs, **settings)


@pytest.fixture(scope="module")
def frames(small_link):
    link = small_link(snr_db=4)
    return link.transmit(400), link.transmit(3000)


def test_detects_and_gives_calibrated_llrs(make, case, frames):
    pilots, data = frames
    receiver = make().fit(pilots.received, pilots.symbols)
    assert np.mean(receiver.detect(data.received) != data.indices) < 0.05 + FLOORS.get(case, 0)
    llr = receiver.llr(data.received)
    wrong = np.mean((llr > 0) != QAM.bits(data.indices))
    predicted = np.mean(np.exp(-np.logaddexp(0, np.abs(llr))))
    assert 0.6 < wrong / predicted < 1.6


@learners
@pytest.mark.parametrize("scale", [1e-6, 1e4])
@pytest.mark.parametrize("length", [30, 400])
def test_scale_changes_no_decision(make, frames, scale, length):
    pilots, data = frames

    def decisions(scale):
        receiver = make().fit(scale * pilots.received[:length], pilots.symbols[:length])
        return receiver.detect(scale * data.received)

    np.testing.assert_array_equal(decisions(scale), decisions(1))


@learners
def test_bad_pilots_leave_it_as_it_was(make, frames):
    pilots, data = frames
    receiver = make().fit(pilots.received, pilots.symbols)
    before = receiver.llr(data.received)
    spoilt = pilots.received.copy()
    spoilt[-1, -1] = np.nan
    for method in {"fit", "partial_fit"} & set(dir(receiver)):
        for received, symbols, cause in [
            (spoilt, pilots.symbols, "received holds NaN"),
            (pilots.received, spoilt[:, -3:], "pilots holds NaN"),
            (pilots.received[1:], pilots.symbols, "399 rows but pilots has 400"),
            (pilots.received[None], pilots.symbols, "received must have shape"),
        ]:
            with pytest.raises(ValueError, match=cause):
                getattr(receiver, method)(received, symbols)
    np.testing.assert_array_equal(receiver.llr(data.received), before)


def test_use_and_bad_data_leave_it_as_it_was(make, frames):
    pilots, data = frames
    receiver = make().fit(pilots.received, pilots.symbols)
    before = receiver.llr(data.received)
    with pytest.raises(ValueError, match="received holds NaN"):
        receiver.detect(data.received * np.nan)
    for received in (data.received[:, 1:], data.received[None], data.received[0]):
        with pytest.raises(ValueError, match="received must have shape"):
            receiver.detect(received)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(receiver)).llr(data.received), before)


@learners
def test_it_asks_for_pilots_first(make, frames):
    with pytest.raises(ValueError, match="needs fit"):
        make().detect(frames[1].received)


def test_shapes_and_precision(make, frames):
    pilots, data = frames
    receiver = make().fit(pilots.received.astype(np.complex64), pilots.symbols)
    for rows in (0, 1, 9):
        single = data.received[:rows].astype(np.complex64)
        assert receiver.equalize(single).dtype == np.complex64
        assert receiver.detect(single).shape == (rows, 3)
        assert (receiver.llr(single).shape, receiver.llr(single).dtype) == ((rows, 3, 4), "f4")


@learners
def test_noiseless_input_with_a_dead_antenna(make, case, small_link):
    frame = small_link(np.inf, amplifier=None, front_end=None).transmit(600)
    received = frame.received * (np.arange(24) > 0)
    receiver = make().fit(received[:400], frame.symbols[:400])
    sent, floor = frame.indices[400:], FLOORS.get(case, 0)
    assert np.mean(receiver.detect(received[400:]) != sent) <= floor
    assert np.mean((receiver.llr(received[400:]) > 0) != QAM.bits(sent)) <= floor


@learners
@pytest.mark.parametrize("shape", [np.real, lambda pilots: pilots / 2], ids=["real", "weak"])
def test_pilots_need_not_look_like_data(make, case, noise, shape):
    indices = np.random.default_rng(0).integers(0, 16, (700, 3))
    sent = np.vstack([shape(QAM.points[indices[:200]]), QAM.points[indices[200:]]])
    received = sent @ noise(1, 3, 24) + 0.01 * noise(2, 700, 24)
    receiver = make().fit(received[:200], sent[:200])
    assert np.mean(receiver.detect(received[200:]) != indices[200:]) < 0.02 + FLOORS.get(case, 0)
    with pytest.raises(ValueError, match="all zero"):
        receiver.fit(0 * received, sent)


def test_detect_all_agrees_with_its_parts(make, frames):
    pilots, data = frames
    receiver, received = make().fit(pilots.received, pilots.symbols), data.received[:100]
    found = receiver.detect_all(received)
    np.testing.assert_array_equal(found.indices, receiver.detect(received))
    np.testing.assert_array_equal(found.symbols, receiver.equalize(received))
    np.testing.assert_array_equal(found.llr, receiver.llr(received))
    points = getattr(receiver, "points_", [QAM.points] * 3)
    gaps = [[np.sort(np.abs(own - point))[1] for point in own] for own in points]
    np.testing.assert_allclose(receiver.point_spacing_, np.median(gaps, axis=1))

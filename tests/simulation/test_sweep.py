import tracemalloc
from dataclasses import dataclass, replace

import numpy as np
import pytest
import threadpoolctl
from scipy import stats

import mimolearn as ml
from mimolearn.channels import FixedDraw

QAM = ml.qam(16)
INFORMED = ml.Entry(lambda truth: ml.ZeroForcing(QAM, channel=truth.channel), pilot_length=0)
UPLINK = ml.Uplink(
    constellation=QAM,
    amplifier=ml.Saleh(6),
    channel=ml.RayChannel(16, 3, speed_kmh=30),
    front_end=ml.FrontEnd(5),
)
SMALL = {"snr_db": [0, 8], "pilot_length": 100, "data_length": 300, "trials": 5, "rng": 1}


@dataclass
class WhiteNoise:
    antennas: int = 1
    users: int = 1

    def draw(self, rng):
        return FixedDraw([[1]])


def recorder(log):
    """A user's receiver that logs what it is given."""

    class Recorder:
        def fit(self, received, pilots):
            log.append(("fit", received))

        def partial_fit(self, received, pilots):
            log.append(("partial_fit", received))

        def detect(self, received):
            raise AssertionError("track takes precedence")

        def track(self, received):
            log.append(("track", received))
            return np.zeros((len(received), 3), int)

    return Recorder()


def qam16_ser(snr):
    return 1 - (1 - 1.5 * stats.norm.sf(np.sqrt(snr / 5))) ** 2


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_white_noise_matches_the_closed_form(dtype):
    uplink = ml.Uplink(constellation=QAM, channel=WhiteNoise())
    (row,) = ml.simulate(
        uplink, {"ZF": INFORMED}, 10, data_length=100_000, trials=10, rng=0, dtype=dtype
    ).rows
    assert row.ser == pytest.approx(0.22203, abs=1.5e-3)
    assert row.ber == pytest.approx(0.058993, abs=4e-4)
    assert row.ser_high - row.ser_low < 4e-3


def test_zero_forcing_in_rayleigh_fading_matches_the_closed_form():
    uplink = ml.Uplink(constellation=QAM, channel=ml.RayleighChannel(8, 4))
    for row in ml.simulate(
        uplink, {"ZF": INFORMED}, [2, 8], data_length=200, trials=800, rng=0, sampling="uniform"
    ).rows:
        snr = 10 ** (row.snr_db / 10)
        expected = stats.gamma(8 - 4 + 1).expect(lambda gain, snr=snr: qam16_ser(snr * gain))
        standard_error = stats.sem(row.error_counts.sum(axis=1) / 800)
        assert abs(row.ser - expected) < 3.5 * standard_error < 0.12 * expected


def test_workers_and_other_entries_change_nothing():
    receivers = {"ELM": ml.SigmoidELM(QAM, hidden=20), "ZF": INFORMED}
    options = SMALL | {"trials": 12, "target_errors": 3000, "min_trials": 2}
    alone = ml.simulate(UPLINK, {"ELM": receivers["ELM"]}, **options).rows
    assert alone[0].trials < 12
    for jobs in (1, 2, 3):
        rows = ml.simulate(UPLINK, receivers, **options, jobs=jobs).rows
        assert rows[:2] == alone
        np.testing.assert_array_equal(rows[0].error_counts, alone[0].error_counts)
    assert receivers["ELM"].rng is None


def test_seeds_share_no_trial():
    first, second = (
        {
            tuple(trial)
            for trial in ml.simulate(UPLINK, {"ZF": INFORMED}, **SMALL | {"rng": seed})
            .rows[0]
            .error_counts
        }
        for seed in (1, 2)
    )
    assert len(first | second) == 10
    unseeded = ml.simulate(UPLINK, {"ZF": INFORMED}, **SMALL | {"rng": None})
    assert ml.simulate(UPLINK, {"ZF": INFORMED}, **SMALL | {"rng": unseeded.seed}) == unseeded


def test_a_trial_is_the_loop_that_a_user_would_write():
    link, receiver, wrong = UPLINK.start(8, rng=1), ml.OnlineELM(QAM), []
    for length in (100, 40, 40):
        pilots, data = link.transmit(length), link.transmit(9000)
        decided = receiver.partial_fit(pilots.received, pilots.symbols).detect(data.received)
        wrong.append(QAM.bits(decided) != QAM.bits(data.indices))
    options = {"snr_db": 8, "data_length": 9000, "frames": 3, "repilot_length": 40, "trials": 1}
    bins = [0, 10, 8500, 9999, 20_000]
    (row,) = ml.simulate(
        UPLINK, {"ELM": ml.OnlineELM(QAM)}, **SMALL | options, position_bins=bins
    ).rows
    symbols = np.any(wrong, axis=-1)
    np.testing.assert_array_equal(row.error_counts, [symbols.sum(axis=(0, 1))])
    assert (row.bit_errors, row.symbols) == (np.sum(wrong), symbols.size)
    pieces = np.split(symbols, [10, 8500], axis=1)
    assert [(b.errors, b.symbols) for b in row.by_position] == [(p.sum(), p.size) for p in pieces]


def test_distance_keeps_growing_without_later_pilots():
    def by_position(frames):
        options = SMALL | {"frames": frames, "data_length": 600 // frames, "position_bins": 4}
        return ml.simulate(UPLINK, {"ZF": ml.ZeroForcing(QAM)}, **options).rows[0].by_position

    assert by_position(3) == by_position(1)


def test_entries_get_their_own_pilots_and_the_same_data():
    usual, own = [], []
    entries = {
        "usual": recorder(usual),
        "own": ml.Entry(recorder(own), pilot_length=30, repilot_length=500, update="fit"),
    }
    fixed = replace(UPLINK, channel=ml.RayChannel(16, 3))
    ml.simulate(fixed, entries, **SMALL | {"snr_db": 0, "trials": 1}, frames=2, repilot_length=20)
    calls = [[(name, len(rows)) for name, rows in log] for log in (usual, own)]
    assert calls[0] == [("fit", 100), ("track", 300), ("partial_fit", 20), ("track", 300)]
    assert calls[1] == [("fit", 30), ("track", 300), ("fit", 500), ("track", 300)]
    np.testing.assert_array_equal(own[0][1], usual[0][1][-30:])
    for data in (1, 3):
        np.testing.assert_array_equal(own[data][1], usual[data][1])


def test_informed_references_get_each_frames_channel():
    uplink = ml.Uplink(constellation=QAM, channel=ml.RayChannel(64, 2, speed_kmh=100))
    options = {"frames": 40, "repilot_length": 200, "data_length": 50, "trials": 2, "rng": 0}
    entries = {str(n): replace(INFORMED, pilot_length=n, repilot_length=n) for n in (0, 5)}
    assert [row.errors for row in ml.simulate(uplink, entries, 20, **options).rows] == [0, 0]


def test_stopping_takes_the_shortest_prefix():
    options = SMALL | {"snr_db": 8, "trials": 60, "sampling": "uniform"}
    receivers = {"ZF": ml.ZeroForcing(QAM)}
    errors = ml.simulate(UPLINK, receivers, **options).rows[0].error_counts.sum(axis=1)
    (row,) = ml.simulate(UPLINK, receivers, **options, target_errors=errors[:20].sum()).rows
    assert row.trials == 20
    (row,) = ml.simulate(UPLINK, receivers, **options, target_errors=1).rows
    assert row.trials == 16
    (row,) = ml.simulate(UPLINK, receivers, **options, target_width=1.0, min_trials=3).rows
    widths = [
        np.ptp(ml.error_interval(errors[:n], 900)) * 900 / errors[:n].mean() for n in range(3, 61)
    ]
    assert row.trials == 3 + np.argmax(np.array(widths) <= 1.0) < 60


def test_memory_does_not_grow_with_data_length():
    def peak(length):
        tracemalloc.start()
        ml.simulate(UPLINK, {"ZF": INFORMED}, 5, data_length=length, trials=1, position_bins=4)
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(30_000) * 1.2 + 1e5 > peak(600_000)


def test_blas_threads_are_restored():
    with threadpoolctl.threadpool_limits(2):
        before = threadpoolctl.threadpool_info()
        ml.simulate(UPLINK, {"ZF": INFORMED}, **SMALL)
        assert threadpoolctl.threadpool_info() == before


def test_zero_errors_print_as_a_bound():
    uplink = ml.Uplink(constellation=QAM, channel=WhiteNoise())
    assert "< 3.68e-03" in str(
        ml.simulate(uplink, {"ZF": INFORMED}, 60, data_length=1000, trials=1)
    )


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"receivers": {}}, "at least one"),
        ({"receivers": {"x": ml.NaturalELM}}, "not the class"),
        ({"receivers": {"x": 3}}, "fit and detect"),
        ({"receivers": {"x": ml.NaturalELM(ml.qam(4))}}, "'x' at 0 dB.*expects qam.4."),
        ({"receivers": {"x": ml.MMSE(QAM)}, "pilot_length": 2}, "'x'.*too few"),
        ({"snr_db": [1, np.nan]}, "snr_db"),
        ({"snr_db": [1, 1]}, "twice"),
        ({"data_length": 0}, "data_length"),
        ({"dtype": float}, "dtype"),
        ({"jobs": 0}, "jobs"),
        ({"position_bins": [5, 5]}, "position_bins"),
    ],
)
def test_bad_input_is_named(change, cause):
    with pytest.raises(ValueError, match=cause):
        ml.simulate(UPLINK, **{"receivers": {"ZF": INFORMED}} | SMALL | change)


def test_a_users_own_parts_share_no_state():
    class Jitter:
        def __init__(self):
            self.rng = np.random.default_rng(0)

        def __call__(self, x):
            return x * np.exp(0.15j * self.rng.normal(size=x.shape))

    uplink, receiver = replace(UPLINK, amplifier=Jitter(), front_end=Jitter()), ml.MMSE(QAM)
    alone = ml.simulate(uplink, {"a": receiver}, **SMALL).rows
    assert ml.simulate(uplink, {"b": receiver, "a": receiver}, **SMALL).rows[2:] == alone


def test_an_amplifier_with_memory_still_sends_unit_power():
    uplink = ml.Uplink(
        constellation=QAM, channel=WhiteNoise(), amplifier=lambda x: x + np.roll(x, 1)
    )
    received = uplink.start(np.inf, rng=[1, 2]).transmit(20_000).received
    assert np.mean(np.abs(received) ** 2) == pytest.approx(1, rel=0.03)


def test_a_users_receiver_without_a_seed_gets_the_trials():
    class Guesser:
        rng = None

        def fit(self, received, pilots):
            pass

        def detect(self, received):
            return self.rng.integers(16, size=(len(received), 3))

    receiver = Guesser()
    first, again = (ml.simulate(UPLINK, {"guess": receiver}, **SMALL) for _ in range(2))
    assert first == again
    assert first.rows[0].ser == pytest.approx(15 / 16, abs=0.02)
    assert receiver.rng is None

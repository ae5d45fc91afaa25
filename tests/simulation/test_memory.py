import tracemalloc

import pytest

import mimolearn as ml
from mimolearn.scenarios import Scenario, run_scenario
from mimolearn.simulation import runner
from mimolearn.simulation.streams import Streams
from mimolearn.simulation.sweep import checked_rule

QAM = ml.qam(16)


@pytest.mark.parametrize(
    ("sizes", "receiver", "options", "cause"),
    [
        ((10**12, 2), ml.MMSE(QAM), {}, "antennas"),
        ((8, 10**12), ml.MMSE(QAM), {}, "users"),
        ((8, 2), ml.MMSE(QAM), {"pilot_length": 10**12}, "pilot_length"),
        ((8, 2), ml.Entry(ml.MMSE(QAM), repilot_length=10**12), {"frames": 2}, "repilot_length"),
        ((8, 2), ml.SigmoidELM(QAM, hidden=10**10), {}, "hidden"),
        ((10**6, 1), ml.OnlineELM(QAM), {"pilot_length": 10}, "OnlineELM"),
        ((8, 2), ml.MMSE(QAM), {"trials": 10**13}, "trials"),
        ((8, 2), ml.MMSE(QAM), {"data_length": 10**12, "position_bins": 10**12}, "position_bins"),
    ],
)
def test_what_cannot_fit_is_refused(sizes, receiver, options, cause):
    with pytest.raises(ValueError, match=f"{cause}.* GB of memory"):
        uplink = ml.Uplink(constellation=QAM, channel=ml.RayChannel(*sizes))
        ml.simulate(uplink, {"rx": receiver}, 0, **options)


def experiment(receiver, antennas, pilots):
    uplink = ml.Uplink(constellation=QAM, channel=ml.RayChannel(antennas, 4))
    return uplink.experiment(ml.Entry(receiver), pilot_length=pilots, data_length=10)


@pytest.mark.parametrize(("antennas", "pilots"), [(32, 20_000), (400, 300)])
@pytest.mark.parametrize(
    "kind", [ml.MMSE, ml.NaturalELM, ml.SigmoidELM, ml.OnlineELM, ml.HardwareAwareReceiver]
)
def test_the_estimate_is_near_the_measured_peak(kind, antennas, pilots):
    case = experiment(kind(QAM), antennas, pilots)
    ml.simulate(
        case.uplink, {"rx": case.entry}, 0, pilot_length=50, data_length=10, trials=1, rng=0
    )
    tracemalloc.start()
    ml.simulate(
        case.uplink, {"rx": case.entry}, 0, pilot_length=pilots, data_length=10, trials=1, rng=0
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 1 / 3 < sum(case.memory_need().values()) / peak < 3


def test_fewer_workers_run_where_memory_is_short(monkeypatch):
    case = experiment(ml.MMSE(QAM), 32, 20_000)
    monkeypatch.setattr(runner, "memory_limit", lambda: 3 * sum(case.memory_need().values()))
    rule = checked_rule(4, 4, None, None)
    settings = [runner.Setting({"rx": case}, [0.0])]
    assert [runner.fitting_jobs(settings, rule, jobs, None) for jobs in (2, 8)] == [2, 3]


def test_a_receiver_behind_a_function_is_refused_before_it_is_fitted():
    uplink = ml.Uplink(constellation=QAM, channel=ml.RayChannel(8, 2))
    with pytest.raises(ml.InputError, match=r"hidden.* GB of memory"):
        ml.simulate(uplink, {"rx": lambda truth: ml.SigmoidELM(QAM, hidden=10**8)}, 0)


@pytest.mark.parametrize("use_adc", [False, True])
@pytest.mark.parametrize("kind", ["hardware_aware", "tracking"])
def test_too_many_amplifiers_to_learn_are_refused(monkeypatch, tmp_path, kind, use_adc):
    monkeypatch.setattr(runner, "memory_limit", lambda: 8 * 10**9)
    document = {
        "sweep": {"snr_db": 0},
        "channel": {"type": "rayleigh", "antennas": 1300, "users": 1200},
        "receivers": [{"type": kind, "use_adc": use_adc}],
    }
    with pytest.raises(ml.InputError, match=r"amplifiers of 1200 users.* GB of memory"):
        run_scenario(Scenario(document), tmp_path)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("kind", [ml.HardwareAwareReceiver, ml.TrackingReceiver])
def test_the_estimate_for_many_users_is_near_the_measured_peak(kind):
    uplink = ml.Uplink(constellation=QAM, channel=ml.RayleighChannel(96, 48))
    case = uplink.experiment(ml.Entry(kind(QAM)), pilot_length=200, data_length=10)
    tracemalloc.start()
    case.run(15, Streams(0, 0))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 2 / 3 < sum(case.memory_need().values()) / peak < 3 / 2

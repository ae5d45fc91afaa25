import runpy
from pathlib import Path

import numpy as np
import pytest

import mimolearn as ml
from mimolearn.positioning import RadioMap


def run(name):
    return runpy.run_path(str(Path(__file__).parents[1] / "examples" / f"{name}.py"))


def test_own_loop_gives_the_same_on_threads_as_without():
    example = run("own_loop")
    assert example["error_rates"] == [example["one_cell"](seed) for seed in range(4)]
    assert max(example["error_rates"]) < 1e-3


def test_own_parts():
    result = run("own_parts")["result"]
    assert result.row("hardware-aware", 5).ser < 1e-3 < result.row("matched filter", 5).ser < 0.3


def test_localizer_pipeline():
    search = run("localizer_pipeline")["search"]
    assert search.best_score_ > 0.95
    assert np.isfinite(search.cv_results_["mean_test_score"]).all()


def test_sionna_ldpc():
    pytest.importorskip("sionna", reason="needs the peers extra")
    rates = run("sionna_ldpc")["block_error_rates"]
    assert rates["hardware-aware", 0] == 0
    assert rates["natural ELM", 0] > 0.2


def test_nr_ldpc():
    pytest.importorskip("sionna", reason="needs the peers extra")
    example = run("nr_ldpc")
    assert example["block_error_rates"](0, backoff_db=2) == [1, 0]
    assert example["least_that_works"]([1, 2, 3, 4], np.array([0, 0.5, 0.1, 0])) == [3]


def test_sionna_channels():
    pytest.importorskip("sionna", reason="needs the peers extra")
    result = run("sionna_channels")["result"]
    assert result.row("hardware-aware").ser < result.row("LMMSE").ser / 2 < 0.15


def test_torch_tensors_are_arrays(small_link):
    torch = pytest.importorskip("torch", reason="needs the peers extra")
    frame = small_link().transmit(100)
    received, pilots = torch.from_numpy(frame.received), torch.from_numpy(frame.symbols)
    expected = ml.MMSE(ml.qam(16)).fit(frame.received, frame.symbols).llr(frame.received)
    lazily_conjugated = received.conj().resolve_conj().conj()
    for tensor in (received, received.clone().requires_grad_(), lazily_conjugated):
        np.testing.assert_array_equal(ml.MMSE(ml.qam(16)).fit(tensor, pilots).llr(tensor), expected)
    assert ml.Saleh()(pilots.to(torch.complex64)).dtype == np.complex64
    rss, positions = received.real.clone(), pilots.real[:, :2]
    expected = RadioMap().fit(rss.numpy(), positions.numpy()).predict(rss.numpy())
    np.testing.assert_array_equal(RadioMap().fit(rss, positions).predict(rss), expected)

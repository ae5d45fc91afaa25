import tracemalloc

import numpy as np
import pytest

import mimolearn as ml
from mimolearn import ofdm


def detect(received, grid, **options):
    return ml.detect(received, grid=grid, receiver="lmmse", **options)


@pytest.mark.parametrize("pattern", ["overlaid", "in turn", "comb", "far apart", "codes"])
def test_every_frame_is_found(over_the_air, noise, pattern):
    gaps = [0, 0, 13_000, 3, 700]  # the third frame straddles two blocks of the search
    capture = over_the_air(2, pattern, gaps=gaps, delays=[0, 5.5], offsets=[0.002, 0.001])
    result = detect(capture.received + noise(0, 6), capture.grid)
    np.testing.assert_allclose(result.frame_starts, capture.starts + 1, atol=3)
    np.testing.assert_array_equal(result.indices, capture.indices)
    assert result.locked.all() and "missing after frame 1" in " ".join(result.notes)


@pytest.mark.parametrize("pattern", ["in turn", "Zadoff-Chu", "constant comb"])
def test_each_frame_has_a_large_offset_of_its_own(over_the_air, pattern):
    capture = over_the_air(0, pattern, gaps=[300] * 4)
    subcarriers = np.repeat([0.7, -0.7, -1.5, 4], len(capture.received) // 4)
    turned = np.exp(2j * np.pi * np.cumsum(subcarriers) / 64)[:, None]
    result = detect(capture.received * turned, capture.grid)
    np.testing.assert_array_equal(result.indices, capture.indices)


def test_a_weak_frame_beside_a_strong_one(over_the_air):
    capture = over_the_air(gaps=[0, 0, 0])
    gains = np.repeat([1, 0.03, 1], capture.grid.length)[:, None]
    np.testing.assert_allclose(
        detect(capture.received * gains, capture.grid).frame_starts, capture.starts, atol=2
    )


def test_cut_frames_are_named_and_left_out(over_the_air):
    capture = over_the_air(gaps=[0, 50, 50])
    result = detect(capture.received[100:-100], capture.grid)
    np.testing.assert_array_equal(result.indices, np.split(capture.indices, 3)[1])
    assert sum("cut off" in note for note in result.notes) == 2
    with pytest.raises(ml.InputError, match="cut off"):
        detect(capture.received[100:1380], capture.grid)


def test_start_and_length(over_the_air):
    capture = over_the_air(gaps=[10] * 4)
    rows = capture.grid.data_length
    result = detect(capture.received, capture.grid, start=1000, length=rows + 5)
    np.testing.assert_array_equal(result.indices, capture.indices[rows : 2 * rows + 5])
    assert len(result.frame_starts) == 2


def test_users_who_cannot_be_told_apart_are_not_trusted(over_the_air, noise):
    """Two users send the same training in turn, and only one is heard: either could be it."""
    layout = over_the_air().layout
    layout.pilots[2:4, :, 1] = layout.pilots[:2, :, 0]
    grid = ofdm.Grid(**layout._asdict(), constellation=ml.qam(16))
    samples = grid.modulate(np.random.default_rng(0).integers(0, 16, (grid.data_length, 2)))
    received = np.pad(samples[:, 1:], ((500, 500), (0, 0))) * noise(0, 4)
    result = detect(received + 0.05 * noise(1, *received.shape), grid)
    assert not result.locked.any() and "lacks a user's pilots" in " ".join(result.notes)


def test_a_capture_without_the_frame_says_why(over_the_air, noise):
    capture = over_the_air(gaps=[200])
    received, tone = capture.received, np.exp(0.3j * np.arange(5000))[:, None] * [1, 1j]
    for samples, cause in [
        (noise(0, 20_000, 4), "no frame of this grid"),
        (tone, "no frame of this grid"),
        (0 * tone, "no frame of this grid"),
        (over_the_air(1, gaps=[0, 0]).received, "no frame of this grid"),
        (received[:900], "one frame needs 1280"),
        (received.conj(), "mirrored"),
        (received.imag + 1j * received.real, "mirrored"),
        (received * (-1) ** np.arange(len(received))[:, None], "fftshift"),
    ]:
        with pytest.raises(ml.InputError, match=cause):
            detect(samples, capture.grid)


def test_memory_does_not_grow_with_the_capture(over_the_air, tmp_path):
    def peak(silence):
        np.save(tmp_path / "capture", np.pad(capture.received, ((silence, 0), (0, 0))))
        tracemalloc.start()
        result = detect(tmp_path / "capture.npy", capture.grid, keep=False)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert abs(result.frame_starts[0] - silence) < 3
        return most

    capture = over_the_air()
    assert peak(400_000) < 1.2 * peak(40_000)

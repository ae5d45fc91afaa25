"""Captures of NR slots, whose grids change from one frame to the next."""

from types import SimpleNamespace

import nr_signals
import numpy as np
import ofdm_signals as plain
import pytest
from scipy.io import savemat

import mimolearn as ml
from mimolearn import ofdm
from mimolearn.cli import main
from mimolearn.io.recordings.grids import read_cycle, read_grid, write_grid
from mimolearn.ofdm.signature import Signature

QAM = ml.qam(16)
PRBS, USERS, FFT = 8, 3, 128


def cycle(slots=8, **options):
    options = {"prbs": PRBS, "users": USERS, "spacing_hz": 60e3, "constellation": QAM} | options
    return [ofdm.nr_grid(slot=slot, **options) for slot in range(slots)]


def capture(order, dmrs=nr_signals.gold_dmrs, amplifier=None, **path):
    """Slots at 60 kHz with nothing between them, but for a float's worth of silent slots."""
    rng, pieces, sent, starts = np.random.default_rng(0), [], [], []
    for slot in order:
        if isinstance(slot, float):
            pieces.append(np.zeros((round(slot * 15 * FFT), USERS)))
            continue
        layout = nr_signals.layout(PRBS, FFT, 2, slot, range(USERS), dmrs(slot))
        symbols, samples = plain.transmit(rng, layout, 16, amplifier)
        starts.append(sum(map(len, pieces)))
        sent.append(symbols)
        pieces.append(samples)
    channel = plain.multipath(rng, 12, USERS, taps=4)
    received = plain.propagate(rng, np.concatenate(pieces), channel, **path)
    received += plain.noise(rng, layout, received.shape, 25)
    return SimpleNamespace(received=received, indices=QAM.nearest(np.vstack(sent)), starts=starts)


def detect(received, grids, **options):
    return ml.detect(received, grid=grids, receiver="lmmse", **options)


@pytest.mark.parametrize(
    ("order", "subcarriers", "missing"),
    [
        ([6, 7, 0, 1], 0.0, None),
        ([3, 1.0, 5, 6], 2.3, "0"),
        ([2, 3, 6, 7], -0.2, "1"),
        ([3.2, 4, 0.37, 5, 2.5, 1, 2.0], 0.1, "1"),
    ],
    ids=["wrapping", "a silent slot", "dropped samples", "bursts"],
)
def test_each_frame_gets_its_own_grid(order, subcarriers, missing):
    sent = capture(order, offsets=subcarriers / FFT)
    result = detect(sent.received, cycle())
    assert result.frame_grids.tolist() == [slot for slot in order if isinstance(slot, int)]
    np.testing.assert_allclose(result.frame_starts, sent.starts, atol=2)
    np.testing.assert_array_equal(result.indices, sent.indices)
    skips = [note for note in result.notes if "missing" in note]
    assert skips == [f"A frame is missing after frame {missing}: the cycle skips"] * bool(missing)


def test_a_capture_may_begin_and_end_inside_slots():
    sent = capture([4, 5, 6, 7])
    result = detect(sent.received[700:-300], cycle())
    assert result.frame_grids.tolist() == [5, 6]
    np.testing.assert_array_equal(result.indices, np.vstack(np.split(sent.indices, 4)[1:3]))


@pytest.mark.parametrize(("prbs", "users"), [(1, 1), (2, 2)])
def test_the_narrowest_slots_are_found(noise, prbs, users):
    grids, rng = cycle(4, prbs=prbs, users=users, spacing_hz=30e3), np.random.default_rng(0)
    indices = rng.integers(0, 16, (2, grids[0].data_length, users))
    received = np.vstack([grids[2 + n].modulate(indices[n]) for n in (0, 1)]) @ noise(0, users, 4)
    result = detect(received + 0.1 * noise(1, *received.shape), grids)
    assert result.frame_grids.tolist() == [2, 3]
    np.testing.assert_array_equal(result.indices, np.vstack(indices))


def test_frames_in_order_cost_one_grid_each(monkeypatch):
    def correlations(order):
        calls.clear()
        detect(capture(order).received, grids)
        return len(calls)

    calls, grids, profiles = [], cycle(40), Signature.profiles
    monkeypatch.setattr(Signature, "profiles", lambda *args: calls.append(0) or profiles(*args))
    assert correlations([5, 6, 7, 8, 9]) - correlations([5, 6]) == 3


def test_slots_with_the_same_pilots_are_told_apart_by_their_prefixes():
    sent = capture([1, 2, 3, 1.0, 5], nr_signals.zadoff_chu_dmrs)
    grids = [
        ofdm.Grid(pilots=each.pilots, data=each.data, prefix=each.prefix, constellation=QAM)
        for each in cycle(2, transform_precoding=True)
    ]
    result = detect(sent.received, grids)
    assert result.frame_grids.tolist() == [1, 0, 1, 1]
    np.testing.assert_allclose(result.frame_starts, sent.starts, atol=2)
    np.testing.assert_array_equal(result.indices, sent.indices)


def test_grids_that_share_some_pilots_and_differ_in_length(noise):
    rng, layouts = np.random.default_rng(0), []
    for symbols in (9, 14, 11):
        layouts.append(plain.layout(rng, "in turn", 2, symbols, 64, 52, 16))
        layouts[-1].pilots[::2][:2] = layouts[0].pilots[::2][:2]
    grids = [ofdm.Grid(**each._asdict(), constellation=QAM) for each in layouts]
    order = [1, 0, 2, 0, 1]
    sent, samples = zip(*(plain.transmit(rng, layouts[n], 16) for n in order), strict=True)
    received = np.vstack(samples) @ noise(0, 2, 6)
    rows = sum(map(len, sent)) - 5
    result = detect(received + 0.03 * noise(1, *received.shape), grids, length=rows)
    assert result.frame_grids.tolist() == order
    np.testing.assert_array_equal(result.indices, QAM.nearest(np.vstack(sent))[:rows])


def test_the_command_carries_the_amplifiers_from_slot_to_slot(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    sent, grids = capture([2, 3], amplifier=plain.rapp(3)), cycle(4)
    np.save("capture", sent.received)
    write_grid("first.mat", grids[:3])
    write_grid("last.npz", grids[3])
    words = "capture.npy --grid first.mat --grid last.npz --modulation 16qam --out i.npy --save r"
    assert main(["detect", *words.split()]) == 0
    assert "with grids 2, 3" in capsys.readouterr().err
    np.testing.assert_array_equal(np.load("i.npy"), sent.indices)
    alone = ml.detect(sent.received, grid=grids[3]).receiver
    both, one = (abs(each.evidence_[0].information).sum() for each in (ml.load("r"), alone))
    assert both > 1.5 * one


def test_sionnas_slots(noise):
    nr = pytest.importorskip("sionna.phy.nr", reason="needs the peers extra")
    grids, sent, pieces = cycle(20, spacing_hz=30e3), [], []
    for slot in (19, 0, 1):
        configs = [nr.PUSCHConfig() for _ in range(USERS)]
        for port, config in enumerate(configs):
            config.carrier.subcarrier_spacing, config.carrier.slot_number = 30, slot
            config.carrier.n_size_grid = PRBS
            config.dmrs.additional_position, config.dmrs.dmrs_port_set = 1, [port]
        elements = nr.PUSCHTransmitter(configs)(1)[0][0, :, 0].numpy().transpose(1, 2, 0)
        sent.append(np.delete(elements, [2, 11], axis=0).reshape(-1, USERS))
        wide = np.pad(elements, ((0, 0), (16, 16), (0, 0)))
        bodies = np.fft.ifft(np.fft.ifftshift(wide, axes=1), axis=1, norm="ortho")
        for body, prefix in zip(bodies, nr_signals.prefixes(FFT, 1, slot), strict=True):
            pieces += [body[-prefix:], body]
    received = np.vstack(pieces) @ noise(0, USERS, 12)
    result = detect(received + 0.05 * noise(1, *received.shape), grids)
    assert result.frame_grids.tolist() == [19, 0, 1]
    np.testing.assert_array_equal(result.indices, QAM.nearest(np.vstack(sent)))


@pytest.mark.parametrize("suffix", ["npz", "mat"])
@pytest.mark.parametrize(("slots", "users"), [(1, 1), (3, 1), (14, 2)])
def test_grid_files_keep_a_cycle(tmp_path, suffix, slots, users):
    grids = cycle(slots, prbs=1, users=users, transform_precoding=users == 1)
    for each in (cycle(2), grids):  # an earlier grid file may be replaced
        write_grid(tmp_path / f"grid.{suffix}", each)
    for read, grid in zip(read_cycle(tmp_path / f"grid.{suffix}", QAM), grids, strict=True):
        for name in ofdm.Grid.saved_fields.keys() - {"constellation"}:
            np.testing.assert_array_equal(getattr(read, name), getattr(grid, name))


def test_a_cycle_as_matlab_saves_it(tmp_path):
    grids = cycle(3, users=1, spacing_hz=30e3)
    pilots, data = (np.stack([getattr(each, n) for each in grids]) for n in ("pilots", "data"))
    savemat(tmp_path / "a.mat", {"pilots": pilots[..., 0], "data": data, "prefix": grids[0].prefix})
    last = read_cycle(tmp_path / "a.mat", QAM)[2]
    np.testing.assert_equal((last.pilots, last.prefix), (grids[2].pilots, grids[2].prefix))


def test_a_mistake_is_named(tmp_path):
    grids, received = cycle(2), capture([0, 1]).received
    arrays = {name: getattr(grids[0], name) for name in ("pilots", "data", "prefix")}
    precoded = ofdm.Grid(**arrays, constellation=QAM, transform_precoding=True)
    np.savez(tmp_path / "capture", received=received, **arrays)
    np.savez(tmp_path / "short", pilots=[grids[0].pilots] * 3, data=[grids[0].data] * 2, prefix=9)
    write_grid(tmp_path / "two.npz", grids)
    for attempt, cause in [
        (lambda: detect(received, []), "holds no grid"),
        (lambda: detect(received, [grids]), "a path or a list of those"),
        (lambda: detect(received, grids + cycle(1, users=2)), "one number of users"),
        (lambda: detect(received, [grids[0], precoded]), "cannot be told apart"),
        (lambda: detect(received.conj(), grids), "mirrored"),
        (lambda: ml.detect(received, grid=grids, receiver=ofdm.LMMSE(precoded)), "another grid"),
        (lambda: read_grid(tmp_path / "two.npz", QAM), "a cycle of 2 grids"),
        (lambda: read_cycle(tmp_path / "short.npz", QAM), "3 grids, but data holds 2"),
        (lambda: write_grid(tmp_path / "capture.npz", grids), "something other than a grid"),
        (lambda: write_grid(tmp_path / "grid.npy", grids), "must end in .npz or .mat"),
        (lambda: write_grid(tmp_path / "g.npz", [grids[0], precoded]), "a file of its own"),
    ]:
        with pytest.raises(ml.InputError, match=cause):
            attempt()

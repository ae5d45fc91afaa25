import nr_signals as plain
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mimolearn as ml
from mimolearn import ofdm

QAM = ml.qam(16)
# Tables 6.4.1.1.3-3 and -4 for 14 symbols: (dmrs_length, additional_position, the later starts).
POSITIONS = [
    (1, 0, []),
    (1, 1, [11]),
    (1, 2, [7, 11]),
    (1, 3, [5, 8, 11]),
    (2, 0, []),
    (2, 1, [10]),
]


def nr_grid(**options):
    return ofdm.nr_grid(**{"constellation": QAM, "prbs": 2, "users": 2} | options)


def assert_same(grid, layout):
    np.testing.assert_allclose(grid.pilots, layout.pilots, atol=1e-8)
    np.testing.assert_array_equal(grid.data, layout.data)
    np.testing.assert_array_equal(grid.prefix, layout.prefix)


@st.composite
def slots(draw):
    """Any valid keywords without transform precoding, and where the DMRS start."""
    kind, mu = draw(st.integers(1, 2)), draw(st.integers(0, 2))
    length, additional, later = draw(st.sampled_from(POSITIONS))
    first = draw(st.integers(2, 2 if additional == 3 else 3))
    ports = draw(st.permutations(range(2 * (kind + 1) * length)))[: draw(st.integers(1, 12))]
    needed = 1 + max(plain.PORTS[kind][port][0] for port in ports) // kind
    options = {
        "prbs": draw(st.integers(1, 9)),
        "users": len(ports),
        "spacing_hz": 15e3 * 2**mu,
        "slot": draw(st.integers(0, 10 * 2**mu - 1)),
        "n_id": draw(st.integers(0, 65535)),
        "n_scid": draw(st.integers(0, 1)),
        "dmrs_type": kind,
        "dmrs_length": length,
        "additional_position": additional,
        "type_a_position": first,
        "num_cdm_groups_without_data": draw(st.integers(needed, kind + 1)),
        "dmrs_ports": ports,
    }
    return options, mu, (first, *later)


@settings(max_examples=40)
@given(slots(), st.sampled_from([128, 384]))
def test_slots_follow_the_standard(slot, fft):
    given, mu, starts = slot
    sequence = plain.gold_dmrs(given["slot"], given["n_id"], given["n_scid"])
    expected = plain.layout(
        given["prbs"], fft, mu, given["slot"], given["dmrs_ports"], sequence, given["dmrs_type"],
        given["dmrs_length"], starts, given["num_cdm_groups_without_data"],
    )  # fmt: skip
    assert_same(nr_grid(**given, fft_size=fft), expected)


@settings(max_examples=25)
@given(
    st.sampled_from([5, 6, 10, 12, 25]),
    st.integers(0, 19),
    st.integers(0, 1007),
    st.sampled_from(["neither", "group", "sequence"]),
)
def test_low_papr_dmrs_follow_the_standard(prbs, slot, n_id, hopping):
    grid = nr_grid(
        prbs=prbs, users=8, slot=slot, n_id=n_id, transform_precoding=True, hopping=hopping
    )
    sequence = plain.zadoff_chu_dmrs(slot, n_id, hopping)
    assert_same(grid, plain.layout(prbs, grid.fft_size, 1, slot, range(8), sequence, 1, 2, (2, 10)))


@pytest.mark.parametrize(
    ("prbs", "most_db", "last_row"),
    [
        (1, 3.8, "1 1 -3 1 -1 -1"),
        (2, 2.9, "-3 3 -3 3 -3 -3 3 -1 -1 1 3 -3"),
        (3, 2.9, "-3 3 1 -1 -1 -1 -1 1 -1 3 3 -3 -1 1 3 -1 3 -1"),
        (4, 2.9, "3 -3 -1 1 3 -1 -1 -3 -1 3 -1 -3 -1 -3 3 -1 3 1 1 -3 3 -3 -3 -3"),
    ],
)
def test_tabulated_dmrs_have_the_low_peaks_that_they_were_chosen_for(prbs, most_db, last_row):
    """One wrong entry usually raises a sequence's peak past these."""
    grids = [nr_grid(prbs=prbs, users=8, n_id=n, transform_precoding=True) for n in range(30)]
    rows = np.array([grid.pilots[2, grid.used[::2], 0] for grid in grids])
    power = np.abs(np.fft.ifft(rows, 1024)) ** 2
    assert 10 * np.log10(power.max() / power.mean()) < most_db
    assert len(np.unique(rows.round(6), axis=0)) == 30
    np.testing.assert_allclose(4 / np.pi * np.angle(rows[-1]), np.array(last_row.split(), int))


def test_defaults_are_the_least_dmrs_that_hold_the_users():
    for users, symbols, pilots_a_block in [
        (1, [2, 11], 6), (4, [2, 11], 6), (5, [2, 3, 10, 11], 6), (8, [2, 3, 10, 11], 6),
        (9, [2, 3, 10, 11], 4), (12, [2, 3, 10, 11], 4),
    ]:  # fmt: skip
        counts = np.count_nonzero(nr_grid(prbs=1, users=users).pilots[..., -1], axis=1)
        assert np.flatnonzero(counts).tolist() == symbols and counts.max() == pilots_a_block
    assert np.count_nonzero(nr_grid(prbs=1, users=6, additional_position=2).pilots) == 6 * 3 * 4
    sizes = {prbs: nr_grid(prbs=prbs).fft_size for prbs in (1, 24, 52, 106, 273)}
    assert sizes == {1: 128, 24: 512, 52: 1024, 106: 2048, 273: 4096}


@pytest.mark.parametrize(
    ("khz", "kind"), [(15, "normal"), (30, "normal"), (60, "normal"), (60, "extended")]
)
def test_the_slots_of_a_subframe_take_a_millisecond(khz, kind):
    grids = [nr_grid(spacing_hz=khz * 1e3, slot=n, cyclic_prefix=kind) for n in range(khz // 15)]
    assert sum(grid.length for grid in grids) == khz * grids[0].fft_size


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"prbs": 274}, "prbs must be an integer from 1 to 273"),
        ({"users": 13}, "users must be an integer from 1 to 12"),
        ({"spacing_hz": 30}, "15e3, 30e3 or 60e3"),
        ({"slot": 20}, "slot at 30 kHz must be an integer from 0 to 19"),
        ({"fft_size": 200}, "multiple of 128"),
        ({"fft_size": 128, "prbs": 11}, "fft_size must be an integer from 132"),
        ({"cyclic_prefix": "extended"}, "needs spacing_hz=60e3"),
        ({"users": 9, "dmrs_type": 1}, "with dmrs_type=1 the DMRS hold at most 8 users"),
        ({"users": 7, "additional_position": 2}, "additional_position=2 .* at most 6 users"),
        ({"dmrs_length": 2, "additional_position": 2}, "must be 0 or 1"),
        ({"additional_position": 3, "type_a_position": 3}, "needs type_a_position=2"),
        ({"users": 3, "num_cdm_groups_without_data": 1}, "at least 2"),
        ({"dmrs_ports": [1, 1]}, "a port of its own"),
        ({"hopping": "group"}, "needs transform_precoding"),
        ({"transform_precoding": 2}, "true or false"),
        ({"transform_precoding": True, "prbs": 52}, "such as 50 or 54"),
        ({"transform_precoding": True, "users": 9}, "at most 8 users"),
        ({"transform_precoding": True, "dmrs_type": 2}, "needs dmrs_type=1"),
    ],
)
def test_a_mistake_is_named(options, cause):
    with pytest.raises(ml.InputError, match=cause):
        nr_grid(**options)


def sionna_slot(given, cyclic_prefix="normal"):
    """Sionna's (S, subcarriers, K) resource grid for these keywords of `nr_grid`."""
    nr = pytest.importorskip("sionna.phy.nr", reason="needs the peers extra")
    configs = []
    for port in given["dmrs_ports"]:
        carrier = nr.CarrierConfig(
            subcarrier_spacing=int(given["spacing_hz"] / 1e3),
            cyclic_prefix=cyclic_prefix,
            n_size_grid=given["prbs"],
            slot_number=given["slot"],
        )
        dmrs = nr.PUSCHDMRSConfig(
            config_type=given["dmrs_type"],
            length=given["dmrs_length"],
            dmrs_port_set=[port],
            num_cdm_groups_without_data=given["num_cdm_groups_without_data"],
        )
        for key in ("n_id", "n_scid", "additional_position", "type_a_position"):
            setattr(dmrs, key, given[key])
        allocation = [0, carrier.num_symbols_per_slot]
        configs.append(nr.PUSCHConfig(carrier, dmrs, symbol_allocation=allocation))
    return nr.PUSCHTransmitter(configs)(1)[0][0, :, 0].numpy().transpose(1, 2, 0)


@settings(max_examples=12)
@given(slots(), st.booleans())
def test_the_resource_grid_is_sionnas(slot, extended):
    given, mu, _ = slot
    kind = "extended" if extended and mu == 2 else "normal"
    expected, grid = sionna_slot(given, kind), nr_grid(**given, cyclic_prefix=kind)
    elements = grid.elements(QAM.nearest(expected[grid.data[:, grid.used]]))
    np.testing.assert_allclose(elements[:, grid.used], expected, atol=1e-6)

"""A slot of 5G NR's uplink shared channel (PUSCH), as 3GPP TS 38.211 lays it out."""

from collections.abc import Sequence

import numpy as np

from .._checks import real_number, whole_number
from ..errors import InputError
from ..modulation import Constellation
from .grid import Grid, checked_flag
from .nr_dmrs import HOPPING, checked_ports, chosen_dmrs

MOST_PRBS = 273
_PRB = 12  # subcarriers in a resource block
_SLOTS_A_SUBFRAME = {15e3: 1, 30e3: 2, 60e3: 4}  # 2**mu, by subcarrier spacing
_SUBFRAMES = 10  # in a radio frame, after which slot numbers and DMRS repeat
_SLOT_SYMBOLS = {"normal": 14, "extended": 12}
_FFT_STEP = 128  # the normal prefix is 9 / 128 of the FFT, and must be whole samples
_MOST_FFT = 2**14  # four times the largest usual size
_MOST_OCCUPIED = 0.85  # of the default FFT, which leaves a guard band for filters


def nr_grid(
    *,
    prbs: int = 52,
    users: int = 8,
    constellation: Constellation,
    spacing_hz: float = 30e3,
    slot: int = 0,
    fft_size: int | None = None,
    cyclic_prefix: str = "normal",
    n_id: int = 1,
    n_scid: int = 0,
    dmrs_type: int | None = None,
    dmrs_length: int | None = None,
    additional_position: int = 1,
    type_a_position: int = 2,
    num_cdm_groups_without_data: int | None = None,
    dmrs_ports: Sequence[int] | None = None,
    transform_precoding: bool = False,
    hopping: str = "neither",
) -> Grid:
    """One PUSCH slot of mapping type A, in which each user sends one layer on every resource block.

    Parameters
    ----------
    prbs : int
        Resource blocks of 12 subcarriers, from 1 to 273.
    users : int
        From 1 to 12.
    spacing_hz : 15e3, 30e3 or 60e3
    slot : int
        The slot's number in its 10 ms radio frame. The DMRS and the prefixes depend on it.
    fft_size : int, optional
        A multiple of 128. By default, the least power of two that is at most 85% occupied.
    cyclic_prefix : "normal", or "extended" at 60 kHz
    n_id, n_scid : int
        The DMRS's scrambling identity (the cell's, unless one is configured), and 0 or 1.
    dmrs_type, dmrs_length : 1 or 2, optional
        By default the first that holds the users: type 1 on single symbols (4 users), type 1 on
        double symbols (8), type 2 on single symbols (6), type 2 on double symbols (12).
    additional_position : int
        Further DMRS in the slot: up to 3 single symbols, or 1 double.
    type_a_position : 2 or 3
        The first DMRS symbol.
    num_cdm_groups_without_data : int, optional
        By default 2, or 3 if the ports need it. The DMRS's power is boosted by this factor.
    dmrs_ports : one int for each user, optional
        By default 0, 1, 2...
    transform_precoding : bool
        DFT-s-OFDM with low-PAPR DMRS, for up to 8 users. `prbs` must be 2^a 3^b 5^c.
    hopping : "neither", "group" or "sequence"
        Of the low-PAPR DMRS.

    Examples
    --------
    >>> import mimolearn as ml
    >>> grid = ml.ofdm.nr_grid(prbs=24, users=8, constellation=ml.qam(64))
    >>> grid.fft_size, grid.length, grid.data_length
    (512, 7680, 2880)
    """
    subcarriers = _PRB * whole_number(prbs, "prbs", 1, MOST_PRBS)
    slots = _SLOTS_A_SUBFRAME.get(real_number(spacing_hz, "spacing_hz"))
    if slots is None:
        raise InputError(f"spacing_hz must be 15e3, 30e3 or 60e3, got {spacing_hz:g}")
    slot = whole_number(slot, f"slot at {spacing_hz / 1e3:g} kHz", 0, _SUBFRAMES * slots - 1)
    fft_size = _checked_fft_size(fft_size, subcarriers)
    prefix = _prefixes(cyclic_prefix, fft_size, slots, slot)
    transform_precoding = checked_flag(transform_precoding, "transform_precoding")
    dmrs = chosen_dmrs(
        ports=checked_ports(users, dmrs_ports),
        dmrs_type=dmrs_type,
        dmrs_length=dmrs_length,
        additional_position=additional_position,
        type_a_position=type_a_position,
        cdm_groups_without_data=num_cdm_groups_without_data,
        slot_symbols=len(prefix),
        transform_precoding=transform_precoding,
    )
    n_scid = whole_number(n_scid, "n_scid", 0, 1)
    if hopping not in HOPPING:
        raise InputError(f"hopping must be one of {', '.join(HOPPING)}, got {hopping!r}")
    if transform_precoding:
        _require_dft_size(subcarriers // _PRB)
        if n_scid:
            raise InputError("n_scid has no part in the DMRS of transform precoding")
        n_id = whole_number(n_id, "n_id with transform precoding", 0, 1007)
        sequences = dmrs.low_papr_sequences(subcarriers, slot, n_id, hopping)
    else:
        if hopping != "neither":
            raise InputError("hopping needs transform_precoding=True")
        n_id = whole_number(n_id, "n_id", 0, 2**16 - 1)
        sequences = dmrs.gold_sequences(subcarriers, slot, n_id, n_scid)
    guard = (fft_size - subcarriers) // 2  # unlike LTE, NR uses the subcarrier at DC
    return Grid(
        pilots=np.pad(dmrs.pilots(sequences), ((0, 0), (guard, guard), (0, 0))),
        data=np.pad(dmrs.data(subcarriers), ((0, 0), (guard, guard))),
        prefix=prefix,
        constellation=constellation,
        spacing_hz=spacing_hz,
        transform_precoding=transform_precoding,
    )


def _checked_fft_size(fft_size: int | None, subcarriers: int) -> int:
    if fft_size is None:
        return max(_FFT_STEP, 2 ** int(np.ceil(np.log2(subcarriers / _MOST_OCCUPIED))))
    fft_size = whole_number(fft_size, "fft_size", subcarriers, _MOST_FFT)
    if fft_size % _FFT_STEP:
        raise InputError(
            f"fft_size must be a multiple of {_FFT_STEP}, for the standard's prefixes to be whole "
            f"samples, got {fft_size}"
        )
    return fft_size


def _prefixes(kind: str, fft_size: int, slots_a_subframe: int, slot: int) -> np.ndarray:
    """Each symbol's samples of cyclic prefix (5.3.1)."""
    if kind not in tuple(_SLOT_SYMBOLS):
        raise InputError(f"cyclic_prefix must be 'normal' or 'extended', got {kind!r}")
    symbols = _SLOT_SYMBOLS[kind]
    if kind == "extended":
        if slots_a_subframe != _SLOTS_A_SUBFRAME[60e3]:
            raise InputError("cyclic_prefix='extended' needs spacing_hz=60e3")
        return np.full(symbols, fft_size // 4)
    # The first symbol of each half subframe is longer by 0.52 us, whatever the spacing.
    longer = (symbols * slot + np.arange(symbols)) % (symbols * slots_a_subframe // 2) == 0
    return fft_size // _FFT_STEP * (9 + slots_a_subframe * longer)


def _require_dft_size(prbs: int) -> None:
    """Transform precoding takes only sizes with the factors 2, 3 and 5 (6.3.1.4)."""
    sizes = [size for size in range(1, MOST_PRBS + 1) if 30 ** size.bit_length() % size == 0]
    if prbs not in sizes:
        nearest = [size for size in sizes if size < prbs][-1:] + [s for s in sizes if s > prbs][:1]
        raise InputError(
            f"with transform precoding, prbs must be 2^a 3^b 5^c, such as "
            f"{' or '.join(map(str, nearest))}, got {prbs}"
        )

"""The layout of an OFDM frame: its pilots, its data positions and its cyclic prefixes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft

from .._checks import as_complex, as_numbers, finite, frozen, positive_number
from ..errors import InputError
from ..modulation import Constellation, checked_constellation
from ..state import UNITLESS, USERS, Array, Fields, Maybe, Size, Sizes, saved
from .spectra import samples_of

MOST_ELEMENTS = 2**23  # symbols x subcarriers x users; an NR slot at its largest has 2**19.4
MOST_USERS = 64
# The least share of a user's pilot energy that no other user can imitate. Below it, separating
# them would cost 30 dB.
_LEAST_OWN_SHARE = 1e-3
T = TypeVar("T")
_SYMBOLS, _SUBCARRIERS = Size("symbols"), Size("subcarriers")


@saved(
    pilots=Array(complex, _SYMBOLS, _SUBCARRIERS, USERS),
    data=Array(bool, _SYMBOLS, _SUBCARRIERS),
    prefix=Array(int, _SYMBOLS),
    constellation=Constellation,
    spacing_hz=Maybe(float),
    transform_precoding=bool,
)
@dataclass(frozen=True, eq=False, init=False)
class Grid:
    """One frame of S symbols on an FFT of F subcarriers, which K users send at the same time.

    Parameters
    ----------
    pilots : complex array of shape (S, F, K)
        In rising frequency with DC at F // 2, on the scale of unit-energy data, and zero where a
        user sends no pilot. Any pattern that separates the users will do.
    data : bool array of shape (S, F)
        Where every user sends data. The D positions are ordered by symbol, then frequency.
    prefix : int, or one for each symbol
        Samples of cyclic prefix, from 0 to F.
    constellation : Constellation
    spacing_hz : float, optional
        Between subcarriers. Receivers do not need it; with it, offsets are also reported in Hz.
    transform_precoding : bool
        DFT-s-OFDM: the M data positions of each symbol, in rising frequency, carry the unitary
        M-point DFT of that symbol's M constellation points.

    Examples
    --------
    >>> import numpy as np
    >>> import mimolearn as ml
    >>> pilots, data = np.zeros((4, 64, 2), complex), np.zeros((4, 64), bool)
    >>> pilots[0, 6:58, 0] = pilots[1, 6:58, 1] = 1  # the users in turn
    >>> data[2:, 6:58] = True
    >>> grid = ml.ofdm.Grid(pilots=pilots, data=data, prefix=16, constellation=ml.qam(16))
    >>> grid.modulate(np.zeros((grid.data_length, 2), int)).shape
    (320, 2)
    """

    pilots: np.ndarray
    data: np.ndarray
    prefix: np.ndarray
    constellation: Constellation
    spacing_hz: float | None
    transform_precoding: bool

    def __init__(
        self,
        *,
        pilots: ArrayLike,
        data: ArrayLike,
        prefix: ArrayLike,
        constellation: Constellation,
        spacing_hz: float | None = None,
        transform_precoding: bool = False,
    ) -> None:
        pilots = _checked_pilots(pilots)
        if not checked_constellation(constellation).is_square:
            raise InputError(
                f"constellation must be QPSK or square QAM for OFDM, got {constellation.name}"
            )
        vars(self).update(
            pilots=frozen(pilots),
            data=frozen(_checked_data(data, pilots)),
            prefix=frozen(_checked_prefix(prefix, *pilots.shape[:2])),
            constellation=constellation,
            spacing_hz=None if spacing_hz is None else positive_number(spacing_hz, "spacing_hz"),
            transform_precoding=checked_flag(transform_precoding, "transform_precoding"),
        )
        self._require_separable()

    @classmethod
    def from_saved(cls, fields: Fields, sizes: Sizes) -> "Grid":
        return cls(**fields)

    def __deepcopy__(self, memo: Any) -> "Grid":
        return self  # it cannot change, and what receivers have derived from it is kept with it

    def __repr__(self) -> str:
        return (
            f"<Grid of {self.symbols} symbols, FFT {self.fft_size}, {self.users} users, "
            f"{self.constellation}{', transform precoded' * self.transform_precoding}>"
        )

    @property
    def symbols(self) -> int:
        return self.pilots.shape[0]

    @property
    def fft_size(self) -> int:
        return self.pilots.shape[1]

    @property
    def users(self) -> int:
        return self.pilots.shape[2]

    @cached_property
    def length(self) -> int:
        """Samples in a frame."""
        return int(self.prefix.sum()) + self.data.size

    @cached_property
    def data_length(self) -> int:
        """D, the data symbols that each user sends in a frame."""
        return int(self.data.sum())

    @cached_property
    def body_starts(self) -> np.ndarray:
        """Each symbol's first sample after its prefix."""
        return np.cumsum(self.prefix + self.fft_size) - self.fft_size

    @cached_property
    def used(self) -> np.ndarray:
        """Indices of the subcarriers that carry anything."""
        return np.flatnonzero(self.data.any(axis=0) | self.pilots.any(axis=(0, 2)))

    @cached_property
    def frequencies(self) -> np.ndarray:
        """Of the used subcarriers, in cycles a sample."""
        return (self.used - self.fft_size // 2) / self.fft_size

    @cached_property
    def guard(self) -> int:
        """The delay spread that the data can take: its symbols' usual prefix."""
        return int(np.median(self.prefix[self.data.any(axis=1)]))

    @cached_property
    def mean_power(self) -> float:
        """Of a user's samples under a unitary inverse FFT, on average over users and data."""
        energy = self.data.sum(axis=1) + np.sum(np.abs(self.pilots) ** 2, axis=1).mean(axis=1)
        return float(energy @ (1 + self.prefix / self.fft_size)) / self.length

    def differs_in(self, other: "Grid") -> str | None:
        """The first field, of those that a receiver reads, in which the grids differ."""
        names = ("pilots", "data", "prefix", "transform_precoding", "constellation.order")
        return next(
            (n for n in names if not np.array_equal(*map(attrgetter(n), (self, other)))), None
        )

    def elements(self, indices: ArrayLike) -> np.ndarray:
        """From (D, K) indices into the constellation to the (S, F, K) resource elements."""
        indices = self.constellation.checked_indices(indices, "indices")
        if indices.shape != (self.data_length, self.users):
            raise InputError(
                f"indices must have shape (data positions, users), which is "
                f"{(self.data_length, self.users)} on this grid, got {indices.shape}"
            )
        elements = self.pilots.copy()
        elements[self.data] = self.constellation.points[indices]
        if self.transform_precoding:
            for symbol, data in zip(elements, self.data, strict=True):
                if data.any():
                    symbol[data] = np.fft.fft(symbol[data], axis=0, norm="ortho")
        return elements

    def modulate(self, indices: ArrayLike) -> np.ndarray:
        """From (D, K) indices into the constellation to (length, K) samples of unit mean power."""
        return self.waveform(self.elements(indices)) * self.mean_power**-0.5

    def waveform(self, elements: np.ndarray) -> np.ndarray:
        """The (length, K) samples of (S, F, K) resource elements, under a unitary inverse FFT."""
        return samples_of(fft.ifftshift(elements, axes=1), self.prefix, spoil=True)

    def _require_separable(self) -> None:
        """No user's pilots may look like the others', even if those arrive a little off time."""
        symbol, subcarrier = np.nonzero(self.pilots.any(axis=2))
        pilots = self.pilots[symbol, subcarrier]
        if not (sends := pilots.any(axis=0)).all():
            raise InputError(f"pilots cannot separate the users: user {sends.argmin()} has none")
        # One sample at the rate of the used band, either way.
        ramp = np.exp(2j * np.pi * subcarrier / (np.ptp(self.used) + 1))[:, None]
        columns = np.hstack([pilots, pilots * ramp, pilots / ramp])
        columns /= np.linalg.norm(columns, axis=0)
        gram, owner = columns.conj().T @ columns, np.tile(np.arange(self.users), 3)
        for user in range(self.users if self.users > 1 else 0):
            others, overlap = gram[np.ix_(owner != user, owner != user)], gram[owner != user, user]
            imitated = np.vdot(overlap, np.linalg.lstsq(others, overlap, rcond=1e-10)[0]).real
            if 1 - imitated < _LEAST_OWN_SHARE:
                raise InputError(
                    f"pilots cannot separate the users: user {user}'s are a combination of the "
                    "others', or would be after a delay of one sample"
                )


def _checked_pilots(values: ArrayLike) -> np.ndarray:
    pilots = as_numbers(values, "pilots")
    if pilots.ndim != 3 or not pilots.size:
        raise InputError(
            f"pilots must have shape (symbols, subcarriers, users), got {pilots.shape}"
        )
    if pilots.size > MOST_ELEMENTS or pilots.shape[2] > MOST_USERS:
        raise InputError(
            f"pilots has shape {pilots.shape}, but a grid of (symbols, subcarriers, users) may "
            f"have at most {MOST_USERS} users and {MOST_ELEMENTS:,} values"
        )
    pilots = finite(as_complex(pilots, "pilots", np.complex128), "pilots")
    sizes = np.abs(pilots).max(axis=(0, 1))
    if np.any((sizes > UNITLESS) | ((sizes > 0) & (sizes < 1 / UNITLESS))):
        raise InputError(
            "pilots must be on the scale of unit-energy data, but the users' largest range from "
            f"{sizes.min():.3g} to {sizes.max():.3g}"
        )
    return pilots


def _checked_data(values: ArrayLike, pilots: np.ndarray) -> np.ndarray:
    data = as_numbers(values, "data")
    if data.shape != pilots.shape[:2]:
        raise InputError(
            f"data must have shape (symbols, subcarriers), which is {pilots.shape[:2]} for these "
            f"pilots, got {data.shape}"
        )
    if not np.isin(data, (0, 1)).all():
        raise InputError("data must be true or false: it marks where the users send data")
    data = data != 0
    if not data.any():
        raise InputError("data marks no position, so there is nothing to detect")
    if len(both := np.argwhere(data & pilots.any(axis=2))):
        raise InputError(
            f"symbol {both[0, 0]}, subcarrier {both[0, 1]} (from 0) has both a pilot and data"
        )
    return data


def _checked_prefix(values: Any, symbols: int, fft_size: int) -> np.ndarray:
    prefix = np.squeeze(as_numbers(values, "prefix"))
    if prefix.shape not in ((), (symbols,)):
        raise InputError(
            f"prefix must be one number, or one for each of the {symbols} symbols, "
            f"got shape {prefix.shape}"
        )
    if prefix.dtype.kind not in "iuf" or not np.isin(prefix, np.arange(fft_size + 1)).all():
        raise InputError(f"prefix must be whole numbers of samples, from 0 to {fft_size}")
    return np.full(symbols, prefix, np.int64)


def checked_flag(value: Any, name: str) -> bool:
    """True or False, also as the 1 or 0 that a MATLAB file holds."""
    flag = np.squeeze(as_numbers(value, name))
    if flag.ndim or flag not in (0, 1):
        raise InputError(f"{name} must be true or false, got {value!r}")
    return bool(flag)


def once_a_grid(derive: Callable[[Grid], T]) -> Callable[[Grid], T]:
    """Keep what `derive` gives for as long as the grid lives. It must not refer to the grid."""
    known: WeakKeyDictionary[Grid, T] = WeakKeyDictionary()
    return lambda grid: known[grid] if grid in known else known.setdefault(grid, derive(grid))


def checked_grid(grid: Any) -> Grid:
    if not isinstance(grid, Grid):
        raise InputError(f"grid must be an ofdm.Grid, got {type(grid).__name__}")
    return grid

"""What receivers share: input checks, and decisions from an equalizer's output."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..._checks import (
    as_complex,
    complex_matrix,
    finite,
    frozen,
    joined,
    matrix_shaped,
    parts,
    real_number,
)
from ...capabilities import acts_as
from ...errors import InputError, NotFittedError
from ...inference.evidence import Detection
from ...modulation import Constellation, checked_constellation
from ...state import ANTENNAS, USERS, Array, saved

CHECKED_PILOTS = 32  # few enough that an oscillator hardly strays under them
_LEAST_GAIN = 0.3  # with which a user's pilots still count as found


@dataclass(frozen=True, eq=False)
class LinearForm:
    """``decide(parts(received) @ weights)`` gives a receiver's indices."""

    weights: np.ndarray
    decide: Callable[[np.ndarray], np.ndarray]
    needs_still: bool = False  # whether it holds only for a channel that does not move
    llr: Callable[[np.ndarray], np.ndarray] | None = None  # like `decide`, if it needs no samples

    def __iter__(self) -> Iterator[Any]:
        return iter((self.weights, self.decide, self.needs_still))


@saved(constellation=Constellation, antennas_=ANTENNAS, users_=USERS)
class Receiver(ABC):
    """Recovers K users' symbols from (T, N) received samples.

    Attributes
    ----------
    antennas_, users_ : int
    error_var_ : array of shape (K,)
        Expected squared error of each user's equalized symbols on new data.
    """

    antennas_: int
    users_: int
    error_var_: np.ndarray

    def __init__(self, constellation: Constellation) -> None:
        self.constellation = checked_constellation(constellation)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.constellation})"

    @abstractmethod
    def fit(self, received: ArrayLike, pilots: ArrayLike) -> Self:
        """Learn afresh from (T, N) received samples and the (T, K) pilots that were sent."""

    @abstractmethod
    def equalize(self, received: ArrayLike) -> np.ndarray:
        """Complex (T, K) estimates of the symbols."""

    def detect(self, received: ArrayLike) -> np.ndarray:
        """(T, K) indices into the constellation's points."""
        return self.constellation.nearest(self.equalize(received))

    def llr(self, received: ArrayLike) -> np.ndarray:
        """(T, K, bits) values of log P(1)/P(0), taking the equalizer's error as Gaussian."""
        return self._llr(received, self.equalize(received))

    def _llr(self, received: ArrayLike, estimates: np.ndarray) -> np.ndarray:
        return self.constellation.llr(estimates, self.error_var_)

    def detect_all(self, received: ArrayLike) -> Detection:
        """The results of `detect`, `equalize` and `llr` together."""
        symbols = self.equalize(received)
        llr = self._llr(received, symbols) if acts_as(self, Receiver, "llr") else self.llr(received)
        return Detection(self.constellation.nearest(symbols), symbols, llr)

    def contradicted_by(self, received: ArrayLike, pilots: ArrayLike) -> np.ndarray:
        """Which users' gains these next pilots show to be wrong, as after a phase slip; (K,)."""
        received, pilots = training_pair(received, pilots, self.antennas_, self.users_)
        return contradicted_users(self.equalize(received), pilots, self.error_var_)

    @property
    def point_spacing_(self) -> np.ndarray:
        """Each user's median distance between neighbouring decision points, shape (K,)."""
        return np.full(self.users_, self.constellation.spacing)

    def linear_form(self) -> LinearForm | None:
        """`detect` as a matrix product and a decision, which a sweep can fuse with the link.

        None if the receiver is not linear, is not fitted, or overrides how it decides.
        """
        return None

    def memory_need(self, antennas: int, users: int, rows: int, cause: str) -> dict[str, int]:
        """Bytes that `fit` needs beyond its `rows` samples, keyed by the sizes that cause them.

        `cause` says what set `rows`, as in "pilot_length = 3000".
        """
        return {}

    def _decides_as(self, cls: type) -> bool:
        """Whether neither a subclass nor this instance replaces the decisions of `cls`."""
        return acts_as(self, cls, "detect", "equalize", "track")

    def _unfitted_copy(self, **changes: Any) -> Self:
        """A copy of the settings alone: what `fit` sets has an underscore at one end."""
        made = object.__new__(type(self))
        settings = {name: value for name, value in vars(self).items() if name == name.strip("_")}
        vars(made).update(settings, **changes)
        return made

    def has_state(self) -> bool:
        """Whether the receiver is ready to detect, and so to be saved."""
        return "antennas_" in vars(self)

    def _shaped(self, received: ArrayLike) -> np.ndarray:
        """Data for a fitted receiver, in its own precision; not yet checked for NaN."""
        if not self.has_state():
            raise NotFittedError(f"{type(self).__name__} needs fit(received, pilots) first")
        array = as_complex(received, "received")
        return matrix_shaped(array, "received", "time, antennas", self.antennas_)


@saved(weights_=Array(float, 2 * ANTENNAS, 2 * USERS), error_var_=Array(float, USERS, least=0))
class LinearReceiver(Receiver):
    """A receiver whose estimate is a fixed linear map of real and imaginary parts.

    Attributes
    ----------
    weights_ : real array of shape (2N, 2K)
        Rows and columns alternate between real and imaginary parts.
    """

    weights_: np.ndarray

    def equalize(self, received: ArrayLike) -> np.ndarray:
        return self._weighted(self._shaped(received))

    def _weighted(self, received: np.ndarray) -> np.ndarray:
        samples = parts(received)
        with np.errstate(invalid="ignore", over="ignore"):
            estimates = samples @ self.weights_.astype(samples.dtype, copy=False)
        # A NaN or infinity in a row reaches its estimates, which are far fewer to check.
        return joined(finite(estimates, "received"))

    def linear_form(self) -> LinearForm | None:
        if not (self.has_state() and self._decides_as(LinearReceiver)):
            return None
        # An `_llr` of its own measures the noise in the samples, unless the noise is known.
        known = acts_as(self, Receiver, "_llr") or getattr(self, "noise_var_", None) is not None
        llr = (lambda z: self.constellation.llr(joined(z), self.error_var_)) if known else None
        return LinearForm(self.weights_, lambda z: self.constellation.nearest(joined(z)), llr=llr)


def given_channel_and_noise(
    channel: ArrayLike | None, noise_var: float | None
) -> tuple[np.ndarray | None, float | None]:
    """What a receiver is told in place of pilots, checked; either may be None."""
    if noise_var is not None:
        noise_var = real_number(noise_var, "noise_var", least=0)
    if channel is None:
        return None, noise_var
    return frozen(complex_matrix(channel, "channel", "antennas, users")), noise_var


def training_pair(
    received: ArrayLike,
    pilots: ArrayLike,
    antennas: int | None = None,
    users: int | None = None,
    *,
    allow_empty: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """Checked (T, N) samples and (T, K) pilots, in double precision."""
    received = complex_matrix(received, "received", "time, antennas", antennas)
    pilots = complex_matrix(pilots, "pilots", "time, users", users)
    if len(received) != len(pilots):
        raise InputError(f"received has {len(received)} rows but pilots has {len(pilots)}")
    if not (len(pilots) or allow_empty):
        raise InputError("received and pilots are empty, so there is nothing to learn from")
    if not (allow_empty or received[0].any() or received.any()):
        raise InputError("received is all zero")
    return received, pilots


def contradicted_users(z: np.ndarray, sent: np.ndarray, noise_var: np.ndarray) -> np.ndarray:
    """Whose (T, K) estimates of `sent` are, beyond doubt, turned or not theirs at all."""
    if not len(z):
        return np.zeros(z.shape[1], bool)
    z, sent = z[:CHECKED_PILOTS], sent[:CHECKED_PILOTS]
    energy = np.sum(np.abs(sent) ** 2, axis=0) + 1e-30
    gains = np.sum(z * sent.conj(), axis=0) / energy
    misfit = np.mean(np.abs(z - sent * gains) ** 2, axis=0)
    margin = 3 * np.sqrt(np.maximum(noise_var, misfit) / (2 * energy))
    return (np.abs(gains.imag) - gains.real > margin) | (np.abs(gains) + margin < _LEAST_GAIN)


def in_radians(carrier_offset: float | None) -> float | None:
    """A checked offset, from cycles a symbol."""
    if carrier_offset is None:
        return None
    return 2 * np.pi * real_number(carrier_offset, "carrier_offset", least=-0.5, most=0.5)


def separable(pilots: np.ndarray) -> bool:
    norms = np.linalg.norm(pilots, axis=0)
    return bool(norms.all() and np.linalg.cond(pilots / norms) <= 1e6)


def require_separable(pilots: np.ndarray) -> None:
    """Refuse pilots from which the users' channels cannot be told apart."""
    count, users = pilots.shape
    if count < users:
        raise InputError(f"pilots has {count} rows, too few to separate {users} users")
    if not separable(pilots):
        raise InputError(
            "pilots cannot separate the users: a column is zero, or a combination of the others"
        )


def per_user(real_outputs: np.ndarray, constellation: Constellation | None = None) -> np.ndarray:
    """Add up each user's real and imaginary variances.

    LLRs take half of the sum as each part's, and BPSK reads only the real part, so it counts twice.
    """
    if constellation is not None and constellation.is_real:
        return 2 * real_outputs[::2]
    return real_outputs.reshape(-1, 2).sum(axis=1)


def needs_circular_rows(pilots: np.ndarray) -> bool:
    """Whether some direction of the symbols never shows in the pilots' parts, as with BPSK."""
    rows = parts(pilots)
    return bool(np.linalg.matrix_rank(rows.T @ rows, rtol=1e-8, hermitian=True) < rows.shape[1])


def real_rows(values: np.ndarray, circular: bool) -> np.ndarray:
    """Rows for a real regression. A circular one, which is complex, also takes j r to j x."""
    if circular:
        values = np.stack([values, 1j * values], axis=1).reshape(-1, values.shape[1])
    return parts(values)

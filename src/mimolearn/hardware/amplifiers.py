"""Memoryless power amplifiers. Each is applied to x * 10**(-backoff_db / 20), with no rescaling."""

import math
from abc import ABC, abstractmethod
from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from .. import _kernels
from .._checks import (
    as_complex,
    finite,
    not_finite_error,
    parts,
    positive_number,
    real_number,
    whole_number,
)
from ..errors import InputError


class Amplifier(ABC):
    """What the built-in amplifiers share. A user's own amplifier can be any callable.

    Attributes
    ----------
    memoryless : bool
        Each output sample depends on its input sample alone, so a sweep may look it up in a table.
    """

    backoff_db: float
    memoryless: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        # A subclass may add memory or noise, so each class makes this promise for itself.
        cls.memoryless = vars(cls).get("memoryless", False)

    def __call__(self, x: ArrayLike) -> np.ndarray:
        """Amplify complex samples of any shape; complex64 stays complex64."""
        x = as_complex(x, "x")
        out = np.empty_like(x)
        drive = 10 ** (-float(self.backoff_db) / 20)
        if not self._amplify(parts(x.reshape(-1)), drive, parts(out.reshape(-1))):
            raise not_finite_error("x")
        return out

    def __post_init__(self) -> None:
        real_number(self.backoff_db, "backoff_db", least=-100, most=200)

    @abstractmethod
    def _amplify(self, x: np.ndarray, drive: float, out: np.ndarray) -> bool:
        """Fill `out`, and say whether `x` was finite."""


@dataclass(frozen=True)
class Saleh(Amplifier):
    """Saleh's travelling-wave tube, eq. (1)-(2), with the paper's parameters by default.

    A(r) = alpha_a r / (1 + epsilon_a r**2),  phi(r) = alpha_phi r**2 / (1 + epsilon_phi r**2)

    Examples
    --------
    >>> import mimolearn as ml
    >>> abs(ml.Saleh(backoff_db=0)([0.1, 1.0])).round(2).tolist()
    [0.19, 0.98]
    """

    backoff_db: float = 0.0
    _: KW_ONLY
    alpha_a: float = 1.96
    epsilon_a: float = 0.99
    alpha_phi: float = 2.53
    epsilon_phi: float = 2.82

    memoryless = True

    def __post_init__(self) -> None:
        super().__post_init__()
        positive_number(self.alpha_a, "alpha_a")
        real_number(self.epsilon_a, "epsilon_a", least=0)
        real_number(self.alpha_phi, "alpha_phi")
        real_number(self.epsilon_phi, "epsilon_phi", least=0)

    def _amplify(self, x: np.ndarray, drive: float, out: np.ndarray) -> bool:
        return _kernels.common.saleh(
            x, drive, self.alpha_a, self.epsilon_a, self.alpha_phi, self.epsilon_phi, out
        )


@dataclass(frozen=True)
class Rapp(Amplifier):
    """Rapp's solid-state amplifier, which compresses amplitude and leaves phase alone.

    A(r) = gain r / (1 + (gain r / saturation)**(2 smoothness))**(1 / (2 smoothness))

    Examples
    --------
    >>> import mimolearn as ml
    >>> abs(ml.Rapp(backoff_db=0)([0.1, 1.0, 10.0])).round(2).tolist()
    [0.1, 0.84, 1.0]
    """

    backoff_db: float = 0.0
    _: KW_ONLY
    smoothness: float = 2.0
    saturation: float = 1.0
    gain: float = 1.0

    memoryless = True

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("smoothness", "saturation", "gain"):
            positive_number(getattr(self, name), name)

    def _amplify(self, x: np.ndarray, drive: float, out: np.ndarray) -> bool:
        return _kernels.common.rapp(x, self.gain * drive, self.saturation, self.smoothness, out)


@dataclass(frozen=True)
class Polynomial(Amplifier):
    """A memoryless polynomial, y = x * sum(coefficients[k] * |x|**k).

    A polynomial runs away outside the range that it was fitted on, so an input amplitude above
    `max_amplitude` is held there: the amplifier saturates.

    Examples
    --------
    >>> import numpy as np
    >>> import mimolearn as ml
    >>> x = np.linspace(0.01, 1, 100)
    >>> amplifier = ml.Polynomial.fit(x, ml.Rapp()(x))
    >>> bool(np.allclose(amplifier(x), ml.Rapp()(x), atol=0.01))
    True
    """

    coefficients: tuple[complex, ...]
    backoff_db: float = 0.0
    _: KW_ONLY
    max_amplitude: float = math.inf

    memoryless = True

    def __post_init__(self) -> None:
        super().__post_init__()
        values = as_complex(self.coefficients, "coefficients", np.complex128)
        if finite(values, "coefficients").ndim != 1 or not values.any():
            raise InputError("coefficients must be a list of numbers that are not all zero")
        object.__setattr__(self, "coefficients", tuple(values.tolist()))
        if self.max_amplitude != math.inf:
            positive_number(self.max_amplitude, "max_amplitude")

    @classmethod
    def fit(
        cls, x: ArrayLike, y: ArrayLike, *, order: int = 7, backoff_db: float = 0.0
    ) -> "Polynomial":
        """Fit by least squares to measured input `x` and output `y`, aligned sample by sample.

        The result keeps the data's units: at no back-off it maps `x` to `y`. An uplink drives it
        at unit power, so the measurement's own drive is a back-off of -10 log10(mean |x|**2).

        Parameters
        ----------
        order : int
            Highest power of the input amplitude, from 1 to 15. Even powers are included.
        """
        order = whole_number(order, "order", most=15)
        x = finite(as_complex(x, "x", np.complex128), "x")
        y = finite(as_complex(y, "y", np.complex128), "y")
        if x.shape != y.shape:
            raise InputError(f"x and y must have the same shape, got {x.shape} and {y.shape}")
        amplitude = np.abs(x).ravel()
        if not amplitude.any():
            raise InputError("x holds no signal")
        peak = float(amplitude.max())
        basis = x.reshape(-1, 1) * np.vander(amplitude / peak, order, increasing=True)
        solution, _, rank, _ = np.linalg.lstsq(basis, y.ravel(), rcond=1e-13)
        if rank < order:
            raise InputError(
                f"x has too few distinct amplitudes for order {order}; it supports order {rank}"
            )
        return cls(tuple(solution / peak ** np.arange(order)), backoff_db, max_amplitude=peak)

    def _amplify(self, x: np.ndarray, drive: float, out: np.ndarray) -> bool:
        coefficients = parts(np.array(self.coefficients, np.complex128)[:, None])
        return _kernels.common.polynomial(x, drive, coefficients, self.max_amplitude, out)

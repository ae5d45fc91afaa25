"""Setting a converter's range and bias for the signal that it will see."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._checks import (
    RandomSource,
    as_complex,
    finite,
    joined,
    positive_number,
    real_number,
    refuse_class,
)
from ..capabilities import offers
from ..errors import InputError
from .converter import ADC, BitsLike, checked_bits

# Range over rms at which a Gaussian input is least distorted, for 1 to 16 bits.
LEAST_DISTORTION_LOAD = (
    1.5958, 1.9914, 2.3441, 2.6816, 3.0102, 3.33, 3.6395, 3.9376,
    4.2237, 4.4982, 4.7614, 5.0143, 5.2577, 5.4923, 5.719, 5.9383,
)  # fmt: skip


@dataclass(frozen=True)
class FrontEnd:
    """A recipe for an `ADC`, as a gain control would set it.

    Parameters
    ----------
    bits : int, None, or a list of those
        Resolution, from 1 to 16. None, or inf in a list, biases without quantizing. A list has one
        value an antenna, or is a shorter pattern that repeats over the antennas.
    load : float, optional
        Each antenna's range over its rms per real part. By default, the load that distorts a
        Gaussian signal least at the antenna's resolution (3.33 at 6 bits).
    bias : float
        Each real converter gets a fixed bias, uniform in +-bias, in the signal's units.

    Examples
    --------
    >>> import numpy as np
    >>> import mimolearn as ml
    >>> y = np.random.default_rng(0).normal(size=(1000, 4, 2)) @ [1, 1j]
    >>> adc = ml.FrontEnd(bits=3).for_signal(y)
    >>> len(np.unique(adc(y)[:, 0].real))
    8
    """

    bits: BitsLike
    load: float | None = None
    bias: float = 0.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "bits", checked_bits(self.bits))
        if self.load is not None:
            positive_number(self.load, "load")
        real_number(self.bias, "bias", least=0)

    def for_signal(self, y: ArrayLike, rng: RandomSource = None) -> ADC:
        """The converter for samples like `y`, of shape (..., N)."""
        y = finite(as_complex(y, "y", np.complex128), "y")
        if y.ndim == 0 or y.size == 0:
            raise InputError(f"y must have shape (..., antennas) and hold samples, got {y.shape}")
        return self.for_power(np.mean(np.abs(y.reshape(-1, y.shape[-1])) ** 2, axis=0), rng)

    def for_power(self, power: np.ndarray, rng: RandomSource = None) -> ADC:
        """The converter for antennas of mean complex power `power`, shape (N,)."""
        uniform = np.random.default_rng(rng).uniform(-1, 1, 2 * len(power))
        bias = joined(self.bias * uniform)
        if self.bits is None:
            return ADC(None, bias=bias)
        if not power.any():
            raise InputError("y is zero on every antenna, so it gives the converter no range")
        # A dead antenna still needs a range; a tiny one keeps its output near zero.
        rms = np.sqrt(np.where(power > 0, power, 1e-12 * power.max()) / 2)
        bits = checked_bits(self.bits)
        if not isinstance(bits, tuple):
            return ADC(bits, rms * self._load_at(bits), bias)
        if len(bits) > len(power):
            raise InputError(f"bits has {len(bits)} values, but there are {len(power)} antennas")
        bits = (bits * len(power))[: len(power)]
        return ADC(bits, rms * [self._load_at(each) for each in bits], bias)

    def _load_at(self, bits: int | None) -> float:
        return np.inf if bits is None else self.load or LEAST_DISTORTION_LOAD[bits - 1]


def checked_front_end(front_end: Any) -> None:
    refuse_class(front_end, "front_end")
    if not (front_end is None or offers(front_end, "for_power") or callable(front_end)):
        raise InputError(f"front_end must be a FrontEnd, a callable or None, got {front_end!r}")


def trial_converter(front_end: Any, power: Callable[[], np.ndarray], rng: RandomSource) -> Any:
    """What converts one trial's samples. `power()` gives each antenna's mean power."""
    if offers(front_end, "for_power"):
        return front_end.for_power(power(), rng)
    return front_end if offers(front_end, "immutable") else copy.deepcopy(front_end)

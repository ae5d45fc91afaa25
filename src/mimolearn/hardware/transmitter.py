"""What a transmitter does with any waveform: IQ imbalance, and running a user's amplifier."""

from typing import Any

import numpy as np

from .._checks import as_complex, finite, refuse_class, whole_number
from ..capabilities import offers
from ..errors import InputError

_USUAL_MEMORY = 256  # samples, for an amplifier that does not say: beyond any usual filter
_MOST_MEMORY = 2**20


def per_user_amplifiers(amplifier: Any, users: int) -> list[Any]:
    """One callable, or None for an ideal amplifier, for each user."""
    one_each = isinstance(amplifier, list | tuple | np.ndarray)
    amplifiers = list(amplifier) if one_each else [amplifier] * users
    if len(amplifiers) != users:
        raise InputError(f"amplifier lists {len(amplifiers)} amplifiers for {users} users")
    if not all(each is None or callable(each) for each in amplifiers):
        raise InputError("amplifier must be a callable, a list with one for each user, or None")
    for each in amplifiers:
        refuse_class(each, "amplifier")
    return amplifiers


def is_memoryless(amplifier: Any) -> bool:
    return amplifier is None or offers(amplifier, "memoryless")


def memory_of(amplifier: Any) -> int:
    samples = getattr(amplifier, "memory_samples", _USUAL_MEMORY)
    return whole_number(samples, "the amplifier's memory_samples", 0, _MOST_MEMORY)


def amplified(amplifier: Any, x: np.ndarray) -> np.ndarray:
    """The amplifier's output, checked since it may be a user's own."""
    name = "the amplifier's output"
    out = as_complex(amplifier(x), name)
    if out.shape != x.shape:
        raise InputError(f"{name} must have its input's shape, got {out.shape}")
    return finite(out, name)


def imbalanced(x: np.ndarray, imbalance: np.ndarray) -> np.ndarray:
    """(..., K) samples after modulators whose Q branches have these gains over their I branches."""
    # The scale keeps the power of a circular signal, and so the back-off.
    return (x.real + 1j * imbalance * x.imag) / np.sqrt((1 + np.abs(imbalance) ** 2) / 2)

"""Pilot sequences: orthogonal ones by name, or a user's own."""

from typing import Any

import numpy as np

from .._checks import complex_matrix, frozen
from ..errors import InputError
from ..spelling import spelling, suggestion

RANDOM = "random"
NAMES = (RANDOM, "dft", "hadamard", "zadoff-chu")

Pilots = str | np.ndarray  # one of NAMES, or a (P, K) array


def checked_pilots(pilots: Any, users: int) -> Pilots:
    if not isinstance(pilots, str):
        array = complex_matrix(pilots, "pilots", "time, users", users)
        if not len(array):
            raise InputError("pilots has no rows")
        return frozen(array)
    if name := spelling(pilots, NAMES):
        return name
    raise InputError(f"unknown pilots {pilots!r}; {suggestion(pilots, NAMES)}")


def is_random(pilots: Pilots) -> bool:
    return isinstance(pilots, str) and pilots == RANDOM


def check_length(pilots: Pilots, length: int, users: int, name: str) -> None:
    """Refuse a length that these pilots cannot have. `name` is the argument that set it."""
    if not length or is_random(pilots):
        return
    if not isinstance(pilots, str):
        if length > len(pilots):
            raise InputError(f"{name} is {length}, but pilots has only {len(pilots)} rows")
    elif pilots == "hadamard":
        if length % (order := 1 << (users - 1).bit_length()):
            raise InputError(
                f"{name} must be a multiple of {order} for hadamard pilots of {users} users, "
                f"got {length}"
            )
    elif length < users:
        raise InputError(
            f"{name} must be at least {users} for {pilots} pilots of {users} users, got {length}"
        )


def pilot_symbols(pilots: Pilots, length: int, users: int) -> np.ndarray:
    """The (length, K) symbols. Named ones have modulus 1 and orthogonal columns."""
    if not isinstance(pilots, str):
        return pilots[:length]
    if not length:
        return np.empty((0, users), complex)
    times, user = np.arange(length)[:, None], np.arange(users)
    if pilots == "hadamard":
        # Sylvester's matrix, repeated. Its constant column would pass for the converters' offset,
        # so that is used last.
        common = times & (user + 1) % (length & -length)
        parity = sum((common >> bit) & 1 for bit in range(users.bit_length()))
        return np.asarray(1 - 2 * (parity % 2), complex)
    # Evenly spaced tones or shifts keep a part of the pilots nearly orthogonal too.
    spaced = user * length // users
    if pilots == "dft":
        # A quarter of the spacing keeps each tone off DC and off the others' IQ images.
        tones = spaced + max(length // (4 * users), 1)
        return np.exp(-2j * np.pi * (times * tones % length) / length)
    shifted = (times + spaced) % length
    return np.exp(-1j * np.pi * (shifted * (shifted + length % 2) % (2 * length)) / length)

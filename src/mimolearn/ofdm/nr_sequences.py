"""The sequences of 3GPP TS 38.211 5.2 that NR's reference signals are made of."""

import math

import numpy as np

from ..errors import InputError

GROUPS = 30  # of low-PAPR sequences
_REGISTER = 31  # bits in each of the Gold sequence's two shift registers
_DISCARDED = 1600  # N_c, the bits that are dropped from its start
_STRIDE = _REGISTER - 3  # feedback reaches 3 bits in, so this many new bits need only old ones


def gold(seeds: np.ndarray, length: int) -> np.ndarray:
    """The pseudo-random bits c(n) of 5.2.1, in a row for each c_init of `seeds`."""
    first = np.zeros(_DISCARDED + length + _REGISTER + _STRIDE, np.int8)
    second = np.zeros((len(first), len(seeds)), np.int8)
    first[0] = 1
    second[:_REGISTER] = seeds >> np.arange(_REGISTER)[:, None] & 1
    for start in range(0, _DISCARDED + length, _STRIDE):
        n0, n1, n2, n3, new = (
            slice(start + shift, start + shift + _STRIDE) for shift in (0, 1, 2, 3, _REGISTER)
        )
        first[new] = first[n3] ^ first[n0]
        second[new] = second[n3] ^ second[n2] ^ second[n1] ^ second[n0]
    return (first ^ second.T)[:, _DISCARDED : _DISCARDED + length]


def low_papr(group: int, number: int, length: int) -> np.ndarray:
    """The base sequence of 5.2.2, with u = `group` and v = `number`."""
    n = np.arange(length)
    if length < 30:
        raise InputError("transform precoding needs at least 5 resource blocks")
    if length == 30:
        return np.exp(-1j * np.pi * (group + 1) * (n + 1) * (n + 2) / 31)
    # A Zadoff-Chu sequence of the largest prime length below, extended cyclically.
    prime = next(p for p in range(length - 1, 1, -1) if _is_prime(p))
    ideal = prime * (group + 1) / 31
    root = math.floor(ideal + 0.5) + number * (-1) ** math.floor(2 * ideal)
    m = n % prime
    return np.exp(-1j * np.pi * (root * m * (m + 1) % (2 * prime)) / prime)


def _is_prime(number: int) -> bool:
    return all(number % factor for factor in range(2, math.isqrt(number) + 1))

"""Denoising channel estimates that consist of a few directions along a line array."""

import numpy as np

_STEPS = 8
_THRESHOLD = 3  # times the noise in a beam
_MOST_KEPT = 0.33  # a channel that fills more beams than this is not sparse
_LEAST_KEPT = 0.3  # of an estimate's power: with less, a weak user would be erased
_LEAST_ANTENNAS = 24


def sparsified(
    estimate: np.ndarray, estimate_var: np.ndarray, shrinkage: np.ndarray, live: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Remove the beams that hold only estimation error, and return the error variance left.

    `estimate` (K, live antennas) is a posterior mean, with white errors of variance `estimate_var`
    (K,), which its prior has scaled by `shrinkage`. A user whose channel is not sparse, as on any
    other kind of array, comes back as it was.
    """
    channel, error_var = estimate / shrinkage[:, None], estimate_var / shrinkage
    antennas = channel.shape[1]
    if antennas < _LEAST_ANTENNAS:
        return estimate, estimate_var
    # The array is extended to twice its length, and the missing part filled in from the beams
    # kept so far. That gathers a direction between two beams, which would leak into all.
    places = np.flatnonzero(live)
    extended = np.zeros((len(channel), 2 * len(live)), complex)
    last = _THRESHOLD * antennas * error_var[:, None]
    for step in range(_STEPS):
        extended[:, places] = channel
        beams = np.fft.fft(extended)
        power = beams.real**2 + beams.imag**2
        power = (2 * power + np.roll(power, 1, axis=1) + np.roll(power, -1, axis=1)) / 4
        if step == 0:
            first = np.maximum(0.02 * power.max(axis=1, keepdims=True), last)
        threshold = first * (last / first) ** min(step / (_STEPS - 3), 1)
        kept = 1 - (threshold / np.maximum(power, threshold)) ** 2
        extended = np.fft.ifft(kept * beams)
    cleaned, share = extended[:, places], kept.mean(axis=1)
    # A channel hardly above its error has few beams above it too, without being sparse.
    power = np.mean(np.abs(channel) ** 2, axis=1)
    least = np.maximum(0.8 * (power - error_var), _LEAST_KEPT * power)
    sparse = (share < _MOST_KEPT) & (np.mean(np.abs(cleaned) ** 2, axis=1) > least)
    left = np.clip(2 * share, 0.1, 1) * error_var
    return np.where(sparse[:, None], cleaned, estimate), np.where(sparse, left, estimate_var)

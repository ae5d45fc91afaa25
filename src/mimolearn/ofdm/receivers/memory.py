"""Learning the filters around each amplifier's bend.

The channel takes up all that is linear, so that subcarrier f seems to carry

    x + after(f) / before(f) * bend(before * x)

With `before` alone that is a Wiener-Hammerstein amplifier, and with `after` alone a memory
polynomial whose orders share their taps.
"""

import numpy as np
from scipy import fft

from ..grid import Grid
from .amplifiers import (
    AMPLITUDES,
    GAIN_STEP,
    LEAST_EVIDENCE,
    MEMORY_DEGREE,
    Amplifiers,
    Memory,
    Spectrum,
    drive,
    mirrored,
)
from .symbols import Estimates

# Each filter's logarithm is a polynomial over the band. These are the prior deviations of its
# coefficients' real and imaginary parts, before and after, that the evidence picks from: a few dB
# or tens of degrees at the band's edges.
_DEVIATIONS = np.array(
    [(0, 0, 0, 0), (0.1, 0, 0, 0), (0.1, 0.1, 0, 0), (0, 0, 0.2, 0.2), (0.1, 0.1, 0.2, 0.2)]
)
_FREE = 3.0  # the deviation of gains that belong to the channel and the curve
_MOST_GAIN = 1.0  # nepers, at any frequency


def better_memory(
    grid: Grid, amplifiers: Amplifiers, sent: np.ndarray, outputs: Estimates
) -> Memory:
    """One Gauss-Newton step, from (K, S, U) estimates of the `outputs` and of what was `sent`."""
    band = grid.frequencies - grid.frequencies.mean()
    basis = np.polynomial.legendre.legvander(band / (np.abs(band).max() or 1), MEMORY_DEGREE).T[1:]
    sent = sent + amplifiers.image[:, None, None] * mirrored(grid, sent)
    deviations = np.pad(
        _DEVIATIONS.repeat(MEMORY_DEGREE, 1), ((0, 0), (0, 4)), constant_values=_FREE
    )
    terms = np.zeros_like(amplifiers.memory.terms)
    for user in np.flatnonzero(amplifiers.coefficients.any(axis=1)).tolist():
        distortion, slopes = _linearized(grid, amplifiers, user, sent[user], basis)
        error, old = outputs.symbols[user] - sent[user] - distortion, amplifiers.memory.terms[user]
        weight = np.sqrt(2 / outputs.variance[user])
        slopes = (slopes * weight).reshape(len(slopes), -1).view(float)
        information, score = slopes @ slopes.T, slopes @ (error * weight).ravel().view(float)
        score += information[:, :-4] @ np.stack([old.real, old.imag], axis=1).ravel()
        system = information * deviations[..., None] * deviations[:, None] + np.eye(len(score))
        solution = np.linalg.solve(system, (score * deviations)[..., None])[..., 0]
        evidence = (np.vecdot(score * deviations, solution) - np.linalg.slogdet(system)[1]) / 2
        best = np.argmax(evidence - LEAST_EVIDENCE * _DEVIATIONS[:, ::2].astype(bool).sum(axis=1))
        terms[user] = [1, 1j] @ (solution * deviations)[best, :-4].reshape(2, 2, -1)
    logs = terms @ basis
    before, after = np.exp(logs.real.clip(-_MOST_GAIN, _MOST_GAIN) + 1j * logs.imag).swapaxes(0, 1)
    before /= np.sqrt(np.mean(np.abs(before) ** 2, axis=1, keepdims=True))
    return Memory(terms, before[:, None], after[:, None])


def distortion_of(grid: Grid, amplifiers: Amplifiers, sent: np.ndarray) -> np.ndarray:
    """What the amplifiers add to (K, S, U) elements, the IQ image included."""
    spectrum, (_, before, after) = Spectrum(grid, amplifiers.oversampling), amplifiers.memory
    image = amplifiers.image[:, None, None] * mirrored(grid, sent)
    inputs, places = drive(spectrum, before * (sent + image))
    bend = np.take_along_axis(amplifiers.gain()[:, None] - 1, places, axis=2)
    return (
        image + fft.fft(bend * inputs, norm="ortho").take(spectrum.used, axis=-1) * after / before
    )


def _linearized(
    grid: Grid, amplifiers: Amplifiers, user: int, sent: np.ndarray, basis: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A user's (S, U) distortion, and its derivatives in the real numbers that are fitted."""
    spectrum, bend = Spectrum(grid, amplifiers.oversampling), amplifiers.gain()[user] - 1
    before, after = amplifiers.memory.before[user], amplifiers.memory.after[user]

    def output(samples: np.ndarray) -> np.ndarray:
        return (
            fft.fft(samples, norm="ortho", overwrite_x=True).take(spectrum.used, axis=-1)
            * after
            / before
        )

    inputs, places = drive(spectrum, before * sent)
    growth = (AMPLITUDES * np.gradient(bend, GAIN_STEP) / 2)[places]
    distortion = output(bend[places] * inputs)
    # A change d of the input changes the bend by (bend + growth) d + growth u / conj(u) conj(d).
    changes = spectrum.spread((before * sent * basis[:, None]).astype(np.complex64))
    changes = fft.ifft(changes, norm="ortho", overwrite_x=True)
    shaped = distortion * basis[:, None]
    direct = output((bend[places] + growth).astype(np.complex64) * changes) - shaped
    mirror = output((growth * np.sign(inputs) ** 2).astype(np.complex64) * changes.conj())
    free = np.stack([distortion, sent])
    slopes = [direct + mirror, 1j * (direct - mirror), shaped, 1j * shaped, free, 1j * free]
    return distortion, np.concatenate(slopes)

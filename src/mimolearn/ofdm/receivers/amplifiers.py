"""Each user's amplifier and IQ modulator, learned from the symbols that it sent.

    u = before(x + image * conj(x))
    z = u + after(u * sum over b of coefficients[b] * features_b(|u|))

u has unit mean power. The features make the gain a Gaussian process over the amplitude, whose
linear part is left to the channel. The two filters are the amplifier's `Memory`.
"""

from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev
from scipy import fft
from scipy.linalg import blas

from ...state import USERS, Array, Fields, Sizes, require, saved
from ..grid import Grid
from ..rows import scale
from ..spectra import used_bins
from .symbols import Estimates

GAIN_STEP = 1 / 128  # of the tables over amplitude
AMPLITUDES = np.arange(0, 5, GAIN_STEP)  # an OFDM sample passes 4 once in ten million
TERMS, MEMORY_DEGREE = 10, 6
_SERIES = 16  # terms of a gain's Chebyshev series, as the kernel expects
_PLACES = 2 * AMPLITUDES / AMPLITUDES[-1] - 1
# A real amplifier acts on the continuous signal, for which twice the FFT's rate is enough. A
# simulated one, or a digital clipper, may act on the FFT's own samples.
OVERSAMPLINGS = (1, 2)
_LENGTH = 1.2  # of the Gaussian process, in rms amplitudes: amplifiers bend over about this much
# Prior deviations of the coefficients, from a faint bend to hard limiting. The evidence picks.
_DEVIATIONS = np.array([0.01, 0.03, 0.1, 0.3, 1.0])
_ABSURD_COEFFICIENT = 100  # far past the widest prior
_IMAGE_DEVIATION = 0.03  # an image 30 dB down is usual in cheap modulators
LEAST_EVIDENCE = 4.0  # nats by which a fault must beat clean hardware before it is modelled


@cache
def feature_series() -> np.ndarray:
    """The leading modes of a Matérn process, weighted as OFDM excites them.

    Each is a Chebyshev series over the `AMPLITUDES`, which the kernel evaluates.
    """
    r = AMPLITUDES[1::8]
    weight = r**3 * np.exp(-(r**2))
    weight /= weight.sum()

    def kernel(amplitudes: np.ndarray) -> np.ndarray:
        gap = np.sqrt(5) / _LENGTH * np.abs(amplitudes[:, None] - r)
        return (1 + gap * (1 + gap / 3)) * np.exp(-gap)

    # Taking out the weighted mean leaves Bussgang's gain at 1.
    centring = np.eye(len(r)) - weight[:, None]
    columns = (kernel(AMPLITUDES) - weight @ kernel(r)) @ centring
    root = np.sqrt(weight + 1e-3 * weight.max())  # rare peaks count a little too
    variances, vectors = np.linalg.eigh(root[:, None] * columns[1::8] * root)
    variances, vectors = variances[::-1][:TERMS], vectors[:, ::-1][:, :TERMS]
    # Saved coefficients refer to these features, so their signs must not depend on LAPACK.
    table = (columns @ (root[:, None] * vectors) / np.sqrt(variances)).T
    # Rare amplitudes count a good deal here, or the series would ring at the ends.
    counted = np.interp(AMPLITUDES, r, np.sqrt(weight + 0.05 * weight.max()))
    series = chebyshev.chebfit(_PLACES, table.T, _SERIES - 1, w=counted).T
    return series * np.sign(table[:, :1])


@cache
def features() -> np.ndarray:
    """The same as a table of shape (TERMS, amplitudes)."""
    return chebyshev.chebval(_PLACES, feature_series().T)


class Memory(NamedTuple):
    """Smooth filters before each amplifier's bend, and on the distortion that it makes."""

    terms: np.ndarray  # (K, 2, degree), of their logarithms
    before: np.ndarray  # (K, 1, U), complex, of unit mean power
    after: np.ndarray  # (K, 1, U), complex


class Amplifiers(NamedTuple):
    """What has been learned of the transmitters."""

    coefficients: np.ndarray  # (K, TERMS), all zero for a linear amplifier
    image: np.ndarray  # (K,)
    memory: Memory
    oversampling: int  # of the rate at which the amplifiers act

    @classmethod
    def ideal(cls, grid: Grid) -> "Amplifiers":
        users, flat = grid.users, np.ones((grid.users, 1, len(grid.used)), complex)
        memory = Memory(np.zeros((users, 2, MEMORY_DEGREE), complex), flat, flat)
        return cls(np.zeros((users, TERMS), complex), np.zeros(users, complex), memory, 1)

    @property
    def amplitudes(self) -> np.ndarray:
        """The inputs at which `gain` is given, over their rms."""
        return AMPLITUDES

    def gain(self) -> np.ndarray:
        """The (K, amplitudes) complex gain, scaled so that its linear part is 1."""
        return 1 + self.coefficients @ features()

    def distortion(self) -> np.ndarray:
        """Each user's distortion power over its signal's, for a Gaussian input."""
        weight = AMPLITUDES**3 * np.exp(-(AMPLITUDES**2))
        return np.abs(self.gain() - 1) ** 2 @ weight / weight.sum()


class Spectrum:
    """The used subcarriers within an FFT that is `oversampling` times as long as the grid's."""

    def __init__(self, grid: Grid, oversampling: int) -> None:
        self.size = oversampling * grid.fft_size
        self.used = used_bins(grid, self.size)
        self.rms = np.sqrt(grid.mean_power / oversampling)  # of a unitary transform's samples
        # Runs of neighbours, which are far quicker to copy than single subcarriers.
        self._runs = list(
            pairwise([0, *np.flatnonzero(np.diff(self.used) != 1) + 1, len(self.used)])
        )

    def redundancy(self) -> float:
        """The number of samples of third-order distortion that say as much as one on its own.

        It is also that distortion's density in the used band, over its mean in the whole FFT.
        """
        correlation = fft.fft(self.spread(np.ones(len(self.used)))) / len(self.used)
        return float(np.sum(np.abs(correlation) ** 4))

    def spread(self, values: np.ndarray) -> np.ndarray:
        whole = np.zeros((*values.shape[:-1], self.size), values.dtype)
        for first, stop in self._runs:
            whole[..., self.used[first] : self.used[first] + stop - first] = values[..., first:stop]
        return whole


def mirrored(grid: Grid, elements: np.ndarray) -> np.ndarray:
    """The (K, S, U) spectrum of the conjugate signal."""
    spectrum = Spectrum(grid, 1)
    return spectrum.spread(elements)[..., -spectrum.used % spectrum.size].conj()


@saved(
    information=Array(complex, USERS, TERMS + 1, TERMS + 1), score=Array(complex, USERS, TERMS + 1)
)
class Evidence(NamedTuple):
    """A quadratic log-likelihood of each user's coefficients, and then its image."""

    information: np.ndarray  # (K, TERMS + 1, TERMS + 1)
    score: np.ndarray  # (K, TERMS + 1), at zero

    @classmethod
    def none(cls, users: int) -> "Evidence":
        score = np.zeros((users, TERMS + 1), complex)
        return cls(np.zeros((*score.shape, TERMS + 1), complex), score)

    @classmethod
    def from_saved(cls, fields: Fields, sizes: Sizes) -> "Evidence":
        evidence = cls(**fields)
        is_possible = np.abs(evidence.best()[0]).max() < _ABSURD_COEFFICIENT
        require(is_possible, "the evidence describes no amplifier")
        return evidence

    def scaled(self, weight: np.ndarray) -> "Evidence":
        return Evidence(self.information * weight[:, None, None], self.score * weight[:, None])

    def plus(self, other: "Evidence") -> "Evidence":
        return Evidence(self.information + other.information, self.score + other.score)

    def best(self) -> tuple[np.ndarray, np.ndarray]:
        """Each user's posterior mean under its likeliest prior, and that prior's log evidence."""
        deviations = np.zeros((len(_DEVIATIONS) + 1, 2, TERMS + 1))
        deviations[1:, :, :TERMS] = _DEVIATIONS[:, None, None]
        deviations[:, 1, TERMS] = _IMAGE_DEVIATION
        deviations = deviations.reshape(-1, 1, TERMS + 1)
        system = self.information * deviations[..., None] * deviations[..., None, :]
        system += np.eye(TERMS + 1)
        score = self.score * deviations
        solution = np.linalg.solve(system, score[..., None])[..., 0]
        evidence = np.vecdot(score, solution).real - np.linalg.slogdet(system)[1]
        evidence -= LEAST_EVIDENCE * np.count_nonzero(deviations[..., [0, -1]], axis=-1)
        chosen = evidence.argmax(axis=0), np.arange(len(self.score))
        return (solution * deviations)[chosen], evidence[chosen]


def drive(spectrum: Spectrum, elements: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The samples of the `elements` that drive the amplifiers, and the place of each in the tables
    over amplitude."""
    inputs = fft.ifft(spectrum.spread(elements), norm="ortho", overwrite_x=True)
    places = np.rint(np.abs(inputs) * (1 / (spectrum.rms * GAIN_STEP))).astype(np.intp)
    return inputs, np.minimum(places, len(AMPLITUDES) - 1)


def regress(grid: Grid, amplifiers: Amplifiers, sent: np.ndarray, outputs: Estimates) -> Evidence:
    """What (K, S, U) estimates of the amplifiers' `outputs` say about their curves and images.

    `sent` is the posterior mean of the symbols, and `amplifiers` are the last estimate. A common
    gain is fitted too and then integrated out, since the channel takes it up.
    """
    spectrum = Spectrum(grid, amplifiers.oversampling)
    conjugate, precision = mirrored(grid, sent), 1 / outputs.variance
    image = amplifiers.image[:, None, None] * conjugate
    inputs, places = drive(spectrum, amplifiers.memory.before * (sent + image))
    shaping = amplifiers.memory.after / amplifiers.memory.before
    information = np.empty((grid.users, TERMS + 2, TERMS + 2), complex)
    score = np.empty((grid.users, TERMS + 2), complex)
    # Only the terms are in single precision, so that their products still agree with each other.
    table, inputs, deviation = (
        features().astype(np.float32),
        inputs.astype(np.complex64),
        np.sqrt(precision),
    )
    terms = np.empty((TERMS + 3, *sent.shape[1:]), complex)
    for user in range(grid.users):
        bends = fft.fft(
            table.take(places[user], axis=1) * inputs[user], norm="ortho", overwrite_x=True
        )
        np.multiply(
            bends.take(spectrum.used, axis=2), shaping[user] * deviation[user], out=terms[:TERMS]
        )
        terms[TERMS:] = conjugate[user], sent[user], outputs.symbols[user]
        scale(terms[TERMS:], deviation[user])
        products = blas.zherk(1.0, terms.reshape(TERMS + 3, -1).T, trans=2)
        products += np.triu(products, 1).conj().T
        information[user], score[user] = products[:-1, :-1], products[:-1, -1]
    coupling = information[:, :-1, -1] / (information[:, -1:, -1] + 1e-30)
    return Evidence(
        information[:, :-1, :-1] - coupling[..., None] * information[:, None, -1, :-1],
        score[:, :-1] - coupling * score[:, -1:],
    )

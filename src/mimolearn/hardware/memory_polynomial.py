"""A power amplifier with memory, and its fit to measurements."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from .._checks import as_complex, finite, positive_number, real_number, whole_number
from .._threads import one_blas_thread
from ..errors import InputError
from .amplifiers import Polynomial

_MOST_TAPS = 128  # the fit's time is cubic in the taps times the order
_CHUNK = 2048  # samples whose terms stay in cache
_SAMPLES_A_COEFFICIENT = 2  # the fewest that leave a residual by which to set the ridge
_AMPLITUDES = 200  # at which the ridge compares two models
# The weight of amplitudes spread evenly up to the peak, beside the measured ones. Without it the
# rare large ones would hardly be held.
_EVEN_SHARE = 0.1
# The ridge over the fit's own NMSE. On OpenDPD's two amplifiers this costs about 0.6 dB, and the
# response to a white input then differs from the memoryless one by -20 dB.
_RIDGE_OVER_NMSE = 10.0
_LEAST_RIDGE = 1e-11  # above the rounding errors of the normal equations


@dataclass(frozen=True)
class MemoryPolynomial:
    """An amplifier in which each of several samples passes a polynomial of its own.

        y[n] = sum over m, k of coefficients[m][k] u[n + lookahead - m] |u[n + lookahead - m]|**k

    u is x * 10**(-backoff_db / 20), with its amplitude held at `max_amplitude`, and is zero beyond
    the ends of x. Taps are one sample apart, whatever the sample rate.

    Parameters
    ----------
    coefficients : complex, shape (taps, order)
    lookahead : int
        How many of the first taps act on later samples.
    input_rms : float
        An uplink multiplies its unit-power samples by this. A call does not.

    Examples
    --------
    >>> import numpy as np
    >>> import mimolearn as ml
    >>> x = np.random.default_rng(0).normal(0, 0.3, (2000, 2)) @ [1, 1j]
    >>> y = np.convolve(ml.Rapp()(x), [1, 0.2j])[: len(x)]
    >>> amplifier = ml.MemoryPolynomial.fit(x, y, taps=3)
    >>> bool(np.allclose(amplifier(x), y, atol=0.01))
    True
    """

    coefficients: tuple[tuple[complex, ...], ...]
    backoff_db: float = 0.0
    _: KW_ONLY
    lookahead: int = 0
    max_amplitude: float = math.inf
    input_rms: float = 1.0

    def __post_init__(self) -> None:
        values = as_complex(self.coefficients, "coefficients", np.complex128)
        if finite(values, "coefficients").ndim != 2 or not values.any():
            raise InputError("coefficients must have shape (taps, order), and not all be zero")
        real_number(self.backoff_db, "backoff_db", least=-100, most=200)
        positive_number(self.input_rms, "input_rms")
        if self.max_amplitude != math.inf:
            positive_number(self.max_amplitude, "max_amplitude")
        vars(self).update(
            coefficients=tuple(map(tuple, values.tolist())),
            lookahead=whole_number(self.lookahead, "lookahead", 0, len(values) - 1),
        )

    @property
    def memory_samples(self) -> int:
        """How far before or after its own sample an output reaches."""
        return max(self.lookahead, len(self.coefficients) - 1 - self.lookahead)

    @property
    def delay(self) -> int:
        """Samples by which the output lags the input: the lag of the strongest tap at its drive."""
        order = len(self.coefficients[0])
        drive = self.input_rms * 10 ** (-float(self.backoff_db) / 20)
        terms = _terms(drive * np.linspace(0, 2, _AMPLITUDES), order, self.max_amplitude)
        return int(np.linalg.norm(self.coefficients @ terms, axis=1).argmax()) - self.lookahead

    @one_blas_thread()
    def __call__(self, x: ArrayLike) -> np.ndarray:
        """Amplify samples along axis 0, each column on its own; complex64 stays complex64."""
        x = finite(as_complex(x, "x"), "x")
        coefficients, drive = np.array(self.coefficients), 10 ** (-float(self.backoff_db) / 20)
        taps, order = coefficients.shape
        rows = len(x) if x.ndim else 1
        columns = x.reshape(rows, math.prod(x.shape[1:])).T
        out = np.zeros((len(columns), rows + taps - 1), complex)
        for column, total in zip(columns, out, strict=True):
            for first in range(0, rows, _CHUNK):
                driven = drive * column[first : first + _CHUNK].astype(complex)
                outputs = coefficients @ _terms(driven, order, self.max_amplitude)
                for start, output in enumerate(outputs, first):
                    total[start : start + len(output)] += output
        aligned = out[:, self.lookahead : self.lookahead + rows].T
        return aligned.astype(x.dtype, order="C").reshape(x.shape)

    @classmethod
    @one_blas_thread()
    def fit(
        cls,
        x: ArrayLike,
        y: ArrayLike,
        *,
        order: int = 7,
        taps: int = 21,
        lookahead: int | None = None,
        backoff_db: float = 0.0,
    ) -> Self:
        """Fit to one record of measured input `x` and output `y`, aligned to within a few samples.

        The result keeps the data's units: at no back-off it maps `x` to `y`, and an uplink drives
        it as hard as `x` did. A measurement fills only part of the band, so a ridge draws the fit
        towards the best memoryless polynomial wherever the data say nothing.

        Parameters
        ----------
        order : int
            Highest power of the input amplitude, from 1 to 15. Even powers are included.
        taps : int
            From 1 to 128.
        lookahead : int, optional
            By default, whichever number up to half the taps fits best.
        """
        order = whole_number(order, "order", most=15)
        taps = whole_number(taps, "taps", most=_MOST_TAPS)
        ahead = list(range(taps // 2 + 1))
        if lookahead is not None:
            ahead = [whole_number(lookahead, "lookahead", 0, taps - 1)]
        x, y = _checked_records(x, y, taps * (_SAMPLES_A_COEFFICIENT * order + 2))
        regression = _Regression(x, y, order, range(-ahead[-1], taps - ahead[0]))
        # Each choice must hold the strongest lag, which the memoryless polynomial has.
        ahead = [each for each in ahead if -each <= regression.delay < taps - each]
        nmse = min(regression.solve(-each, taps, _LEAST_RIDGE)[0] for each in ahead)
        ridge = max(_RIDGE_OVER_NMSE * nmse, _LEAST_RIDGE)
        fits = {each: regression.solve(-each, taps, ridge) for each in ahead}
        best = min(fits, key=lambda each: fits[each][0])
        return cls(
            fits[best][1].tolist(),
            backoff_db,
            lookahead=best,
            max_amplitude=float(np.abs(x).max()),
            input_rms=float(np.sqrt(np.mean(np.abs(x) ** 2))),
        )


def _terms(u: np.ndarray, order: int, limit: float) -> np.ndarray:
    """(order, samples): u |u|**k, with the amplitude held at `limit`."""
    amplitude = np.abs(u)
    held = np.minimum(amplitude, limit)
    terms = np.empty((order, len(u)), u.dtype)
    terms[0] = u * np.divide(held, amplitude, out=np.ones_like(held), where=amplitude > limit)
    for power in range(1, order):
        np.multiply(terms[power - 1], held, out=terms[power])
    return terms


def _checked_records(x: ArrayLike, y: ArrayLike, least: int) -> tuple[np.ndarray, np.ndarray]:
    x = finite(as_complex(x, "x", np.complex128), "x").squeeze()
    y = finite(as_complex(y, "y", np.complex128), "y").squeeze()
    if x.ndim != 1 or x.shape != y.shape:
        raise InputError(
            f"x and y must each be one record of complex samples, of the same length, got shapes "
            f"{x.shape} and {y.shape}"
        )
    if len(x) < least:
        raise InputError(
            f"x has {len(x)} samples, but these taps and this order need {least}; give more "
            "samples, or fewer taps"
        )
    for name, record in (("x", x), ("y", y)):
        if not record.any():
            raise InputError(f"{name} holds no signal")
    return x, y


class _Regression:
    """The normal equations for all `lags`, of what the best memoryless polynomial leaves of y.

    The terms are made orthonormal over the input's amplitudes. The sum of the squared weights,
    which the ridge penalises, is then the power by which the two models differ on a white input.
    """

    def __init__(self, x: np.ndarray, y: np.ndarray, order: int, lags: range) -> None:
        self.order, self.lags, self._peak = order, lags, np.abs(x).max()
        # Only outputs whose inputs are all in the record: windows[n, j] is the one at lags[j].
        windows = sliding_window_view(x, len(lags))[:, ::-1]
        y = y[lags[-1] : lags[-1] + len(windows)]
        strongest = int(np.argmax([abs(np.vdot(column, y)) for column in windows.T]))
        self.delay = lags[strongest]
        self._memoryless = Polynomial.fit(windows[:, strongest], y, order=order)
        left = y - self._memoryless(windows[:, strongest])

        even = np.linspace(0, 1, _AMPLITUDES)
        measured = _terms(np.quantile(np.abs(x) / self._peak, even), order, 1)
        probes = np.hstack([measured, np.sqrt(_EVEN_SHARE) * _terms(even, order, 1)])
        self._basis = np.linalg.inv(np.linalg.qr(probes.T / np.sqrt(_AMPLITUDES), mode="r"))

        # The last row and column belong to the output.
        self._gram = np.zeros((order * len(lags) + 1,) * 2, complex)
        for first in range(0, len(y), _CHUNK):
            inputs = x[first : first + _CHUNK + len(lags) - 1] / self._peak
            terms = sliding_window_view(_terms(inputs, order, 1).T @ self._basis, len(lags), axis=0)
            rows = terms[..., ::-1].swapaxes(1, 2).reshape(len(terms), -1)
            rows = np.column_stack([rows, left[first : first + _CHUNK]])
            self._gram += rows.conj().T @ rows / len(y)
        self._power = np.mean(np.abs(y) ** 2)

    def solve(self, first_lag: int, taps: int, ridge: float) -> tuple[float, np.ndarray]:
        """The NMSE with the ridge's penalty, and the (taps, order) coefficients."""
        first = self.order * self.lags.index(first_lag)
        own = slice(first, first + self.order * taps)
        gram, target = self._gram[own, own], self._gram[own, -1]
        weights = np.linalg.solve(gram + ridge * np.eye(len(gram)), target)
        cost = (self._gram[-1, -1] - np.vdot(target, weights)).real / self._power
        coefficients = weights.reshape(taps, -1) @ self._basis.T
        coefficients /= self._peak ** np.arange(1, self.order + 1)
        coefficients[self.delay - first_lag] += self._memoryless.coefficients
        return float(cost), coefficients

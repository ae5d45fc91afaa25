"""The conventional extreme learning machine, and the receiver built on it."""

import copy
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from .... import _kernels
from ...._checks import (
    RandomSource,
    as_real,
    finite,
    joined,
    matrix_shaped,
    parts,
    positive_number,
    whole_number,
)
from ....errors import InputError, NotFittedError
from ....inference.ridge import checked_ridge, fit_ridge, ridge_bytes
from ....modulation import Constellation
from ....state import ANTENNAS, USERS, Array, Maybe, Seed, Size, saved
from ..base import Receiver, needs_circular_rows, per_user, real_rows, training_pair

_BLOCK_ROWS = 4096  # bounds the hidden layer's memory in `predict`
_HIDDEN = Size("hidden units")
_SETTINGS = {"hidden": _HIDDEN, "ridge": Maybe(float), "rng": Maybe(Seed), "input_norm": float}


@saved(
    **_SETTINGS,
    ridge_=float,
    input_weights_=Array(float, 2 * ANTENNAS, _HIDDEN),
    biases_=Array(float, _HIDDEN),
    weights_=Array(float, _HIDDEN, 2 * USERS),
    error_var_=Array(float, 2 * USERS, least=0),
)
class ELMRegressor:
    """Eq. (6)-(10): a fixed random sigmoid layer under a ridge readout, for real data.

        prediction = sigmoid(X @ input_weights_ + biases_) @ weights_

    Parameters
    ----------
    hidden : int
    ridge : float, optional
        Gamma of eq. (10). By default it is cross-validated; `ridge_` holds the value used.
    rng : seed or Generator, optional
    input_norm : float
        Rows are scaled to this rms length before they meet weights and biases that are uniform
        in +-0.1. The default keeps the sigmoids mildly bent at any number of inputs. The paper's
        unscaled signal has a length of about 50, which saturates them and costs accuracy.
    """

    def __init__(
        self,
        hidden: int = 512,
        ridge: float | None = None,
        rng: RandomSource = None,
        *,
        input_norm: float = 10.0,
    ) -> None:
        self.hidden = whole_number(hidden, "hidden")
        self.ridge = checked_ridge(ridge)
        self.rng = rng
        self.input_norm = positive_number(input_norm, "input_norm")

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn from inputs of shape (n, U) and targets of shape (n,) or (n, V)."""
        X = finite(matrix_shaped(as_real(X, "X"), "X", "samples, inputs"), "X")
        X, y = X.astype(np.float64, copy=False), finite(as_real(y, "y"), "y").astype(np.float64)
        if y.ndim not in (1, 2) or len(y) != len(X) or y.size == 0:
            raise InputError(f"y must have one row for each of X's {len(X)}, got shape {y.shape}")
        length = np.linalg.norm(X) / np.sqrt(len(X)) or 1.0
        drawn = np.random.default_rng(self.rng).uniform(-0.1, 0.1, (X.shape[1] + 1, self.hidden))
        input_weights, biases = drawn[:-1] * (self.input_norm / length), drawn[-1]
        fit = fit_ridge(_layer(X, input_weights, biases), y.reshape(len(y), -1), self.ridge)
        self.input_weights_, self.biases_ = input_weights, biases
        self.weights_ = fit.weights.reshape(self.hidden, *y.shape[1:])
        self.ridge_, self.error_var_ = fit.ridge, fit.error_var
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Outputs for inputs of shape (n, U); float32 stays float32."""
        if not hasattr(self, "weights_"):
            raise NotFittedError("ELMRegressor needs fit(X, y) first")
        X = matrix_shaped(as_real(X, "X"), "X", "samples, inputs", len(self.input_weights_))
        finite(X, "X")
        out = np.empty((len(X), *self.weights_.shape[1:]), X.dtype)
        for first in range(0, len(X), _BLOCK_ROWS):
            rows = slice(first, first + _BLOCK_ROWS)
            out[rows] = _layer(X[rows], self.input_weights_, self.biases_) @ self.weights_
        return out


def _layer(X: np.ndarray, input_weights: np.ndarray, biases: np.ndarray) -> np.ndarray:
    # The sigmoids are in double whatever the input, because the readout cancels large terms.
    hidden = (X @ input_weights.astype(X.dtype, copy=False)).astype(np.float64, copy=False)
    _kernels.common.sigmoid(hidden, biases)
    return hidden


@saved(**_SETTINGS, ridge_=float, network_=ELMRegressor, error_var_=Array(float, USERS, least=0))
class SigmoidELM(Receiver):
    """The software ELM of section III-C3: an `ELMRegressor` on real and imaginary parts.

    It takes the regressor's parameters. `simulate` seeds each trial's copy if `rng` is None.

    Examples
    --------
    >>> import mimolearn as ml
    >>> qam, channel = ml.qam(16), ml.RayleighChannel(antennas=16, users=2)
    >>> uplink = ml.Uplink(constellation=qam, channel=channel)
    >>> link = uplink.start(snr_db=15, rng=0)
    >>> pilots, data = link.transmit(1000), link.transmit(500)
    >>> receiver = ml.SigmoidELM(qam, rng=0).fit(pilots.received, pilots.symbols)
    >>> int((receiver.detect(data.received) != data.indices).sum())
    0
    """

    def __init__(
        self,
        constellation: Constellation,
        hidden: int = 512,
        ridge: float | None = None,
        rng: RandomSource = None,
        *,
        input_norm: float = 10.0,
    ) -> None:
        super().__init__(constellation)
        self.hidden = whole_number(hidden, "hidden")
        self.ridge = checked_ridge(ridge)
        self.rng = rng
        self.input_norm = positive_number(input_norm, "input_norm")

    def fit(self, received: ArrayLike, pilots: ArrayLike) -> Self:
        received, pilots = training_pair(received, pilots)
        network = ELMRegressor(self.hidden, self.ridge, self.rng, input_norm=self.input_norm)
        circular = self.ridge is None and needs_circular_rows(pilots)
        self.network_ = network.fit(real_rows(received, circular), real_rows(pilots, circular))
        self.ridge_, self.error_var_ = (
            network.ridge_,
            per_user(network.error_var_, self.constellation),
        )
        self.antennas_, self.users_ = received.shape[1], pilots.shape[1]
        return self

    def equalize(self, received: ArrayLike) -> np.ndarray:
        samples = parts(finite(self._shaped(received), "received"))
        return joined(self.network_.predict(samples))

    def seeded(self, rng: RandomSource) -> Self:
        """This receiver if it has an `rng` of its own, and otherwise a copy that uses `rng`."""
        if self.rng is not None:
            return self
        seeded = copy.copy(self)
        seeded.rng = rng
        return seeded

    def memory_need(self, antennas: int, users: int, rows: int, cause: str) -> dict[str, int]:
        layer = 8 * self.hidden * (2 * antennas + rows)  # its weights and outputs, in doubles
        return {f"hidden = {self.hidden} with {cause}": layer + ridge_bytes(min(self.hidden, rows))}

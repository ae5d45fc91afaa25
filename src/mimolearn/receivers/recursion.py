"""Exponentially weighted least squares, updated row by row."""

from typing import Any

import numpy as np
from scipy.linalg import blas, lapack, solve_triangular

from .. import _kernels
from .._checks import aligned_zeros

_VECTOR = 8  # doubles in a cache line


class RecursiveLeastSquares:
    """Gives the weights of eq. (24)-(27), but keeps factors of the inverse of P instead of P.

    The inverse is U' diag(d) U with U unit upper triangular, so it is symmetric and positive by
    construction. A direction that gets no signal makes d decay to a floor, where P would wind up.

    Parameters
    ----------
    energy : float
        Typical squared norm of a row of features, which sets that floor.
    """

    def __init__(self, features: int, outputs: int, ridge: float, energy: float) -> None:
        self.outputs = outputs
        self.floor = 1e-22 * energy
        self.initial_share = 1.0  # what forgetting has left of the ridge and the first rows
        self.d = np.full(features, max(ridge, self.floor))
        self.factor = aligned_zeros((features, -(-(features + outputs) // _VECTOR) * _VECTOR))
        self.squared_errors = np.zeros(outputs)
        self._work = aligned_zeros((4, self.factor.shape[1]))

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A loaded state may be read-only or unaligned, and the kernel writes to it."""
        vars(self).update(state, d=state["d"].copy(), squared_errors=state["squared_errors"].copy())
        self.factor = aligned_zeros(state["factor"].shape)
        self.factor[:] = state["factor"]
        self._work = aligned_zeros((4, self.factor.shape[1]))

    def absorb(
        self, features: np.ndarray, targets: np.ndarray, forgetting: float, error_memory: float
    ) -> None:
        """Take in contiguous double rows, fading the past by `forgetting` before each."""
        _kernels.uplink.absorb_rows(
            self.factor,
            self.d,
            features,
            targets,
            forgetting,
            self.floor,
            self._work,
            self.squared_errors,
            error_memory,
        )
        self.initial_share *= forgetting ** len(features)

    def fade(self, forgetting: float) -> None:
        self.d *= forgetting
        self.initial_share *= forgetting

    def predict(self, features: np.ndarray) -> np.ndarray:
        """``features @ self.weights()``, in one pass over the state for each row."""
        count = len(self.d)
        samples = aligned_zeros((len(features), self.factor.shape[1]))
        samples[:, :count] = features
        _kernels.uplink.substitute_rows(self.factor, samples)
        return -samples[:, count : count + self.outputs]

    def weights(self, lasting_ridge: float = 0.0) -> np.ndarray:
        """The (features, outputs) solution. `lasting_ridge` takes over as the first one fades."""
        added = lasting_ridge * (1 - self.initial_share)
        count = len(self.d)
        upper, targets = self.factor[:, :count], self.factor[:, count : count + self.outputs]
        if not added:
            solution = solve_triangular(upper, targets, unit_diagonal=True, check_finite=False)
            return np.ascontiguousarray(solution)
        scale = np.sqrt(self.d)[:, None]
        root = np.triu(upper, 1) * scale
        np.fill_diagonal(root, scale)
        gram = blas.dsyrk(1.0, root.T, lower=1)
        # Below this share of the trace, rounding could make the sum indefinite.
        gram.flat[:: count + 1] += max(added, 1e-14 * np.trace(gram))
        cross = blas.dgemm(1.0, root.T, scale * targets)
        return np.ascontiguousarray(lapack.dposv(gram, cross, lower=1, overwrite_a=1)[1])

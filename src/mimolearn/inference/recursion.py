"""Exponentially weighted least squares, updated row by row."""

import threading
from typing import Any, Self

import numpy as np
from scipy.linalg import solve_triangular

from .. import _kernels
from .._checks import aligned_zeros
from ..state import ANTENNAS, USERS, Array, Fields, Number, Sizes, require, saved

_VECTOR = 8  # doubles in a cache line
_WAITING_ROWS = 8
_ROUNDING = 1e-9


@saved(
    upper=Array(float, 2 * ANTENNAS, 2 * ANTENNAS),
    targets=Array(float, 2 * ANTENNAS, 2 * USERS),
    d=Array(float, 2 * ANTENNAS),
    floor=Number(float, above=0),
    initial_share=Number(float, least=0, most=1),
    added_ridge=Number(float, least=0),
    squared_errors=Array(float, 2 * USERS),
)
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
        self.added_ridge = 0.0  # and of what `raise_ridge` has added
        self.d = np.full(features, max(ridge, self.floor))
        self.factor = aligned_zeros((features, -(-(features + outputs) // _VECTOR) * _VECTOR))
        self.squared_errors = np.zeros(outputs)
        self._make_scratch()

    def _make_scratch(self) -> None:
        self._work = aligned_zeros((4, self.factor.shape[1]))
        self._waiting_features = np.empty((_WAITING_ROWS, len(self.d)))
        self._waiting_targets = np.empty((_WAITING_ROWS, self.outputs))
        self._waiting, self._waiting_settings = 0, (1.0, 1.0)
        self._settling = threading.Lock()  # readers may come from several threads

    def __getstate__(self) -> dict[str, Any]:
        self.settle()
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A loaded state may be read-only or unaligned, and the kernel writes to it."""
        vars(self).update(state, d=state["d"].copy(), squared_errors=state["squared_errors"].copy())
        self.factor = aligned_zeros(state["factor"].shape)
        self.factor[:] = state["factor"]
        self._make_scratch()

    def to_saved(self) -> Fields:
        """The two blocks of `factor`, without its padding."""
        self.settle()
        count = len(self.d)
        return {
            "upper": np.triu(self.factor[:, :count], 1),
            "targets": self.factor[:, count : count + self.outputs],
        }

    @classmethod
    def from_saved(cls, fields: Fields, sizes: Sizes) -> Self:
        require(np.all(fields["d"] >= 0), "the recursion's state is not positive")
        count, outputs = fields["targets"].shape
        state = cls(count, outputs, 0.0, 0.0)
        state.factor[:, : count + outputs] = np.hstack([fields.pop("upper"), fields.pop("targets")])
        vars(state).update(fields)
        return state

    def absorb(
        self, features: np.ndarray, targets: np.ndarray, forgetting: float, error_memory: float
    ) -> None:
        """Take in contiguous double rows, fading the past by `forgetting` before each."""
        self.initial_share *= forgetting ** len(features)
        self.added_ridge *= forgetting ** len(features)
        settings = (forgetting, error_memory)
        if len(features) != 1 or settings != self._waiting_settings:
            self.settle()
        if len(features) != 1:
            self._rotate(features, targets, *settings)
            return
        # Single rows wait for each other, since four cost one pass over the factor as one does.
        self._waiting_features[self._waiting] = features
        self._waiting_targets[self._waiting] = targets
        self._waiting, self._waiting_settings = self._waiting + 1, settings
        if self._waiting == len(self._waiting_features):
            self.settle()

    def settle(self) -> None:
        """Take in the rows that wait. Whatever reads the state calls this first."""
        with self._settling:
            if self._waiting:
                rows = slice(self._waiting)
                features, targets = self._waiting_features[rows], self._waiting_targets[rows]
                self._rotate(features, targets, *self._waiting_settings)
                self._waiting = 0

    def error_var(self) -> np.ndarray:
        """Each output's recent mean squared a-priori error."""
        self.settle()
        return self.squared_errors

    def _rotate(
        self, features: np.ndarray, targets: np.ndarray, forgetting: float, error_memory: float
    ) -> None:
        _kernels.common.absorb_rows(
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

    def fade(self, forgetting: float) -> None:
        self.settle()
        self.d *= forgetting
        self.initial_share *= forgetting
        self.added_ridge *= forgetting

    def raise_ridge(self, added: float) -> None:
        """Bring `added_ridge` up to this, in O(N**3) unless only rounding parts them."""
        self.settle()
        with self._settling:
            if (lacking := added - self.added_ridge) > _ROUNDING * added:
                _kernels.common.add_ridge(self.factor, self.d, lacking, self.floor, self._work)
                self.added_ridge = added

    def predict(self, features: np.ndarray) -> np.ndarray:
        """``features @ self.weights()``, in one pass over the state for each row."""
        self.settle()
        count = len(self.d)
        samples = aligned_zeros((len(features), self.factor.shape[1]))
        samples[:, :count] = features
        _kernels.common.substitute_rows(self.factor, samples)
        return -samples[:, count : count + self.outputs]

    def weights(self) -> np.ndarray:
        """The (features, outputs) solution."""
        self.settle()
        count = len(self.d)
        upper, targets = self.factor[:, :count], self.factor[:, count : count + self.outputs]
        solution = solve_triangular(upper, targets, unit_diagonal=True, check_finite=False)
        return np.ascontiguousarray(solution)

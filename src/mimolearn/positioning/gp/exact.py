"""Exact Gaussian-process regression with a given kernel."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.linalg import cho_solve, solve_triangular

from ..._checks import Doubles, as_rows, output_dtype
from ...state import LIVE_ANTENNAS, Array, Fields, Size, Sizes, assembled, require, saved
from ..errors import NotFittedError
from .kernel import Kernel
from .likelihood import MarginalLikelihood

VARIANCE_BLOCK_ROWS = 512
TRAINING_ROWS = Size("training rows")


@saved(
    kernel=Kernel,
    log_likelihood_=float,
    inputs_=Array(float, TRAINING_ROWS, LIVE_ANTENNAS),
    factor_=Array(float, TRAINING_ROWS, TRAINING_ROWS),
    weights_=Array(float, TRAINING_ROWS),
)
class ExactGP:
    """A GP with zero prior mean, one output and fixed hyperparameters.

        mean(x) = k(x, X) K^-1 y,   K = k(X, X) + noise_var I
        var(x) = k(x, x) - k(x, X) K^-1 k(X, x)

    Attributes
    ----------
    inputs_ : array of shape (n, M)
    weights_ : array of shape (n,)
        K^-1 y.
    factor_ : array of shape (n, n)
        The lower Cholesky factor of K.
    log_likelihood_ : float
    """

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Condition on `X`, shape (n, M) with at most 10,000 rows, and `y`, shape (n,)."""
        likelihood = MarginalLikelihood(X, y)
        self.log_likelihood_, self.factor_, self.weights_ = likelihood.solve(self.kernel)
        self.inputs_ = likelihood.inputs.copy()
        return self

    def predict(self, X: ArrayLike, return_var: bool = False) -> Any:
        """Return the posterior mean, shape (m,), and its variance if asked.

        The variance is that of the function; add `kernel.noise_var` for a new observation.
        """
        if not hasattr(self, "weights_"):
            raise NotFittedError("call fit before predict")
        queries = as_rows(X, "X", self.inputs_.shape[1])
        dtype = output_dtype(X)
        mean = self.kernel.times(queries, self.inputs_, self.weights_).astype(dtype, copy=False)
        return (mean, self._variance(queries).astype(dtype, copy=False)) if return_var else mean

    def leaving_out(self, rows: NDArray[np.intp]) -> Callable[[Doubles], Doubles]:
        """Return a function that predicts its i-th query as if `rows[i]` had not been trained on.

        Dropping row r changes the weights to w - K^-1[r] w[r] / K^-1[r, r], so nothing is refitted.
        """
        distinct, repeats = np.unique(rows, return_inverse=True)
        selectors = np.equal.outer(np.arange(len(self.inputs_)), distinct).astype(float)
        inverse = cho_solve((self.factor_.T, False), selectors, check_finite=False).T
        steps = self.weights_[distinct] / inverse[np.arange(len(distinct)), distinct]
        weights = (self.weights_ - inverse * steps[:, None])[repeats]
        slopes = self.kernel.linear_var * (weights @ self.inputs_)

        def predict(queries: Doubles) -> Doubles:
            checked = as_rows(queries, "queries", self.inputs_.shape[1])
            smooth = self.kernel.smooth_part(checked, self.inputs_)
            return np.vecdot(smooth, weights) + np.vecdot(checked, slopes)

        return predict

    def _variance(self, queries: Doubles) -> Doubles:
        variance = self.kernel.signal_var + self.kernel.linear_var * np.vecdot(queries, queries)
        for start in range(0, len(queries), VARIANCE_BLOCK_ROWS):
            block = slice(start, start + VARIANCE_BLOCK_ROWS)
            cross = self.kernel(queries[block], self.inputs_).T
            whitened = solve_triangular(
                self.factor_, cross, lower=True, overwrite_b=True, check_finite=False
            )
            variance[block] -= np.vecdot(whitened.T, whitened.T)
        return np.maximum(variance, 0)

    @classmethod
    def from_saved(cls, fields: Fields, sizes: Sizes) -> Self:
        require(np.all(fields["factor_"].diagonal() > 0), "a GP's Cholesky factor is singular")
        return assembled(cls, fields)

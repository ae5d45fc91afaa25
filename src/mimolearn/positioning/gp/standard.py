"""The standard GP: position as a function of RSS."""

import copy
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..._checks import Doubles, whole_number
from ..._threads import one_blas_thread
from ...errors import InputError
from ...state import (
    COORDINATES,
    LIVE_ANTENNAS,
    Array,
    Fields,
    ListOf,
    Number,
    Setting,
    Sizes,
    saved,
)
from ..base import BaseLocalizer, Estimates
from .exact import TRAINING_ROWS, ExactGP
from .likelihood import MAX_EXACT_ROWS
from .tuning import OPTIMIZERS, maximize_likelihood


@saved(
    optimizer=str,
    n_restarts=Setting,
    max_iter=Setting,
    max_tuning_rows=Setting,
    max_rows=Setting,
    n_iter_=int,
    n_rows_used_=TRAINING_ROWS,
    training_rss_=Array(float, TRAINING_ROWS, LIVE_ANTENNAS, finite=False),
    training_offsets_=Array(float, TRAINING_ROWS, COORDINATES),
    rss_mean_=Array(float, LIVE_ANTENNAS),
    rss_scale_=Number(float, above=0),
    position_scale_=Array(float, COORDINATES, least=0),
    gps_=ListOf(ExactGP),
)
class StandardGP(BaseLocalizer):
    """One GP for each coordinate, with the `Kernel` of greatest marginal likelihood.

    The GPs see each antenna's RSS less its mean, over one scale for all antennas, and each
    coordinate standardised. "Not heard" is 1 dB under the weakest training reading. Rows that
    repeat in both RSS and position count once.

    Parameters
    ----------
    optimizer : "lbfgs" or "cg"
        "cg" is the paper's conjugate gradient.
    n_restarts : int
        Random starts, beside one fixed start.
    max_iter : int
        Iterations from each start.
    max_tuning_rows : int
        The hyperparameters are learned from at most this many rows, drawn at random.
    max_rows : int, up to 10,000
        The GPs are conditioned on at most this many rows, drawn at random.
    random_state : int, Generator, RandomState or None

    Attributes
    ----------
    gps_ : list of ExactGP, one a coordinate, in standardised units
    training_rss_, training_offsets_ : arrays
        The rows used: RSS at the heard antennas, and positions less `centroid_`.
    n_rows_used_ : int
    n_iter_ : int
        The most iterations that a coordinate's winning search took.

    Examples
    --------
    >>> import numpy as np
    >>> from mimolearn.positioning import DistributedAntennas, StandardGP
    >>> layout = DistributedAntennas.random(8, side_m=50, rng=0)
    >>> surveyed = np.random.default_rng(1).uniform(0, 50, (60, 2))
    >>> model = StandardGP().fit(layout.rss(surveyed), surveyed)
    >>> xy, cov = model.predict(layout.rss([[20, 30]]), return_cov=True)
    >>> bool(np.linalg.norm(xy - [20, 30]) < 3), cov.shape
    (True, (1, 2, 2))
    """

    def __init__(
        self,
        *,
        optimizer: str = "lbfgs",
        n_restarts: int = 2,
        max_iter: int = 100,
        max_tuning_rows: int = 1000,
        max_rows: int = 4000,
        random_state: Any = 0,
    ) -> None:
        self.optimizer = optimizer
        self.n_restarts = n_restarts
        self.max_iter = max_iter
        self.max_tuning_rows = max_tuning_rows
        self.max_rows = max_rows
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn from RSS `X`, shape (n, M), in dB with NaN for "not heard".

        `y` holds positions in metres, shape (n, d) or (n,).
        """
        fitted = copy.copy(self)  # so that a failed or interrupted fit changes nothing
        rss, offsets, _ = fitted._training_set(X, y)
        fitted._learn(rss, offsets, fitted._generator())
        self.__dict__ = fitted.__dict__
        return self

    def _learn(self, rss: Doubles, offsets: Doubles, rng: np.random.Generator) -> None:
        """Set the fitted attributes, by assignment only: an earlier fit shares the old values."""
        self._keep_rows(rss, offsets, rng)
        self._fit_gps(rng)

    def _locate(self, rss: Doubles, return_cov: bool) -> Estimates:
        return self._regress(self._filled(rss), return_cov)

    def _check_settings(self) -> None:
        if self.optimizer not in OPTIMIZERS:
            raise InputError(f"optimizer must be 'lbfgs' or 'cg', got {self.optimizer!r}")
        whole_number(self.n_restarts, "n_restarts", least=0)
        whole_number(self.max_iter, "max_iter")
        whole_number(self.max_tuning_rows, "max_tuning_rows")
        whole_number(self.max_rows, "max_rows", most=MAX_EXACT_ROWS)

    def _keep_rows(self, rss: Doubles, offsets: Doubles, rng: np.random.Generator) -> None:
        self._check_settings()
        # An exact copy of a row would pass for proof that there is no noise.
        _, distinct = np.unique(np.hstack([self._filled(rss), offsets]), axis=0, return_index=True)
        rows = np.sort(rng.permutation(np.sort(distinct))[: int(self.max_rows)])
        self.training_rss_ = rss[rows]
        self.training_offsets_ = offsets[rows]
        self.n_rows_used_ = len(rows)

    def _fit_gps(self, rng: np.random.Generator) -> None:
        filled = self._filled(self.training_rss_)
        self.rss_mean_ = filled.mean(axis=0)
        self.rss_scale_ = float((filled - self.rss_mean_).std()) or 1.0
        spread = np.sqrt((self.training_offsets_**2).mean(axis=0))
        self.position_scale_ = spread
        inputs = self._standardized(filled)
        targets = self.training_offsets_ / np.where(spread > 0, spread, 1)
        rows = np.sort(rng.permutation(len(inputs))[: int(self.max_tuning_rows)])
        # Threads gain little at this size, and their number would steer the search by rounding.
        with one_blas_thread():
            climbs = [
                maximize_likelihood(
                    inputs[rows],
                    target[rows],
                    optimizer=self.optimizer,
                    n_restarts=int(self.n_restarts),
                    max_iter=int(self.max_iter),
                    rng=rng,
                )
                for target in targets.T
            ]
        kernels, iterations = zip(*climbs, strict=True)
        self.n_iter_ = max(iterations)
        self.gps_ = [
            ExactGP(kernel).fit(inputs, target)
            for kernel, target in zip(kernels, targets.T, strict=True)
        ]

    def _standardized(self, filled: Doubles) -> Doubles:
        return (filled - self.rss_mean_) / self.rss_scale_

    def _regress(self, filled: Doubles, return_cov: bool) -> Estimates:
        inputs = self._standardized(filled)
        scale = self.position_scale_
        if not return_cov:
            return np.column_stack([gp.predict(inputs) for gp in self.gps_]) * scale, None
        means, variances = np.stack([gp.predict(inputs, return_var=True) for gp in self.gps_], -1)
        variances += [gp.kernel.noise_var for gp in self.gps_]
        return means * scale, variances[:, :, None] * np.diag(scale**2)

    @classmethod
    def from_saved(cls, fields: Fields, sizes: Sizes) -> Self:
        sizes.agree(COORDINATES, len(fields["gps_"]), "the list of GPs")
        return super().from_saved(fields, sizes)

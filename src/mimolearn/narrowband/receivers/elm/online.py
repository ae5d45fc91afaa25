"""The adaptive receiver: the natural ELM, updated as pilots arrive."""

import math
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from ...._checks import finite, joined, parts, positive_number
from ....errors import InputError
from ....inference.recursion import RecursiveLeastSquares
from ....inference.ridge import checked_ridge, fit_ridge, ridge_bytes
from ....modulation import Constellation
from ....state import (
    ANTENNAS,
    ROWS,
    USERS,
    Array,
    Choice,
    Fields,
    ListOf,
    Maybe,
    Number,
    Sizes,
    require,
    saved,
)
from ..base import LinearReceiver, needs_circular_rows, per_user, real_rows, training_pair

_ERROR_MEMORY = 0.99  # the LLRs' noise level follows about the last hundred pilots
# Renewing a ridge costs O(N**3), so a period has this many samples for each antenna, unless the
# ridge would fall by more than this factor. Too large a ridge harms more than too small a one, so
# it is above its value for under half of a period. All are tuned to leave the SER as it is.
_RENEWAL_SAMPLES, _RIDGE_FALL, _EARLY_SHARE = 0.42, 8.5, 0.36
_LEAST_SHARE = 1e-6  # of the lasting ridge: less is rounding
_FEW_ROWS = 4  # up to here, substitution is cheaper than solving for the weights


@saved(
    received=Array(complex, ROWS, ANTENNAS),
    pilots=Array(complex, ROWS, USERS),
    chunks=ListOf(Number(int, least=1)),
)
class EarlyPilots(NamedTuple):
    """The pilots so far, while they are too few to trust the ridge that they validate."""

    received: np.ndarray
    pilots: np.ndarray
    chunks: list[int]  # the rows that each call gave

    @classmethod
    def from_saved(cls, fields: Fields, sizes: Sizes) -> Self:
        sizes.agree(ROWS, sum(fields["chunks"]), "the early pilots' chunks")
        require(fields["chunks"], "the early pilots are empty")
        return cls(**fields)


@saved(
    weights_=None,  # these two follow from the state
    error_var_=None,
    forgetting=Number(float, above=0, most=1),
    ridge=Maybe(float),
    forget_per=Choice("sample", "chunk"),
    keep_ridge=bool,
    ridge_=float,
    lasting_ridge_=Number(float, least=0),
    ridge_age_=Number(int, least=0),
    circular_=bool,
    state_=RecursiveLeastSquares,
    early_=Maybe(EarlyPilots),
)
class OnlineELM(LinearReceiver):
    """OS-ELM, eq. (23)-(27): exponentially weighted least squares on the converters' outputs.

    Parameters
    ----------
    forgetting : float
        Lambda, above 0 and at most 1. `fit` weights its rows equally; `partial_fit` forgets.
    ridge : float, optional
        Gamma of eq. (23). By default it is cross-validated in `fit`.
    forget_per : "sample" or "chunk"
        By sample, any chunking gives the same weights. By chunk, the past fades once a call.
    keep_ridge : bool, optional
        Whether a ridge stays while the data fades. By default a ridge that you give fades as in
        the paper, and a cross-validated one gives way to `lasting_ridge_`, which is validated
        for the length of the memory. A sample costs O(N**2), except that with a given ridge
        that stays, the first use after an update costs O(N**3).

    Examples
    --------
    >>> import mimolearn as ml
    >>> qam, channel = ml.qam(16), ml.RayleighChannel(antennas=16, users=2)
    >>> uplink = ml.Uplink(constellation=qam, channel=channel)
    >>> link = uplink.start(snr_db=15, rng=0)
    >>> pilots, data = link.transmit(100), link.transmit(500)
    >>> receiver = ml.OnlineELM(qam).fit(pilots.received, pilots.symbols)
    >>> int((receiver.detect(data.received) != data.indices).sum())
    0
    >>> later = link.transmit(20)
    >>> receiver = receiver.partial_fit(later.received, later.symbols)
    """

    ridge_: float
    early_: EarlyPilots | None

    def __init__(
        self,
        constellation: Constellation,
        forgetting: float = 0.98,
        ridge: float | None = None,
        *,
        forget_per: Literal["sample", "chunk"] = "sample",
        keep_ridge: bool | None = None,
    ) -> None:
        super().__init__(constellation)
        if forget_per not in ("sample", "chunk"):
            raise InputError(f"forget_per must be 'sample' or 'chunk', got {forget_per!r}")
        self.forgetting = positive_number(forgetting, "forgetting", most=1)
        self.ridge = checked_ridge(ridge)
        self.forget_per = forget_per
        self.keep_ridge = ridge is None if keep_ridge is None else keep_ridge

    def fit(self, received: ArrayLike, pilots: ArrayLike) -> Self:
        received, pilots = training_pair(received, pilots)
        self._start(received, pilots, [len(pilots)])
        return self

    def _start(self, received: np.ndarray, pilots: np.ndarray, chunks: list[int]) -> None:
        """Choose the ridges on all rows; take the first chunk as `fit`, the rest as updates."""
        circular = self.ridge is None and needs_circular_rows(pilots)
        features, targets = real_rows(received, circular), real_rows(pilots, circular)
        batch = fit_ridge(features, targets, self.ridge)
        energy = np.einsum("tf,tf->", features, features) / len(features)
        state = RecursiveLeastSquares(features.shape[1], targets.shape[1], batch.ridge, energy)
        first = chunks[0] * (1 + circular)
        state.absorb(features[:first], targets[:first], 1.0, _ERROR_MEMORY)
        self.lasting_ridge_ = self._lasting_ridge(features, targets, batch.ridge)
        self.ridge_age_ = 0
        self.state_, self.ridge_, self.circular_ = state, batch.ridge, circular
        self.antennas_, self.users_ = received.shape[1], pilots.shape[1]
        for start, stop in pairwise(accumulate(chunks)):
            self._update(received[start:stop], pilots[start:stop])
        state.error_var()[:] = batch.error_var
        vars(self).pop("weights_", None)
        # A ridge validated on a few rows must not last, so those are kept to validate it again.
        few = self.ridge is None and len(pilots) < self._enough_rows
        self.early_ = EarlyPilots(received.copy(), pilots.copy(), chunks) if few else None

    @property
    def _enough_rows(self) -> int:
        return max(100, 4 * self.users_)

    def _lasting_ridge(self, features: np.ndarray, targets: np.ndarray, first: float) -> float:
        if not self.keep_ridge:
            return 0.0
        if self.ridge is not None or self.forget_per == "chunk" or self.forgetting == 1:
            return first
        # The ridge that suits all the pilots would swamp a short memory. Exponential weights
        # are worth this many equal rows, each of weight one half.
        rows = max(round((1 + self.forgetting) / (1 - self.forgetting)), 2 * targets.shape[1])
        if rows >= len(features) or not features[-rows:].any():
            return first
        ridge = fit_ridge(features[-rows:], targets[-rows:], None).ridge
        if rows < features.shape[1]:
            # So few rows may need no ridge, as their noise acts as one. The faint older rows
            # behind them do, or they are fitted exactly, noise and all.
            ridge = max(ridge, np.linalg.svd(features[-rows:], compute_uv=False)[-1] ** 2)
        return ridge / 2

    def partial_fit(self, received: ArrayLike, pilots: ArrayLike) -> Self:
        """Update with later pilots, one row or many. The first call on a new receiver is `fit`."""
        if not self.has_state():
            return self.fit(received, pilots)
        received, pilots = training_pair(
            received, pilots, self.antennas_, self.users_, allow_empty=True
        )
        if self.early_ is not None and len(pilots):
            early_received, early_pilots, chunks = self.early_
            count = len(pilots)
            if self.forget_per == "sample":
                count = min(count, self._enough_rows - len(early_pilots))
            self._start(
                np.concatenate([early_received, received[:count]]),
                np.concatenate([early_pilots, pilots[:count]]),
                [*chunks, count],
            )
            received, pilots = received[count:], pilots[count:]
        if len(pilots):
            self._update(received, pilots)
        return self

    def _update(self, received: np.ndarray, pilots: np.ndarray) -> None:
        per_row = self.forgetting**0.5 if self.circular_ else self.forgetting
        if self.forget_per == "chunk":
            self.state_.fade(self.forgetting)
            per_row = 1.0
        features, targets = real_rows(received, self.circular_), real_rows(pilots, self.circular_)
        self.state_.absorb(features, targets, per_row, _ERROR_MEMORY)
        self.ridge_age_ = (self.ridge_age_ + len(pilots)) % self._ridge_period
        vars(self).pop("weights_", None)

    @cached_property
    def weights_(self) -> np.ndarray:  # type: ignore[override]
        return self._renewed().weights()

    @property
    def _ridge_period(self) -> int:
        if self.ridge is not None or self.forget_per == "chunk" or self.forgetting == 1:
            return 1
        longest = math.log(_RIDGE_FALL) / -math.log(self.forgetting)
        return max(int(min(longest, _RENEWAL_SAMPLES * self.antennas_)), 1)

    def _renewed(self) -> RecursiveLeastSquares:
        """The state with its lasting ridge, which takes over as the first one fades.

        A validated one fades too, and is renewed once in each period. It is `lasting_ridge_` where
        its age is 0.
        """
        period = self._ridge_period
        early = int(_EARLY_SHARE * period)
        age = (self.ridge_age_ + early) % period - early
        share = self.forgetting**age - self.state_.initial_share
        if share > _LEAST_SHARE:
            self.state_.raise_ridge(self.lasting_ridge_ * share)
        return self.state_

    @property
    def error_var_(self) -> np.ndarray:  # type: ignore[override]
        return per_user(self.state_.error_var(), self.constellation)

    def memory_need(self, antennas: int, users: int, rows: int, cause: str) -> dict[str, int]:
        return {f"{type(self).__name__} on {antennas} antennas": ridge_bytes(2 * antennas)}

    def _weighted(self, received: np.ndarray) -> np.ndarray:
        if len(received) > _FEW_ROWS:
            return super()._weighted(received)
        estimates = self._renewed().predict(parts(finite(received, "received")))
        return joined(estimates).astype(received.dtype, copy=False)

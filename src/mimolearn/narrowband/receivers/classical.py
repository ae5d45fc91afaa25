"""Zero forcing, MMSE and MRC, with a channel that is given or estimated by least squares."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ...channels.draws import real_form
from ...errors import InputError
from ...modulation import Constellation
from ...state import ANTENNAS, USERS, Array, Maybe, Number, saved
from .base import LinearReceiver, given_channel_and_noise, require_separable, training_pair

_BLOCK_ROWS = 128  # keeps the residual in cache


@saved(
    channel=Maybe(Array(complex, ANTENNAS, USERS)),
    noise_var=Maybe(Number(float, least=0)),
    unbiased=bool,
    channel_=Array(complex, ANTENNAS, USERS),
    noise_var_=Maybe(Number(float, least=0)),
    leakage_=Array(float, USERS),
    noise_gain_=Array(float, USERS, least=0),
)
class _ChannelInverter(LinearReceiver):
    """Builds its weights from a channel and a noise variance.

    Attributes
    ----------
    leakage_, noise_gain_ : arrays of shape (K,)
        Each user's squared error without noise, and what a unit of noise variance adds to it.
    """

    channel_: np.ndarray
    noise_var_: float | None
    _uses_noise: bool
    unbiased = True

    def __init__(
        self,
        constellation: Constellation,
        channel: ArrayLike | None = None,
        noise_var: float | None = None,
    ) -> None:
        super().__init__(constellation)
        self.channel, self.noise_var = given_channel_and_noise(channel, noise_var)
        if self.channel is not None and (self.noise_var is not None or not self._uses_noise):
            self._design(self.channel, self.noise_var)

    def fit(self, received: ArrayLike, pilots: ArrayLike) -> Self:
        """Estimate whichever of the channel and the noise variance was not given."""
        channel, noise_var = self.channel, self.noise_var
        received, pilots = training_pair(received, pilots, *np.shape(channel))  # type: ignore[arg-type]
        count, fitted_terms = len(pilots), 0
        if channel is None:
            require_separable(pilots)
            channel, fitted_terms = (np.linalg.pinv(pilots) @ received).T, pilots.shape[1]
        if noise_var is not None or count == fitted_terms:
            self._design(channel, noise_var)
            return self
        energy, spare = 0.0, count - fitted_terms
        for first in range(0, count, _BLOCK_ROWS):
            rows = slice(first, first + _BLOCK_ROWS)
            residual = received[rows] - pilots[rows] @ channel.T
            energy += np.vdot(residual, residual).real
        combiner = self._design(channel, energy / spare / len(channel))
        equalized = received @ combiner.T - pilots @ (combiner @ channel).T
        # Measured rather than derived, because amplifier distortion is not white across antennas.
        measured = np.sum(np.abs(equalized) ** 2, axis=0) / spare
        self.error_var_ = self.leakage_ + measured * (1 + fitted_terms / count)
        return self

    def _llr(self, received: ArrayLike, estimates: np.ndarray) -> np.ndarray:
        if self.noise_var_ is not None:
            return self.constellation.llr(estimates, self.error_var_)
        # With no noise level from the user or the pilots, it shows in what no user explains.
        if self.antennas_ <= self.users_:
            raise InputError("llr needs noise_var, or more pilots or antennas than users")
        samples = np.asarray(received)
        residual = samples - samples @ np.linalg.pinv(self.channel_).T @ self.channel_.T
        spare = max(len(residual), 1) * (self.antennas_ - self.users_)
        noise_var = np.sum(np.abs(residual) ** 2) / spare
        return self.constellation.llr(estimates, self.leakage_ + noise_var * self.noise_gain_)

    def _combiner(self, channel: np.ndarray, noise_var: float | None) -> np.ndarray:
        """The complex (K, N) weights, at any scale."""
        users = channel.shape[1]
        loading = (noise_var or 0.0) if self._uses_noise else 0.0
        left, singular, right = np.linalg.svd(channel, full_matrices=False)
        usable = singular > 1e-12 * singular.max(initial=0)
        if not self._uses_noise and usable.sum() < users:
            raise InputError(
                f"zero forcing cannot separate {users} users: the channel has rank {usable.sum()}"
            )
        inverse = np.divide(singular, singular**2 + loading, out=0 * singular, where=usable)
        return (right.conj().T * inverse) @ left.conj().T

    def _design(self, channel: np.ndarray, noise_var: float | None) -> np.ndarray:
        """Set the fitted state, and return the complex (K, N) combiner."""
        (antennas, users), combiner = channel.shape, self._combiner(channel, noise_var)
        if self.unbiased:
            gains = np.einsum("kn,nk->k", combiner, channel).real
            combiner /= np.where(gains > 0, gains, 1)[:, None]
        crosstalk = combiner @ channel - np.eye(users)
        if self.constellation.is_real:
            # Only the real part harms BPSK, and LLRs take half of a variance as that part's.
            crosstalk = np.sqrt(2) * crosstalk.real
        self.leakage_ = np.sum(np.abs(crosstalk) ** 2, axis=1)
        self.noise_gain_ = np.sum(np.abs(combiner) ** 2, axis=1)
        self.error_var_ = self.leakage_ + (noise_var or 0.0) * self.noise_gain_
        self.channel_, self.noise_var_, self.weights_ = channel, noise_var, real_form(combiner)
        self.antennas_, self.users_ = antennas, users
        return combiner


class ZeroForcing(_ChannelInverter):
    """Eq. (20): W = (H'H)^-1 H'.

    Parameters
    ----------
    channel : complex array of shape (N, K), optional
        With it, no `fit` is needed. Without it, `fit` estimates it.
    noise_var : float, optional
        Used only by `llr`, which otherwise measures it.

    Examples
    --------
    >>> import mimolearn as ml
    >>> qam, channel = ml.qam(16), ml.RayleighChannel(antennas=16, users=2)
    >>> uplink = ml.Uplink(constellation=qam, channel=channel)
    >>> link = uplink.start(snr_db=15, rng=0)
    >>> pilots, data = link.transmit(100), link.transmit(500)
    >>> receiver = ml.ZeroForcing(qam).fit(pilots.received, pilots.symbols)
    >>> int((receiver.detect(data.received) != data.indices).sum())
    0
    """

    _uses_noise = False


class MRC(_ChannelInverter):
    """Maximum-ratio combining: user k's estimate is h_k' r / |h_k|^2, which is unbiased.

    Its LLRs count the other users as Gaussian noise, so that 1 / `error_var_` is

        SINR_k = |h_k|^4 / (sum over j != k of |h_k' h_j|^2 + noise_var |h_k|^2)

    Parameters
    ----------
    channel : complex array of shape (N, K), optional
        With it, no `fit` is needed. Without it, `fit` estimates it.
    noise_var : float, optional
        Used only by `llr`, which otherwise measures it.

    Examples
    --------
    >>> import mimolearn as ml
    >>> qam, channel = ml.qam(4), ml.RayleighChannel(antennas=64, users=2)
    >>> uplink = ml.Uplink(constellation=qam, channel=channel)
    >>> link = uplink.start(snr_db=15, rng=0)
    >>> pilots, data = link.transmit(100), link.transmit(500)
    >>> receiver = ml.MRC(qam).fit(pilots.received, pilots.symbols)
    >>> int((receiver.detect(data.received) != data.indices).sum())
    0
    """

    _uses_noise = False

    def _combiner(self, channel: np.ndarray, noise_var: float | None) -> np.ndarray:
        return channel.conj().T


class MMSE(_ChannelInverter):
    """Eq. (21): W = (H'H + noise_var I)^-1 H', for symbols of unit energy.

    Parameters
    ----------
    channel : complex array of shape (N, K), optional
    noise_var : float, optional
        Complex noise variance at one antenna. `fit` estimates what is not given.
    unbiased : bool
        Undo the shrinkage of each user's estimate, which would push QAM decisions inwards.
        False is eq. (21) as printed.

    Examples
    --------
    >>> import mimolearn as ml
    >>> qam, channel = ml.qam(16), ml.RayleighChannel(antennas=16, users=2)
    >>> uplink = ml.Uplink(constellation=qam, channel=channel)
    >>> link = uplink.start(snr_db=15, rng=0)
    >>> pilots, data = link.transmit(100), link.transmit(500)
    >>> receiver = ml.MMSE(qam).fit(pilots.received, pilots.symbols)
    >>> int((receiver.detect(data.received) != data.indices).sum())
    0
    """

    _uses_noise = True

    def __init__(
        self,
        constellation: Constellation,
        channel: ArrayLike | None = None,
        noise_var: float | None = None,
        *,
        unbiased: bool = True,
    ) -> None:
        self.unbiased = unbiased
        super().__init__(constellation, channel, noise_var)

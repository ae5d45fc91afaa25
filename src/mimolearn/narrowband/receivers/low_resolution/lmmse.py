"""Bussgang LMMSE: the best linear receiver for Gaussian signals behind converters."""

import numpy as np
from numpy.typing import ArrayLike

from ...._checks import as_real, finite, frozen, joined, parts
from ....channels.draws import real_form
from ....errors import InputError
from ....hardware import ADC
from ....inference.bussgang import decomposed, sign_covariance
from ....inference.cells import Cells
from ....modulation import Constellation
from ....state import ANTENNAS, USERS, Array, Maybe, Number, saved
from ..base import LinearForm, per_user
from .base import LEAST_NOISE, ConverterReceiver
from .estimation import EXACT_PILOTS, estimate_channel

_SAMPLED_ROWS = 1024  # give an error's variance to about 3%
_LOADING = 1e-9  # of a 1-bit reading's power, which keeps the arcsine law's matrix invertible


@saved(
    channel_var=Maybe(Array(float, ..., least=0)),
    channel_=Array(complex, ANTENNAS, USERS),
    noise_var_=Number(float, least=0),
    weights_=Array(float, 2 * ANTENNAS, 2 * USERS),
    shift_=Array(float, 2 * USERS),
    error_var_=Array(float, USERS, least=0),
)
class BussgangLMMSE(ConverterReceiver):
    """LMMSE channel estimation and detection on Bussgang's linear model of the converters.

        r = m + G (H x + w) + d,    W = (A' C^-1 A + I)^-1 A' C^-1,    A = G H

    C is the covariance of G w + d. Between 1-bit converters it follows the arcsine law (Li, Tao,
    Seco-Granados, Mezghani, Swindlehurst and Liu 2017; Nguyen, Swindlehurst and Nguyen 2021). At
    more bits the distortion d is taken as uncorrelated (Jacobsson, Durisi, Coldrey, Gustavsson and
    Studer 2017). The algebra is on real and imaginary parts, so it allows for each converter's bias
    and for BPSK. Each user's estimate W (r - m) is scaled to be unbiased.

    Parameters
    ----------
    adc : ADC, optional
        Without it, this is LMMSE estimation and detection for unquantized samples.
    channel : complex array of shape (N, K), optional
    noise_var : float, optional
        Complex noise variance at one antenna. `fit` estimates what is not given; with both, no
        `fit` is needed.
    channel_var : float or array of shape (K,), optional
        The mean power of each user's channel entries, which the papers' estimator knows. It needs
        `noise_var`. By default the powers are measured on the pilots; 1-bit converters show only
        their ratios, so the scale is then that for which `FrontEnd` would choose the range.

    Attributes
    ----------
    channel_ : complex array of shape (N, K)
    noise_var_ : float
    weights_, shift_ : real arrays, shapes (2N, 2K) and (2K,)
        With parts interleaved, the estimates are ``received @ weights_ - shift_``.

    Examples
    --------
    >>> import mimolearn as ml
    >>> qam, channel = ml.qam(4), ml.RayleighChannel(antennas=32, users=2)
    >>> uplink = ml.Uplink(constellation=qam, channel=channel, front_end=ml.FrontEnd(1))
    >>> link = uplink.start(snr_db=15, rng=0)
    >>> pilots, data = link.transmit(100), link.transmit(500)
    >>> receiver = ml.BussgangLMMSE(qam, link.adc).fit(pilots.received, pilots.symbols)
    >>> int((receiver.detect(data.received) != data.indices).sum())
    0
    """

    channel_: np.ndarray
    noise_var_: float

    def __init__(
        self,
        constellation: Constellation,
        adc: ADC | None = None,
        channel: ArrayLike | None = None,
        noise_var: float | None = None,
        *,
        channel_var: ArrayLike | None = None,
    ) -> None:
        self.channel_var = None
        if channel_var is not None:
            self.channel_var = frozen(as_real(channel_var, "channel_var").astype(float))
            if self.channel_var.ndim > 1 or not np.all(finite(self.channel_var, "channel_var") > 0):
                raise InputError("channel_var must be one positive number, or one for each user")
            if noise_var is None:
                raise InputError("channel_var needs noise_var too")
        super().__init__(constellation, adc, channel, noise_var)

    def equalize(self, received: ArrayLike) -> np.ndarray:
        samples = parts(self._shaped(received))
        with np.errstate(invalid="ignore", over="ignore"):
            return self._shifted(samples @ self.weights_.astype(samples.dtype, copy=False))

    def _shifted(self, weighted: np.ndarray) -> np.ndarray:
        return joined(finite(weighted - self.shift_.astype(weighted.dtype), "received"))

    def linear_form(self) -> LinearForm | None:
        if not (self.has_state() and self._decides_as(BussgangLMMSE)):
            return None
        return LinearForm(self.weights_, lambda z: self.constellation.nearest(self._shifted(z)))

    def memory_need(self, antennas: int, users: int, rows: int, cause: str) -> dict[str, int]:
        cells = None if self.adc is None else Cells.of(self.adc, self.adc.antennas or antennas)
        signs = 0 if cells is None else np.count_nonzero(cells.top < 1)
        # Stand-ins for the samples, each antenna's (K, K) systems, and the arcsine law's matrices.
        need = 64 * antennas * (rows + users**2) + 48 * signs**2
        need += 64 * min(rows, EXACT_PILOTS) ** 2 * bool(signs)
        return {f"BussgangLMMSE on {antennas} antennas with {cause}": int(need)}

    def _check_users(self, users: int) -> None:
        if self.channel_var is not None and self.channel_var.shape not in ((), (users,)):
            raise InputError(f"channel_var has {self.channel_var.size} values for {users} users")

    def _learn(self, received: np.ndarray, pilots: np.ndarray) -> None:
        (rows, users), (bias, cells) = pilots.shape, self._converters(received.shape[1])
        prior = None if self.channel_var is None else np.full(users, self.channel_var)
        found = estimate_channel(received, pilots, bias, cells, self.noise_var, prior)
        self._use_channel(found.channel, found.noise_var, found.error_var.sum(axis=1))
        if rows > users:
            # Amplifiers' distortion is not white across antennas, so only the pilots can show it.
            estimates = BussgangLMMSE.equalize(self, received)
            errors = estimates - pilots @ np.linalg.lstsq(pilots, estimates)[0]
            energies = per_user(np.sum(parts(errors) ** 2, axis=0), self.constellation)
            measured = energies / (rows - users) * (1 + users / rows)
            self.error_var_ = np.maximum(self.error_var_, measured)

    def _use_channel(
        self, channel: np.ndarray, noise_var: float, error_var: np.ndarray | float = 0.0
    ) -> None:
        """`error_var` is what the channel's error adds to each antenna's noise."""
        (antennas, users), (bias, cells) = channel.shape, self._converters(len(channel))
        noise = np.full(antennas, (noise_var + error_var) / 2).repeat(2)
        axis_var = np.tile([1.0, 0.0] if self.constellation.is_real else [0.5, 0.5], users)
        mixing = real_form(channel).T * np.sqrt(axis_var)  # from real symbols of unit variance
        sigma = np.sqrt(np.sum(mixing**2, axis=1) + noise)
        mean, gain, distortion = decomposed(cells, parts(bias), sigma)
        through = gain[:, None] * mixing
        weighted = through / (gain**2 * noise + distortion + LEAST_NOISE * sigma**2)[:, None]
        if cells is not None and (signs := cells.top < 1).any():
            unit, level = mixing[signs] / sigma[signs, None], cells.step[signs] / 2
            linear = through[signs] / level[:, None]
            rest = sign_covariance(unit @ unit.T, (parts(bias) / sigma)[signs]) - linear @ linear.T
            rest.flat[:: len(rest) + 1] += _LOADING
            weighted[signs] = np.linalg.solve(rest, linear) / level[:, None]
        gram = through.T @ weighted
        posterior = np.linalg.inv(gram + np.eye(2 * users))
        shrinkage = np.maximum(np.einsum("ij,ji->i", posterior, gram), 1e-30)

        self.channel_, self.noise_var_ = channel, noise_var
        self.weights_ = weighted @ (posterior * (np.sqrt(axis_var) / shrinkage))
        self.shift_ = mean @ self.weights_
        self.antennas_, self.users_ = antennas, users
        variance = axis_var * posterior.diagonal() / shrinkage
        if cells is not None:
            variance = self._sampled_variance(cells, bias, noise)
        self.error_var_ = per_user(variance, self.constellation)

    def _sampled_variance(self, cells: Cells, bias: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """Of each real error. Few users are far from Gaussian, and distort all antennas alike."""
        rng = np.random.default_rng(0)
        sent = rng.choice(self.constellation.points, (_SAMPLED_ROWS, self.users_))
        noisy = joined(rng.normal(size=(_SAMPLED_ROWS, len(noise))) * np.sqrt(noise))
        received = cells.levels(sent @ self.channel_.T + bias + noisy)
        return np.mean((parts(received) @ self.weights_ - self.shift_ - parts(sent)) ** 2, axis=0)

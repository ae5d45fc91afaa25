"""Exact maximum-likelihood detection, for small systems."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from ...._checks import finite, joined, parts
from ....errors import InputError
from ....inference.cells import cell_scores
from ....inference.evidence import Alphabets, Detection, Evidence
from ....inference.model import Model
from ....state import Fields, Sizes, assembled, saved
from ..hardware_aware.pilots import fit_pilots
from ..hardware_aware.unknowns import SPARE_ROWS
from .base import LEAST_NOISE, ConverterReceiver
from .estimation import estimate_channel
from .search import CANDIDATES, ROWS, Search

MOST_CANDIDATES = 2**16  # as 8 users of QPSK or 4 of 16-QAM have


@saved(model_=Model)
class MaximumLikelihood(ConverterReceiver):
    """Tries every combination x of the users' points, under the converters' exact likelihood.

        p(r | x) = product over the 2N real converters i of
                   Phi((high_i - y_i) / s) - Phi((low_i - y_i) / s)

    Here y = H x + bias, s^2 = noise_var / 2, and the converter's reading says that its input lay
    between low_i and high_i. An antenna that is not quantized has the Gaussian density instead.
    `detect` gives the likeliest x, and `llr` sums p over all x.

    The time grows as order**K, and more than 65,536 candidates are refused. Memory does not grow
    with the candidates, nor with the rows beyond the results.

    Parameters
    ----------
    adc : ADC, optional
    channel : complex array of shape (N, K), optional
        With it, the users are taken to send the constellation undistorted. Without it, `fit` learns
        the channel, each antenna's noise and each user's distorted points under the same
        likelihood, and counts the estimate's error as noise. Behind converters, with under 16
        pilots beyond the users' number, it takes `BussgangLMMSE`'s estimate instead.
    noise_var : float, optional
        Complex noise variance at one antenna. With `channel` too, no `fit` is needed. Without
        `channel`, 1-bit antennas may not use it, since signs leave the scale open.

    Attributes
    ----------
    channel_ : complex array of shape (N, K)
    points_ : complex array of shape (K, order)
    noise_var_ : array of shape (N,)

    Examples
    --------
    >>> import mimolearn as ml
    >>> qam, channel = ml.qam(4), ml.RayleighChannel(antennas=32, users=2)
    >>> uplink = ml.Uplink(constellation=qam, channel=channel, front_end=ml.FrontEnd(1))
    >>> link = uplink.start(snr_db=15, rng=0)
    >>> pilots, data = link.transmit(100), link.transmit(500)
    >>> receiver = ml.MaximumLikelihood(qam, link.adc).fit(pilots.received, pilots.symbols)
    >>> int((receiver.detect(data.received) != data.indices).sum())
    0
    """

    model_: Model

    channel_ = property(lambda self: self.model_.channel)
    points_ = property(lambda self: self.model_.alphabets.points)
    noise_var_ = property(lambda self: self.model_.noise_var)
    point_spacing_ = property(lambda self: self.model_.alphabets.spacing())

    @property
    def error_var_(self) -> np.ndarray:  # type: ignore[override]
        """With the other users known, and the converters' rounding taken as noise."""
        cells = self._converters(self.antennas_)[1]
        noise_var = self.noise_var_ + (0 if cells is None else cells.rounding_var)
        return 1 / np.maximum((1 / noise_var) @ np.abs(self.channel_) ** 2, 1e-30)

    def detect(self, received: ArrayLike) -> np.ndarray:
        return self._searched(finite(self._shaped(received), "received"), soft=False).indices

    def equalize(self, received: ArrayLike) -> np.ndarray:
        """The decided points, each moved by one Newton step on the likelihood; shape (T, K).

        Without converters, that is the matched filter's output once the other users are cancelled.
        """
        return self._searched(finite(self._shaped(received), "received"), soft=False).symbols

    def llr(self, received: ArrayLike) -> np.ndarray:
        """(T, K, bits) exact values of log P(1)/P(0)."""
        return self.detect_all(received).llr

    def detect_all(self, received: ArrayLike) -> Detection:
        """The results of `detect`, `equalize` and `llr` from one search."""
        return self._searched(finite(self._shaped(received), "received"), soft=True)

    def memory_need(self, antennas: int, users: int, rows: int, cause: str) -> dict[str, int]:
        """Raises an InputError if there are too many candidates."""
        self._check_users(users)
        cells = self._converters(getattr(self.adc, "antennas", None) or antennas)[1]
        read = 0 if cells is None else np.minimum(2 * cells.top + 1, ROWS).sum()
        # A block's scores, its table of the cells that were read, and its samples.
        search = 8 * CANDIDATES * (4 * ROWS + 7 * int(read)) + 128 * ROWS * antennas
        return {
            f"MaximumLikelihood on {antennas} antennas with {cause}": search + 128 * rows * antennas
        }

    def _check_users(self, users: int) -> None:
        most = int(np.log2(MOST_CANDIDATES)) // self.constellation.bits_per_symbol
        if users > most:
            raise InputError(
                f"maximum likelihood for {users} users of {self.constellation.name} has "
                f"{self.constellation.order}**{users} candidates, and at most {MOST_CANDIDATES} "
                f"are searched; use at most {most} users, or a smaller constellation"
            )

    def _use_channel(self, channel: np.ndarray, noise_var: np.ndarray | float) -> None:
        points = np.tile(self.constellation.points, (channel.shape[1], 1))
        bias = self._converters(len(channel))[0]
        alphabets = Alphabets(points, np.zeros(points.shape))
        self._use(Model(channel, bias, np.full(len(channel), noise_var), alphabets))

    def _learn(self, received: np.ndarray, pilots: np.ndarray) -> None:
        bias, cells = self._converters(received.shape[1])
        if cells is not None and len(pilots) - pilots.shape[1] < SPARE_ROWS:
            # So few readings can be fitted exactly, by a channel of any size, so it needs a prior.
            found = estimate_channel(received, pilots, bias, cells, self.noise_var, None)
            self._use_channel(found.channel, found.noise_var + found.error_var.sum(axis=1))
            return
        still = np.zeros(pilots.shape[1])
        fit = fit_pilots(self.constellation.order, received, pilots, bias, still)
        rounding: np.ndarray | float = 0.0
        if cells is not None and fit.needs(cells):
            fit = fit.behind(cells, damped=True)
        elif (
            cells is not None
        ):  # the noise that was measured includes it, and the cells add it again
            rounding = cells.at(fit.estimate.live).rounding_var
        estimate = fit.estimate
        noise_var = np.maximum(estimate.noise_var - rounding, estimate.noise_var / 2)
        if self.noise_var is not None:
            signs = cells is not None and cells.at(estimate.live).top[::2] < 1
            least = LEAST_NOISE * np.mean(np.abs(received - bias) ** 2)
            noise_var = np.where(signs, noise_var, max(self.noise_var, least))
        model = replace(estimate, noise_var=noise_var).model()
        self._use(model._replace(noise_var=model.noise.total, interference=None))

    def _use(self, model: Model) -> None:
        self.model_, (self.antennas_, self.users_) = model, model.channel.shape

    def _searched(self, received: np.ndarray, soft: bool) -> Detection:
        """Its `llr` has no rows unless `soft`."""
        cells, alphabets = self._converters(self.antennas_)[1], self.model_.alphabets
        shape = len(received), self.users_
        indices, z = np.empty(shape, np.int64), np.empty(shape, complex)
        llr = np.empty(
            (len(received) * soft, self.users_, self.constellation.bits_per_symbol),
            received.real.dtype,
        )
        for first in range(0, len(received), ROWS):
            rows = slice(first, first + ROWS)
            block = received[rows].astype(complex)
            indices[rows], marginals = Search(self.model_, cells, block).run(soft)
            z[rows] = self._stepped(block, indices[rows])
            llr[rows] = np.moveaxis(self.constellation.bit_llr(marginals), 0, -1)
        evidence = Evidence(parts(z), np.ones((1, 2 * self.users_)))
        symbols = evidence.symbols(alphabets, self.constellation, indices)
        return Detection(indices, symbols.astype(received.dtype), llr, z.astype(received.dtype))

    def _stepped(self, received: np.ndarray, indices: np.ndarray) -> np.ndarray:
        model, cells = self.model_, self._converters(self.antennas_)[1]
        sent = model.alphabets.points[np.arange(self.users_), indices]
        mean, variance = parts(sent @ model.channel.T + model.offset), model.noise_var.repeat(2) / 2
        if cells is None:
            slope = (parts(received) - mean) / variance
            curvature = np.tile(1 / variance, (len(sent), 1))
        else:
            slope, curvature = cell_scores(cells.edges(received), mean, variance)
        information = (curvature[:, ::2] + curvature[:, 1::2]) / 2 @ np.abs(model.channel) ** 2
        # Readings far from any edge say nothing, so the symbols' own variance bounds the step.
        return sent + joined(slope) @ model.channel.conj() / np.maximum(information, 2)

    @classmethod
    def from_saved(cls, fields: Fields, sizes: Sizes) -> "MaximumLikelihood":
        receiver = assembled(cls, fields)
        receiver._check_users(receiver.users_)
        return receiver

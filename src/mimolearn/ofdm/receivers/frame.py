"""All that is learned about one frame between the users' amplifiers and the antennas.

    Y[f, s] = H[f] (rotation[s, f] * Z[s, f]) + interferers + inter-carrier interference + noise

Z is what the amplifiers put out, and the rotation is the users' oscillators'.
"""

import numpy as np

from ...inference.pooling import pooled
from ..grid import Grid
from .channel import LEAST_NOISE, Channel, DelayBasis, Sums
from .equalizer import Streams, equalize
from .interference import find_interferers
from .oscillators import Oscillators
from .symbols import OUTLIER, Elements, Estimates, credible
from .windows import Windows

_NEGLIGIBLE_LEAKAGE = 0.01  # of the noise: less inter-carrier interference is left in
_FIRST_TRANSMIT_VAR = 0.03  # generous, so that distortion is not taken for an interferer
_RARE = 0.25  # if more of a user's symbols stand out, it is their usual error that has grown
_NEGLIGIBLE_DC = 0.02  # of DC's power, on one subcarrier
_MOST_HIDDEN = 0.95  # keeps the step on DC finite, since the noise varies from symbol to symbol


class FrameModel:
    """The observations of a frame, and the linear model that explains them.

    Attributes
    ----------
    samples : complex array, shape (F, S, N)
        In the FFT windows. Behind coarse converters they are stand-ins for the converters' input,
        with errors of variance `sample_var`, shape (S, N).
    spectrum : complex array, shape (F, S, N)
        Of the samples, without DC and inter-carrier interference.
    interferers : complex array, shape (U, N, J)
    noise_var, symbol_scale, subcarrier_scale : arrays, shape (N,), (S,) and (U,)
        The noise's variance is their product.
    transmit_var : array, shape (K, S, 1)
        What each user sends beyond its symbols that the model does not explain.
    """

    channel: Channel
    oscillators: Oscillators
    noise_var: np.ndarray

    def __init__(self, grid: Grid, received: np.ndarray, windows: Windows, dc: np.ndarray) -> None:
        self.received, self.dc = received, dc
        subcarriers, antennas = len(grid.used), received.shape[1]
        self.power = np.mean(np.abs(received - dc) ** 2, axis=0)
        self.grid, self.elements, self.basis = grid, Elements(grid), DelayBasis(grid, self.power)
        self.interferers = np.zeros((subcarriers, antennas, 0), complex)
        self.symbol_scale, self.subcarrier_scale = np.ones(grid.symbols), np.ones(subcarriers)
        self.subcarrier_floor: np.ndarray | float = 1.0
        self.sample_var = np.zeros((grid.symbols, antennas))
        self.transmit_var = np.full((grid.users, grid.symbols, 1), _FIRST_TRANSMIT_VAR)
        self._usual_transmit_var = self.transmit_var[:, 0]
        self.leakage: np.ndarray | float = 0.0
        self.cut(windows)

    def cut(self, windows: Windows) -> None:
        self.windows, self.samples = windows, self.received[windows.rows]
        self.transform()

    def transform(self) -> None:
        self.spectrum = self.windows.spectrum(self.samples - self.dc) - self.leakage

    @property
    def total_var(self) -> np.ndarray:
        """(S, N), before the subcarriers' scale."""
        return np.outer(self.symbol_scale, self.noise_var) + self.sample_var

    def weight(self, counted: np.ndarray | bool) -> np.ndarray:
        """The (U, S) weights of the `counted` elements, against an antenna's typical noise."""
        by_symbol = np.mean(self.typical_var / self.total_var, axis=1)
        return counted * by_symbol / self.subcarrier_scale[:, None]

    @property
    def typical_var(self) -> np.ndarray:
        return 1 / np.mean(1 / self.total_var, axis=0)

    def pilots_prior(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and variance of the amplifiers' outputs, if only the pilots are known."""
        elements = self.elements
        return elements.pilots, np.where(elements.data, 1, self.transmit_var * elements.occupied)

    def equalize(
        self, outputs: tuple[np.ndarray, np.ndarray], counted: np.ndarray | bool = True
    ) -> Streams:
        """Separate the users, given the (K, S, U) prior mean and variance of their `outputs`.

        What is learned from the result is learned from the `counted` elements, of shape (U, S).
        """
        mean, variance = outputs
        rotation, users = self.oscillators.rotation(), self.grid.users
        shape = (*mean.shape[:0:-1], users + self.interferers.shape[2])
        prior = np.zeros(shape, complex), np.ones(shape)
        prior[0][..., :users] = (mean * rotation).T
        prior[1][..., :users] = (variance * np.abs(rotation) ** 2).T
        return equalize(
            self.spectrum[self.windows.used],
            self._streams_channel(),
            self.total_var,
            self.subcarrier_scale,
            prior,
            self.weight(counted),
        )

    def estimates(self, streams: Streams) -> Estimates:
        """What the antennas say of each amplifier's output."""
        rotation, users = self.oscillators.rotation(), self.grid.users
        return Estimates(
            np.ascontiguousarray(streams.extrinsic[..., :users].T / rotation),
            np.ascontiguousarray(streams.extrinsic_var[..., :users].T / np.abs(rotation) ** 2),
        )

    def with_transmit_noise(self, outputs: Estimates) -> Estimates:
        return Estimates(outputs.symbols, outputs.variance + self.transmit_var)

    def learn_transmit_noise(self, estimates: Estimates, where: np.ndarray | None = None) -> None:
        """From estimates whose variance includes it: by default, those of the data.

        A symbol whose error stands out, as when a rare peak is clipped, gets a variance of its own.
        """
        where = self.elements.data if where is None else where
        missing, information = estimates.missing_var(self.elements, where)
        wanted = self.transmit_var[..., 0] + missing
        stands_out = (wanted - self._usual_transmit_var) * np.sqrt(information) > OUTLIER
        stands_out &= np.mean(stands_out, axis=1, keepdims=True) < _RARE
        weight = information * ~stands_out + 1e-300
        self._usual_transmit_var = np.average(wanted, 1, weight, keepdims=True).clip(0, 1)
        self.transmit_var = np.where(stands_out, wanted, self._usual_transmit_var)[..., None].clip(
            0, 1
        )

    def explain_transmit_noise(self, variance: np.ndarray) -> None:
        """Take a (K,) variance, which may be negative, out of the transmitters' noise."""
        self._usual_transmit_var = np.maximum(self._usual_transmit_var - variance[:, None], 0)
        self.transmit_var = np.maximum(self.transmit_var - variance[:, None, None], 0)

    def distortion(self, counted: np.ndarray | slice = slice(None)) -> np.ndarray:
        """The spatial covariance of the transmitters' noise on the `counted` elements, roughly."""
        received = self.spectrum[self.windows.used][counted].reshape(-1, len(self.power))
        share = min(self._usual_transmit_var.mean(), _FIRST_TRANSMIT_VAR)
        return share * received.T @ received.conj() / len(received)

    def sums(self, streams: Streams) -> Sums:
        """The channel's statistics as the posterior expects them, without the interferers."""
        users = self.grid.users
        others = self.interferers.transpose(0, 2, 1)
        received = self.spectrum[self.windows.used] - streams.mean[..., users:] @ others
        sums = Sums.of(streams.mean[..., :users], received, streams.weight)
        covariance = streams.covariance.conj()
        return sums._replace(
            gram=sums.gram + covariance[:, :users, :users],
            cross=sums.cross - covariance[:, :users, users:] @ others,
        )

    def learn_noise(self, streams: Streams, leverage: float) -> None:
        """Move the noise's variances to where the residual of a fit with `leverage` puts them."""
        total, counted = self.total_var, streams.weight > 0
        squares = (
            np.abs(streams.residual) ** 2 * (counted / self.subcarrier_scale[:, None])[..., None]
        )
        squares /= total * (1 - leverage)
        energy = squares.sum(axis=0)
        freedom = np.maximum(counted.sum(axis=0)[:, None] - streams.absorbed, 0)
        # Fisher scoring. Where the converters' rounding drowns the noise, a symbol says little.
        share = 1 - self.sample_var / total
        information = np.sum(freedom * share**2, axis=0) + 1
        factor = np.clip(1 + np.sum((energy - freedom) * share, axis=0) / information, 0.1, 10)
        self.noise_var = np.maximum(
            pooled(self.noise_var * factor, information**-0.5), LEAST_NOISE * self.power
        )
        self.symbol_scale = _raised(self.symbol_scale, energy.sum(axis=1), freedom.sum(axis=1))
        freedom = np.maximum(counted.sum(axis=1) * len(factor) - streams.absorbed_by_subcarrier, 0)
        self.subcarrier_scale = self.subcarrier_floor * _raised(
            self.subcarrier_scale / self.subcarrier_floor, squares.sum(axis=(1, 2)), freedom
        )

    def learn_bursts(self, streams: Streams) -> None:
        """Only the symbols' scale, for which the rest of the model need not be right yet."""
        energy = np.sum(np.abs(streams.residual) ** 2 / self.total_var, axis=(0, 2))
        freedom = np.sum(len(streams.residual) - streams.absorbed, axis=1)
        self.symbol_scale = _raised(self.symbol_scale, energy, freedom)

    def learn_interferers(self, streams: Streams) -> bool:
        """Returns whether there are or were any, so that `streams` is out of date."""
        counted, had_any = streams.weight > 0, self.interferers.size
        users, deviation = self.grid.users, np.sqrt(self.typical_var)[:, None]
        residual = streams.residual + streams.mean[..., users:] @ self.interferers.transpose(
            0, 2, 1
        )
        by_symbol = np.sqrt(np.mean(self.typical_var / self.total_var, axis=1))[:, None]
        values, vectors = np.linalg.eigh(streams.covariance[:, :users, :users])
        root = vectors * np.sqrt(np.maximum(values, 0) * self.subcarrier_scale[:, None])[:, None]
        self.interferers = deviation * find_interferers(
            residual * by_symbol / deviation.T, self.channel.response @ root / deviation, counted
        )
        return bool(had_any or self.interferers.size)

    def cancel_leakage(self, sent: np.ndarray) -> bool:
        """Predict the inter-carrier interference of (K, S, U) outputs; say if that matters."""
        offsets = self.oscillators.rate
        snr = np.mean(np.abs(self.channel.response) ** 2, axis=0).T @ (1 / self.noise_var)
        share = (np.pi * offsets * self.grid.fft_size) ** 2 / 3
        offsets = offsets * (share * snr > _NEGLIGIBLE_LEAKAGE)
        leaked, self.leakage = np.ndim(self.leakage), 0.0
        if offsets.any():
            sent = sent * self.oscillators.rotation()
            self.leakage = self.windows.leakage(self.channel.response, sent, offsets)
        return bool(leaked or offsets.any())

    def learn_dc(self, streams: Streams) -> None:
        """One Newton step on the antennas' DC offsets, unless the noise could explain them all."""
        used, precision = self.windows.used, 1 / self.total_var
        residual = self.spectrum.copy()
        residual[used] = streams.residual
        pattern = self.windows.spectrum(np.ones((*residual.shape[:2], 1)))[..., 0]
        score = np.sum(np.einsum("fs,fsn->sn", pattern.conj(), residual) * precision, axis=0)
        share = np.abs(pattern[:, 0]) ** 2
        information = np.diag(share.sum() * precision.sum(axis=0)).astype(complex)
        # Where DC falls on data, the users' unknown symbols hide part of it.
        for row in np.flatnonzero(share[used] > _NEGLIGIBLE_DC * share.sum()):
            weighted = self._streams_channel()[row] / self.typical_var[:, None]
            hidden = weighted @ streams.covariance[row] @ weighted.conj().T
            information -= _MOST_HIDDEN * share[used[row]] * hidden
        measured = self.dc + np.linalg.solve(information, score)
        significance = np.vdot(measured, information @ measured).real / len(measured)
        self.dc = measured * (significance > 1 + 4 / np.sqrt(len(measured)))

    def _streams_channel(self) -> np.ndarray:
        return np.concatenate([self.channel.response, self.interferers], axis=2)


def _raised(scale: np.ndarray, energy: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    """A new scale that is 1, except where the noise is credibly above its median."""
    shown = freedom >= 1
    if not (shown & (energy > 0)).any():
        return scale
    measured = scale * energy / np.maximum(freedom, 1)
    usual = np.median(measured[shown & (energy > 0)])
    return np.where(shown, np.maximum(credible(measured / usual, freedom * shown), 1), scale)

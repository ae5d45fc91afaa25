"""All that is learned about one frame between the users' amplifiers and the antennas.

    Y[f, s] = H[f, s] (rotation[s, f] * Z[s, f]) + interferers + inter-carrier interference + noise

Z is what the amplifiers put out, and the rotation is the users' oscillators'.
"""

import numpy as np

from ..grid import Grid
from .channel import Channel, DelayBasis, Sums
from .equalizer import Streams, equalize
from .interference import find_interferers
from .motion import Motion
from .noise import FIRST_TRANSMIT_VAR, AntennaNoise, TransmitNoise
from .oscillators import Oscillators
from .symbols import Elements, Estimates
from .windows import Windows

_NEGLIGIBLE_LEAKAGE = 0.01  # of the noise: less inter-carrier interference is left in
_NEGLIGIBLE_DC = 0.02  # of DC's power, on one subcarrier
_MOST_HIDDEN = 0.95  # keeps the step on DC finite, since the noise varies from symbol to symbol


class FrameModel:
    """The observations of a frame, and the linear model that explains them.

    Attributes
    ----------
    samples : complex array, shape (F, S, N)
        In the FFT windows. Behind coarse converters they are stand-ins for the converters' input.
    spectrum : complex array, shape (F, S, N)
        Of the samples, without DC and inter-carrier interference.
    interferers : complex array, shape (U, N, J)
    """

    channel: Channel
    oscillators: Oscillators

    def __init__(self, grid: Grid, received: np.ndarray, windows: Windows, dc: np.ndarray) -> None:
        self.received, self.dc = received, dc
        subcarriers, antennas = len(grid.used), received.shape[1]
        self.power = np.mean(np.abs(received - dc) ** 2, axis=0)
        self.grid, self.elements, self.basis = grid, Elements(grid), DelayBasis(grid, self.power)
        self.interferers = np.zeros((subcarriers, antennas, 0), complex)
        self.noise = AntennaNoise(grid.symbols, subcarriers, self.power)
        self.transmit_noise = TransmitNoise(self.elements)
        self.leakage: np.ndarray | float = 0.0
        self.cut(windows)

    def cut(self, windows: Windows) -> None:
        self.windows, self.samples = windows, self.received[windows.rows]
        self.transform()

    def transform(self) -> None:
        self.spectrum = self.windows.spectrum(self.samples - self.dc) - self.leakage

    def pilots_prior(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and variance of the amplifiers' outputs, if only the pilots are known."""
        elements = self.elements
        return elements.pilots, np.where(
            elements.data, 1, self.transmit_noise.variance * elements.occupied
        )

    def equalize(
        self,
        outputs: tuple[np.ndarray, np.ndarray],
        counted: np.ndarray | bool = True,
        *,
        measures_noise: bool = False,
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
            self._streams_modes(),
            self.noise.total,
            self.noise.subcarrier_scale,
            prior,
            self.noise.weight(counted),
            measures_noise,
        )

    def estimates(self, streams: Streams) -> Estimates:
        """What the antennas say of each amplifier's output."""
        rotation, users = self.oscillators.rotation(), self.grid.users
        return Estimates(
            np.ascontiguousarray(streams.extrinsic[..., :users].T / rotation),
            np.ascontiguousarray(streams.extrinsic_var[..., :users].T / np.abs(rotation) ** 2),
        )

    def distortion(self, counted: np.ndarray | slice = slice(None)) -> np.ndarray:
        """The spatial covariance of the transmitters' noise on the `counted` elements, roughly."""
        received = self.spectrum[self.windows.used][counted].reshape(-1, len(self.power))
        share = min(self.transmit_noise.usual.mean(), FIRST_TRANSMIT_VAR)
        return share * received.T @ received.conj() / len(received)

    def motion(self, rungs: np.ndarray) -> Motion:
        """With the modes that the whole frame could show of the channel as it is fitted."""
        return self.basis.fading.motion(
            rungs, self.channel.profile.max(axis=1) * self.elements.data.size
        )

    def sums(self, streams: Streams, motion: Motion) -> Sums:
        """The channel's statistics as the posterior expects them, without the interferers."""
        users, others = self.grid.users, self.interferers.transpose(0, 2, 1)
        received = self.spectrum[self.windows.used]
        if others.size:
            received -= streams.mean[..., users:] @ others
        sums = Sums.of(streams.mean[..., :users], received, streams.weight, motion)
        # The covariance is taken to have one shape in all symbols, and only its size to vary.
        share = np.sum(streams.spread * streams.weight, axis=0)
        shapes = motion.shapes.reshape(len(share), -1)
        weighted = shapes.T * share / share.sum()
        user = np.arange(users).repeat(motion.shapes.shape[2])
        covariance = streams.covariance[:, user].conj()
        return sums._replace(
            gram=sums.gram + covariance[..., user] * (weighted @ shapes),
            cross=sums.cross - covariance[..., users:] * weighted.sum(axis=1)[:, None] @ others,
        )

    def learn_interferers(self, streams: Streams) -> bool:
        """Returns whether there are or were any, so that `streams` is out of date."""
        counted, had_any = streams.weight > 0, self.interferers.size
        users, deviation = self.grid.users, np.sqrt(self.noise.typical)[:, None]
        others = streams.mean[..., users:] @ self.interferers.transpose(0, 2, 1)
        residual = streams.residual + others
        by_symbol = np.sqrt(self.noise.symbol_weight)[:, None]
        values, vectors = np.linalg.eigh(streams.covariance[:, :users, :users])
        root = (
            vectors * np.sqrt(np.maximum(values, 0) * self.noise.subcarrier_scale[:, None])[:, None]
        )
        self.interferers = deviation * find_interferers(
            residual * by_symbol / deviation.T, self.channel.response @ root / deviation, counted
        )
        return bool(had_any or self.interferers.size)

    def cancel_leakage(self, sent: np.ndarray) -> bool:
        """Predict the inter-carrier interference of (K, S, U) outputs; say if that matters."""
        offsets = self.oscillators.rate
        snr = np.mean(np.abs(self.channel.response) ** 2, axis=0).T @ (1 / self.noise.variance)
        share = (np.pi * offsets * self.grid.fft_size) ** 2 / 3
        offsets = offsets * (share * snr > _NEGLIGIBLE_LEAKAGE)
        leaked, self.leakage = np.ndim(self.leakage), 0.0
        if offsets.any():
            sent = sent * self.oscillators.rotation()
            self.leakage = self.windows.leakage(self.channel.response, sent, offsets)
        return bool(leaked or offsets.any())

    def learn_dc(self, streams: Streams) -> None:
        """One Newton step on the antennas' DC offsets, unless the noise could explain them all."""
        used, precision = self.windows.used, 1 / self.noise.total
        residual = self.spectrum.copy()
        residual[used] = streams.residual
        pattern = self.windows.spectrum(np.ones((*residual.shape[:2], 1)))[..., 0]
        score = np.sum(np.einsum("fs,fsn->sn", pattern.conj(), residual) * precision, axis=0)
        share = np.abs(pattern[:, 0]) ** 2
        information = np.diag(share.sum() * precision.sum(axis=0)).astype(complex)
        # Where DC falls on data, the users' unknown symbols hide part of it.
        channel = np.concatenate([self.channel.response, self.interferers], axis=2)
        for row in np.flatnonzero(share[used] > _NEGLIGIBLE_DC * share.sum()):
            weighted = channel[row] / self.noise.typical[:, None]
            hidden = weighted @ streams.covariance[row] @ weighted.conj().T
            information -= _MOST_HIDDEN * share[used[row]] * hidden
        measured = self.dc + np.linalg.solve(information, score)
        significance = np.vdot(measured, information @ measured).real / len(measured)
        self.dc = measured * (significance > 1 + 4 / np.sqrt(len(measured)))

    def _streams_modes(self) -> tuple[np.ndarray, np.ndarray]:
        """The users' modes and shapes, and after them the interferers', which hold still."""
        modes, shapes = self.channel.modes, self.channel.motion.shapes
        if count := self.interferers.shape[2]:
            modes = np.pad(modes, ((0, 0), (0, count), (0, 0), (0, 0)))
            modes[:, -count:, 0] = self.interferers.transpose(0, 2, 1)
            shapes = np.pad(shapes, ((0, 0), (0, count), (0, 0)), constant_values=1)
        return modes, shapes

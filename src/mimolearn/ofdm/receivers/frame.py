"""All that is learned about one frame between the users' amplifiers and the antennas.

    Y[f, s] = H[f, s] (rotation[s, f] * Z[s, f]) + interferers + inter-carrier interference + noise

Z is what the amplifiers put out, and the rotation is the users' oscillators'.
"""

import copy
from collections.abc import Callable

import numpy as np

from ..grid import Grid, once_a_grid
from ..rows import combined, covariance_of, energies, scale, spread_over
from .channel import Channel, DelayBasis, Sums
from .equalizer import Detail, Streams, equalize
from .interference import find_interferers
from .motion import Motion
from .noise import FIRST_TRANSMIT_VAR, AntennaNoise, TransmitNoise
from .offsets import Prefixes
from .oscillators import Oscillators
from .symbols import Elements, Estimates
from .windows import Windows

_elements_of, _basis_of = once_a_grid(Elements), once_a_grid(DelayBasis)

_LOADING = 1e-5  # keeps a covariance positive, despite its rounding
_COVARIANCE_ROWS = 16  # for each antenna: enough for a rough covariance
NEGLIGIBLE_LEAKAGE = 0.01  # of the noise: less inter-carrier interference is left in
_NEGLIGIBLE_DC = 0.02  # of DC's power, on one subcarrier
_FAINT_DC = 1e-5  # the same, below which a bin is not read at all
_MOST_HIDDEN = 0.95  # keeps the step on DC finite, since the noise varies from symbol to symbol


class FrameModel:
    """The observations of a frame, and the linear model that explains them.

    Attributes
    ----------
    samples : complex array of shape (length, N) or (F, S, N)
        The frame; or, behind coarse converters, stand-ins for their input in the FFT windows.
    spectrum : complex array of shape (F, S, N)
        Of the samples, without DC and inter-carrier interference.
    seen : complex array of shape (U, S, N)
        Its used subcarriers.
    interferers : complex array of shape (U, N, J)
    """

    channel: Channel
    oscillators: Oscillators

    def __init__(
        self, grid: Grid, received: np.ndarray, windows: Windows, prefixes: Prefixes
    ) -> None:
        self.samples, self.prefixes, self.dc = received, prefixes, prefixes.dc
        subcarriers, antennas, self.power = len(grid.used), received.shape[1], prefixes.power
        self.grid, self.elements, self.basis = grid, copy.copy(_elements_of(grid)), _basis_of(grid)
        self.interferers = np.zeros((subcarriers, antennas, 0), complex)
        self.noise = AntennaNoise(grid.symbols, subcarriers, self.power)
        self.transmit_noise = TransmitNoise(self.elements)
        self.leakage: np.ndarray | None = None
        self.cut(windows)

    def cut(self, windows: Windows) -> None:
        self.windows = windows
        self.transform()

    def transform(self) -> None:
        self.spectrum = self.windows.spectrum(self.samples, self.dc)
        if self.leakage is not None:
            self.spectrum -= self.leakage
        self.seen = self.spectrum.take(self.windows.used, axis=0)
        self._covariance: tuple[bytes, np.ndarray] | None = None

    def restart_oscillators(self, rate: np.ndarray) -> None:
        """With these (K,) offsets from the windows' one."""
        self.oscillators = Oscillators(self.grid, self.elements, self.windows.times, rate)

    def sent_pilots(self) -> np.ndarray:
        """As they enter the channel, shape (U, S, K)."""
        return (self.elements.pilots * self.oscillators.rotation()).T

    def pilots_prior(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and variance of the amplifiers' outputs, if only the pilots are known."""
        elements = self.elements
        return elements.pilots, np.where(
            elements.data, 1, self.transmit_noise.variance * elements.occupied
        )

    def equalize(
        self,
        outputs: tuple[np.ndarray, np.ndarray],
        detail: Detail = Detail.ESTIMATES,
        counted: np.ndarray | bool = True,
    ) -> Streams:
        """Separate the users, given the (K, S, U) prior mean and variance of their `outputs`.

        What is learned from the result is learned from the `counted` elements, of shape (U, S).
        """
        return equalize(
            self.seen,
            self._streams_modes(),
            self.noise.total,
            self.noise.subcarrier_scale,
            outputs,
            self.oscillators.rotation(),
            self.noise.weight(counted),
            detail,
        )

    def estimates(self, streams: Streams) -> Estimates:
        """What the antennas say of each amplifier's output, with the oscillators as they stand."""
        if (rotation := self.oscillators.rotation()) is streams.rotation:
            return streams.extrinsic
        now, then = (np.abs(each[..., :1]) ** 2 for each in (rotation, streams.rotation))
        symbols, variance = streams.extrinsic
        symbols = symbols * (streams.rotation * (1 / now))
        symbols *= rotation.conj()
        return Estimates(symbols, variance * (then / now))

    def distortion(self, counted: np.ndarray | bool = True) -> np.ndarray:
        """The spatial covariance of the transmitters' noise on the `counted` elements, roughly."""
        places = np.flatnonzero(np.broadcast_to(counted, self.seen.shape[:2]))
        if self._covariance is None or self._covariance[0] != places.tobytes():
            picked = spread_over(places, max(_COVARIANCE_ROWS * len(self.power), 1024))
            rows = self.seen.reshape(-1, len(self.power))[picked]
            covariance = covariance_of(rows) / len(rows)
            covariance[np.diag_indices(len(covariance))] *= 1 + _LOADING
            self._covariance = places.tobytes(), covariance
        return min(self.transmit_noise.usual.mean(), FIRST_TRANSMIT_VAR) * self._covariance[1]

    def motion(self, rungs: np.ndarray) -> Motion:
        """With the modes that the whole frame could show of the channel as it is fitted."""
        return self.basis.fading.motion(
            rungs, self.channel.profile.max(axis=1) * self.elements.data.size
        )

    def interference(self, streams: Streams) -> np.ndarray:
        """What the interferers are expected to put on the antennas, shape (U, S, N)."""
        channels = self.interferers.transpose(0, 2, 1).astype(self.seen.dtype)
        return combined(streams.mean[..., self.grid.users :], channels)

    def sums(self, streams: Streams, motion: Motion) -> Sums:
        """The channel's statistics as the posterior expects them, without the interferers."""
        users, others = self.grid.users, self.interferers.transpose(0, 2, 1)
        received = self.seen - self.interference(streams) if others.size else self.seen
        sums = Sums.of(streams.mean[..., :users], received, streams.weight, motion)
        # The covariance is taken to have one shape in all symbols, and only its size to vary.
        share = np.sum(streams.spread * streams.weight, axis=0)
        shapes = motion.shapes.reshape(len(share), -1)
        weighted = shapes.T * share / share.sum()
        user = np.arange(users).repeat(motion.shapes.shape[2])
        covariance = streams.covariance[:, user].conj()
        if others.size:
            sums.cross[:] -= covariance[..., users:] * weighted.sum(axis=1)[:, None] @ others
        return sums._replace(gram=sums.gram + covariance[..., user] * (weighted @ shapes))

    def learn_interferers(self, streams: Streams) -> bool:
        """Returns whether there are or were any, so that `streams` is out of date."""
        counted, had_any = streams.weight > 0, self.interferers.size
        users, deviation = self.grid.users, np.sqrt(self.noise.typical)
        residual = streams.residual + self.interference(streams) if had_any else streams.residual
        symbols = np.flatnonzero(counted.any(axis=0))
        covariance = streams.covariance[:, :users, :users]
        loading = 1e-9 * np.trace(covariance, axis1=1, axis2=2).real + 1e-300
        root = np.linalg.cholesky(covariance + loading[:, None, None] * np.eye(users))
        root *= np.sqrt(self.noise.subcarrier_scale)[:, None, None]
        rows = np.concatenate(
            [residual[:, symbols], combined(root.transpose(0, 2, 1), self.channel.modes[:, :, 0])],
            1,
        )
        scales = np.hstack(
            [
                np.sqrt(self.noise.symbol_weight[symbols]) * counted[:, symbols],
                np.ones((len(rows), users)),
            ]
        )
        scale(rows, scales[..., None])
        scale(rows, 1 / deviation)
        self.interferers = deviation[:, None] * find_interferers(rows, counted.sum(axis=1), users)
        return bool(had_any or self.interferers.size)

    def cancel_leakage(self, sent: Callable[[], tuple[np.ndarray, np.ndarray]]) -> bool:
        """Predict the inter-carrier interference, and say if that matters.

        `sent` gives the outputs' (K, S, U) posterior, and is called only if it does.
        """
        offsets = self.oscillators.rate
        offsets = offsets * (self.leaked(offsets) > NEGLIGIBLE_LEAKAGE)
        leaked, self.leakage = self.leakage is not None, None
        if offsets.any():
            sent = sent()[0] * self.oscillators.rotation()
            self.leakage = self.windows.leakage(self.channel.modes[:, :, 0], sent, offsets)
        return bool(leaked or offsets.any())

    def leaked(self, offsets: np.ndarray) -> np.ndarray:
        """The inter-carrier interference of the users' offsets, over the noise, on all antennas."""
        snr = energies(self.channel.modes[:, :, 0], 1, 1 / self.noise.variance)[1].sum(axis=1)
        return (np.pi * offsets * self.grid.fft_size) ** 2 / 3 * snr / len(self.seen)

    def learn_dc(self, streams: Streams) -> bool:
        """One Newton step on the antennas' DC offsets, unless the noise could explain them all.

        Returns whether they have changed.
        """
        used, precision = self.windows.used, 1 / self.noise.total
        pattern, before = self.windows.dc_pattern, self.dc
        share = np.abs(pattern[:, 0]) ** 2
        # Only the bins about DC hold any of it.
        near = np.flatnonzero(share > _FAINT_DC * share.sum())
        residual, (_, own, within) = (
            self.spectrum[near],
            np.intersect1d(near, used, return_indices=True),
        )
        residual[own], pattern = streams.residual[within], pattern[near]
        score = np.sum(np.einsum("fs,fsn->sn", pattern.conj(), residual) * precision, axis=0)
        information = np.diag(share[near].sum() * precision.sum(axis=0)).astype(complex)
        # Where DC falls on data, the users' unknown symbols hide part of it.
        for row in np.flatnonzero(share[used] > _NEGLIGIBLE_DC * share.sum()):
            channel = np.hstack([self.channel.response[row], self.interferers[row]])
            weighted = channel / self.noise.typical[:, None]
            hidden = weighted @ streams.covariance[row] @ weighted.conj().T
            information -= _MOST_HIDDEN * share[used[row]] * hidden
        measured = self.dc + np.linalg.solve(information, score)
        significance = np.vdot(measured, information @ measured).real / len(measured)
        self.dc = measured * (significance > 1 + 4 / np.sqrt(len(measured)))
        return bool(before.any() or self.dc.any())

    def _streams_modes(self) -> tuple[np.ndarray, np.ndarray]:
        """The users' modes and shapes, and after them the interferers', which hold still."""
        modes, shapes = self.channel.modes, self.channel.motion.shapes
        if count := self.interferers.shape[2]:
            modes = np.pad(modes, ((0, 0), (0, count), (0, 0), (0, 0)))
            modes[:, -count:, 0] = self.interferers.transpose(0, 2, 1)
            shapes = np.pad(shapes, ((0, 0), (0, count), (0, 0)), constant_values=1)
        return modes, shapes

"""Expectation propagation that also uses the converters' exact likelihood."""

from functools import cache
from typing import Any

import numpy as np
import scipy  # its parts load on first use

from .. import _kernels
from .._checks import aligned_zeros, finite, parts
from ..channels.draws import real_form
from ..modulation import constellation_of
from .cells import Cells
from .evidence import Evidence
from .model import PRIOR_PRECISION, Model
from .propagation import LEAST_SHARE, Propagation, Sites, lower_triangle

_INFORMATIVE_SHARE = 0.125  # tuned: of coarse converters, those whose input lies near an edge
# Tuned. Once PSK symbols are nearly sure, no input may lie near an edge, and the converters' sites
# would forget what made them sure. So each round keeps a share of those, and posteriors stay wider.
_PSK_DAMPING, _PSK_LEAST_SHARE = 0.5, 0.2


class QuantizedEP(Propagation):
    """EP among the converters' cells, the linear model and the alphabets.

    Every channel use weights the antennas differently, so each has its own Gram matrix. Those are
    built as matrix products. Half the sum of an antenna's two weights gives the Hermitian part,
    and half their difference the symmetric part, which halves the work. They are in single
    precision, as is nearly all else behind 1 bit, where no evidence is sharp. Interferers are
    solved for as further streams.
    """

    block = 128

    def __init__(self, model: Model, rounds: int, cells: Cells) -> None:
        super().__init__(model, rounds)
        self.cells, self.offset = cells, parts(model.offset)
        self.real = np.float32 if cells.signs_only else np.float64
        is_square = constellation_of(model.alphabets.points.shape[1]).is_square
        self.damping = 0 if is_square else _PSK_DAMPING
        self.least_share = LEAST_SHARE if is_square else _PSK_LEAST_SHARE
        self.per_sigma = np.sqrt(2 / model.noise_var).repeat(2)
        streams = model.channel
        if model.interference is not None:
            streams = np.hstack([streams, model.interference.T])
        self.mixing = _by_part((real_form(streams) * self.per_sigma).astype(np.float32))
        self.axes = len(self.mixing)
        self.freedom = len(streams) * _INFORMATIVE_SHARE
        rows, columns, self.expand, self.collect = _pairing(self.axes)
        real, imag = np.split(self.mixing[rows] * self.mixing[columns], 2, axis=1)
        self.products = np.stack([real + imag, real - imag])

    def _run(
        self,
        received: np.ndarray,
        gains: np.ndarray | None,
        sites: Sites,
        out: Evidence,
        misfit: np.ndarray,
    ) -> None:
        kernels, uses, signs_only = _kernels.common, len(out.z), self.cells.signs_only
        low, high, mean, halves, precision, shift = aligned_zeros((6, uses, len(self.offset)), "f")
        edges = self.cells.edges(finite(received, "received"), self.offset, self.per_sigma)
        for target, edge in zip((low, high), edges, strict=True):
            _by_part(edge, out=target[: len(edge)])
        powers = np.ones((1, self.axes), "f")
        if gains is not None:
            powers = (gains[::2] ** 2 + gains[1::2] ** 2).repeat(2, axis=0).T.astype("f")
        by_half = halves.reshape(uses, 2, -1).swapaxes(0, 1)  # the sums, and the differences
        by_half[0] = powers @ self.mixing[:, : by_half.shape[2]] ** 2 / PRIOR_PRECISION
        joint = [np.empty((size, uses), self.real) for size in (self.axes, self.expand.shape[0])]
        for number in range(self.rounds):
            if number:
                if gains is not None:
                    kernels.apply_gains(gains, -1, joint[1], joint[0])
                streams, covariance = (each.astype("f", copy=False) for each in joint)
                np.matmul(streams.T, self.mixing, out=mean)
                paired = (self.collect @ covariance).reshape(2, -1, uses)
                np.matmul(paired.swapaxes(1, 2), self.products, out=by_half)
            step = 1 - self.damping if number else 1
            kernels.update_cell_sites(low, high, mean, halves, precision, shift, step, signs_only)
            gram = self.expand @ (self.products @ by_half.swapaxes(1, 2)).reshape(-1, uses)
            gram, matched = (a.astype(self.real, copy=False) for a in (gram, self.mixing @ shift.T))
            if gains is not None:
                kernels.apply_gains(gains, 1, gram, matched)
            updates = 2 if number else 0  # the first cell sites are too rough to decide on
            self._propagate(gram, matched, updates, sites, out, *joint * (number < self.rounds - 1))
        if signs_only:  # where few inputs lie near an edge, rounding hides what they say
            gram, matched, *wide = (each.astype(float) for each in (gram, matched, *sites))
            self._propagate(gram, matched, 0, (wide[0], wide[1]), out)
        if gains is not None:
            scores = (shift - precision * mean)[: len(received)]
            misfit[:] = np.vecdot(scores, scores) / (precision[: len(received)].sum(axis=1) + 1)


def _by_part(rows: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    """From interleaved parts to all real ones, and then all imaginary ones."""
    return np.concatenate([rows[:, ::2], rows[:, 1::2]], axis=1, out=out)


@cache
def _pairing(size: int) -> tuple[np.ndarray, np.ndarray, Any, Any]:
    """A real form's entry has a partner, with both parts swapped; their sum and difference suffice.

    Gives the row and column of one entry of each pair. Then two sparse matrices: from a Gram
    matrix's Hermitian and symmetric parts to its packed entries, and from a covariance's back.
    """
    rows, columns = lower_triangle(size)
    place = np.empty((size, size), int)
    place[rows, columns] = place[columns, rows] = np.arange(len(rows))
    partner = place[rows ^ 1, columns ^ 1]
    own = np.flatnonzero(np.arange(len(rows)) <= partner)
    rows, columns, partner = rows[own], columns[own], partner[own]
    sign, share = np.where((rows + columns) % 2, -1, 1), np.where(own == partner, 0.5, 1)
    pairs = np.arange(2 * len(own)).reshape(2, -1)
    values = np.concatenate([share, sign * share, share, -sign * share], dtype="f")
    where = np.tile(np.append(own, partner), 2), pairs.repeat(2, axis=0).ravel()
    expand = scipy.sparse.csr_array((values, where))
    halved = np.tile(np.where(rows == columns, 0.5, 1), 2).astype("f")
    return rows, columns, expand, scipy.sparse.csr_array(expand.T * halved[:, None])

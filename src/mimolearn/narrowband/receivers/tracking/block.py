"""A run of rows over which the detector holds the channel still."""

from typing import NamedTuple

import numpy as np
import scipy  # its parts load on first use

from ....inference.evidence import Evidence
from ....inference.model import Model
from ....inference.propagation import GaussianEP
from ....inference.quantized_propagation import QuantizedEP
from .oscillators import Followed, Oscillators

SHORTEST_BLOCK, LONGEST_BLOCK = 8, 256
ERASED = 1e12  # the loudness of a row of zeros, which stands for a dropped sample
_ABSURD = 1e4  # an estimate of a unit-power symbol, past which its row counts as dropped
_FALSE_ALARM = 1e-4  # that an ordinary row counts as loud,
_NOISE_MARGIN = 1.3  # even if the noise is this much larger than the model says


class Rows(NamedTuple):
    """Data, and what was made of it."""

    received: np.ndarray
    loudness: np.ndarray  # (T,) the factor by which a row's noise is larger than the model's
    followed: Followed

    @classmethod
    def joined(cls, pieces: "list[Rows]") -> "Rows":
        if len(pieces) == 1:
            return pieces[0]
        received, loudness, followed = zip(*pieces, strict=True)
        evidence, *rest = zip(*followed, strict=True)
        whole = Evidence(*map(np.concatenate, zip(*evidence, strict=True)))
        return cls(
            np.concatenate(received),
            np.concatenate(loudness),
            Followed(whole, *map(np.concatenate, rest)),
        )


class Block:
    """Decides rows as they come, each from the past alone.

    Attributes
    ----------
    oscillators : Oscillators
        A copy of those given, which moves on with the rows.
    """

    def __init__(
        self,
        model: Model,
        detector: GaussianEP | QuantizedEP,
        oscillators: Oscillators,
        length: int,
        patience: float,
        limits: np.ndarray,
    ) -> None:
        self.model, self.detector, self.patience = model, detector, patience
        self.oscillators, self.assumed = oscillators.copy(), oscillators.log_gains(length)
        self.limits, self.strayed = limits, False
        self.pieces: list[Rows] = []
        self.count = 0

    @property
    def out_of_patience(self) -> bool:
        return bool(self.oscillators.trouble[0] >= self.patience)

    @property
    def finished(self) -> bool:
        return self.count == len(self.assumed) or self.strayed or self.out_of_patience

    def decide(self, received: np.ndarray) -> tuple[Rows, Evidence]:
        """Take as many of these rows as belong to the block. Also gives the detector's evidence."""
        assumed = self.assumed[self.count :][: len(received)]
        received = received[: len(assumed)].astype(complex)
        gains = np.exp(assumed)
        evidence, misfit = self.detector.with_gains(received, gains)
        if np.abs(evidence.z).max(initial=0) > _ABSURD:  # even their rounding errors would do harm
            received[np.abs(evidence.z).max(axis=1) > _ABSURD] = 0
            evidence, misfit = self.detector.with_gains(received, gains)
        loudness = loudness_of(received, misfit, self.detector.freedom)
        followed, self.strayed = self.oscillators.follow(
            evidence,
            self.model.alphabets,
            (assumed, gains),
            loudness,
            self.limits,
            self.patience,
            SHORTEST_BLOCK - 1 - self.count,
        )
        done = len(followed.gains)
        self.count += done
        self.pieces.append(Rows(received[:done], loudness[:done], followed))
        return self.pieces[-1], Evidence(evidence.z[:done], evidence.precision[:done])


def loudness_of(received: np.ndarray, misfit: np.ndarray, freedom: float) -> np.ndarray:
    """A row's noise is the model's or, if its `misfit` rules that out, has a scale of its own."""
    loudness = np.ones(len(received))
    if freedom:
        limit = _NOISE_MARGIN * scipy.special.gammainccinv(freedom, _FALSE_ALARM) / freedom
        # A scale from few terms may well be too small.
        loudness = np.where(misfit > limit, np.minimum(misfit * (1 + 2 / freedom), ERASED / 10), 1)
    if not received[:, 0].all():
        loudness[~received.any(axis=1)] = ERASED
    return loudness

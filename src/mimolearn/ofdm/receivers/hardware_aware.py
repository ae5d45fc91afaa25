"""The recommended OFDM receiver."""

from dataclasses import replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ..._checks import whole_number
from ..._threads import one_blas_thread
from ...hardware import ADC
from ...inference.cells import Cells, checked_adc, known_bias
from ...state import Fields, ListOf, Maybe, Number, Sizes, assembled, require, saved
from ..grid import Grid
from ..rows import spread_over
from .acquisition import acquire
from .amplifiers import OVERSAMPLINGS, Evidence
from .base import Receiver, Reception
from .converters import NEGLIGIBLE_ROUNDING, Converters, bussgang
from .frame import FrameModel
from .propagation import DEFAULT_ROUNDS, MOST_ROUNDS, Propagation
from .spikes import badness, despite_spikes
from .symbols import Estimates

_MEMORY = 0.9  # what a frame leaves of the earlier ones' evidence: amplifiers drift as they warm
_POOR_SER, _CLEAR_SER = 0.05, 0.005  # users this far apart differ in more than their luck
_CHECKED_ROWS = 1024  # show whether the samples lie on the converters' levels
_LEAST_THERMAL = 0.2  # of the linear receiver's noise, as a start for that before the converters


@saved(
    adc=Maybe(ADC),
    rounds=Number(int, least=1, most=MOST_ROUNDS),
    evidence_=Maybe(ListOf(Evidence)),
)
class HardwareAwareReceiver(Receiver):
    """Starts as `LMMSE` does, then learns each user's amplifier and IQ image and undoes them.

    The channel is refitted on all of the frame, and the users are separated by expectation
    propagation. Hardware is modelled only where the frame shows evidence of it.

    Parameters
    ----------
    adc : ADC, optional
        The converters' settings; where they are coarse, their exact likelihood is used.
    rounds : int
        The most that it takes; it stops when they gain little, mostly after 6 to 12.

    Attributes
    ----------
    evidence_ : list or None
        What `track` has learned of the amplifiers so far.

    Examples
    --------
    >>> import mimolearn as ml
    >>> grid = ml.ofdm.nr_grid(prbs=4, users=2, constellation=ml.qam(16))
    >>> channel = ml.MultipathChannel(antennas=8, users=2)
    >>> uplink = ml.ofdm.Uplink(grid=grid, channel=channel, amplifier=ml.Saleh(6))
    >>> slot = uplink.start(snr_db=20, rng=0).transmit()
    >>> found = ml.ofdm.HardwareAwareReceiver(grid).receive(slot.received)
    >>> int((found.indices != slot.indices).sum()), found.locked.tolist()
    (0, [True, True])
    """

    def __init__(self, grid: Grid, adc: ADC | None = None, *, rounds: int = DEFAULT_ROUNDS) -> None:
        super().__init__(grid)
        self.adc = checked_adc(adc)
        self.rounds = whole_number(rounds, "rounds", most=MOST_ROUNDS)
        self.evidence_: list[Evidence] | None = None

    @classmethod
    def from_saved(cls, fields: Fields, sizes: Sizes) -> Self:
        evidence = fields["evidence_"]
        require(evidence is None or len(evidence) == len(OVERSAMPLINGS), "evidence_ is incomplete")
        return assembled(cls, fields)

    def with_adc(self, adc: ADC | None) -> Self:
        """A new receiver like this one, behind these converters."""
        return type(self)(self.grid, adc, rounds=self.rounds)

    def receive(self, received: ArrayLike, *, carrier_offset: float = 0.0) -> Reception:
        return self._receive(received, carrier_offset)[0]

    def track(self, received: ArrayLike, *, carrier_offset: float = 0.0) -> Reception:
        """As `receive`, and keep what this frame shows of the amplifiers for later ones."""
        found, propagation = self._receive(received, carrier_offset)
        earlier = self.evidence_ or [Evidence.none(self.grid.users)] * len(OVERSAMPLINGS)
        self.evidence_ = [
            propagation.evidence(each)
            .scaled(_MEMORY * found.locked)
            .plus(old.scaled(~found.locked))
            for each, old in zip(OVERSAMPLINGS, earlier, strict=True)
        ]
        return found

    @one_blas_thread()
    def _receive(self, received: ArrayLike, carrier_offset: float) -> tuple[Reception, Propagation]:
        return despite_spikes(lambda each: self._as_it_is(each, carrier_offset), received)

    def _as_it_is(
        self, received: ArrayLike, carrier_offset: float
    ) -> tuple[Reception, Propagation]:
        found, propagation = first = self._attempt(received, carrier_offset, None)
        # A strong user's distorted pilots can swamp a weak one's. Once its amplifier is known, the
        # channels are worth learning again.
        poor = ~found.locked | (found.predicted_ser > _POOR_SER)
        clear = found.locked & (found.predicted_ser < _CLEAR_SER)
        known = clear & found.amplifiers.coefficients.any(axis=1)
        if not (poor.any() and known.any()):
            return first
        second = self._attempt(received, carrier_offset, propagation.distorted_pilots(known))
        chosen = min(first, second, key=lambda each: badness(each[0]))
        return replace(chosen[0], linear_symbols=found.linear_symbols), chosen[1]

    def _attempt(
        self, received: ArrayLike, carrier_offset: float, distorted: np.ndarray | None
    ) -> tuple[Reception, Propagation]:
        model, linear, converters = self._acquire(received, carrier_offset, distorted)
        propagation = Propagation(model, linear, converters, self.evidence_)
        estimates = propagation.run(self.rounds)
        amplifiers = propagation.transmitters.amplifiers
        found = self._reception(
            received, model, estimates, linear, amplifiers, propagation.crowding, propagation.points
        )
        return found, propagation

    def _acquire(
        self, received: ArrayLike, carrier_offset: float, distorted: np.ndarray | None
    ) -> tuple[FrameModel, Estimates, Converters | None]:
        samples, live = self._checked(received, carrier_offset)
        known_bias(self.adc, len(live))
        samples, cells = (
            samples.compress(live, axis=1),
            Cells.of(self.adc, len(live)),
        )
        if cells is None:
            return *acquire(self.grid, samples, carrier_offset, distorted, final=False), None
        cells = cells.at(live)
        cells.require_levels(samples[spread_over(np.arange(len(samples)), _CHECKED_ROWS)])
        stand_ins, rounding = bussgang(cells, samples)
        model, linear = acquire(self.grid, stand_ins, carrier_offset, distorted, final=False)
        if np.max(rounding / model.noise.variance) < NEGLIGIBLE_ROUNDING:
            return model, linear, None
        model.noise.sample_var = model.noise.sample_var + rounding
        model.noise.variance = np.maximum(
            model.noise.variance - rounding, _LEAST_THERMAL * model.noise.variance
        )
        return model, linear, Converters(cells, samples, model)

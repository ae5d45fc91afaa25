"""The usual OFDM receiver, done with care."""

from numpy.typing import ArrayLike

from ..._threads import one_blas_thread
from .acquisition import acquire
from .amplifiers import Amplifiers
from .base import Receiver, Reception
from .spikes import despite_spikes


class LMMSE(Receiver):
    """Linear MMSE on each subcarrier, with a channel that the pilots alone give.

    The channel is smoothed by its learned delay and Doppler profiles, and interferers are
    rejected. Soft decisions follow each user's phase, timing and gain, and cancel the
    inter-carrier interference of its carrier offset. Amplifiers and converters count as noise.

    Examples
    --------
    >>> import mimolearn as ml
    >>> grid = ml.ofdm.nr_grid(prbs=4, users=2, constellation=ml.qam(16))
    >>> channel = ml.MultipathChannel(antennas=8, users=2)
    >>> uplink = ml.ofdm.Uplink(grid=grid, channel=channel)
    >>> slot = uplink.start(snr_db=20, rng=0).transmit()
    >>> found = ml.ofdm.LMMSE(grid).receive(slot.received)
    >>> int((found.indices != slot.indices).sum()), found.locked.tolist()
    (0, [True, True])
    """

    _despreading_passes = 1

    @one_blas_thread()
    def receive(self, received: ArrayLike, *, carrier_offset: float = 0.0) -> Reception:
        return despite_spikes(lambda each: self._receive(each, carrier_offset), received)[0]

    def _receive(self, received: ArrayLike, carrier_offset: float) -> tuple[Reception, None]:
        samples, live = self._checked(received, carrier_offset)
        model, estimates = acquire(
            self.grid, samples if live.all() else samples.compress(live, axis=1), carrier_offset
        )
        ideal = Amplifiers.ideal(self.grid)
        return self._reception(received, model, estimates, estimates, ideal), None

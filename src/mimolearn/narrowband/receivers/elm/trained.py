"""Linear readouts that are trained directly on pilots, with no channel estimate."""

from typing import Self

from numpy.typing import ArrayLike

from ....inference.ridge import checked_ridge, fit_ridge, ridge_bytes
from ....modulation import Constellation
from ....state import Maybe, saved
from ..base import LinearReceiver, needs_circular_rows, per_user, real_rows, training_pair


@saved(ridge=Maybe(float), split=bool, ridge_=float)
class _RidgeReadout(LinearReceiver):
    ridge_: float
    split = True

    def __init__(self, constellation: Constellation, ridge: float | None = None) -> None:
        super().__init__(constellation)
        self.ridge = checked_ridge(ridge)

    def fit(self, received: ArrayLike, pilots: ArrayLike) -> Self:
        received, pilots = training_pair(received, pilots)
        circular = not self.split or (self.ridge is None and needs_circular_rows(pilots))
        fit = fit_ridge(real_rows(received, circular), real_rows(pilots, circular), self.ridge)
        self.weights_, self.ridge_ = fit.weights, fit.ridge
        self.error_var_ = per_user(fit.error_var, self.constellation)
        self.antennas_, self.users_ = received.shape[1], pilots.shape[1]
        return self

    def memory_need(self, antennas: int, users: int, rows: int, cause: str) -> dict[str, int]:
        side = min(2 * antennas, rows)
        return {f"{type(self).__name__} on {antennas} antennas": ridge_bytes(side)}


class NaturalELM(_RidgeReadout):
    """The paper's receiver, eq. (13)-(19): a ridge readout of the converters' outputs.

        beta = (R'R + ridge I)^-1 R' t,  R = [Re r, Im r]

    The antennas are the hidden layer and the converters its activation, so the bias belongs to
    the front end: see `FrontEnd`.

    Parameters
    ----------
    ridge : float, optional
        Gamma of eq. (14). By default it is cross-validated; `ridge_` holds the value used.

    Examples
    --------
    >>> import mimolearn as ml
    >>> qam, channel = ml.qam(16), ml.RayleighChannel(antennas=16, users=2)
    >>> uplink = ml.Uplink(constellation=qam, channel=channel)
    >>> link = uplink.start(snr_db=15, rng=0)
    >>> pilots, data = link.transmit(100), link.transmit(500)
    >>> receiver = ml.NaturalELM(qam).fit(pilots.received, pilots.symbols)
    >>> int((receiver.detect(data.received) != data.indices).sum())
    0
    """


class TrainedZF(_RidgeReadout):
    """Zero forcing trained on pilots, eq. (22).

    Parameters
    ----------
    ridge : float, optional
        Gamma of eq. (22). By default it is cross-validated; `ridge_` holds the value used.
    split : bool
        Give real and imaginary parts their own weights, as the paper's simulations do. This is
        the arithmetic of `NaturalELM`; only the front end's bias sets the two apart. False keeps
        the weights complex, which halves their number.

    Examples
    --------
    >>> import mimolearn as ml
    >>> qam, channel = ml.qam(16), ml.RayleighChannel(antennas=16, users=2)
    >>> uplink = ml.Uplink(constellation=qam, channel=channel)
    >>> link = uplink.start(snr_db=15, rng=0)
    >>> pilots, data = link.transmit(100), link.transmit(500)
    >>> receiver = ml.TrainedZF(qam).fit(pilots.received, pilots.symbols)
    >>> int((receiver.detect(data.received) != data.indices).sum())
    0
    """

    def __init__(
        self, constellation: Constellation, ridge: float | None = None, split: bool = True
    ) -> None:
        super().__init__(constellation, ridge)
        self.split = split

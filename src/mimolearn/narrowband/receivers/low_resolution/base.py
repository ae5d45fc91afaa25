"""What the receivers share that take the converters, and may be told the channel and the noise."""

from abc import abstractmethod
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ....errors import InputError
from ....hardware import ADC
from ....inference.cells import Cells, checked_adc, known_bias, likeliest_noise
from ....modulation import Constellation
from ....state import ANTENNAS, USERS, Array, Maybe, Number, saved
from ..base import Receiver, given_channel_and_noise, require_separable, training_pair

LEAST_NOISE = 1e-10  # of the signal's power, which keeps the algebra well conditioned


@saved(
    adc=Maybe(ADC),
    channel=Maybe(Array(complex, ANTENNAS, USERS)),
    noise_var=Maybe(Number(float, least=0)),
)
class ConverterReceiver(Receiver):
    """It is ready at once if it has both `channel` and `noise_var`, and otherwise after `fit`."""

    def __init__(
        self,
        constellation: Constellation,
        adc: ADC | None = None,
        channel: ArrayLike | None = None,
        noise_var: float | None = None,
    ) -> None:
        super().__init__(constellation)
        self.adc = checked_adc(adc)
        self.channel, self.noise_var = given_channel_and_noise(channel, noise_var)
        if self.channel is not None and not self.channel.any():
            raise InputError("channel is all zero")
        self._use_given()

    def with_adc(self, adc: ADC | None) -> Self:
        """A copy that has seen no pilots, for samples from these converters."""
        made = self._unfitted_copy(adc=checked_adc(adc))
        made._use_given()
        return made

    def fit(self, received: ArrayLike, pilots: ArrayLike) -> Self:
        """Estimate whichever of the channel and the noise variance was not given."""
        received, pilots = training_pair(received, pilots, *np.shape(self.channel))  # type: ignore[arg-type]
        self._check_users(pilots.shape[1])
        bias, cells = self._converters(received.shape[1])
        if self.channel is None:
            require_separable(pilots)
            self._learn(received, pilots)
        elif self.noise_var is None:
            predicted = pilots @ self.channel.T + bias
            self._use_channel(self.channel, likeliest_noise(cells, received, predicted))
        return self

    def _use_given(self) -> None:
        if self.channel is None:
            return
        self._check_users(self.channel.shape[1])
        if self.adc is not None and self.adc.antennas not in (None, len(self.channel)):
            raise InputError(
                f"adc has {self.adc.antennas} antennas but channel has {len(self.channel)}"
            )
        if self.noise_var is not None:
            least = LEAST_NOISE * float(np.mean(np.abs(self.channel) ** 2))
            self._use_channel(self.channel, max(self.noise_var, least))

    def _converters(self, antennas: int) -> tuple[np.ndarray, Cells | None]:
        """Each antenna's complex bias, and the cells."""
        return known_bias(self.adc, antennas), Cells.of(self.adc, antennas)

    def _check_users(self, users: int) -> None:
        """Refuse a number of users that this receiver cannot serve."""

    @abstractmethod
    def _learn(self, received: np.ndarray, pilots: np.ndarray) -> None:
        """Set the fitted state from checked pilots, with no channel given."""

    @abstractmethod
    def _use_channel(self, channel: np.ndarray, noise_var: float) -> None:
        """Set the fitted state from a known channel."""

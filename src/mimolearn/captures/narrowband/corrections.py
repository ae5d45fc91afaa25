"""What a receiver must know of the converters and the carrier frequency offset (CFO).

For one that does not follow a carrier, DC and the CFO are taken out of the samples.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...errors import InputError
from ...hardware import ADC
from ...inference.cells import Cells
from ...io.recordings.captures import Capture
from ...modulation import Constellation
from ...narrowband.receivers import HardwareAwareReceiver
from ...narrowband.receivers.hardware_aware.learning import shows_offsets
from ...narrowband.receivers.hardware_aware.unknowns import mean_if_proven
from ..choice import is_fitted
from ..levels import COARSE_BITS, found_converter, stated_converter
from ..settings import Settings
from ..source import Log
from .acquisition import Acquired


@dataclass
class Samples:
    """A capture as the receiver should see it: shifted, then rotated back by the CFO."""

    capture: Capture
    origin: int
    shift: np.ndarray | complex = 0j
    cfo: float = 0.0  # radians a symbol
    carrier_offset: float | None = None  # what is left for the receiver, in cycles a symbol

    def read(self, start: int, stop: int) -> np.ndarray:
        samples = self.capture.read(start, stop)
        samples += self.shift
        if self.cfo:
            samples *= np.exp(-1j * self.cfo * (np.arange(start, stop) - self.origin))[:, None]
        return samples

    def data_mean(self, pilots: int) -> np.ndarray:
        """Each antenna's DC offset, from the data; zero if chance could explain the mean."""
        first = self.origin + pilots
        stop = min(first + 4 * self.capture.block_rows, self.capture.rows)
        data = self.capture.read(min(first, stop - 1), stop)
        mean = mean_if_proven(data + self.shift, data)
        return np.zeros(self.capture.antennas, complex) if mean is None else mean

    def remove_cfo(self, cfo: float, pilots: np.ndarray, qam: Constellation) -> None:
        """DC offsets arise after the mixer, so they go first or they would start to rotate."""
        rotated = pilots * np.exp(1j * cfo * np.arange(len(pilots)))[:, None]
        if shows_offsets(rotated):
            received = self.read(self.origin, self.origin + len(pilots))
            still = HardwareAwareReceiver(qam, detector="lmmse")
            dc = still.fit(received, pilots, carrier_offset=cfo / (2 * np.pi)).offset_
        else:
            dc = self.data_mean(len(pilots))
        self.shift, self.cfo = self.shift - dc, cfo


def corrected(
    found: Acquired, pilots: np.ndarray, receiver: Any, settings: Settings, log: Log
) -> tuple[Samples, Any]:
    """The corrected samples, and `receiver` with the converters that still describe them."""
    capture, samples = found.capture, Samples(found.capture, found.start)
    head = capture.read(found.start, min(found.start + capture.block_rows, capture.rows))
    own_adc = getattr(receiver, "adc", None)
    adc, samples.shift = stated_converter(head, own_adc, settings)
    if adc is None and hasattr(receiver, "with_adc") and not is_fitted(receiver):
        adc, samples.shift = found_converter(head)
        if adc is not None:
            log.note(f"The samples lie on the levels of {adc.bits}-bit converters")

    given = settings.carrier_offset
    cfo = found.cfo if given is None else 2 * np.pi * given
    size = f"Carrier offset {cfo / (2 * np.pi):+.3g} cycles a symbol"
    if getattr(receiver, "follows_carrier", False):
        if cfo:
            log.note(f"{size}: followed by the receiver")
        if found.confirmed or given is not None:
            samples.carrier_offset = cfo / (2 * np.pi)
    elif cfo:
        if is_fitted(receiver) and _are_coarse(adc, head + samples.shift):
            raise InputError(
                f"{size}: removing it would spoil the saved receiver's converter levels"
            )
        samples.remove_cfo(cfo, pilots, receiver.constellation)
        log.note(f"{size}: removed")
        adc = own_adc if is_fitted(receiver) else None  # the samples have left their levels
    elif len(pilots) and adc is None and not shows_offsets(pilots):
        samples.shift = samples.shift - samples.data_mean(len(pilots))
    return samples, receiver if adc is own_adc else receiver.with_adc(adc)


def _are_coarse(adc: ADC | None, head: np.ndarray) -> bool:
    cells = Cells.of(adc, head.shape[1])
    if cells is None:
        return False
    return cells.mostly_within(COARSE_BITS) or cells.matter(head, np.full(head.shape[1], np.inf))

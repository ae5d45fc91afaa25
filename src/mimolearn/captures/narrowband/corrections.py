"""Removing DC and the carrier frequency offset (CFO) before a receiver sees the samples."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...errors import InputError
from ...hardware import ADC
from ...inference.cells import Cells
from ...io.recordings.captures import Capture
from ...modulation import Constellation
from ...narrowband.receivers import HardwareAwareReceiver
from ..choice import is_fitted
from ..levels import stated_converter
from ..settings import Settings
from ..source import Log
from .acquisition import Acquired

# CFOs in radians a symbol that are left to a tracker: always, and to keep coarse levels.
# The second is divided by the bits (2 at least), since finer levels are worth less.
_NEGLIGIBLE_CFO, _TRACKABLE_CFO = 2e-4, 2e-2
_COARSE_BITS = 4  # up to here, the converters' likelihood always pays
_LEAST_DC_ROWS = 16  # fewer give no usable mean
_DC_PROOF = 8  # the power of the data's mean, over what chance would give it
_LEAST_DC_SHARE = 0.1  # of a constant's energy that must lie outside the span of the pilots


@dataclass
class Samples:
    """A capture as the receiver should see it: shifted, then rotated back by the CFO."""

    capture: Capture
    origin: int
    shift: np.ndarray | complex = 0j
    cfo: float = 0.0  # radians a symbol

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
        data = data[data.any(axis=1)]  # padding carries no offset
        if len(data) < _LEAST_DC_ROWS:
            return np.zeros(self.capture.antennas, complex)
        mean = data.mean(axis=0) + self.shift
        return mean * (len(data) * np.sum(np.abs(mean) ** 2) > _DC_PROOF * data.var(axis=0).sum())

    def remove_cfo(self, cfo: float, pilots: np.ndarray, qam: Constellation) -> None:
        """DC offsets arise after the mixer, so they go first or they would start to rotate."""
        pilots = pilots[: max(512, 8 * pilots.shape[1])]  # those on which the CFO was measured
        rotated = pilots * np.exp(1j * cfo * np.arange(len(pilots)))[:, None]
        if _shows_dc(rotated):
            received = self.read(self.origin, self.origin + len(pilots))
            dc = HardwareAwareReceiver(qam).fit(received, rotated).offset_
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
    coarse_bits = _coarse_bits(adc, head + samples.shift)

    given = settings.carrier_offset
    cfo = found.cfo if given is None else 2 * np.pi * given
    size = f"Carrier offset {cfo / (2 * np.pi):+.3g} cycles a symbol"
    limit = _TRACKABLE_CFO / max(coarse_bits, 2) if coarse_bits else _NEGLIGIBLE_CFO
    if not cfo or (hasattr(receiver, "track_all") and given is None and abs(cfo) < limit):
        if cfo:
            log.note(f"{size}: left to the tracker")
        if len(pilots) and own_adc is None and not _shows_dc(pilots):
            dc = samples.data_mean(len(pilots))
            if adc is None:
                samples.shift = samples.shift - dc
            else:  # the samples must stay on their levels
                adc = ADC(adc.bits, adc.full_scale, dc)
        return samples, receiver if adc is own_adc else receiver.with_adc(adc)

    if coarse_bits and is_fitted(receiver):
        raise InputError(f"{size}: removing it would spoil the saved receiver's converter levels")
    samples.remove_cfo(cfo, pilots, receiver.constellation)
    cost = "; that moves samples off the converters' levels, so those count as noise"
    log.note(f"{size}: removed{cost if coarse_bits else ''}")
    return samples, receiver if own_adc is None or is_fitted(receiver) else receiver.with_adc(None)


def _coarse_bits(adc: ADC | None, head: np.ndarray) -> int | None:
    """The converters' bits, if their exact likelihood is worth keeping."""
    cells = Cells.of(adc, head.shape[1])
    if adc is None or adc.bits is None or cells is None:
        return None
    coarse = adc.bits <= _COARSE_BITS or cells.matter(head, np.full(head.shape[1], np.inf))
    return adc.bits if coarse else None


def _shows_dc(pilots: np.ndarray) -> bool:
    """Whether pilots can tell a DC offset from a channel. A constant column, say, cannot."""
    ones = np.ones(len(pilots))
    if len(pilots) < pilots.shape[1] + 3 or np.linalg.cond(pilots) > 1e3:
        return False
    residual = ones - pilots @ np.linalg.lstsq(pilots, ones)[0]
    return bool(np.mean(np.abs(residual) ** 2) > _LEAST_DC_SHARE)

"""What pilots that match can still leave open: their scale, and aliases of the carrier offset."""

import numpy as np

from ...inference.lock import Loss
from ...modulation import Constellation
from ...narrowband.matching import offset_aliases
from ..settings import Settings
from ..source import Log
from .acquisition import Acquired
from .corrections import Samples

# An offset f is taken to be as likely as 1 / f^2, down to this many radians a symbol.
_USUAL_CFO = 1e-2
_MOST_ALIAS_CHANCE = 0.03
_LEAST_SCALE_ERROR = 1.4  # in power. Random 16-QAM pilots, 32 or more, are hardly ever so far off
_COMPARED_ROWS = 512


def doubted_users(found: Acquired, pilots: np.ndarray, settings: Settings, log: Log) -> np.ndarray:
    """For each user, the `Loss` that marks all its decisions, or 0."""
    doubts = np.zeros(pilots.shape[1], np.uint8)
    if found.cfo and settings.carrier_offset is None and len(shifts := offset_aliases(pilots)):
        others = np.angle(np.exp(1j * (found.cfo + shifts)))
        odds = (found.cfo**2 + _USUAL_CFO**2) / (others**2 + _USUAL_CFO**2)
        if odds.sum() > _MOST_ALIAS_CHANCE:
            cycles = ", ".join(
                f"{each / (2 * np.pi):+.3g}" for each in others[np.argsort(-odds)][:3]
            )
            log.note(
                f"The carrier offset is ambiguous: these periodic pilots fit {cycles} cycles a "
                f"symbol as well as {found.cfo / (2 * np.pi):+.3g}"
            )
            doubts[:] = Loss.ALIAS
    if found.rivals:
        starts = ", ".join(map(str, found.rivals[:3]))
        log.note(f"The start is ambiguous: these pilots fit about as well from sample {starts}")
        doubts[:] = Loss.ALIAS
    doubts[list(found.absent)] = Loss.ABSENT
    return doubts


def on_data_scale(pilots: np.ndarray, samples: Samples, qam: Constellation, log: Log) -> np.ndarray:
    """Pilots far from unit power that arrive as strongly as the data are on another scale."""
    power = np.mean(np.abs(pilots) ** 2) if len(pilots) else 1
    if 1 / _LEAST_SCALE_ERROR < power < _LEAST_SCALE_ERROR or _are_points(pilots, qam):
        return pilots
    first = samples.origin + len(pilots)
    head = samples.read(samples.origin, first)
    data = samples.read(first, min(first + _COMPARED_ROWS, samples.capture.rows))
    channel = np.linalg.lstsq(pilots, head - data.mean(axis=0))[0]
    combiner = np.linalg.pinv(channel)
    estimates = (data - data.mean(axis=0)) @ combiner
    noise = np.mean(np.abs((head - data.mean(axis=0)) @ combiner - pilots) ** 2, axis=0)
    seen = np.median(np.mean(np.abs(estimates) ** 2, axis=0) - noise)
    if not (seen > 0 and abs(np.log(seen / power)) < abs(np.log(seen)) / 2):
        return pilots
    scale = np.abs(pilots.view(float)).max() / qam.points.real.max()
    scale = (
        scale
        if _are_points(pilots / scale, qam) and 0.8 < scale**2 / power < 1.25
        else np.sqrt(power)
    )
    log.note(f"The pilots' scale is {scale:.4g} times that of the data; they were divided by that")
    return pilots / scale


def _are_points(symbols: np.ndarray, qam: Constellation) -> bool:
    return bool(np.allclose(symbols, qam.points[qam.nearest(symbols)], rtol=0, atol=1e-3))

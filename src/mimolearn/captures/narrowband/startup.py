"""Learning from the first data what the pilots do not show."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from ...modulation import Constellation
from ...narrowband.receivers import HardwareAwareReceiver
from .decisions import Decided, decided, squared_errors

Head = Callable[[int], np.ndarray]  # gives up to that many of the first data samples

_REFINE_ROWS = 2048
_COMPARED_ROWS = 512  # that every start has to track, after the longest has handed over
# Wrong rings can fit almost as well as right ones, so a start's squared error is multiplied by
# this for each more trusted start before it. The value is a tuned one.
_HANDICAP = 1.15
_SILENCE_ROWS, _SILENCE_POWER = 16, 0.25  # so many unit-energy symbols are hardly ever that weak


def refine(receiver: Any, head: Head) -> None:
    receiver.refine(_until_silence(receiver, head(_REFINE_ROWS)))


def are_weak(pilots: np.ndarray, qam: Constellation) -> bool:
    """Whether the pilots are few, or leave some of the data's amplitudes unseen."""
    sizes, rings = np.abs(pilots), np.abs(qam.points)
    narrow = (sizes.min(axis=0) > 2 * rings.min()) | (sizes.max(axis=0) < 0.8 * rings.max())
    return bool(len(pilots) < 3 * pilots.shape[1] or narrow.any())


def best_start(
    tracker: Any, received: np.ndarray, pilots: np.ndarray, head: Head
) -> tuple[Any, list[Decided]]:
    """A tracker that is past the first data, and its decisions on that data.

    A still receiver, refined on the first data, finds what weak pilots do not show, and its
    decisions are then the tracker's pilots. That fails if the channel moves fast, so a long lead,
    a short one and the fitted `tracker` alone are compared.
    """
    qam = tracker.constellation
    lead = max(128, 4 * qam.order, 8 * pilots.shape[1])  # enough to see each point and user
    still = HardwareAwareReceiver(qam).fit(received, pilots)
    data = _until_silence(still, head(2 * lead + _COMPARED_ROWS))
    starts = [_handed_over(tracker, received, pilots, data, rows) for rows in (2 * lead, lead)]
    starts.append((tracker, list(decided(tracker, data))))
    errors = [_mean_error(found, qam) * _HANDICAP**rank for rank, (_, found) in enumerate(starts)]
    return starts[int(np.argmin(errors))]


def _handed_over(
    tracker: Any, received: np.ndarray, pilots: np.ndarray, data: np.ndarray, lead: int
) -> tuple[Any, list[Decided]]:
    tracker, qam = copy.deepcopy(tracker), tracker.constellation
    still = HardwareAwareReceiver(qam, tracker.adc).fit(received, pilots)
    found = list(decided(still.refine(data[:lead]), data[:lead]))
    sent = qam.points[np.concatenate([each.detection.indices for each in found])]
    # Decisions serve as pilots only if they separate the users well.
    if len(sent) >= 4 * sent.shape[1] and np.linalg.cond(sent) < 100:
        tracker.fit(data[:lead], sent)
    else:
        tracker.track(data[:lead])
    return tracker, [*found, *decided(tracker, data[lead:])]


def _until_silence(receiver: Any, data: np.ndarray) -> np.ndarray:
    """Noise after the end of a short burst must not be learned as an inner ring."""
    power = np.mean(np.abs(receiver.detect_all(data).distorted) ** 2, axis=1)
    means = power[: len(power) - len(power) % _SILENCE_ROWS].reshape(-1, _SILENCE_ROWS).mean(axis=1)
    silent = np.flatnonzero(means < _SILENCE_POWER)
    return data[: _SILENCE_ROWS * max(silent[0] - 1, 1)] if len(silent) else data


def _mean_error(found: list[Decided], qam: Constellation) -> float:
    return float(np.concatenate([squared_errors(each.detection, qam) for each in found]).mean())

"""From a capture, its pilots and a choice of receiver to a source of blocks."""

from typing import Any

import numpy as np

from ... import catalogue
from ...errors import InputError
from ...io.recordings.captures import readings
from ...io.recordings.stored import StoredArray
from ...modulation import Constellation
from ...narrowband.frames import Schedule
from .. import choice
from ..sent import read_pilots
from ..settings import Settings
from ..source import Log, Source
from .acquisition import acquire
from .corrections import corrected
from .playback import Playback


def open_source(
    stored: StoredArray,
    stored_pilots: StoredArray | None,
    receiver: Any,
    constellation: Constellation | None,
    settings: Settings,
    log: Log,
) -> Source:
    """`receiver` is a name, None, or an object that may be changed; fitted if pilots are None."""
    auto = choice.is_auto(receiver)
    receiver = _receiver("tracking" if auto else receiver, constellation, settings)
    fitted = choice.is_fitted(receiver)
    if stored_pilots is None:
        pilots = np.empty((0, receiver.users_), complex)
    else:
        pilots = read_pilots(stored_pilots, receiver.constellation)
    count, users = pilots.shape
    if fitted and users != receiver.users_:
        raise InputError(f"the pilots have {users} users, but the model has {receiver.users_}")
    schedule = Schedule(count, settings.data_length, settings.repilot_length or count)
    if schedule.repilot_length > count:
        raise InputError(
            f"`repilot_length` is {schedule.repilot_length}, but there are {count} pilots"
        )

    candidates = readings(stored, count + 1, receiver.antennas_ if fitted else None)
    found = acquire(candidates, pilots, schedule, settings.start, settings.search, log)
    schedule = schedule._replace(start=found.start)
    if schedule.data_start(0) >= found.capture.rows:
        raise InputError(f"{found.capture.name} ends before the first data symbol")
    samples, receiver = corrected(found, pilots, receiver, settings, log)
    return Playback(
        receiver, samples, pilots, schedule, settings.length, auto=auto, confirmed=found.confirmed
    )


def _receiver(receiver: Any, constellation: Constellation | None, settings: Settings) -> Any:
    name = receiver if isinstance(receiver, str) else type(receiver).__name__
    if isinstance(receiver, str):
        receiver = choice.named(catalogue.RECEIVERS, name, constellation)
    if not hasattr(receiver, "detect_all"):
        raise InputError(
            f"`receiver` {name} has no detect_all; derive it from narrowband.receivers.Receiver"
        )
    if settings.adc_bits is not None:
        choice.check_adc_bits(receiver, name)
    # The same capture must always give the same symbols.
    return receiver.seeded(0) if hasattr(receiver, "seeded") else receiver

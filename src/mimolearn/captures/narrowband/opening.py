"""From a capture, its pilots and a choice of receiver to a source of blocks."""

from dataclasses import replace
from typing import Any

import numpy as np

from ... import catalogue
from ...errors import InputError
from ...io.recordings.captures import readings
from ...io.recordings.stored import StoredArray
from ...modulation import Constellation
from ...narrowband.frames import Schedule
from ...narrowband.pulses.tentative import Framing
from ...narrowband.receivers import TrackingReceiver
from .. import choice
from ..sent import read_pilots
from ..settings import Settings
from ..source import Log, Source
from . import front_end
from .acquisition import Acquired
from .corrections import corrected
from .flattened import Flattened
from .pilot_checks import doubted_users, on_data_scale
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
    receiver = _receiver(
        "tracking" if choice.is_auto(receiver) else receiver, constellation, settings
    )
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
    framing = Framing(receiver.constellation, pilots, schedule)

    def play(found: Acquired, receiver: Any, settings: Settings, log: Log) -> Source:
        frames = schedule._replace(start=found.start)
        if frames.data_start(0) >= found.capture.rows:
            raise InputError(f"{found.capture.name} ends before the first data symbol")
        if isinstance(found.capture, Flattened):
            receiver, settings = _without_converters(receiver, settings, log)
        samples, receiver = corrected(found, pilots, receiver, settings, log)
        doubts = doubted_users(found, pilots, settings, log)
        known = pilots if fitted else on_data_scale(pilots, samples, receiver.constellation, log)
        return Playback(
            receiver,
            samples,
            known,
            frames,
            settings.length,
            confirmed=found.confirmed,
            doubts=doubts,
        )

    def trial(found: Acquired, rows: int) -> Source:
        tracker = TrackingReceiver(receiver.constellation, getattr(receiver, "adc", None))
        return play(found, tracker, replace(settings, length=rows), Log())

    if settings.oversampled:
        found = front_end.matched(candidates, framing, not fitted, settings, log)
    else:  # a fitted receiver knows the antennas as they are
        found = front_end.equalised(candidates, framing, None if fitted else trial, settings, log)
    source = play(found, receiver, settings, log)
    if isinstance(found.capture, Flattened):
        source.frame_starts = found.capture.samples_at(source.frame_starts)
    return source


def _without_converters(receiver: Any, settings: Settings, log: Log) -> tuple[Any, Settings]:
    """Filtered samples lie on no converter's levels."""
    adc = getattr(receiver, "adc", None)
    if adc is None and settings.adc_bits is None:
        return receiver, settings
    if choice.is_fitted(receiver):
        raise InputError(
            "filtering for `samples_per_symbol` would spoil the saved receiver's converter levels"
        )
    log.note("Filtering moves samples off the converters' levels, so those count as noise")
    return receiver.with_adc(None), replace(settings, adc_bits=None, adc_full_scale=None)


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

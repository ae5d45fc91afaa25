"""What stands between a capture and the receiver: a matched filter, an equaliser, or nothing."""

from collections.abc import Callable

import numpy as np

from ...errors import InputError
from ...io.recordings.captures import Capture
from ...narrowband.matching import Match
from ...narrowband.pulses.following import State
from ...narrowband.pulses.screening import suspects_echoes
from ...narrowband.pulses.tentative import Framing
from ...narrowband.pulses.training import REACH, Training
from ...narrowband.pulses.windows import Pulse, Windows
from ...narrowband.synchronisation import find_pilots, searchable
from ..levels import found_converter
from ..settings import Settings
from ..source import Log, Source
from .acquisition import Acquired, acquire
from .flattened import Flattened
from .oversampling import refuse_if_oversampled, with_hint

Trial = Callable[[Acquired, int], Source]  # the recommended receiver, on so many rows of data

_TRIAL_ROWS = 1024  # of data that are detected with and without the equaliser
_LEAST_GAIN = 0.95  # the equaliser must bring the squared error under this share
_NOTED_ECHO = 3e-3  # of the direct path; pulses that are cut short leave weaker ones


def matched(
    candidates: list[Capture], framing: Framing, whiten: bool, settings: Settings, log: Log
) -> Acquired:
    """An oversampled capture at one row a symbol, from its first pilot."""
    assert settings.samples_per_symbol is not None and settings.rolloff is not None
    pulse, pilots = Pulse(settings.samples_per_symbol, settings.rolloff), framing.pilots
    capture, match = _search(candidates, pulse, pilots, settings, log)
    windows = Windows(capture, pulse, match.cfo / (2 * np.pi))
    training = Training(windows, framing, match.start + 0.25)  # between the phases searched
    flat = Flattened(capture, training, framing, whiten, _most_rows(framing, settings))
    with log.bar(int(capture.rows / pulse.samples_per_symbol), desc="Timing", delay=1) as bar:
        last = flat.count_rows(bar.update)
    if flat.rows <= len(pilots):
        raise InputError(f"{capture.name} ends before the first data symbol")
    sizes = f"{capture.antennas} antennas, {pilots.shape[1]} users"
    first = flat.samples_at(np.zeros(1))[0]
    log.note(f"{capture.name}: {sizes}, pilots from sample {first}")
    _note_clocks(flat.first_state, last, log)
    _note_echoes(flat, log, _NOTED_ECHO)
    try:
        return acquire([flat], pilots, framing.schedule, 0, 1, Log())
    except InputError as error:
        raise InputError(f"{error} (counting filtered symbols from sample {first})") from None


def equalised(
    candidates: list[Capture], framing: Framing, trial: Trial | None, settings: Settings, log: Log
) -> Acquired:
    """A capture at one sample a symbol: as it is, or without its echoes if `trial` then gains."""
    pilots, unstated = framing.pilots, settings.samples_per_symbol is None
    try:
        found = acquire(candidates, pilots, framing.schedule, settings.start, settings.search, log)
    except InputError as error:
        raise (with_hint(error, candidates[0]) if unstated else error) from None
    if trial is None or not found.confirmed or found.start + len(pilots) >= found.capture.rows:
        return found
    windows = Windows(found.capture, Pulse(), found.cfo / (2 * np.pi))
    if not suspects_echoes(found.capture, framing, found.start, windows.cfo):
        return found
    flat = Flattened(found.capture, Training(windows, framing, found.start), framing, True, None)
    best = found if _is_coarse(found, len(pilots)) else _better(found, flat, framing, trial)
    if unstated:
        refuse_if_oversampled(best, framing, lambda: _squared_error(trial(found, _TRIAL_ROWS)))
    if best is not found:
        _note_echoes(flat, log)
    return best


def _is_coarse(found: Acquired, pilots: int) -> bool:
    """Behind 1 or 2 bits an equaliser fits the rounding errors, and hides the levels."""
    stop = min(found.start + pilots + _TRIAL_ROWS, found.capture.rows)
    adc = found_converter(found.capture.read(found.start, stop))[0]
    return adc is not None and adc.bits in (1, 2)


def _better(found: Acquired, flat: Flattened, framing: Framing, trial: Trial) -> Acquired:
    if not flat.first_state.paths.echoes or flat.rows <= len(framing.pilots):
        return found
    errors = _squared_error(trial(found, _TRIAL_ROWS))
    try:
        without = acquire([flat], framing.pilots, framing.schedule, 0, 1, Log())
    except InputError:  # the equaliser has lost a user
        return found
    return without if _squared_error(trial(without, _TRIAL_ROWS)) < _LEAST_GAIN * errors else found


class _TwoPhases:
    """The matched filter's output at whole and half symbols, side by side.

    Whatever a user's timing, one of the two is within a quarter of a symbol of it.
    """

    def __init__(self, capture: Capture, pulse: Pulse, cfo: float) -> None:
        self._windows = Windows(capture, pulse, cfo)
        self.rows = int(np.ceil(capture.rows / pulse.samples_per_symbol))

    def read(self, start: int, stop: int) -> np.ndarray:
        window = self._windows.around((start + stop) // 2, (stop - start) // 2 + 1, 0)
        rows = np.hstack([window.matched(window.spectrum, delay) for delay in (0, 0.5)])
        rows[window.gaps] = 0
        return rows[start - window.first : stop - window.first]


def _search(
    candidates: list[Capture], pulse: Pulse, pilots: np.ndarray, settings: Settings, log: Log
) -> tuple[Capture, Match]:
    if not searchable(pilots):
        users = pilots.shape[1]
        raise InputError(
            f"`samples_per_symbol` needs at least {max(2 * users + 2, 12)} `pilots` for "
            f"{users} users, to find their timing; there are {len(pilots)}"
        )
    period, start, name = pulse.samples_per_symbol, settings.start, candidates[0].name
    first, last, where = 0, int(settings.search / period), "anywhere"
    if start is not None:
        first, last = max(int(start / period) - REACH, 0), int(start / period) + REACH
        where = f"near sample {start}"
    elif settings.search < candidates[0].rows - len(pilots) * period:
        where = f"in the first {settings.search} samples (`search` looks further)"
    for capture in candidates:
        phases = _TwoPhases(capture, pulse, settings.carrier_offset or 0)
        with log.bar(min(last, phases.rows) - first + 1, desc="Searching", delay=1) as bar:
            match = find_pilots(phases, pilots, first, last, bar.update)
        if match is not None:
            return capture, match
    raise InputError(
        f"the pilots do not match {name} {where}; check that they are this capture's, that "
        f"`samples_per_symbol` is {period:g}, and that I and Q are not swapped"
    )


def _most_rows(framing: Framing, settings: Settings) -> int | None:
    if settings.length is None:
        return None
    frames = settings.length // (settings.data_length or settings.length) + 1
    return settings.length + frames * len(framing.pilots)


def _squared_error(source: Source) -> float:
    """The geometric mean over the users, so that each counts alike. A spike counts as one error."""
    qam = source.receiver.constellation
    points, most = qam.points, qam.spacing**2
    errors = [np.abs(block.symbols - points[block.indices]) ** 2 for block in source.blocks()]
    return float(np.exp(np.log(np.concatenate(errors).clip(0, most).mean(axis=0) + 1e-12).mean()))


def _note_clocks(first: State, last: State, log: Log) -> None:
    lags = first.clocks.lags
    drifts = (last.clocks.lags - lags) / last.clocks.row
    timing = ", ".join(f"{lag:+.2f}" for lag in lags - lags.mean())
    clocks = ", ".join(f"{1e6 * drift:+.0f}" for drift in drifts)
    log.note(f"Users' timing {timing} symbols; their symbol periods are off by {clocks} ppm")


def _note_echoes(flat: Flattened, log: Log, least: float = 0) -> None:
    shares = flat.echo_shares()
    if shares.max() >= least:
        levels = ", ".join(
            f"{10 * np.log10(share):.0f}" if share > 1e-9 else "-" for share in shares
        )
        log.note(f"Echoes equalised: {levels} dB beside each user's direct path")

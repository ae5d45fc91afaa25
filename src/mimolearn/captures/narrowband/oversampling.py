"""Noticing that a capture is oversampled when `samples_per_symbol` was not given."""

from collections.abc import Callable

import numpy as np

from ...errors import InputError
from ...io.recordings.captures import Capture
from ...narrowband.pulses.principal import principal
from ...narrowband.pulses.screening import first_data
from ...narrowband.pulses.tentative import Framing
from .acquisition import Acquired

_ROWS = 4096
# The correlation of neighbouring samples is 0.5 or more at two samples a symbol, less what noise
# takes, and 0 at one.
_ALIKE = 0.35
_FITTING = 0.02  # in squared point spacings: no mixture of neighbouring symbols fits as well
_ADVICE = "as they are when a capture is oversampled: give `samples_per_symbol` and `rolloff`"


def with_hint(error: InputError, capture: Capture) -> InputError:
    """The error of a failed search, with the likely cause if the strongest signal is smooth."""
    first = max(capture.rows - _ROWS, 0) // 2
    samples = capture.read(first, min(first + _ROWS, capture.rows))
    samples -= samples.mean(axis=0)
    if _likeness(samples @ principal(samples)[1][:1].conj().T) < _ALIKE:
        return error
    return InputError(f"{error}. Its neighbouring samples are alike, {_ADVICE}")


def refuse_if_oversampled(found: Acquired, framing: Framing, misfit: Callable[[], float]) -> None:
    """Slowly changing pilots match at any rate, so the users' data must show it.

    Unscrambled data may be smooth too, but its mean squared `misfit` to the points is small
    without an equaliser.
    """
    pilots = framing.pilots
    heard = found.capture.read(found.start, found.start + len(pilots))
    carrier = np.exp(1j * found.cfo * np.arange(len(pilots)))[:, None]
    channel = np.linalg.lstsq(pilots * carrier, heard)[0]
    data = first_data(found.capture, framing, found.start)
    data -= data.mean(axis=0)
    energies, directions = principal(data)
    # Minimum-variance beams, which leave out an interferer that is narrower than the users.
    inverse = 1 / (energies + 1e-4 * energies[0] + 1e-300)
    beams = directions.conj().T @ (inverse[:, None] * (directions @ channel.conj().T))
    smooth = _likeness(data @ beams) > _ALIKE + 2 / np.sqrt(len(data) * pilots.shape[1])
    if smooth and misfit() > _FITTING * framing.constellation.spacing**2:
        raise InputError(
            f"the neighbouring samples of {found.capture.name} are alike, {_ADVICE}, "
            "or if it is not, a `samples_per_symbol` of 1"
        )


def _likeness(streams: np.ndarray) -> float:
    """The correlation of neighbouring rows, less that of distant ones, which a tone also has."""
    near, far = (
        np.abs(np.vecdot(streams.T, np.roll(streams, lag, axis=0).T))
        for lag in (1, len(streams) // 3)
    )
    return float(np.mean((near - far) / (np.vecdot(streams.T, streams.T).real + 1e-300)))

"""Each user's delay and carrier offset, from symbols that are known or nearly so."""

import numpy as np

from .paths import Sent, in_time, signals
from .windows import Window

_DELAY_STEPS, _CFO_STEPS = np.linspace(-1, 1, 33), np.linspace(-1, 1, 17)
# Each round's ranges, as shares of the first's. Strong users hide weak ones in the first.
_ZOOMS = (1, 1, 1 / 6, 1 / 36)
_TIE = 1e-3  # the share of the fit that the end of a range must gain over its middle


def aligned(
    window: Window, sent: Sent, lags: np.ndarray, reach: float, cfo_reach: float
) -> tuple[np.ndarray, Sent]:
    """New lags within `reach` symbols, and `sent` with offsets within `cfo_reach` cycles a symbol.

    Each user in turn is moved to explain the most of what the others leave.
    """
    aliases, everyone = window.aliases, np.arange(len(lags))
    samples = in_time(window, window.spectrum, sent.usable)
    times = np.flatnonzero(sent.usable.repeat(aliases)) / aliases
    given, lags, sent = lags, lags.copy(), sent._replace(means=sent.means.copy())
    for zoom in _ZOOMS:
        columns = in_time(window, signals(window, sent, everyone, lags), sent.usable)
        cfos = 2j * np.pi * cfo_reach * zoom * _CFO_STEPS
        tones = np.exp(np.outer(times, cfos))
        delays = reach * zoom * _DELAY_STEPS
        delays = np.unique(np.round(delays)) if aliases == 1 else delays
        for user in everyone:
            others = np.linalg.qr(np.delete(columns, user, axis=1))[0]
            if len(delays) > 1:
                tried = (given if zoom == 1 else lags)[user] + delays
                spectra = signals(window, sent, np.full(len(tried), user), tried)
                delayed = in_time(window, spectra, sent.usable)
                best = _best(delayed, others, samples)
                lags[user], columns[:, user] = tried[best], delayed[:, best]
            if cfo_reach:
                best = _best(columns[:, [user]] * tones, others, samples)
                sent.means[:, user] *= np.exp(cfos[best] * np.arange(window.size))
                columns[:, user] *= tones[:, best]
    return lags, sent


def _best(candidates: np.ndarray, others: np.ndarray, samples: np.ndarray) -> int:
    """The column that adds most to the basis `others`."""
    energy = np.vecdot(candidates.T, candidates.T).real.max()
    candidates = candidates - others @ (others.conj().T @ candidates)
    cross = candidates.conj().T @ samples
    new = np.vecdot(candidates.T, candidates.T).real + 1e-3 * energy + 1e-300
    fits = np.vecdot(cross, cross).real / new
    return int(np.argmax(fits * (1 - _TIE * np.linspace(-1, 1, len(fits)) ** 2)))

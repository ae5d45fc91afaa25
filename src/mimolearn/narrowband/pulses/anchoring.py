"""Which user each equalised stream is, and which of its rows is the first pilot.

Data gives neither. Periodic pilots fit as well when they are shifted, or swapped, except at their
two ends, so the rows on either side of them count too.
"""

import numpy as np
from scipy import optimize

SHIFTS = np.arange(-6, 7)  # rows by which a stream may be out
_CFO_STEPS = np.linspace(-0.5, 0.5, 17)  # in cycles over one coherent run of pilots
_APART = 2  # the log-odds against each symbol between one user's timing and the others'
_LEAST_NOISE = 1e-3  # so that a slight distortion at the ends is not taken for proof


def anchored(
    streams: np.ndarray, pilots: np.ndarray, cfos: np.ndarray, lags: np.ndarray, coherent: int
) -> tuple[np.ndarray, np.ndarray]:
    """For each user, its stream and the rows by which that is late.

    `streams` holds the rows of the pilots and `SHIFTS[-1]` more on each side. `cfos` and `lags`
    are each stream's, and the channel is still for `coherent` rows.
    """
    fits = [_scores(*each, pilots, coherent) for each in zip(streams.T, cfos, strict=True)]
    prior = _APART * np.abs(lags[:, None] + SHIFTS - np.median(lags))[:, :, None]
    choices = []
    for scores in np.stack(fits, axis=1) - prior:
        best = scores.max(axis=1).T
        users, chosen = optimize.linear_sum_assignment(best, maximize=True)
        shifts = SHIFTS[scores[chosen, :, users].argmax(axis=1)]
        choices.append((best[users, chosen].sum(), chosen, shifts))
    return max(choices, key=lambda choice: choice[0])[1:]


def _scores(stream: np.ndarray, cfo: float, pilots: np.ndarray, coherent: int) -> np.ndarray:
    """(2, shifts, K) log-likelihoods, with silence and with data before the pilots."""
    count, power = len(pilots), np.abs(stream) ** 2
    still = stream * np.exp(-2j * np.pi * cfo * np.arange(len(stream)))
    shifted = np.lib.stride_tricks.sliding_window_view(still, count)
    misfit = np.sum(np.abs(shifted) ** 2, axis=1)[:, None]
    for rows in np.array_split(np.arange(count), count // coherent):
        tones = np.exp(-2j * np.pi * np.outer(_CFO_STEPS, rows / len(rows)))
        fits = np.abs((tones[:, None] * shifted[:, rows]) @ pilots[rows].conj()) ** 2
        misfit = misfit - fits.max(axis=0) / (np.sum(np.abs(pilots[rows]) ** 2, axis=0) + 1e-300)
    noise_vars = misfit / count + _LEAST_NOISE
    least, edge = noise_vars.min(), len(SHIFTS) - 1
    variances = np.array([[least], [1 + least]])
    before = np.cumsum(power[:edge] / variances + np.log(variances) - 1, axis=1)
    after = np.cumsum(power[::-1][:edge] / variances[1] + np.log(variances[1]) - 1)[::-1]
    outside = np.pad(before, [(0, 0), (1, 0)]) + np.append(after, 0)
    return -outside[:, :, None] - count * np.log(noise_vars)

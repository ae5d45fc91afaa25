"""Finding a user's gain and noise again, after its symbols have stopped fitting its points."""

from typing import NamedTuple

import numpy as np

from ...._checks import parts
from ....inference.evidence import Alphabets, Evidence
from ....modulation import constellation_of

_SIZES = np.geomspace(0.7, 1.4, 7)  # about the gain that the symbols' power suggests
_PHASES = np.linspace(-np.pi, np.pi, 12, endpoint=False)  # over the constellation's symmetry
_START_VAR = 0.01  # of unit-power symbols, for the error of the nearest start
_SCREENING_STEPS, _EM_STEPS, _FINALISTS = 2, 6, 4
_LEAST_GAIN = 0.05  # a user that is weaker has stopped
# Nats by which a fit must beat Gaussian symbols, and a new gain the old one. The search tries
# about e^4.5 gains, so that leaves odds of several hundred.
_FIT_PROOF, _JUMP_PROOF = 6, 10


class Jump(NamedTuple):
    gain: complex
    variance: float  # of the symbols about their points, after dividing by the gain


def find_jump(z: np.ndarray, points: np.ndarray, noise_var: float) -> Jump | None:
    """The likeliest gain and variance for which z is a mixture about `points`, if one fits."""
    power, symmetry = np.mean(np.abs(z) ** 2), constellation_of(len(points)).symmetry
    gains = np.append(1, np.sqrt(power) * np.outer(_SIZES, np.exp(1j * (_PHASES / symmetry))))
    variances = np.full(len(gains), noise_var + _START_VAR * power)
    if power < max(_LEAST_GAIN**2, 2 * noise_var):
        return None
    for step in range(_EM_STEPS):
        alphabets = Alphabets(gains[:, None] * points, np.zeros((len(gains), len(points))))
        evidence = Evidence(
            parts(z[:, None].repeat(len(gains), 1)), (2 / variances).repeat(2)[None]
        )
        posterior, fit = evidence.probabilities(alphabets)
        if step == _EM_STEPS - 1:
            break
        overlap = (points.conj() @ posterior) @ z
        energy = posterior.sum(axis=2) @ np.abs(points) ** 2
        gains = np.append(1, (overlap / energy)[1:])  # the first keeps the old gain
        squares = power * len(z) - 2 * (gains.conj() * overlap).real + np.abs(gains) ** 2 * energy
        variances = np.maximum(squares / len(z), noise_var)
        if step == _SCREENING_STEPS - 1:
            kept = np.append(0, 1 + np.argsort(-fit[1:])[:_FINALISTS])
            gains, variances = gains[kept], variances[kept]
    # Over the likelihood of Gaussian symbols of the same power.
    fit += len(z) * (np.log(power / (2 * len(points))) + 1)
    fit[1:] -= _JUMP_PROOF
    best = int(fit.argmax())
    if fit[best] < (0 if best else _FIT_PROOF):
        return None
    turns = np.round(np.angle(gains[best]) * symmetry / (2 * np.pi)) / symmetry
    return Jump(gains[best] * 1j ** (-4 * turns), variances[best] / abs(gains[best]) ** 2)

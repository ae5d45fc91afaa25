"""Carrier offsets before any decision, from the cyclic prefixes and the pilots.

Offsets are in cycles a sample.
"""

import numpy as np

from ..grid import Grid

_USER_SPREAD = 0.1  # subcarriers: how far a user's offset is expected from the others'
_ALIKE = 0.01  # the least squared distance between two users' covariances that counts
_LEAST_ERROR = 0.1  # of the strongest direction's power: the channel is only roughly known
_MOST_APART = 0.4  # subcarriers: beyond this, a user's interference cannot be cancelled
# Nats. Phase noise and distortion limit how sure pilots can be between aliases, whatever the SNR.
_MOST_EVIDENCE = 100.0


def _prefix_rows(grid: Grid) -> np.ndarray:
    """Which of the samples that have one an FFT later are repeated there."""
    symbol = np.arange(grid.symbols).repeat(grid.prefix + grid.fft_size)
    return (np.arange(grid.length) < grid.body_starts[symbol])[: grid.length - grid.fft_size]


def _whitening(received: np.ndarray, floor: float) -> np.ndarray:
    """Gives each strong direction equal weight, so that no one source decides.

    Those under `floor` times the mean count for less.
    """
    values, vectors = np.linalg.eigh(received.T @ received.conj() / len(received))
    return vectors.conj() / np.sqrt(np.maximum(values, 0) + floor * values.mean())


def _repetition(grid: Grid, samples: np.ndarray) -> tuple[np.ndarray, int]:
    """The covariance of the prefixes with their copies, less what any other sample shows (a tone
    repeats everywhere), and the number of prefix samples."""
    early, late, prefix = samples[: -grid.fft_size], samples[grid.fft_size :], _prefix_rows(grid)
    count = int(prefix.sum())
    weight = np.where(prefix, 1 / max(count, 1), -1 / max(len(prefix) - count, 1))
    return (late.T * weight) @ early.conj(), count


def common_offset(grid: Grid, received: np.ndarray, expected: float) -> float | None:
    """The offset, within half a subcarrier of `expected`, at which the prefixes repeat, if any."""
    if not grid.prefix.any():
        return None
    samples = received @ _whitening(received, 1.0)
    repetition, count = _repetition(grid, samples)
    correlation = np.trace(repetition) * np.exp(-2j * np.pi * expected * grid.fft_size)
    by_chance = np.sum(np.mean(np.abs(samples) ** 2, axis=0) ** 2) / count
    if abs(correlation) ** 2 < 9 * by_chance:
        return None
    return expected + float(np.angle(correlation)) / (2 * np.pi * grid.fft_size)


def offsets_from_prefixes(
    grid: Grid, received: np.ndarray, channel: np.ndarray, common: float
) -> tuple[np.ndarray, np.ndarray]:
    """Each user's offset from `common`, and its variance, for a (U, N, K) channel.

    The prefixes repeat with the sum of the users' spatial covariances, each turned by its own
    offset. That is rough, but has none of the aliases of pilots that lie far apart.
    """
    users, cycle = grid.users, 2 * np.pi * grid.fft_size
    prior_var = (2 * np.pi * _USER_SPREAD) ** 2
    if not grid.prefix.any():
        return np.zeros(users), np.full(users, prior_var / cycle**2)
    whitening = _whitening(received, 1e-4)  # a weak user's direction must count in full
    samples, channel = received @ whitening, channel.transpose(2, 0, 1) @ whitening
    repetition, count = _repetition(grid, samples)
    repetition *= np.exp(-1j * cycle * common)
    shapes = (channel.transpose(0, 2, 1) @ channel.conj()).reshape(users, -1)
    gram = (shapes.conj() @ shapes.T).real
    sizes = np.sqrt(gram.diagonal()) + 1e-150
    shapes, gram = shapes / sizes[:, None], gram / np.outer(sizes, sizes)
    # Users whose covariances are alike cannot be told apart, and share their mean.
    inverse = np.linalg.inv(gram + _ALIKE * np.eye(users))
    turned = inverse @ (shapes.conj() @ repetition.ravel())
    # The error of a product is the signal in it times what does not repeat.
    power = np.mean(np.abs(samples) ** 2, axis=0).max()
    error_var = power * max(power - np.abs(repetition.diagonal()).max(), _LEAST_ERROR) / count
    angle_var = error_var * inverse.diagonal() / (np.abs(turned) ** 2 + 1e-150)
    angle_var += prior_var * (_ALIKE * inverse.diagonal()) ** 2
    kept = prior_var / (prior_var + angle_var)
    return kept * np.angle(turned) / cycle, kept * angle_var / cycle**2


def offset_from_pilots(
    taps: np.ndarray, times: np.ndarray, prior: tuple[float, float], fft_size: int
) -> tuple[float, float]:
    """One user's most probable offset and its variance.

    Row s of `taps` holds what the pilots at `times[s]` say of the user's channel, scaled so that
    the squared norm of the rows' sum, once they are turned back, is the log-likelihood.
    """
    mean, variance = prior
    if len(times) < 2:
        return prior
    products, times = taps.conj() @ taps.T, times - times.mean()
    reach = _MOST_APART / fft_size
    offsets = np.linspace(-reach, reach, 2 * int(48 * reach * np.ptp(times)) + 33)
    for zoom in range(3):
        turned = np.exp(-2j * np.pi * np.outer(offsets, times))
        score = np.sum((turned.conj() @ products) * turned, axis=1).real
        if not zoom:
            score *= min(1, _MOST_EVIDENCE / (np.ptp(score) + 1e-30))
        score -= (offsets - mean) ** 2 / (2 * variance)
        best, step = offsets[np.argmax(score)], offsets[1] - offsets[0]
        offsets = best + np.linspace(-step, step, 17)
    turned = np.exp(-2j * np.pi * best * times)
    gaps = 2 * np.pi * np.subtract.outer(times, times)
    information = max((turned.conj() @ (products * gaps**2) @ turned).real, 0)
    return float(best), 1 / (information + 1 / variance)

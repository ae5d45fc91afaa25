"""A moving channel as a polynomial in time, through its values at a few nodes.

    h(t) = sum over nodes of weight(t) h(node)

So the signal is a weighted sum of what channels that hold still would give.
"""

from collections.abc import Iterator

import numpy as np

from ..grid import Grid

_TOLERANCE = 1e-5  # of a gain: 100 dB below the signal
# Radians that the fastest path turns in a stretch of symbols. Shorter stretches need fewer nodes,
# but each node costs a frequency response.
_MOST_TURN = 2.0


def stretches(grid: Grid, doppler: float) -> Iterator[slice]:
    """Runs of symbols that share a polynomial. `doppler` is in cycles a sample."""
    turn = 2 * np.pi * doppler * grid.length
    count = min(max(int(np.ceil(turn / _MOST_TURN)), 1), grid.symbols)
    for number in range(count):
        yield slice(number * grid.symbols // count, (number + 1) * grid.symbols // count)


def node_count(length: int, doppler: float) -> int:
    """Enough for `length` samples: n of Chebyshev's nodes err by 2 (turn / 4)**n / n! at most."""
    quarter_turn = np.pi * doppler * length / 2
    count, error = 1, 2 * quarter_turn
    while error > _TOLERANCE:
        count += 1
        error *= quarter_turn / count
    return count


def chebyshev_nodes(length: int, count: int) -> np.ndarray:
    """Times among the samples 0 to length - 1."""
    return length / 2 * (1 - np.cos(np.pi * (np.arange(count) + 0.5) / count)) - 0.5


def node_weights(nodes: np.ndarray, length: int) -> np.ndarray:
    """Lagrange's polynomials at the samples 0 to length - 1, shape (nodes, length)."""
    at_nodes, at_samples = (
        np.polynomial.chebyshev.chebvander((2 * times + 1) / length - 1, len(nodes) - 1)
        for times in (nodes, np.arange(length))
    )
    return np.linalg.inv(at_nodes.T) @ at_samples.T

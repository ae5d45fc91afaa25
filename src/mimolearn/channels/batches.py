"""Many draws of a channel at once, of which a sweep scores all and runs one."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._checks import as_complex, finite
from ..capabilities import offers
from ..errors import InputError
from .draws import ChannelDraw, FixedDraw

# Costs are in nanoseconds on an ordinary core. They only ration the candidates, and are never
# measured, since a result must not depend on the machine.
_CALL_COST, _ENTRY_COST, _PRODUCT_COST = 40_000, 20, 1


class Batch(NamedTuple):
    """`grams(t)` is H'H at symbol time t, with shape (K, K, 2, draws): parts before draws.

    Only its lower triangle need be filled.
    """

    grams: Callable[[int], np.ndarray]
    draw: Callable[[int], ChannelDraw]


def grams_of(matrices: np.ndarray) -> np.ndarray:
    """As in `Batch`, from shape (draws, N, K)."""
    grams = (matrices.conj().transpose(0, 2, 1) @ matrices).transpose(1, 2, 0)
    return np.ascontiguousarray(np.stack([grams.real, grams.imag], axis=2))


def fixed_batch(matrices: np.ndarray) -> Batch:
    return Batch(lambda time: grams_of(matrices), lambda number: FixedDraw(matrices[number]))


def batch_of(channel: Any, draws: Sequence[ChannelDraw]) -> Batch:
    return Batch(
        lambda time: grams_of(np.array([matrix_at(channel, each, time) for each in draws])),
        draws.__getitem__,
    )


def matrix_at(channel: Any, draw: ChannelDraw, time: int) -> np.ndarray:
    """Checked, since the draw may be a user's own."""
    name, shape = "the channel's matrix", (channel.antennas, channel.users)
    matrix = as_complex(draw.matrix(time), name, np.complex128)
    if matrix.shape != shape:
        raise InputError(f"{name} must have shape {shape}, got {matrix.shape}")
    return finite(matrix, name)


def draw_batch(channel: Any, rng: np.random.Generator, count: int) -> Batch:
    """All at once if the channel can, and else one by one."""
    if own_cost(channel):
        return channel.batch(rng, count)
    return batch_of(channel, [channel.draw(rng) for _ in range(count)])


def cost_of_a_draw(channel: Any) -> float:
    return own_cost(channel) or _CALL_COST + 2 * matrix_cost(channel)


def matrix_cost(channel: Any) -> float:
    """Of drawing a whole matrix, and its Gram matrix."""
    return channel.antennas * channel.users * (_ENTRY_COST + _PRODUCT_COST * channel.users)


def own_cost(channel: Any) -> float | None:
    """None where there is no `batch`, or a subclass draws otherwise."""
    return channel.batch_cost() if offers(channel, "batch_cost") else None

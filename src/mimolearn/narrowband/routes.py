"""Two ways from symbols to decisions, on the same random streams: only rounding parts them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .. import _kernels
from .._checks import aligned_zeros, as_contiguous, parts
from ..capabilities import offers
from ..errors import InputError
from .link import Link

_BLOCK_SAMPLES = 2**17  # received samples that the plain route holds, whatever the data length
_BLOCK_SYMBOLS = 2**15  # symbols that the fused route holds
_TILE_BYTES = 192 * 1024  # of samples: the fastest tile in both precisions


class Route(NamedTuple):
    """`step(n)`, for n up to `block`, sends n symbols; it returns their indices and decisions."""

    block: int
    step: Callable[[int], tuple[np.ndarray, np.ndarray]]


def plain_route(link: Link, receiver: Any) -> Route:
    """Calls each part in turn, so it serves any parts."""
    decide, name = getattr(receiver, "track", None) or receiver.detect, "the receiver's decisions"

    def step(length: int) -> tuple[np.ndarray, np.ndarray]:
        sent, received = link.send(length, link.constellation)
        decided = link.constellation.checked_indices(decide(received), name)
        if decided.shape != sent.shape:
            raise InputError(f"{name} must have shape {sent.shape}, got {decided.shape}")
        return sent, as_contiguous(decided, np.int64)

    return Route(max(_BLOCK_SAMPLES // link.antennas, 64), step)


def fused_route(link: Link, receiver: Any) -> Route | None:
    """One kernel up to the estimates, where every part can say all that it does."""
    quantizer, paths = link.quantizer_form, link.path_form
    if not (
        link.transmitters.tabulated
        and paths is not None
        and (link.adc is None or quantizer is not None)
        and offers(receiver, "linear_form")
    ):
        return None
    form = receiver.linear_form()
    # The kernel checks nothing, so parts of the wrong size are left to the plain route's errors.
    if form is None or form.weights.shape != (2 * link.antennas, 2 * link.users):
        return None
    if form.needs_still and len(paths.doppler):
        return None
    real = np.finfo(link.dtype).dtype
    weights, top, shift = form.weights, 0.0, None
    bias = per_step = np.empty(0)
    if quantizer is not None:
        bits, bias, steps = quantizer
        if bits is None:
            shift = (bias @ weights).astype(real)
        else:  # the kernel leaves samples in units of steps
            weights, per_step = weights * steps[:, None], 1 / steps
            top = 2 ** (bits - 1) - 0.5
    points, mixing, bias, per_step, weights = (
        _aligned(array, real)
        for array in (parts(link.transmitters.points), paths.mixing, bias, per_step, weights)
    )
    tile = min(max(_TILE_BYTES // mixing[0].nbytes // 16 * 16, 32), 256)
    carried, samples = (aligned_zeros((tile, width), real) for width in mixing.shape)

    def step(length: int) -> tuple[np.ndarray, np.ndarray]:
        sent = link.next_indices(length, link.constellation)
        estimates = np.empty((length, 2 * link.users), real)
        _kernels.narrowband.run_link(
            points, sent, paths.doppler, link.time, mixing,
            link.noise_key, link.row, link.noise_var,
            bias, per_step, top, weights, carried, samples, estimates,
        )  # fmt: skip
        link.advance(length)
        return sent, form.decide(estimates if shift is None else estimates + shift)

    return Route(max(_BLOCK_SYMBOLS // link.users // tile, 1) * tile, step)


def _aligned(array: np.ndarray, dtype: np.dtype) -> np.ndarray:
    copy = aligned_zeros(array.shape, dtype)
    copy[...] = array
    return copy

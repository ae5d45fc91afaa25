"""Two ways from symbols to decisions, on the same random streams: only rounding parts them."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._checks import as_contiguous
from ..capabilities import acts_as, offers
from ..errors import InputError
from ..simulation.rate import RateMeter, attempt
from .fused import FusedLink
from .link import Link

_BLOCK_SAMPLES = 2**17  # received samples that the plain route holds, whatever the data length
_BLOCK_SYMBOLS = 2**15  # symbols that the fused route holds


class Route(NamedTuple):
    """`step(n)`, for n up to `block`, sends n symbols; it returns their indices and decisions.

    Steps leave some rows with a `RateMeter`, and `llr` gives the LLRs from what they leave.
    """

    block: int
    step: Callable[[int], tuple[np.ndarray, np.ndarray]]
    llr: Callable[[np.ndarray], np.ndarray]


def plain_route(link: Link, receiver: Any, meter: RateMeter | None = None) -> Route:
    """Calls each part in turn, so it serves any parts."""
    track, name = getattr(receiver, "track", None), "the receiver's decisions"
    meter = meter or RateMeter(link.constellation, 0)
    if not hasattr(receiver, "llr"):
        meter.give_up()

    def step(length: int) -> tuple[np.ndarray, np.ndarray]:
        sent, received = link.send(length, link.constellation)
        rows = meter.next_rows(length)
        if track and len(rows):
            decided = _tracked(receiver, received, meter, sent[rows], rows)
        else:
            if len(rows):
                meter.hold(sent[rows], received[rows])
            decided = (track or receiver.detect)(received)
        decided = link.constellation.checked_indices(decided, name)
        if decided.shape != sent.shape:
            raise InputError(f"{name} must have shape {sent.shape}, got {decided.shape}")
        return sent, as_contiguous(decided, np.int64)

    block = max(_BLOCK_SAMPLES // link.antennas, 64)
    return Route(block, step, np.asarray if track else partial(_llr_of_samples, receiver))


def _tracked(
    receiver: Any, received: np.ndarray, meter: RateMeter, sent: np.ndarray, rows: np.ndarray
) -> Any:
    """A tracker's decisions. Its LLRs depend on all that came before, so they are taken now."""
    if offers(receiver, "detect_all") and _stands_for(receiver, "track_all", "track", "llr"):
        found = receiver.track_all(received)
        meter.hold(sent, found.llr[rows])
        return found.indices
    llr = attempt(lambda: np.asarray(copy.deepcopy(receiver).llr(received.copy()))[rows])
    if llr is None:
        meter.give_up()
    else:
        meter.hold(sent, llr)
    return receiver.track(received)


def _stands_for(receiver: Any, method: str, *others: str) -> bool:
    """Whether the receiver has `method`, and nothing has replaced `others` since it was defined."""
    owner = next((cls for cls in type(receiver).__mro__ if method in vars(cls)), None)
    return owner is not None and acts_as(receiver, owner, method, *others)


def _llr_of_samples(receiver: Any, received: np.ndarray) -> np.ndarray:
    # A receiver with a linear form has no state to change; a user's own may change it in `llr`.
    pure = offers(receiver, "linear_form") and _keeps_llr(receiver) and receiver.linear_form()
    return (receiver if pure else copy.deepcopy(receiver)).llr(received)


def _keeps_llr(receiver: Any) -> bool:
    """Whether its `llr` is the one that its linear form was written for."""
    return _stands_for(receiver, "linear_form", "llr")


def fused_route(link: Link, receiver: Any, meter: RateMeter | None = None) -> Route | None:
    """One kernel up to the estimates, where every part can say all that it does."""
    paths = link.path_form
    if paths is None or not (link.fusable and offers(receiver, "linear_form")):
        return None
    form = receiver.linear_form()
    # The kernel checks nothing, so parts of the wrong size are left to the plain route's errors.
    if form is None or form.weights.shape != (2 * link.antennas, 2 * link.users):
        return None
    if form.needs_still and len(paths.doppler):
        return None
    fused = FusedLink(link, form.weights)
    meter = meter or RateMeter(link.constellation, 0)
    llr = form.llr if _keeps_llr(receiver) else None

    def step(length: int) -> tuple[np.ndarray, np.ndarray]:
        sent = link.next_indices(length, link.constellation)
        estimates = fused.estimates(sent)
        if len(rows := meter.next_rows(length)):
            # The kernel keeps no samples, so an `llr` that needs them has those rows made again.
            meter.hold(sent[rows], estimates[rows] if llr else link.preview(sent[rows], rows))
        link.advance(length)
        return sent, form.decide(estimates)

    block = max(_BLOCK_SYMBOLS // link.users // fused.tile, 1) * fused.tile
    return Route(block, step, llr or partial(_llr_of_samples, receiver))

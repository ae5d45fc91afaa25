"""A hidden Markov chain whose state either stays or is drawn afresh from a prior."""

import numpy as np

from ... import _kernels
from ..._checks import Doubles


def filtered(
    likelihoods: Doubles, stays: Doubles, prior: Doubles, before: Doubles
) -> tuple[Doubles, Doubles]:
    """Each step's probabilities (n, states) given the past, and its own likelihood (n,).

    `stays` is the chance that the state is kept from the step before; it must be under 1.
    """
    out, evidence = np.empty(likelihoods.shape), np.empty(len(likelihoods))
    _kernels.positioning.filter_chain(
        np.ascontiguousarray(likelihoods), stays, prior, before, out, evidence
    )
    return out, evidence


def smoothed(probabilities: Doubles, stays: Doubles, prior: Doubles) -> Doubles:
    """The probabilities given every step, from the filtered ones."""
    out = probabilities.copy()
    _kernels.positioning.smooth_chain(stays, prior, out)
    return out

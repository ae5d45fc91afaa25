"""Maximum-likelihood hyperparameters, for inputs and targets of zero mean and unit size."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import Bounds, OptimizeResult, minimize

from ..._checks import Doubles
from .kernel import Kernel
from .likelihood import MarginalLikelihood

OPTIMIZERS = ("lbfgs", "cg")
SCREENING_ROWS = 400  # on a larger survey the starts compete on this many rows; the best goes on
ROUNDING_STEP = 2.0**-14


def maximize_likelihood(
    inputs: Doubles,
    targets: Doubles,
    *,
    optimizer: str,
    n_restarts: int,
    max_iter: int,
    rng: np.random.Generator,
) -> tuple[Kernel, int]:
    """Climb from one fixed start and `n_restarts` random ones.

    Return the most likely kernel and the iterations of the climb that reached it.
    """
    # A search amplifies last-digit differences, such as those from moving the origin. Rounding
    # removes them, and adds far less noise than the least that the bounds allow.
    inputs, targets = (np.round(data / ROUNDING_STEP) * ROUNDING_STEP for data in (inputs, targets))
    width = inputs.shape[1]
    bounds = Bounds(_logs(width, 1e-4, 1e-2, 1e-8, 1e-6), _logs(width, 1e3, 1e3, 1e2, 1e1))
    first = _logs(width, 1.0, 1.0, 0.1, 1e-2)
    starts = [first, *(first + rng.uniform(-1.5, 1.5, width + 3) for _ in range(n_restarts))]

    rows = np.sort(rng.permutation(len(inputs))[:SCREENING_ROWS])
    screening = MarginalLikelihood(inputs[rows], targets[rows])
    climbs = (_climb(screening, start, bounds, optimizer, max_iter) for start in starts)
    best = min(climbs, key=lambda climb: climb.fun)
    if len(rows) < len(inputs):
        best = _climb(MarginalLikelihood(inputs, targets), best.x, bounds, optimizer, max_iter)
    return Kernel.from_logs(best.x), int(best.nit)


def _logs(width: int, signal: float, length: float, linear: float, noise: float) -> Doubles:
    """Log hyperparameters; squared distances and inner products grow as `width`."""
    return np.log([signal, *[length * np.sqrt(width)] * width, linear / width, noise])


def _climb(
    likelihood: MarginalLikelihood, start: Doubles, bounds: Bounds, optimizer: str, max_iter: int
) -> OptimizeResult:
    rows = len(likelihood.targets)

    def loss(logs: Doubles) -> tuple[float, Doubles]:
        value, gradient = likelihood(Kernel.from_logs(logs))
        return -value / rows, -gradient / rows

    if optimizer == "cg":
        return _conjugate_gradient(loss, start, bounds, max_iter)
    options = {"maxiter": max_iter, "ftol": 1e-6, "maxcor": 30}
    return minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)


def _conjugate_gradient(
    loss: Callable[[Doubles], tuple[float, Doubles]], start: Doubles, bounds: Bounds, max_iter: int
) -> OptimizeResult:
    """Search over angles whose sines span the bounds; clipping would stall the line search."""
    middle, radius = (bounds.ub + bounds.lb) / 2, (bounds.ub - bounds.lb) / 2

    def angle_loss(angles: Doubles) -> tuple[float, Doubles]:
        value, gradient = loss(middle + radius * np.sin(angles / radius))
        return value, gradient * np.cos(angles / radius)

    angles = radius * np.arcsin(np.clip((start - middle) / radius, -1, 1))
    result = minimize(angle_loss, angles, jac=True, method="CG", options={"maxiter": max_iter})
    result.x = middle + radius * np.sin(result.x / radius)
    return result

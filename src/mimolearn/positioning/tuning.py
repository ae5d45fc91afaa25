"""Maximum-likelihood hyperparameters, for inputs and targets of zero mean and unit size."""

import numpy as np
from scipy.optimize import Bounds, OptimizeResult, minimize

from ._checks import Doubles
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
    return Kernel.from_logs(np.clip(best.x, bounds.lb, bounds.ub)), int(best.nit)


def _logs(width: int, signal: float, length: float, linear: float, noise: float) -> Doubles:
    """Log hyperparameters; squared distances and inner products grow as `width`."""
    return np.log([signal, *[length * np.sqrt(width)] * width, linear / width, noise])


def _climb(
    likelihood: MarginalLikelihood, start: Doubles, bounds: Bounds, optimizer: str, max_iter: int
) -> OptimizeResult:
    rows = len(likelihood.targets)

    def loss(logs: Doubles) -> tuple[float, Doubles]:
        # Conjugate gradient knows no bounds, so outside them the loss is a bowl that leads back.
        inside = np.clip(logs, bounds.lb, bounds.ub)
        excess = logs - inside
        value, gradient = likelihood(Kernel.from_logs(inside))
        penalty = float(excess @ excess)
        return penalty - value / rows, np.where(excess == 0, -gradient / rows, 2 * excess)

    if optimizer == "cg":
        return minimize(loss, start, jac=True, method="CG", options={"maxiter": max_iter})
    options = {"maxiter": max_iter, "ftol": 1e-6, "maxcor": 30}
    return minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)

"""The Cramér-Rao bound on the position error in a simulated layout."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_ndtr, ndtr

from ..._checks import Doubles, as_rows, real_number
from ...errors import InputError
from .propagation import DistributedAntennas


def fisher_information(
    layout: DistributedAntennas, users: ArrayLike, shadowing_var: float
) -> Doubles:
    """The information about each user's position in one RSS vector, shape (n, d, d), in 1/m^2.

        J = sum_m w(z_m) grad(mu_m) grad(mu_m)' / shadowing_var
        w(z) = Phi(-z) + z phi(z) + phi(z)^2 / Phi(z)

    mu_m is antenna m's mean RSS, and z_m how far the noise floor is above it, in standard
    deviations. w is the share of information that a reading keeps when clamped at the floor.
    Shadowing is independent among antennas, and there is no fading.
    """
    if real_number(shadowing_var, "shadowing_var", least=0) == 0:
        raise InputError("shadowing_var must be positive: without noise there is no bound")
    antennas, loss = np.asarray(layout.positions), layout.path_loss
    away = as_rows(users, "users", antennas.shape[1])[:, None] - antennas
    distances = np.linalg.norm(away, axis=2)
    exponents = np.array([0, *loss.exponents])[np.searchsorted(loss.breakpoints_m, distances)]
    slopes = 10 / np.log(10) * exponents / np.maximum(distances, loss.breakpoints_m[0]) ** 2
    weights = slopes**2 / shadowing_var
    if layout.noise_floor_dbm is not None:
        means = layout.transmit_power_dbm - loss(distances)
        z = np.clip((layout.noise_floor_dbm - means) / np.sqrt(shadowing_var), -40, 40)
        log_density = -(z**2 + np.log(2 * np.pi)) / 2
        weights *= ndtr(-z) + z * np.exp(log_density) + np.exp(2 * log_density - log_ndtr(z))
    return (away * weights[..., None]).transpose(0, 2, 1) @ away


def cramer_rao_bound(
    layout: DistributedAntennas, users: ArrayLike, shadowing_var: float
) -> Doubles:
    """The least mean squared error of an unbiased estimate, trace(J^-1): shape (n,), in m^2.

    `users` has shape (n, d), in metres, and `shadowing_var` is in dB^2. The bound is infinite
    where some direction changes no reading. An estimate that knows where users can be is biased,
    and can do a little better near the area's edges.

    Examples
    --------
    >>> import numpy as np
    >>> from mimolearn.positioning import DistributedAntennas, cramer_rao_bound
    >>> layout = DistributedAntennas.random(8, side_m=50, rng=0)
    >>> surveyed = np.random.default_rng(1).uniform(0, 50, (60, 2))
    >>> cramer_rao_bound(layout, surveyed, shadowing_var=4).shape
    (60,)
    """
    spectra = np.linalg.eigvalsh(fisher_information(layout, users, shadowing_var))
    regular = spectra[:, 0] > 1e-12 * spectra[:, -1]
    bound = np.full(len(spectra), np.inf)
    bound[regular] = (1 / spectra[regular]).sum(axis=1)
    return bound

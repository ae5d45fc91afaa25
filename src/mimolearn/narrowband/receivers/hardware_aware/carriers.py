"""Each user's carrier frequency offset (CFO), in radians a symbol, and its pilots' phase noise."""

from functools import cache
from typing import NamedTuple

import numpy as np
import scipy  # its parts load on first use

from ....inference.noise import Noise

_OVERSAMPLING = 4  # of the periodograms: close enough for Gauss-Newton steps to finish
_SPARE_DIRECTIONS = 3  # searched beside the users', since interferers may be stronger
_LARGE_CFO_PENALTY = 0.1  # of the fit, at half a cycle a symbol: enough to break ties
_WIDEST_SPREAD = 2 * np.pi * 0.02  # of one user's offset from the common one
_CONDITION_LOSS = 3  # by which an offset may make the pilots harder to separate
_FALSE_ALARM, _BLIND_FALSE_ALARM = 1e-4, 1e-3
_LARGEST_POINT = 1.6  # of unit-power QAM
_FOLLOWED_OFFSET = 1e-3  # a tracker takes up a smaller one at once
# The priors to choose among: the rms of the users' offsets about the common one, and the variance
# of a phase's step from one symbol to the next (up to about 1.5 degrees rms).
_OWN_OFFSETS, _STEP_VARS = (1e-7, 5e-4, 5e-3), (0, 1e-5, 1e-4, 6e-4)
_COMMON_OFFSET = 1e-2  # the rms of what the search leaves
_MOST_MODES, _ROWS_PER_MODE = 20, 8  # of a phase's random walk
_MOST_WEIGHTS = 400  # of all users together, since the time is cubic in them
_PROOF = 6  # nats by which moving phases must beat still ones


def searched_offsets(
    samples: np.ndarray, pilots: np.ndarray, times: np.ndarray, common: float | None
) -> np.ndarray:
    """Rough offsets that bring the pilots into the span of the samples' strongest directions.

    `times` are the rows' places among the pilots. The search is about any given `common` offset.
    """
    rows, users = pilots.shape
    rank = min(users + _SPARE_DIRECTIONS, samples.shape[1], rows // 3)
    if rank < min(users, samples.shape[1]):  # too few pilots: they would fit anywhere
        return np.full(users, common or 0.0)
    directions = np.linalg.svd(samples / np.linalg.norm(samples, axis=0), full_matrices=False)[0]
    directions = directions[:, :rank] * np.exp(-1j * (common or 0) * times)[:, None]
    size = _OVERSAMPLING * int(times[-1] - times[0] + 1)
    cfos = 2 * np.pi * np.fft.fftfreq(size)

    def shares(columns: np.ndarray) -> np.ndarray:
        """For each offset, how much of each unit column the directions hold."""
        products, found = np.zeros((size, rank), complex), np.empty((size, users))
        for user, column in enumerate(columns.T):
            products[(times - times[0]).astype(int)] = column.conj()[:, None] * directions
            spectrum = np.fft.fft(products, axis=0)
            found[:, user] = np.vecdot(spectrum, spectrum).real
        return found

    def preference(distance: np.ndarray) -> np.ndarray:
        return 1 - _LARGE_CFO_PENALTY * np.sqrt(np.abs(distance) / np.pi)

    chance = scipy.special.betaincinv(rank, rows - rank, 1 - _FALSE_ALARM / size)
    middle = 0
    if common is None:
        total = shares(np.linalg.qr(pilots)[0]).sum(axis=1) * preference(cfos)
        middle = int(total.argmax()) if total.max() > total[0] + chance / 2 else 0
    distance = np.roll(cfos, middle)
    own = shares(pilots / np.linalg.norm(pilots, axis=0))
    own *= (preference(distance) * (np.abs(distance) < _WIDEST_SPREAD))[:, None]
    found, worst = np.full(users, cfos[middle]), _CONDITION_LOSS * np.linalg.cond(pilots)
    for user in np.flatnonzero(own.max(axis=0) > np.maximum(2 * own[middle], chance)):
        moved = found.copy()
        moved[user] += distance[own[:, user].argmax()]
        if np.linalg.cond(pilots * np.exp(1j * np.outer(times, moved))) < worst:
            found = moved
    return found + (common or 0.0)


def blind_offset(z: np.ndarray, near: float, symmetry: int) -> float | None:
    """The common offset in (T, K) estimates of symbols, if it is provably not `near`.

    With n-fold `symmetry`, their nth power has a mean, which turns n times as fast.
    """
    z = z / np.sqrt(np.mean(np.abs(z) ** 2, axis=0) + 1e-300)
    powers = np.sign(z) ** symmetry * np.minimum(np.abs(z), _LARGEST_POINT) ** min(symmetry, 4)
    powers *= np.exp(-1j * symmetry * near * np.arange(len(z)))[:, None]
    size = _OVERSAMPLING * len(z)
    spectra = np.abs(np.fft.fft(powers, size, axis=0)) ** 2
    total = np.sum(spectra / (spectra.mean(axis=0) + 1e-300), axis=1)
    change = 2 * np.pi * np.fft.fftfreq(size)[total.argmax()] / symmetry
    proven = total.max() > scipy.special.gammainccinv(z.shape[1], _BLIND_FALSE_ALARM / len(z))
    return near + change if proven and abs(change) > _FOLLOWED_OFFSET else None


class Linearised(NamedTuple):
    """The pilots' fit at some phases. `regressors` start with the users' signals."""

    residual: np.ndarray
    regressors: np.ndarray
    channel: np.ndarray  # (K, N); it follows any change of the phases
    noise: Noise

    def derivatives(self, shapes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The gradient and Fisher information of each user's weights on (T, M) phase shapes."""
        users, count = len(self.channel), shapes.shape[1]
        changes = (1j * self.regressors[:, :users, None] * shapes[:, None]).reshape(len(shapes), -1)
        basis = np.linalg.qr(self.regressors)[0]
        changes -= basis @ (basis.conj().T @ changes)
        matched = self.noise.weighted(self.channel).conj()
        scores = (self.residual @ matched.T).repeat(count, axis=1)
        overlap = np.kron(matched @ self.channel.T, np.ones((count, count)))
        gradient = 2 * np.sum(changes.conj() * scores, axis=0).real
        return gradient, 2 * ((changes.conj().T @ changes) * overlap).real

    def shows_offsets(self, times: np.ndarray) -> bool:
        """A score test, for each user and for all together."""
        gradient, information = self.derivatives(times[:, None] / len(times))
        information += np.eye(len(gradient))
        each = scipy.special.chdtrc(
            len(gradient), gradient @ np.linalg.solve(information, gradient)
        )
        together = scipy.special.chdtrc(1, gradient.sum() ** 2 / information.sum())
        return bool(min(each, together) < _FALSE_ALARM)


class Phases(NamedTuple):
    """Each user's phase is a rough offset, a finer one, and the slow modes of a random walk.

    Pilots that are tones, such as a DFT's columns, let one user's turning phase pass for a share of
    its neighbour's channel. So the priors matter, and they are chosen by marginal likelihood.
    """

    rough: np.ndarray  # (K,) radians a symbol
    weights: np.ndarray  # (K, M), on time and on the Karhunen-Loeve modes of a walk of unit steps
    shapes: np.ndarray  # (T, M)
    step_var: float = 0  # of the walk, if one was needed

    @classmethod
    def at(cls, rough: np.ndarray, times: np.ndarray) -> "Phases":
        rows = len(times)
        modes = np.arange(1, min(rows // _ROWS_PER_MODE, _MOST_MODES, _MOST_WEIGHTS // len(rough)))
        walk = (
            np.cos(np.pi * np.outer(times / rows + 0.5, modes))
            * np.sqrt(2 * rows)
            / (np.pi * modes)
        )
        return cls(rough, np.zeros((len(rough), 1 + len(modes))), np.column_stack([times, walk]))

    @property
    def cfo(self) -> np.ndarray:
        return self.rough + self.weights[:, 0]

    @property
    def values(self) -> np.ndarray:
        """Shape (T, K)."""
        return np.outer(self.shapes[:, 0], self.rough) + self.shapes @ self.weights.T

    def improved(self, fit: Linearised, kept: np.ndarray) -> "Phases":
        """A Gauss-Newton step, under the likeliest prior; `fit` covers the `kept` rows."""
        users, count = self.weights.shape
        gradient, information = fit.derivatives(self.shapes[kept])
        gradient += information @ self.weights.ravel()

        @cache
        def fitted(own: float, step_var: float) -> tuple[float, np.ndarray]:
            """The log evidence over still phases, and the weights."""
            used = count if step_var else 1
            places = (count * np.arange(users)[:, None] + np.arange(used)).ravel()
            # The prior's covariance is root @ root.
            root = np.diag(np.tile(np.append(own, np.full(used - 1, np.sqrt(step_var))), users))
            root[::used, ::used] += _COMMON_OFFSET / np.sqrt(users)
            system = np.eye(len(root)) + root @ information[np.ix_(places, places)] @ root
            # Rounding can leave the information a little indefinite where there is no noise.
            system.flat[:: len(system) + 1] *= 1 + 1e-9
            factor = scipy.linalg.lu_factor(system, check_finite=False)
            weights = np.zeros(users * count)
            weights[places] = root @ scipy.linalg.lu_solve(factor, root @ gradient[places])
            return (gradient @ weights - np.log(np.abs(factor[0].diagonal())).sum()) / 2, weights

        own = max(_OWN_OFFSETS, key=lambda each: fitted(each, self.step_var)[0])
        step_var = max(_STEP_VARS, key=lambda each: fitted(own, each)[0])
        if step_var != self.step_var:
            own = max(_OWN_OFFSETS, key=lambda each: fitted(each, step_var)[0])
        evidence, weights = fitted(own, step_var)
        if evidence < (0 if self.rough.any() else _PROOF):
            return self._replace(weights=0 * self.weights, step_var=0)
        return self._replace(weights=weights.reshape(users, count), step_var=step_var)

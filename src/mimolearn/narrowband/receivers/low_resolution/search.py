"""The likelihood of every combination of the users' points, a block at a time."""

from collections.abc import Iterator

import numpy as np
import scipy  # its parts load on first use

from ...._checks import parts
from ....inference.cells import Cells, log_probability
from ....inference.model import Model

# Candidates and rows that are scored at once. Each block of rows tabulates the cells' likelihoods
# anew, so it is long.
CANDIDATES, ROWS = 256, 4096
_NEGLIGIBLE = -50  # nats: such terms change no sum of doubles, and would only underflow slowly


class Search:
    """Scores at most `ROWS` rows. Candidates count with the last user's index running fastest."""

    def __init__(self, model: Model, cells: Cells | None, received: np.ndarray) -> None:
        self.model, self.rows = model, len(received)
        self.users, self.order = model.alphabets.points.shape
        self.inner = min(self.users, int(np.log2(CANDIDATES) // np.log2(self.order)))
        self.per_sigma = np.sqrt(2 / model.noise_var).repeat(2)
        self.exact = np.ones(len(self.per_sigma), bool) if cells is None else np.isinf(cells.top)
        self.samples = (parts(received - model.offset) * self.per_sigma)[:, self.exact]
        self.readings = None if cells is None else self._readings(cells, received)

    def _readings(self, cells: Cells, received: np.ndarray) -> tuple[np.ndarray, ...]:
        """The cells that occur, by converter and edges, and a sparse (T, cells) matrix of ones."""
        columns = np.flatnonzero(~self.exact)
        levels = parts(cells.levels(received))[:, columns] / cells.step[columns]
        span = int(2 * cells.top[columns].max()) + 1
        keys = np.rint(levels + cells.top[columns]).astype(np.int64) + span * columns
        found, places = np.unique(keys.ravel(), return_inverse=True)
        converter = found // span
        step, top = cells.step[converter], cells.top[converter]
        level, offset = found % span - top, parts(self.model.offset)[converter]
        low = np.where(level > -top, (level - 0.5) * step - offset, -np.inf)
        high = np.where(level < top, (level + 0.5) * step - offset, np.inf)
        starts = np.arange(self.rows + 1) * len(columns)
        read = scipy.sparse.csr_array((np.ones(len(places)), places, starts))
        edges = np.array([low, high])[..., None] * self.per_sigma[converter, None]
        return converter, edges, read

    def _blocks(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """(C, K) indices in which only the last `inner` users vary, and (T, C) log-likelihoods."""
        size, shape = self.order**self.inner, (self.order,) * self.users
        for first in range(0, self.order**self.users, size):
            indices = np.column_stack(np.unravel_index(np.arange(first, first + size), shape))
            sent = self.model.alphabets.points[np.arange(self.users), indices]
            mean = (parts(sent @ self.model.channel.T) * self.per_sigma).T
            scores = 0.0
            if self.exact.any():
                own = mean[self.exact]
                scores = self.samples @ own - np.sum(own**2, axis=0) / 2
            if self.readings is not None:
                converter, edges, read = self.readings
                scores = scores + read @ log_probability(*(edges - mean[converter]))
            yield indices, np.asarray(scores)

    def run(self, soft: bool) -> tuple[np.ndarray, np.ndarray]:
        """The likeliest (T, K) indices. If `soft`, the points' (order, T, K) log-likelihoods."""
        best, decided = np.full(self.rows, -np.inf), np.zeros((self.rows, self.users), np.int64)
        marginals = np.full((self.order, self.rows * soft, self.users), -np.inf)
        outer = self.users - self.inner
        for indices, scores in self._blocks():
            place = scores.argmax(axis=1)
            highest = scores[np.arange(self.rows), place]
            better = highest > best
            best[better], decided[better] = highest[better], indices[place[better]]
            if not soft:
                continue
            scores = np.ascontiguousarray(scores.T)
            for user in range(outer, self.users):
                # The users before this one have been summed out.
                scores = scores.reshape(self.order, -1, self.rows)
                np.logaddexp(marginals[..., user], _log_sum(scores, 1), out=marginals[..., user])
                scores = _log_sum(scores, 0)
            for user, point in enumerate(indices[0, :outer]):
                marginals[point, :, user] = np.logaddexp(marginals[point, :, user], scores[0])
        return decided, marginals


def _log_sum(values: np.ndarray, axis: int) -> np.ndarray:
    most = values.max(axis=axis, keepdims=True)
    terms = np.maximum(values - most, _NEGLIGIBLE)
    return np.log(np.exp(terms, out=terms).sum(axis=axis)) + most.squeeze(axis)

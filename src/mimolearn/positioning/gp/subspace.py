"""The principal subspace of an RSS matrix."""

from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..._checks import Doubles, as_rows, output_dtype
from ...errors import InputError
from ...state import LIVE_ANTENNAS, Array, Size, saved

_RANK = Size("components")


@saved(
    mean=Array(float, LIVE_ANTENNAS),
    singular_values=Array(float, _RANK),
    components=Array(float, _RANK, LIVE_ANTENNAS),
)
class Subspace:
    """The singular value decomposition P - mean = U D V' of an RSS matrix.

    Parameters
    ----------
    rss : array of shape (n, M), in dB, with no NaN
    center : bool
        Subtract each antenna's mean first. The paper does not; the first component is then close
        to the mean, and holds most of the energy by itself.

    Attributes
    ----------
    mean : array of shape (M,); zero unless `center`
    singular_values : array of shape (min(n, M),), largest first
    components : array of shape (min(n, M), M); the rows of V'
    """

    def __init__(self, rss: ArrayLike, *, center: bool = False) -> None:
        rows = as_rows(rss, "rss")
        if not len(rows):
            raise InputError("rss has no rows")
        self.mean = rows.mean(axis=0) if center else np.zeros(rows.shape[1])
        _, self.singular_values, self.components = np.linalg.svd(
            rows - self.mean, full_matrices=False
        )

    def reconstruct(self, rss: ArrayLike, n_components: float) -> NDArray[np.floating]:
        """Project rows, shape (m, M), on the leading components: mean + (rss - mean) V_L V_L'."""
        basis = self.components[: self.count(n_components)]
        centred = as_rows(rss, "rss", len(self.mean)) - self.mean
        return (self.mean + centred @ basis.T @ basis).astype(output_dtype(rss), copy=False)

    def reconstruction_errors(self, *, relative: bool = False) -> Doubles:
        """|P - P_L|^2 in dB^2, summed over the matrix; entry L is for L components, from 0.

        With `relative`, as a share of the energy |P - mean|^2.
        """
        errors = np.append(np.cumsum(self.singular_values[::-1] ** 2)[::-1], 0.0)
        return errors / errors[0] if relative and errors[0] else errors

    def count(self, n_components: float) -> int:
        """L itself for an integer; for a share such as 0.95, the least L that holds that energy."""
        available = len(self.components)
        _check_components(n_components, available)
        if isinstance(n_components, Integral):
            return int(n_components)
        enough = self.reconstruction_errors(relative=True)[1:] <= 1 - n_components
        return int(enough.argmax()) + 1


def _check_components(value: Any, available: int) -> None:
    if isinstance(value, Integral):
        valid = 1 <= int(value) <= available
    else:
        valid = isinstance(value, Real) and 0 < float(value) < 1
    if not valid:
        raise InputError(
            f"n_components must be an integer from 1 to {available}, "
            f"or an energy share above 0 and below 1, got {value!r}"
        )

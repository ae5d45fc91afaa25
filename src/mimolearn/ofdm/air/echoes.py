"""What a late path still carries of the symbol before.

Each symbol is a sum of continuous sinusoids. Delaying it by a phase ramp extends it back past its
own start b, where the symbol before was really on air. So a path of delay d also needs

    (previous - current)(n - d)    at the samples n from b to before b + d.

These terms add up rightly even where a delay spans several symbols.
"""

import numpy as np
from scipy import fft, sparse
from scipy.special import i0

from ..._checks import joined, parts
from ..spectra import signed_bins

# The difference is made at twice the rate and then interpolated by a sinc under Kaiser's window,
# which errs by about 1e-8 with these sizes.
_HALF_TAPS, _KAISER_BETA = 12, 18.5
_ROUNDING = 1e-6  # samples by which a delay may pass a whole number and still count as it


class Echoes:
    """For (K, P) `delays` in samples, and symbols of `size` bins.

    Attributes
    ----------
    reach : int
        The samples after a symbol's start that the longest path changes.
    """

    def __init__(self, delays: np.ndarray, size: int, dtype: np.dtype) -> None:
        late = np.ceil(delays - _ROUNDING).astype(np.int64)
        self.reach, self._shape, self._size = int(late.max()), delays.shape, size
        self._places = np.nonzero(np.arange(self.reach)[:, None, None] < late)
        sample, user, path = self._places
        taps = np.floor(-2 * delays)[..., None] + np.arange(1 - _HALF_TAPS, _HALF_TAPS + 1)
        apart = taps + 2 * delays[..., None]
        window = i0(_KAISER_BETA * np.sqrt(np.maximum(1 - (apart / _HALF_TAPS) ** 2, 0)))
        weights = (np.sinc(apart) * window / i0(_KAISER_BETA)).astype(np.finfo(dtype).dtype)
        times = (taps.astype(np.int64)[user, path] + 2 * sample[:, None]) % (2 * size)
        columns = times * len(delays) + user[:, None]
        self._interpolation = sparse.csr_matrix(
            (
                weights[user, path].ravel(),
                columns.ravel(),
                2 * _HALF_TAPS * np.arange(len(user) + 1),
            ),
            shape=(len(user), 2 * size * len(delays)),
        )

    def signals(self, spectra: np.ndarray, prefix: np.ndarray) -> np.ndarray:
        """What to add to each path after each start, shape (S, reach, K, P).

        `spectra` has shape (S + 1, F, K): it begins with the symbol before the first start.
        """
        bins, count = signed_bins(self._size), len(prefix)
        lengths, which = np.unique(prefix, return_inverse=True)
        to_start = np.exp(-2j * np.pi * np.outer(lengths, bins) / self._size).astype(spectra.dtype)
        difference = spectra[:-1] - spectra[1:] * to_start[which, :, None]
        padded = np.zeros((2 * self._size, self._shape[0], count), spectra.dtype)
        padded[bins] = difference.transpose(1, 2, 0) * self._size**-0.5
        doubled = fft.ifft(padded, axis=0, norm="forward", overwrite_x=True)
        values = joined(self._interpolation @ parts(doubled.reshape(-1, count)))
        signals = np.zeros((count, self.reach, *self._shape), spectra.dtype)
        sample, user, path = self._places
        signals[:, sample, user, path] = values.T
        return signals

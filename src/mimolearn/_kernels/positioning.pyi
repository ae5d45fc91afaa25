import numpy as np
from numpy.typing import NDArray

_Doubles = NDArray[np.float64]

def squared_exponential(
    a: _Doubles, b: _Doubles, b_half_norms: _Doubles, variance: float, tile_rows: int, out: _Doubles
) -> None: ...
def squared_exponential_sums(
    a: _Doubles,
    b: _Doubles,
    b_half_norms: _Doubles,
    variance: float,
    weights: _Doubles,
    tile: _Doubles,
    out: _Doubles,
) -> None: ...
def training_covariance(
    scaled: _Doubles,
    gram: _Doubles,
    signal_var: float,
    linear_var: float,
    noise_var: float,
    half_norms: _Doubles,
    smooth: _Doubles,
    covariance: _Doubles,
) -> None: ...
def likelihood_gradient(
    scaled: _Doubles,
    gram: _Doubles,
    weights: _Doubles,
    linear_var: float,
    noise_var: float,
    inverse: _Doubles,
    smooth: _Doubles,
    product: _Doubles,
    vectors: _Doubles,
    gradient: _Doubles,
) -> None: ...

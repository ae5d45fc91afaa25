from numpy import ndarray

def symbol_posterior(
    z: ndarray, precision: ndarray, levels: int, spacing: float, mean: ndarray, variance: ndarray
) -> None: ...
def phase_likelihood(
    z: ndarray,
    precision: ndarray,
    pilots: ndarray,
    is_data: ndarray,
    frequency: ndarray,
    levels: int,
    spacing: float,
    phase: ndarray,
    ramp: ndarray,
    out: ndarray,
) -> None: ...
def solve_streams(
    gram: ndarray, prior_var: ndarray, matched: ndarray, step: ndarray, variance: ndarray
) -> None: ...
def amplifier_posterior(
    a: ndarray,
    v: ndarray,
    b: ndarray,
    w: ndarray,
    slope: ndarray,
    gain: ndarray,
    gain_step: float,
    mean_u: ndarray,
    mean_d: ndarray,
    moments: ndarray,
) -> None: ...

from numpy import ndarray

def run_link(
    points: ndarray,
    indices: ndarray,
    doppler: ndarray,
    time: int,
    mixing: ndarray,
    noise_key: int,
    address: int,
    variance: float,
    bias: ndarray,
    per_step: ndarray,
    top: float,
    weights: ndarray,
    carried: ndarray,
    samples: ndarray,
    estimates: ndarray,
) -> None: ...
def count_errors(
    sent: ndarray, decided: ndarray, errors: ndarray, bit_errors: ndarray, so_far: ndarray
) -> None: ...
def follow_gains(
    banks: ndarray,
    drives: ndarray,
    watches: ndarray,
    rate_values: ndarray,
    points: ndarray,
    spread: ndarray,
    assumed: ndarray,
    limits: ndarray,
    loudness: ndarray,
    trouble: ndarray,
    patience: float,
    grace: int,
    z: ndarray,
    precision: ndarray,
    gains: ndarray,
    mean: ndarray,
    report: ndarray,
) -> tuple[int, bool]: ...

from numpy import ndarray

def run_link(
    indices: ndarray,
    time: int,
    noise_key: int,
    address: int,
    points: ndarray,
    doppler: ndarray,
    mixing: ndarray,
    images: ndarray,
    deviation: ndarray,
    bias: ndarray,
    top: float,
    weights: ndarray,
    code_weights: ndarray,
    code_offsets: ndarray,
    code_scales: ndarray,
    carried: ndarray,
    samples: ndarray,
    codes: ndarray,
    keys: ndarray,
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

"""`detect` beside textbook receivers on impaired captures."""

from typing import NamedTuple

import manual
import numpy as np
from joblib import Parallel, delayed
from plain_captures import plain_receiver, random_case

import mimolearn as ml

DECADES = [1e-3, 1e-2, 1e-1, 0.5001]


class Outcome(NamedTuple):
    ser: np.ndarray  # each user's; 1 if the capture was refused
    predicted: np.ndarray
    status: int
    best_baseline: float
    bit_errors: np.ndarray  # expected and counted, in each decade of predicted probability

    @property
    def matched(self):
        return self.ser.mean() <= 0.003 + 1.5 * self.best_baseline

    @property
    def falsely_sure(self):
        return self.status == 0 and any(self.ser > np.maximum(0.03, 3 * self.predicted))


def drawn(seed, number):
    rng = np.random.default_rng([seed, number])
    case = random_case(rng)
    return case, *case.capture(rng)


def outcome(seed, number, **options):
    case, received, pilots, truth = drawn(seed, number)
    qam, (head, data) = ml.qam(case.order), np.split(received, [len(pilots)])
    decided = [make(qam).fit(head, pilots).detect(data) for make in (ml.MMSE, ml.TrainedZF)]
    best = min(
        np.mean(each != truth) for each in [*decided, plain_receiver(received, pilots, qam.order)]
    )
    try:
        result = ml.detect(received, constellation=qam, pilots=pilots, length=len(truth), **options)
    except ml.InputError:
        result = None
    if result is None or result.rows != len(truth):
        ones = np.ones(case.users)
        return Outcome(
            ones,
            0 * ones,
            2 if result is None else int(not result.locked.all()),
            best,
            np.zeros((2, 3)),
        )
    chance = np.exp(-np.logaddexp(0, np.abs(result.llr.astype(float))))
    wrong = (result.llr > 0) != qam.bits(truth)
    counts = [np.histogram(chance, DECADES, weights=each)[0] for each in (chance, 1.0 * wrong)]
    ser = np.mean(result.indices != truth, axis=0)
    return Outcome(ser, result.predicted_ser, int(not result.locked.all()), best, np.array(counts))


def captures_table(options):
    outcomes = Parallel(options.jobs)(
        delayed(outcome)(options.seed, number, receiver=options.receiver)
        for number in range(options.captures)
    )
    good = [each for each in outcomes if each.ser.max() < 0.01]
    expected, counted = sum(each.bit_errors for each in outcomes)
    rows = {
        "SER at most 0.003 + 1.5 x the best baseline's": f"{sum(each.matched for each in outcomes)} of {len(outcomes)}",
        "Status 0 with a user's SER above 0.03 and 3 x its prediction": sum(
            each.falsely_sure for each in outcomes
        ),
        "Status 0 where every SER is under 0.01": f"{sum(each.status == 0 for each in good)} of {len(good)}",
        "Refused": sum(each.status == 2 for each in outcomes),
        "Bit errors over those that the LLRs predict, in the decades from 1e-3, 1e-2 and 0.1": ", ".join(
            f"{ratio:.2f}" for ratio in counted / expected
        ),
    }
    return ["Captures", "Result"], list(rows.items())


if __name__ == "__main__":
    manual.main(__doc__, {"captures": captures_table}, captures=500, seed=11, receiver="auto")

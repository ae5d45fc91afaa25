"""Block by block in your own loop, from several threads. The kernels release the GIL."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

import mimolearn as ml

QAM, AMPLIFIER = ml.qam(16), ml.Saleh(backoff_db=3)
ANTENNAS, USERS, BLOCK = 128, 4, 500


def one_cell(seed):
    """Threads may share parts and descriptions; a receiver that learns belongs to one thread."""
    rng = np.random.default_rng(seed)
    channel = ml.RayChannel(ANTENNAS, USERS, speed_kmh=50).draw(rng)

    def send(start, length):
        indices = rng.integers(QAM.order, size=(length, USERS))
        noise = rng.normal(0, 0.1, (length, ANTENNAS, 2)) @ [1, 1j]
        return indices, channel.apply(AMPLIFIER(QAM.points[indices]), start) + noise

    pilots, signal = send(0, 100)
    adc = ml.FrontEnd(bits=5).for_signal(signal)
    receiver = ml.TrackingReceiver(QAM, adc).fit(adc(signal), QAM.points[pilots])
    wrong = []
    for start in range(100, 100 + 6 * BLOCK, BLOCK):
        indices, signal = send(start, BLOCK)
        wrong.append(receiver.track(adc(signal)) != indices)
    return float(np.mean(wrong))


with ThreadPoolExecutor(4) as pool:
    error_rates = list(pool.map(one_cell, range(4)))
print("SER in each cell:", error_rates)

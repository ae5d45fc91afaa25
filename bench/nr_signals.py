"""NR PUSCH slots in plain Python, loop by loop as TS 38.211 writes them. No call to mimolearn."""

from fractions import Fraction

import numpy as np
from ofdm_signals import Layout

# Tables 6.4.1.1.3-1 and -2, by type and port: delta, w_f(1) and w_t(1).
PORTS = {
    1: [(0, 1, 1), (0, -1, 1), (1, 1, 1), (1, -1, 1),
        (0, 1, -1), (0, -1, -1), (1, 1, -1), (1, -1, -1)],
    2: [(0, 1, 1), (0, -1, 1), (2, 1, 1), (2, -1, 1), (4, 1, 1), (4, -1, 1),
        (0, 1, -1), (0, -1, -1), (2, 1, -1), (2, -1, -1), (4, 1, -1), (4, -1, -1)],
}  # fmt: skip


def gold(c_init, length):
    x1, x2 = [1] + [0] * 30, [c_init >> n & 1 for n in range(31)]
    for n in range(1600 + length):
        x1.append((x1[n + 3] + x1[n]) % 2)
        x2.append((x2[n + 3] + x2[n + 2] + x2[n + 1] + x2[n]) % 2)
    return [(x1[n + 1600] + x2[n + 1600]) % 2 for n in range(length)]


def gold_dmrs(slot, n_id=1, n_scid=0):
    """r(n), as a function of the DMRS's first symbol, l' and the length."""

    def sequence(first, second, length):
        c_init = 2**17 * (14 * slot + first + second + 1) * (2 * n_id + 1) + 2 * n_id + n_scid
        c = gold(c_init % 2**31, 2 * length)
        return [complex(1 - 2 * c[2 * n], 1 - 2 * c[2 * n + 1]) / 2**0.5 for n in range(length)]

    return sequence


def zadoff_chu_dmrs(slot, n_id=1, hopping="neither"):
    """The same with transform precoding, from 5 resource blocks up."""

    def sequence(first, second, length):
        time, u, v = 14 * slot + first, n_id % 30, 0
        if hopping == "group":
            c = gold(n_id // 30, 8 * time + 8)
            u = (sum(2**m * c[8 * time + m] for m in range(8)) + n_id) % 30
        if hopping == "sequence" and length >= 72:
            v = gold(n_id, time + 1)[time]
        if length == 30:
            return [np.exp(-1j * np.pi * (u + 1) * (n + 1) * (n + 2) / 31) for n in range(30)]
        prime = max(p for p in range(length) if all(p % d for d in range(2, p)))
        ideal = Fraction(prime * (u + 1), 31)
        q = int(ideal + Fraction(1, 2)) + v * (-1) ** int(2 * ideal)
        x = [np.exp(-1j * np.pi * q * m * (m + 1) / prime) for m in range(prime)]
        return [x[n % prime] for n in range(length)]

    return sequence


def prefixes(fft, mu, slot):
    """5.3.1, in units of kappa T_c, and then in samples."""
    in_subframe = [14 * (slot % 2**mu) + symbol for symbol in range(14)]
    lengths = [144 / 2**mu + 16 * (symbol in (0, 7 * 2**mu)) for symbol in in_subframe]
    return np.array([round(length * fft / (2048 / 2**mu)) for length in lengths])


def layout(prbs, fft, mu, slot, ports, sequence, kind=1, length=1, starts=(2, 11), empty_groups=2):
    pilots, data = np.zeros((14, fft, len(ports)), complex), np.zeros((14, fft), bool)
    lowest, count = fft // 2 - 6 * prbs, {1: 6, 2: 4}[kind] * prbs
    data[:, lowest : lowest + 12 * prbs] = True
    for first in starts:
        for second in range(length):
            for m, value in enumerate(sequence(first, second, count)):
                n, k = divmod(m, 2)
                place = lowest + (4 * n + 2 * k if kind == 1 else 6 * n + k)
                for group in range(empty_groups):
                    data[first + second, place + PORTS[kind][2 * group][0]] = False
                for user, port in enumerate(ports):
                    delta, w_f, w_t = PORTS[kind][port]
                    boosted = empty_groups**0.5 * value
                    pilots[first + second, place + delta, user] = w_f**k * w_t**second * boosted
    return Layout(pilots, data, prefixes(fft, mu, slot))

"""The sequences of 3GPP TS 38.211 5.2 that NR's reference signals are made of."""

import math

import numpy as np

GROUPS = 30  # of low-PAPR sequences
_REGISTER = 31  # bits in each of the Gold sequence's two shift registers
_DISCARDED = 1600  # N_c, the bits that are dropped from its start
_STRIDE = _REGISTER - 3  # feedback reaches 3 bits in, so this many new bits need only old ones
# Tables 5.2.2.2-1 to -4, by length: a word for each group, whose digits are (phi(n) + 3) / 2.
_SHORT = {
    6: """
        013310 031130 000320 222310 222013 021000 023000 012021 010200 002030
        023200 010220 223103 223313 222031 222130 011131 001210 000201 022010
        030220 020001 220323 220020 223133 220233 221131 221311 221301 220211
    """,
    12: """
        020003012220 032023112333 033203123030 001333030210 011232212102 003200013123
        213111012220 103100012120 013201032332 011001032310 030330113320 010110331120
        013001021033 021133011010 230233321213 023110011320 111120133102 122123311020
        023311033030 003013331020 323230123210 032302222303 033310010230 310301333010
        012023331033 032133021212 123021211021 003330120320 213221112302 030300311230
    """,
    18: """
        131032013011222111 303123010010321303 032113012222213101 003332023320031012
        221101200020112132 302231211022133031 031232012202331000 220332303122120013
        020020032010001223 313200120033323030 000203223002313003 003331101113200131
        010022101011331323 220000230332013102 031010220011302322 320203310010030123
        010102301333210310 013313101210111332 020113200010022211 333010131210200133
        022022301013031110 201033102001012333 002112201333313232 310200033120132233
        311201010010222003 002033313220003011 011020311033013111 003302310210301113
        102000223303301302 032111121330123131
    """,
    24: """
        103132312010123010333000 103220200201130333023300 100211023101102232011300
        203101332122301000130100 130013112323110232102100 012002203110232101020000
        032312020210100001112200 023121303101031110110330 020311103210123121200000
        221012202120300310230200 000130323201102232103230 031321113322233200120230
        303102321101303113300300 031313322023030012301100 020113230213310301100030
        011020011312132013221100 002133012112211302021110 313120220030111110012200
        020200202000002002202200 003321112012130101120310 001110210130203033211200
        312130223103203111120000 020302032101000023123330 012011222331212110003210
        031011131130130301322100 021001201022122333121210 131133111310232200010100
        300133013222313013132100 020202232001231032100000 301231101310103132203000
    """,
}


def gold(seeds: np.ndarray, length: int) -> np.ndarray:
    """The pseudo-random bits c(n) of 5.2.1, in a row for each c_init of `seeds`."""
    first = np.zeros(_DISCARDED + length + _REGISTER + _STRIDE, np.int8)
    second = np.zeros((len(first), len(seeds)), np.int8)
    first[0] = 1
    second[:_REGISTER] = seeds >> np.arange(_REGISTER)[:, None] & 1
    for start in range(0, _DISCARDED + length, _STRIDE):
        n0, n1, n2, n3, new = (
            slice(start + shift, start + shift + _STRIDE) for shift in (0, 1, 2, 3, _REGISTER)
        )
        first[new] = first[n3] ^ first[n0]
        second[new] = second[n3] ^ second[n2] ^ second[n1] ^ second[n0]
    return (first ^ second.T)[:, _DISCARDED : _DISCARDED + length]


def low_papr(group: int, number: int, length: int) -> np.ndarray:
    """The base sequence of 5.2.2, with u = `group` and v = `number`."""
    n = np.arange(length)
    if length in _SHORT:
        phi = 2 * np.array([int(digit) for digit in _SHORT[length].split()[group]]) - 3
        return np.exp(1j * np.pi / 4 * phi)
    if length == 30:
        return np.exp(-1j * np.pi * (group + 1) * (n + 1) * (n + 2) / 31)
    # A Zadoff-Chu sequence of the largest prime length below, extended cyclically.
    prime = next(p for p in range(length - 1, 1, -1) if _is_prime(p))
    ideal = prime * (group + 1) / 31
    root = math.floor(ideal + 0.5) + number * (-1) ** math.floor(2 * ideal)
    m = n % prime
    return np.exp(-1j * np.pi * (root * m * (m + 1) % (2 * prime)) / prime)


def _is_prime(number: int) -> bool:
    return all(number % factor for factor in range(2, math.isqrt(number) + 1))

"""How the receivers' time grows with the array: python bench/growth.py"""

import timeit

from threadpoolctl import threadpool_limits

import mimolearn as ml

QAM = ml.qam(16)


def seconds(call):
    return min(timeit.repeat(call, number=1, repeat=5))


def main():
    print("receiver      antennas  pilots  fit (ms)  detect (ns a channel use)")
    for make in (ml.ZeroForcing, ml.NaturalELM, ml.SigmoidELM):
        for antennas, pilots in [(256, 3000), (256, 12_000), (1024, 3000)]:
            uplink = ml.Uplink(constellation=QAM, channel=ml.RayChannel(antennas))
            frame = uplink.start(0, rng=0).transmit(pilots)
            receiver = make(QAM)
            fit = seconds(lambda r=receiver, f=frame: r.fit(f.received, f.symbols))
            detect = seconds(lambda r=receiver, f=frame: r.detect(f.received)) / pilots
            print(
                f"{make.__name__:12}  {antennas:8}  {pilots:6}  {fit * 1e3:8.1f}  {detect * 1e9:8.0f}"
            )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()

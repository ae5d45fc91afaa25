"""The OFDM receivers in a 5G uplink of 64 x 8, with 24 resource blocks and TDL-C at 300 ns."""

import runpy

import manual
import numpy as np
from joblib import Parallel, delayed
from part_accuracy import measured_amplifier

import mimolearn as ml
from mimolearn import ofdm

ANTENNAS, USERS, PRBS, TARGET_SER = 64, 8, 24, 1e-2
RECEIVERS = {
    "lmmse": lambda truth: ofdm.LMMSE(truth.grid),
    "aware": lambda truth: ofdm.HardwareAwareReceiver(truth.grid, truth.adc),
    "informed": lambda truth: ofdm.InformedEP(truth.grid, truth),
}


def uplink(order, amplifier=None, bits=None, speed_kmh=0, **grid):
    return ofdm.Uplink(
        grid=ofdm.nr_grid(prbs=PRBS, users=USERS, constellation=ml.qam(order), **grid),
        channel=ml.MultipathChannel(ANTENNAS, USERS, "TDL-C", 300e-9, speed_kmh=speed_kmh),
        amplifier=amplifier,
        front_end=bits and ml.FrontEnd(bits),
    )


def cases(options):
    """Each name's uplink, and two SNRs about the hardware-aware receiver's `TARGET_SER`."""
    yield "Ideal parts, 16-QAM", uplink(16), (-2.5, -1.5)
    yield "Saleh at 6 dB, 16-QAM", uplink(16, ml.Saleh(6)), (-3, -2)
    yield "Rapp at 3 dB, 64-QAM", uplink(64, ml.Rapp(3)), (4, 5)
    yield "1 bit, 16-QAM", uplink(16, bits=1), (6, 8)
    yield "Saleh at 6 dB, 2 bits, 16-QAM", uplink(16, ml.Saleh(6), 2), (-0.5, 0.5)
    precoded = uplink(16, ml.Saleh(6), transform_precoding=True)
    yield "Saleh at 6 dB, 16-QAM, DFT-s-OFDM", precoded, (-1.5, -0.5)
    if options.has_data("opendpd/DPA_200MHz"):
        amplifier = ml.MemoryPolynomial.fit(*measured_amplifier("DPA_200MHz", "train"))
        yield "OpenDPD's DPA, 64-QAM", uplink(64, amplifier), (4, 5)
    yield "120 km/h, ideal parts, 16-QAM", uplink(16, speed_kmh=120), (-2, -1)
    yield "The same at 15 kHz", uplink(16, speed_kmh=120, spacing_hz=15e3), (-2, -1)
    yield "120 km/h, Saleh at 6 dB, 16-QAM", uplink(16, ml.Saleh(6), speed_kmh=120), (-2.5, -1.5)
    yield "120 km/h, 1 bit, 16-QAM", uplink(16, bits=1, speed_kmh=120), (7, 9)


def error_rates(link, snr_db, seed, receivers):
    slot = link.start(snr_db, seed).transmit()
    found = [make(slot.truth).receive(slot.received) for make in receivers.values()]
    return [np.mean(getattr(each, "indices", each) != slot.indices) for each in found]


def log_rates(link, snrs, receivers, slots, options):
    """Each receiver's log SER at the SNRs, on the same slots."""
    seeds = range(options.seed, options.seed + slots)
    calls = (delayed(error_rates)(link, snr, seed, receivers) for snr in snrs for seed in seeds)
    rates = np.reshape(Parallel(options.jobs)(calls), (len(snrs), len(seeds), -1))
    return np.log(rates.mean(axis=1)).T


def snr_at_target(snrs, logs):
    return np.polyval(np.polyfit(logs, snrs, 1), np.log(TARGET_SER))


def uncoded_table(options):
    rows = []
    for name, link, snrs in cases(options):
        lmmse, aware, informed = log_rates(link, snrs, RECEIVERS, options.slots, options)
        snr = snr_at_target(snrs, aware)
        theirs = np.exp(np.polyval(np.polyfit(snrs, lmmse, 1), snr))
        behind = snr - snr_at_target(snrs, informed)
        rows.append([name, f"{snr:.1f}", f"{behind:.2f}", f"{theirs:.3f}"])
    return ["Case", "SNR (dB)", "Behind `InformedEP` (dB)", "`LMMSE`'s SER there"], rows


def coded_table(options):
    """From examples/nr_ldpc.py, which also draws its figure."""
    rows = []
    if options.has_sionna():
        example = runpy.run_path(str(manual.DOCS.parent / "examples/nr_ldpc.py"))
        figure = manual.DOCS / "figures/nr-ldpc.png" if options.write else "nr_ldpc.png"
        for name, (backoff_db, aclr_db, bits) in example["needs"](figure).items():
            rows.append([name, backoff_db, f"{aclr_db:.1f}", bits])
    return ["Receiver", "Least back-off (dB)", "ACLR there (dB)", "Least bits"], rows


class SionnaLMMSE:
    """Sionna's LMMSE estimator and equalizer, given the covariances and the noise's variance."""

    def __init__(self, truth, speed_kmh):
        from sionna.phy import mimo, nr
        from sionna.phy import ofdm as theirs

        self.grid, spacing = truth.grid, truth.grid.spacing_hz
        self.noise_var = truth.noise_var * self.grid.mean_power
        carrier = {"subcarrier_spacing": int(spacing / 1e3), "n_size_grid": PRBS}
        dmrs = {"length": 2, "additional_position": 1, "num_cdm_groups_without_data": 2, "n_id": 1}
        configs = [
            nr.PUSCHConfig(
                nr.CarrierConfig(**carrier), nr.PUSCHDMRSConfig(dmrs_port_set=[port], **dmrs)
            )
            for port in range(USERS)
        ]
        layout, period = (
            nr.PUSCHTransmitter(configs).resource_grid,
            self.grid.length / 14 / self.grid.fft_size / spacing,
        )
        in_time = theirs.tdl_time_cov_mat("C", speed_kmh / 3.6, 3.5e9, period, 14)
        in_frequency = theirs.tdl_freq_cov_mat("C", spacing, 12 * PRBS, 300e-9)
        self.estimator = nr.PUSCHLMMSEChannelEstimator(
            layout, 2, 1, 2, in_time, in_frequency, order="f-t"
        )
        self.equalizer = theirs.LMMSEEqualizer(
            layout, mimo.StreamManagement(np.ones((1, USERS), int), 1)
        )

    def receive(self, received):
        import torch

        grid = self.grid
        bodies = received[grid.body_starts[:, None] + np.arange(grid.fft_size)]
        spectrum = np.fft.fftshift(np.fft.fft(bodies, axis=1, norm="ortho"), 1)[:, grid.used]
        seen = torch.from_numpy(
            np.complex64(spectrum * grid.mean_power**0.5).transpose(2, 0, 1).copy()
        )[None, None]
        noise_var = torch.tensor(self.noise_var, dtype=torch.float32)
        # A few antennas at a time, since it holds a matrix for each.
        pieces = zip(
            *(self.estimator(each, noise_var) for each in seen.split(4, dim=2)), strict=True
        )
        symbols = self.equalizer(seen, *(torch.cat(each, dim=2) for each in pieces), noise_var)[0]
        return grid.constellation.nearest(symbols[0, :, 0].numpy().T)


def sionna_table(options):
    rows = []
    for speed, snrs in ((3, (-2, -1)), (120, (-1, 0))) if options.has_sionna() else ():
        receivers = {
            "ours": RECEIVERS["lmmse"],
            "theirs": lambda truth, v=speed: SionnaLMMSE(truth, v),
        }
        link = uplink(16, speed_kmh=speed, spacing_hz=15e3, n_id=1)
        logs = log_rates(link, snrs, receivers, options.sionna_slots, options)
        rows.append([speed, *(f"{snr_at_target(snrs, each):.2f}" for each in logs)])
    return ["Speed (km/h)", "`ofdm.LMMSE`: SNR (dB)", "Sionna's"], rows


if __name__ == "__main__":
    tables = {"nr-coded": coded_table, "nr-uncoded": uncoded_table, "nr-sionna": sionna_table}
    manual.main(__doc__, tables, seed=100, slots=4, sionna_slots=1)

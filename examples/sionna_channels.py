"""Sionna's urban microcell (3GPP TR 38.901 UMi) as the channel of our OFDM uplink.

Needs the `peers` extra. Each user has its own delays, and moves at 30 km/h.
"""

from sionna.phy import config
from sionna.phy.channel import gen_single_sector_topology
from sionna.phy.channel.tr38901 import PanelArray, UMi

import mimolearn as ml
from mimolearn import ofdm

DRAWS, ANTENNAS, USERS, CARRIER_HZ, SPEED = 4, 16, 2, 3.5e9, 30 / 3.6
config.seed = 1
grid = ofdm.nr_grid(prbs=6, users=USERS, constellation=ml.qam(16))


def line_array(antennas, pattern):
    return PanelArray(
        num_rows_per_panel=1,
        num_cols_per_panel=antennas,
        polarization="single",
        polarization_type="V",
        antenna_pattern=pattern,
        carrier_frequency=CARRIER_HZ,
    )


model = UMi(CARRIER_HZ, "low", line_array(1, "omni"), line_array(ANTENNAS, "38.901"), "uplink")
model.set_topology(
    *gen_single_sector_topology(DRAWS, USERS, "umi", min_ut_velocity=SPEED, max_ut_velocity=SPEED)
)
symbol_s = grid.length / grid.symbols / (grid.fft_size * grid.spacing_hz)
gains, delays_s = model(grid.symbols, 1 / symbol_s)  # one time for each symbol of a slot

# Drop the axes of the one base station and of each user's one antenna. The gains hold the path
# loss, which `equal_power` makes up for.
channel = ml.ImpulseResponses(gains[:, 0, :, :, 0], delays_s[:, 0], equal_power=True)
uplink = ofdm.Uplink(grid=grid, channel=channel, amplifier=ml.Saleh(backoff_db=6))
receivers = {"LMMSE": ofdm.LMMSE(grid), "hardware-aware": ofdm.HardwareAwareReceiver(grid)}
result = ml.simulate(uplink, receivers, snr_db=12, trials=4, rng=1)
print(result)

"""From the users' samples to the antennas', through a flat or a multipath channel."""

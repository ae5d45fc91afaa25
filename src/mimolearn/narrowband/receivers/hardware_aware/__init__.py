"""Receivers that model the uplink: a channel, and where each amplifier puts the points."""

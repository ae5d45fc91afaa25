"""Channels: immutable descriptions whose `draw(rng)` gives one realization."""

from .draws import Channel, ChannelDraw, FixedDraw, MovingDraw
from .fixed import MeasuredChannel, RayleighChannel, RicianChannel
from .rays import RayChannel

__all__ = [
    "Channel",
    "ChannelDraw",
    "FixedDraw",
    "MeasuredChannel",
    "MovingDraw",
    "RayChannel",
    "RayleighChannel",
    "RicianChannel",
]

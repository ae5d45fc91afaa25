"""Channels: immutable descriptions whose `draw(rng)` gives one realization."""

from .draws import Channel, ChannelDraw, FixedDraw, MovingDraw
from .fixed import MeasuredChannel, RayleighChannel, RicianChannel
from .impulse_responses import ImpulseResponses
from .multipath import MultipathChannel
from .rays import RayChannel

__all__ = [
    "Channel",
    "ChannelDraw",
    "FixedDraw",
    "ImpulseResponses",
    "MeasuredChannel",
    "MovingDraw",
    "MultipathChannel",
    "RayChannel",
    "RayleighChannel",
    "RicianChannel",
]

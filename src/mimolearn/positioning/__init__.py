"""Positioning from received signal strength (RSS) at distributed antennas."""

from .gp import ExactGP
from .kernel import Kernel
from .likelihood import MarginalLikelihood
from .propagation import DistributedAntennas, PathLoss
from .radio_map import RadioMap
from .recgp import RecGP
from .standard_gp import StandardGP
from .subspace import Subspace

__all__ = [
    "DistributedAntennas",
    "ExactGP",
    "Kernel",
    "MarginalLikelihood",
    "PathLoss",
    "RadioMap",
    "RecGP",
    "StandardGP",
    "Subspace",
]

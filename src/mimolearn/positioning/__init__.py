"""Positioning from received signal strength (RSS) at distributed antennas."""

from .gp.exact import ExactGP
from .gp.kernel import Kernel
from .gp.likelihood import MarginalLikelihood
from .gp.recgp import RecGP
from .gp.standard import StandardGP
from .gp.subspace import Subspace
from .localizer import Localizer
from .radio_map.model import RadioMap
from .simulated.bounds import cramer_rao_bound, fisher_information
from .simulated.propagation import DistributedAntennas, PathLoss
from .tracker import Tracker

__all__ = [
    "DistributedAntennas",
    "ExactGP",
    "Kernel",
    "Localizer",
    "MarginalLikelihood",
    "PathLoss",
    "RadioMap",
    "RecGP",
    "StandardGP",
    "Subspace",
    "Tracker",
    "cramer_rao_bound",
    "fisher_information",
]

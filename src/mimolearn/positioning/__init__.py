"""Positioning from received signal strength (RSS) at distributed antennas."""

from .bounds import cramer_rao_bound, fisher_information
from .gp import ExactGP
from .kernel import Kernel
from .likelihood import MarginalLikelihood
from .localizer import Localizer
from .propagation import DistributedAntennas, PathLoss
from .radio_map import RadioMap
from .recgp import RecGP
from .standard_gp import StandardGP
from .subspace import Subspace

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
    "cramer_rao_bound",
    "fisher_information",
]

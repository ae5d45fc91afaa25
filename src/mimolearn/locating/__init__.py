"""From survey files to positions."""

from .location import locate
from .result import Located

__all__ = ["Located", "locate"]

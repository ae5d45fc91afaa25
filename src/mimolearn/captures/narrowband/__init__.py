"""Single-carrier captures: pilots, then data."""

from .opening import open_source

__all__ = ["open_source"]

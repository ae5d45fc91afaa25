"""Single-carrier captures at one sample a symbol: pilots, then data."""

from .opening import open_source

__all__ = ["open_source"]

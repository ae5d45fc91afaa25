"""Surveys of RSS and position, from tables as people save them."""

from .reading import read_surveys, read_test

__all__ = ["read_surveys", "read_test"]

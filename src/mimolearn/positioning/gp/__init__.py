"""Gaussian processes from RSS to position: the standard one, and RecGP."""

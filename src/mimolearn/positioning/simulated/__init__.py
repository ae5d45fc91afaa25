"""Simulated RSS, and the bound on what it can show."""

"""The baselines of the low-resolution literature that model the converters."""

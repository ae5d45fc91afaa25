"""Symbol detection and positioning for massive MIMO built from cheap hardware."""

"""The hardware-aware receiver for a moving channel."""

"""Arrays and IQ samples in users' files."""

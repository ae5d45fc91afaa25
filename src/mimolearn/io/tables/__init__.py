"""Named columns in users' files."""

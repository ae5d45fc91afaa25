"""RSS as a function of position, and its inversion."""

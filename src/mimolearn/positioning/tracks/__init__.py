"""The parts of `Tracker`: how users move, the filter over it, and floors along a track."""

"""Figures fit for a paper. They use no pyplot state, so they are safe inside other programs."""

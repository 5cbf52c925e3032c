"""Comparisons of all pairs of samples in a matrix."""

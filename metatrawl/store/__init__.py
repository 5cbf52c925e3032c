"""Immutable, checksummed files beside the catalog: counts, references and genes."""

"""Sequencing reads on disk."""

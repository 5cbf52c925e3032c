"""Profiles and projects in upstream's formats."""

"""Checking all that a project has stored, and repairing what can be made again."""

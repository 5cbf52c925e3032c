"""Searching a project's stored counts for the strain of an isolate."""

"""The Python query API."""

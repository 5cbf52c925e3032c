"""From reads to counts and statistics."""

"""Reference genomes, their genes, and the cache that samples share."""

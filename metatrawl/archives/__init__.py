"""Clients of the public archives of reads and genomes."""

"""Taking a study's inputs into its project, for `metatrawl run` and sync-all: check them all, and then add what is new.

inputs (what is given, and what the project follows), samples, genomes, metadata, and plan, which joins them.
"""

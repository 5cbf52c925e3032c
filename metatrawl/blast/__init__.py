"""BLAST+ on a query in chunks, and the genes' best hits."""

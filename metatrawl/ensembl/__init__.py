"""Taxa, assemblies and names from Ensembl core databases."""

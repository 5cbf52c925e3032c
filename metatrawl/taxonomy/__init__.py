"""Species' names for genomes: reading tables of taxonomy, keeping them, and choosing among the sources."""

"""A small simulated study with known strains."""

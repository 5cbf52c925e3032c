"""Which genomes a sample holds, by sylph."""

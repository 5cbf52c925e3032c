"""One reference for each species: ANI between genomes, and which genome stands for which."""

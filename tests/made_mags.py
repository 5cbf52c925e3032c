"""Small genomes of known kinship."""

import numpy as np

from metatrawl.genomes.reference import decode_bases
from metatrawl.genomes.species_table import read_species
from metatrawl.species.adding import add_genomes, find_genomes


def ancestor(seed, length=30_000):
    return np.random.default_rng(seed).integers(0, 4, length, dtype=np.uint8)


def changed(codes, share, seed):
    rng, codes = np.random.default_rng([1, seed]), codes.copy()
    sites = rng.choice(len(codes), int(share * len(codes)), replace=False)
    codes[sites] = (codes[sites] + rng.integers(1, 4, len(sites))) % 4
    return codes


def contigs(codes, count=1):
    return [decode_bases(part) for part in np.array_split(codes, count)]


def write(path, codes, count=1):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"".join(b">c%d\n%b\n" % record for record in enumerate(contigs(codes, count))))
    return path


def add(cache, *paths, species_ani=None, call_genes=False, **options):
    """Gives each cached genome's representative."""
    add_genomes(cache, find_genomes(cache, paths, threads=1, **options), species_ani, 1, call_genes)
    return {genome: read_species(cache).grouping().representative(genome) for genome in cache.genomes()}

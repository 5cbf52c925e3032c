"""Grouping MAGs into species: python benchmarks/species.py WORK [--mags 1000]

The MAGs come from real genomes of three species (Debian's ragout-examples), 2.8 to 4.6 Mb long. Each is written in 24
alphabets, which makes 72 unrelated species. A MAG has up to 1.5% of its bases changed, is cut into contigs of about
30 kb, and lacks up to 30% of them. The species that are found must be the true ones.
"""

import argparse
import sys
from functools import cache
from itertools import permutations
from pathlib import Path

import numpy as np
from harness import Bench, header, row

from metatrawl.genomes.cache import GenomeCache
from metatrawl.genomes.parsing import read_scaffolds
from metatrawl.genomes.reference import decode_bases
from metatrawl.genomes.species_table import read_species

EXAMPLES = Path("/usr/share/doc/ragout/examples")
STRAINS = {"E.Coli": "MG1655-K12", "S.Aureus": "COL", "V.Cholerae": "O395"}
"""One of each: in most alphabets, strains that were published on opposite strands would be unrelated."""
ALPHABETS = np.array(list(permutations(range(4))), np.uint8)
BINS_A_SAMPLE = 20
GROUP = """
from pathlib import Path
from metatrawl.genomes.cache import GenomeCache
from metatrawl.species.adding import add_genomes, find_genomes
cache = GenomeCache(Path("cache"))
add_genomes(cache, find_genomes(cache, [Path({mags!r})], threads={threads}), threads={threads}, call_genes=False)
"""


@cache
def real(species, strain):
    return np.concatenate([codes for _, codes in read_scaffolds(EXAMPLES / species / f"references/{strain}.fasta.gz")])


def write_mag(path, species, rng):
    name = list(STRAINS)[species % len(STRAINS)]
    codes = ALPHABETS[species // len(STRAINS)][real(name, STRAINS[name]) % 4]
    sites = rng.integers(0, len(codes), int(len(codes) * rng.uniform(0.002, 0.015)))
    codes[sites] = (codes[sites] + rng.integers(1, 4, len(sites))) % 4
    cuts = np.cumsum(2000 + rng.exponential(28_000, 400).astype(int))
    lacking = rng.uniform(0, 0.3)
    contigs = [part for part in np.split(codes, cuts[cuts < len(codes) - 2000]) if rng.random() > lacking]
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(b"".join(b">k141_%d\n%b\n" % (n, decode_bases(contig)) for n, contig in enumerate(contigs)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mags", type=int, default=1000)
    parser.add_argument("--no-genes", action="store_true", help="do not time the calling of genes")
    bench = Bench(parser)
    count, threads = bench.args.mags, bench.args.threads
    species = min(len(STRAINS) * len(ALPHABETS), max(1, count // 10))
    truth = {(f"S{n // BINS_A_SAMPLE}", f"bin.{n % BINS_A_SAMPLE}"): n % species for n in range(count)}

    def make(folder):
        rng = np.random.default_rng(1)
        for (sample, name), number in truth.items():
            write_mag(folder / sample / f"{name}.fa", number, rng)

    mags = bench.kept(f"mags-{count}", make)
    add = ("cache", "add", "--cache-dir", "cache", "--threads", threads, mags)
    with bench.fresh_folder() as folder:
        code = GROUP.format(mags=str(mags), threads=threads)
        costs = {"Check, copy and group": bench.ours("-c", code, program="python", cwd=folder)}
        if not bench.args.no_genes:
            costs["Call the representatives' genes"] = bench.ours(*add, cwd=folder)
            costs["cache add with nothing new"] = bench.ours(*add, cwd=folder)
        grouping = read_species(GenomeCache(Path(folder, "cache"))).grouping()
    pairs = {(grouping.representative("_".join(mag)), number) for mag, number in truth.items()}
    if not len(pairs) == len(grouping.leaders()) == species:
        sys.exit(f"{len(grouping.leaders())} species were found, which are not the {species} true ones")
    header(f"{count:,} MAGs of {species} species", "Time")
    for title, cost in costs.items():
        row(title, cost)


if __name__ == "__main__":
    main()

"""The screen against a made-up database of GTDB's size: its memory, how soon it is ready, and whether hits stay.

python benchmarks/screen.py WORK [--genomes 100000] [--whole] [--gut FOLDER]

The database has the real sketches of make_gut.py's 120 genomes, and 20 relatives of each at 80% to 96% ANI.
The rest are families of ten at about 3.5 Mb, whose k-mers are random hashes. 100,000 genomes take 14 GB of WORK.
`--whole` also gives the whole database to pysylph, which takes 1.2 times its size in memory, and compares the hits.
"""

import argparse
import json
import math
import shutil
import sys
from itertools import islice
from pathlib import Path

import numpy as np
import pysylph
from harness import Bench, genome_name, header, row, size_on_disk

from metatrawl.genomes.parsing import fasta_records
from metatrawl.screen.contents import Sampling, SketchedGenome
from metatrawl.screen.hits import merge_hits
from metatrawl.screen.opened import OpenDatabases
from metatrawl.screen.sylph_files import write_genome, write_genome_count

SAMPLING = Sampling(200, 31)
RELATIVES, FAMILY, SPARE_SHARE = 20, 10, 0.13

OPEN = """
import json, sys
from pathlib import Path
from metatrawl.screen.sylph import Screen
database, cache, reads, results = map(Path, sys.argv[1:5])
screen = Screen([database], cache, int(sys.argv[5]))
"""
PROFILE = f"""{OPEN}
hits = screen.profile(results / "reads.sylsp", results)
(results / "ours.json").write_text(json.dumps({{hit.genome: hit.abundance for hit in hits}}))
"""
FROM_READS = f"""{OPEN}
from metatrawl.reads.sources import ReadFiles
screen.screen(ReadFiles(((reads / "G000_1.fastq.gz", reads / "G000_2.fastq.gz"),)), results / "kept")
"""
SKETCH = f"""{OPEN}
from metatrawl.reads.sources import ReadFiles
from metatrawl.screen.contents import Sampling
from metatrawl.screen.sketching import sketch_reads
sketch_reads(ReadFiles(((reads / "G000_1.fastq.gz", reads / "G000_2.fastq.gz"),)), {SAMPLING}, results / "reads.sylsp")
"""
SECOND_LOOK = """
import sys
from pathlib import Path
from metatrawl.screen.kept import KeptSketch
from metatrawl.screen.opened import OpenDatabases
from metatrawl.screen.second_look import genomes_held
database, cache, _, results = map(Path, sys.argv[1:5])
databases, sketch = OpenDatabases([database], cache), KeptSketch.from_bytes((results / "kept").read_bytes(), results)
(results / "held").write_text(str(len(genomes_held(databases, sketch, list(databases.genomes.values()), []))))
"""
WHOLE = """
import json, sys
from metatrawl.screen.worker import profile
hits = profile(open(sys.argv[1], "rb"), open(f"{sys.argv[4]}/reads.sylsp", "rb"))
json.dump(hits, open(f"{sys.argv[4]}/whole.json", "w"))
"""


def real_sketches(gut, folder):
    """Yield each genome's file, counted k-mers and spare k-mers."""
    sketcher, fastas = pysylph.Sketcher(**SAMPLING._asdict()), sorted((gut / "genomes").glob("*.fna"))
    sketches = (sketcher.sketch_genome(file.name, [bases for _, bases in fasta_records(file)]) for file in fastas)
    pysylph.Database(sketches).dump(str(folder / "real.syldb"))
    with OpenDatabases([folder / "real.syldb"], folder) as real:
        for genome in real.genomes.values():
            yield genome.file, real.counted_kmers(genome, SAMPLING), real.spare_kmers(genome, SAMPLING)


def made_up(real, rng):
    """Yield the k-mers of relatives of the real genomes, and then of ever more families."""

    def relative(kmers):
        own = rng.integers(0, SAMPLING.limit, len(kmers), np.uint64)
        shared = rng.choice(len(kmers), int(len(kmers) * rng.uniform(0.8, 0.96) ** SAMPLING.k), replace=False)
        own[shared] = kmers[shared]
        return own

    for _ in range(RELATIVES):
        yield from (relative(np.concatenate([counted, spare])) for _, counted, spare in real)
    while True:
        bases = rng.lognormal(math.log(3.5e6) - 0.4**2 / 2, 0.4)
        yield (first := rng.integers(0, SAMPLING.limit, int(bases / SAMPLING.c), np.uint64))
        yield from (relative(first) for _ in range(FAMILY - 1))


def make_database(folder, gut, genomes):
    real = list(real_sketches(gut, folder))
    with (folder / "made.syldb").open("wb") as file:

        def add(name, counted, spare):
            bases = (len(counted) + len(spare)) * SAMPLING.c
            write_genome(file, SketchedGenome(folder, "", name, *SAMPLING, bases, 0, 0, 0, 0), counted, spare, SAMPLING)

        write_genome_count(file, genomes)
        for genome in real:
            add(*genome)
        for number, kmers in enumerate(islice(made_up(real, np.random.default_rng(1)), genomes - len(real))):
            spare = int(len(kmers) * SPARE_SHARE)
            add(f"gtdb_genomes_reps/database/{genome_name(number)}_genomic.fna.gz", kmers[spare:], kmers[:spare])


def compare(results):
    ours = json.loads((results / "ours.json").read_text())
    whole = {hit.genome: hit.abundance for hit in merge_hits(json.loads((results / "whole.json").read_text()))}
    if ours.keys() != whole.keys():
        sys.exit(f"The hits differ in {sorted(ours.keys() ^ whole.keys())}")
    furthest = max(abs(ours[genome] - whole[genome]) for genome in ours)
    print(f"\nBoth give the same {len(ours)} genomes. Their abundances differ by {furthest:.1g} points at most.")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--genomes", type=int, default=100_000)
    parser.add_argument("--whole", action="store_true", help="compare with pysylph on the whole database")
    parser.add_argument("--gut", type=Path, help="a folder that make_gut.py has written [default: make one]")
    bench = Bench(parser)
    gut, genomes = (bench.args.gut or bench.workload("make_gut.py", "--samples", 1)).resolve(), bench.args.genomes
    folder = bench.kept(f"syldb-{genomes}", lambda folder: make_database(folder, gut, genomes))
    database, cache = folder / "made.syldb", folder / "cache"
    shutil.rmtree(cache, ignore_errors=True)
    with bench.fresh_folder() as name:
        results = Path(name)

        def run(script):
            return bench.ours(
                "-c", script, database, cache, gut / "reads", results, bench.args.threads, program="python"
            )

        header(f"{genomes:,} genomes, {size_on_disk(database) / 1e9:.1f} GB", "A new process, start-up included")
        cache.mkdir(exist_ok=True)
        cost = bench.ours("cache", "index-sylph-db", "--cache-dir", cache, database)
        row(f"Making the index, of {size_on_disk(cache) / 1e9:.2f} GB", cost)
        row("Ready to screen", run(OPEN))
        run(SKETCH)
        row("Screening a sample from its reads", run(FROM_READS))
        cost = run(PROFILE)
        row(f"The same from its sketch: {len(json.loads((results / 'ours.json').read_text()))} genomes", cost)
        cost = run(SECOND_LOOK)
        row(f"Looking for every genome in its kept sketch: {(results / 'held').read_text()} genomes", cost)
        if bench.args.whole:
            row("pysylph with the whole database, from the sketch", run(WHOLE))
            compare(results)


if __name__ == "__main__":
    main()

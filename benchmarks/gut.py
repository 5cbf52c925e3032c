"""Samples of a real gut metagenome's size, through the screen with genomes cached, side by side with release 2.0.0.

Whole commands are timed, each in a new project. A small sync on each side first compiles the kernels.
"""

import argparse
import csv
import shutil
import sys
import time
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

import duckdb
import numpy as np
from harness import Bench, Cost, header, measure, row, size_on_disk
from isal import igzip

from metatrawl.reads.blocks import read_blocks
from metatrawl.reads.fastq_kernels import LENGTH, QUALITY, SEQUENCE

PARTS = ["released", "inflating", "minimap2", "upstream", "deep"]
WARM_UP_PAIRS = 200_000
NEW_ERRORS = 0.002
"""The share of bases that each round of a deep sample gets anew."""


@dataclass(frozen=True)
class Outcome:
    """Of one sync. `genomes` has each sample's genomes and their lengths; the growths are bytes a sample."""

    cost: Cost
    genomes: dict
    catalog_growth: float
    store_growth: float

    @property
    def memory_allowed(self):
        return 1e9 + 5 * max(sum(lengths.values()) for lengths in self.genomes.values())

    def cells(self):
        cost, busy = self.cost, f"{self.cost.cpu / self.cost.wall:.2f}"
        memory = f"{cost.memory / 1e9:.2f} of {self.memory_allowed / 1e9:.2f} GB"
        growths = f"{self.catalog_growth / 1e3:,.0f} kB", f"{self.store_growth / 1e6:.1f} MB"
        return f"{cost.wall:.1f} s", f"{cost.cpu:.1f} s", busy, memory, *growths


class Gut:
    def __init__(self, bench):
        self.bench, args = bench, bench.args
        self.workload = bench.workload(
            "make_gut.py", "--samples", args.samples, "--pairs", args.pairs, "--seed", args.seed
        )
        with (self.workload / "reads.csv").open() as sheet:
            self.samples = list(csv.reader(sheet))[1:]
        self.released = args.released and partial(bench.installed, args.released)
        self.their_cache = self.released and bench.kept("gut-cache-released", partial(self._fill, self.released))
        self.our_cache = bench.kept("gut-cache", self._fill_ours)

    def _fill(self, run, cache):
        """The genomes are the same for every seed."""
        run("cache", "add", "--cache-dir", cache, self.workload / "genomes")
        run("cache", "build-sylph-db", "--cache-dir", cache)

    def _fill_ours(self, cache):
        if self.their_cache:  # so that genes are called only once
            shutil.copytree(self.their_cache, cache, dirs_exist_ok=True, ignore=shutil.ignore_patterns("done"))
        self._fill(self.bench.ours, cache)

    def register(self, run, folder, rows):
        with (folder / "reads.csv").open("w", newline="") as sheet:
            csv.writer(sheet).writerows([("sample_id", "read_1", "read_2"), *rows])
        run("init", "--db", "p.duckdb", cwd=folder)
        run("samples", "add-reads", "--db", "p.duckdb", "--input-file", "reads.csv", cwd=folder)

    def sync(self, run, cache, rows):
        with self.bench.fresh_folder() as name:
            self.register(run, folder := Path(name), rows)
            catalog, store = folder / "p.duckdb", folder / "p.duckdb.store"
            before, screen = size_on_disk(catalog), ("--cache-dir", cache, "--sylph-db", cache / "genomes.syldb")
            cost = run("sync-profile", "--db", catalog, *screen, "--threads", self.bench.args.threads, cwd=folder)
            genomes = {sample: {} for sample, *_ in rows}
            with duckdb.connect(catalog, read_only=True) as connection:
                query = "SELECT sample_id, genome, genome_length FROM genome_stats"
                for sample, genome, length in connection.execute(query).fetchall():
                    genomes[sample][genome] = length
            of_samples = size_on_disk(store) - size_on_disk(store / "references", store / "genes")
            return Outcome(cost, genomes, (size_on_disk(catalog) - before) / len(genomes), of_samples / len(genomes))

    def fastest_sync(self, run, cache):
        name, *paths = self.samples[0]
        with self.bench.fresh_folder() as folder:
            for path in paths:
                with igzip.open(path) as whole, igzip.open(Path(folder, Path(path).name), "wb") as start:
                    start.write(b"".join(islice(whole, 4 * WARM_UP_PAIRS)))
            self.sync(run, cache, [(name, *(Path(folder, Path(path).name) for path in paths))])
        outcomes = [self.sync(run, cache, self.samples) for _ in range(self.bench.args.repeats)]
        return min(outcomes, key=lambda outcome: outcome.cost.wall)

    def inflating(self):
        """CPU seconds a sample to decompress the reads with ISA-L, and nothing else."""
        started = time.process_time()
        for path in (path for _, *paths in self.samples for path in paths):
            with igzip.open(path) as file:
                while file.read(1 << 20):
                    pass
        return (time.process_time() - started) / len(self.samples)

    def joined(self, genomes, pattern, path):
        """One file of the cache's files of these genomes."""
        path.write_bytes(b"".join((self.our_cache / pattern.format(genome)).read_bytes() for genome in genomes))
        return path

    def minimap2(self, genomes):
        with self.bench.fresh_folder() as folder:
            fasta = self.joined(genomes, "genomes/{}.fna", Path(folder, "reference.fna"))
            options = "-ax", "sr", "-t", self.bench.args.threads, "-o", "/dev/null"
            return measure(["minimap2", *options, fasta, *self.samples[0][1:]])

    def upstream(self, genomes):
        with self.bench.fresh_folder() as name:
            self.register(self.bench.upstream, folder := Path(name), self.samples[:1])
            options = [
                *("--reference-genome", self.joined(genomes, "genomes/{}.fna", folder / "reference.fna")),
                *("--reference-stb", self.joined(genomes, "stb/{}.stb", folder / "reference.stb")),
                *("--reference-genome-genes", self.joined(genomes, "genes/{}.genes.fna", folder / "genes.fna")),
                *("--cache-dir", "cache", "--scratch-dir", "scratch", "--output-dir", "out"),
                *("--threads", self.bench.args.threads, "--backend", "rust_profiler", "--skip-dependency-check"),
            ]
            return self.bench.upstream("sync-profile", "--db", "p.duckdb", *options, cwd=folder)

    def deep(self):
        """The first sample, with each pair in so many rounds. Mere copies would be removed as duplicates.

        The rounds add depth but no breadth, so the screen passes fewer of the thin genomes. The memory allowed follows.
        """
        name, *paths = self.samples[0]
        rounds = range(self.bench.args.rounds)

        def write(folder):
            for number in rounds:
                for mate, path in enumerate(paths):
                    write_round(Path(path), folder / f"{number}_{mate + 1}.fastq.gz", number, seed=[number, mate])

        folder = self.bench.kept(f"{self.workload.name}-rounds-{len(rounds)}", write)
        rows = [(name, *(folder / f"{number}_{mate}.fastq.gz" for mate in (1, 2))) for number in rounds]
        return self.sync(self.bench.ours, self.our_cache, rows)


def write_round(source, target, cut, seed):
    """Write the reads as those of other molecules: without their first `cut` bases, and with errors of their own."""
    rng = np.random.default_rng(seed)
    with igzip.open(target, "wb", compresslevel=1) as file:
        for block in read_blocks(source):
            text, records = block.text, block.records
            wrong = records[rng.integers(len(records), size=int(NEW_ERRORS * records[:, LENGTH].sum()))]
            text[wrong[:, SEQUENCE] + rng.integers(wrong[:, LENGTH])] = rng.choice(list(b"ACGT"), len(wrong))
            for line in (records[:, SEQUENCE], records[:, QUALITY]):  # what is cut joins the line above as a comment
                text[line - 1] = ord(" ")
                text[line - 1 + cut] = ord("\n")
            file.write(text[records[0, 0] - 1 : records[-1, QUALITY] + records[-1, LENGTH] + 1].data)


def side_by_side(gut, parts):
    args = gut.bench.args
    columns = "Wall", "CPU", "Cores busy", "Memory, of that allowed", "Catalog, a sample", "Store, a sample"
    header(f"{args.samples} samples of {args.pairs:,} pairs", *columns)
    row("Ours", *(ours := gut.fastest_sync(gut.bench.ours, gut.our_cache)).cells())
    if "released" in parts:
        row("2.0.0", *(theirs := gut.fastest_sync(gut.released, gut.their_cache)).cells())
        ratios = theirs.cost.wall / ours.cost.wall, theirs.cost.cpu / ours.cost.cpu
        row("2.0.0's over ours", *(f"{ratio:.2f}x" for ratio in ratios), *[""] * 4)
    if "deep" in parts:
        row(f"Ours, one sample of {args.rounds * args.pairs:,} pairs", *gut.deep().cells())
    return ours


def beside_others(gut, parts, ours):
    """The other tools get the first sample, and the genomes that our screen found in it."""
    wall, cpu = ours.cost.wall / len(gut.samples), ours.cost.cpu / len(gut.samples)
    genomes = sorted(ours.genomes[gut.samples[0][0]])
    header("One sample", "Cost", f"Beside ours ({wall:.1f} s and {cpu:.1f} CPU s a sample)")
    if "inflating" in parts:
        row("Only inflating", f"{(floor := gut.inflating()):.1f} CPU s", f"We take {cpu / floor:.1f} times that")
    for part, title in (("minimap2", "`minimap2 -ax sr`, output discarded"), ("upstream", "Upstream, with no screen")):
        if part in parts:
            cost = getattr(gut, part)(genomes)
            row(title, cost, f"{cost.wall / wall:.1f}x our time, {cost.cpu / cpu:.1f}x our CPU")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--released", type=Path, help="an environment with MetaTrawl 2.0.0")
    parser.add_argument("--parts", nargs="*", choices=PARTS, default=PARTS, help="what to run besides ours")
    parser.add_argument("--seed", type=int, default=11)
    parser.add_argument("--samples", type=int, default=2)
    parser.add_argument("--pairs", type=int, default=5_000_000)
    parser.add_argument("--repeats", type=int, default=2, help="of each side's sync; the fastest counts")
    parser.add_argument("--rounds", type=int, default=10, help="how many times as many pairs the deep sample has")
    bench = Bench(parser)
    parts = set(bench.args.parts)
    if "released" in parts and not bench.args.released:
        sys.exit("Give --released, or leave it out of --parts")
    if "minimap2" in parts and not shutil.which("minimap2"):
        sys.exit("Install minimap2, or leave it out of --parts")
    gut = Gut(bench)
    ours = side_by_side(gut, parts)
    if parts - {"released", "deep"}:
        beside_others(gut, parts, ours)


if __name__ == "__main__":
    main()

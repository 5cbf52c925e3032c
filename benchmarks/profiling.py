"""From reads to a committed project, side by side with upstream and its Rust profiler. Whole commands are timed."""

import argparse
import csv
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

import duckdb
from harness import Bench, header, row, size_on_disk
from isal import igzip

FROM_PYTHON = """
import sys
from metatrawl.flows.plan import Paths
from metatrawl.flows.sync import sync_profile
sync_profile("p.duckdb", Paths(reference_genome=sys.argv[1], reference_stb=sys.argv[2]), threads=int(sys.argv[3]))
"""


class Runs:
    """Syncs of one workload, each in a project of its own."""

    def __init__(self, bench, folder, *simulation):
        self.bench, self.folder = bench, Path(folder)
        self.workload = bench.workload("make_reads.py", *simulation, "--seed", bench.args.seed)
        self.reference = ["--reference-genome", self.workload / "reference.fna"]
        self.reference += ["--reference-stb", self.workload / "reference.stb"]
        self.reference += ["--reference-genome-genes", self._genes()]
        with (self.workload / "reads.csv").open() as sheet:
            self.samples = [tuple(sample.values()) for sample in csv.DictReader(sheet)]

    def _genes(self):
        """Of the real genomes: the made-up ones, which follow them, are mostly random bases."""
        genes = self.workload / "genes.fna"
        if not genes.exists():
            real = (self.workload / "reference.fna").read_bytes().partition(b">x0_c0")[0]
            command = ["prodigal", "-q", "-p", "single", "-d", genes]
            subprocess.run(command, input=real, check=True, stdout=subprocess.DEVNULL)
        return genes

    def register(self, name, run, samples=None):
        (folder := self.folder / name).mkdir()
        lines = ["sample_id,read_1,read_2", *(",".join(map(str, sample)) for sample in samples or self.samples)]
        (folder / "reads.csv").write_text("\n".join(lines) + "\n")
        run("init", "--db", "p.duckdb", cwd=folder)
        run("samples", "add-reads", "--db", "p.duckdb", "--input-file", "reads.csv", cwd=folder)
        return folder

    def sync_command(self, *options, threads=None):
        folders = "--cache-dir", "cache", "--scratch-dir", "scratch", "--output-dir", "out"
        return "sync-profile", "--db", "p.duckdb", *folders, "--threads", threads or self.bench.args.threads, *options

    def ours(self, name, *options, samples=None, threads=None):
        folder = self.register(name, self.bench.ours, samples)
        return self.bench.ours(*self.sync_command(*self.reference, *options, threads=threads), cwd=folder)

    def upstream(self):
        command = self.sync_command(*self.reference, "--backend", "rust_profiler", "--skip-dependency-check")
        return self.bench.upstream(*command, cwd=self.register("upstream", self.bench.upstream))

    def breadth_beside_upstream(self):
        """The least and greatest ratio of our breadth to upstream's, over each sample's abundant genomes."""
        found = []
        for side in "triage", "upstream":
            with duckdb.connect(self.folder / side / "p.duckdb", read_only=True) as connection:
                query = "SELECT (sample_id, genome), breadth FROM genome_stats WHERE coverage > 2"
                found.append(dict(connection.execute(query).fetchall()))
        ratios = [found[0].get(key, 0) / breadth for key, breadth in found[1].items()]
        return f"{min(ratios):.1%} to {max(ratios):.1%}"

    def inflating(self):
        """CPU seconds to decompress the reads with ISA-L, and nothing else."""
        started, buffer = time.process_time(), bytearray(1 << 20)
        for path in (path for _, *paths in self.samples for path in paths):
            with igzip.open(path) as file:
                while file.readinto(buffer):
                    pass
        return time.process_time() - started

    def memory_limit(self):
        with (self.workload / "reference.fna").open("rb") as fasta:
            return 1e9 + 16 * sum(len(line) - 1 for line in fasta if not line.startswith(b">"))


def side_by_side(runs, title, engines):
    costs = {engine: runs.ours(engine, "--alignment-engine", engine) for engine in engines}
    header(title, "Cost", "Upstream's time over it")
    for engine, cost in costs.items():
        row(f"Ours, {engine}", cost, "")
    floor = runs.inflating()
    row(
        "Only decompressing the reads",
        f"{floor:.1f} CPU s: triage takes {costs['triage'].cpu / floor:.1f} times that",
        "",
    )
    row("The memory allowed", f"{runs.memory_limit() / 1e9:.2f} GB", "")
    if runs.bench.args.with_upstream:
        theirs = runs.upstream()
        row("Upstream", theirs, ", ".join(f"{theirs.wall / cost.wall:.1f}x {name}" for name, cost in costs.items()))
        ours, theirs = (size_on_disk(*(runs.folder / side).glob("p.duckdb*")) for side in ("triage", "upstream"))
        row("The project on disk", f"{ours / 1e6:.1f} MB, upstream {theirs / 1e6:.1f} MB", f"{theirs / ours:.1f}x")
        row("Our breadth, of upstream's", runs.breadth_beside_upstream(), "")
    return costs["triage"]


def with_screen(runs, fixed):
    folder = runs.register("screen", runs.bench.ours)
    runs.bench.ours("cache", "add", "--cache-dir", "cache", runs.workload / "genomes", cwd=folder)
    runs.bench.ours("cache", "build-sylph-db", "--cache-dir", "cache", cwd=folder)
    cost = runs.bench.ours(*runs.sync_command("--sylph-db", "cache/genomes.syldb"), cwd=folder)
    row("With the sylph screen, genomes cached", f"{cost}: {cost.wall / fixed.wall:.2f} times the fixed reference", "")


def other_ways(runs):
    header("Ours alone", "Cost")
    name, *paths = runs.samples[0]
    row("One sample, one thread", runs.ours("one thread", samples=runs.samples[:1], threads=1))
    row("One sample, all threads", runs.ours("one", samples=runs.samples[:1]))
    tenfold = [runs.folder / f"tenfold_{mate}.fastq.gz" for mate in (1, 2)]
    for source, target in zip(paths, tenfold, strict=True):
        target.write_bytes(Path(source).read_bytes() * 10)
    row("One sample with ten times the reads", runs.ours("tenfold", samples=[(name, *tenfold)]))
    folder = runs.register("python", runs.bench.ours)
    arguments = runs.reference[1], runs.reference[3], runs.bench.args.threads
    row(
        "All samples, the flow called from Python",
        runs.bench.ours("-c", FROM_PYTHON, *arguments, program="python", cwd=folder),
    )


def quick_commands(runs):
    def median(run, arguments, side):
        return statistics.median(run(*arguments, cwd=runs.folder / side).wall for _ in range(7))

    status = "status", "--db", "p.duckdb"
    theirs = median(runs.bench.upstream, status, "upstream")
    header("Median of 7", "Wall", f"Of upstream's `status` ({theirs:.2f} s)")
    commands = {
        "`--help`": ["--help"],
        "`status`": status,
        "A sync with nothing to do": runs.sync_command(*runs.reference),
    }
    for title, arguments in commands.items():
        row(title, f"{(ours := median(runs.bench.ours, arguments, 'triage')):.2f} s", f"{ours / theirs:.0%}")


def demo(bench):
    header("`metatrawl demo`", "Cost")
    with bench.fresh_folder() as folder:
        bench.env["NUMBA_CACHE_DIR"] = f"{folder}/kernels"
        row("First run, which compiles the kernels", bench.ours("demo", "first", cwd=folder))
        row("Later runs", bench.ours("demo", "second", cwd=folder))
        del bench.env["NUMBA_CACHE_DIR"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", default=["demo", "standard", "large"])
    parser.add_argument("--seed", type=int, default=11)
    parser.add_argument("--with-upstream", action=argparse.BooleanOptionalAction, default=True)
    bench = Bench(parser)
    if not shutil.which("prodigal"):
        sys.exit("prodigal is needed for the reference's genes")
    with bench.fresh_folder() as folder:
        bench.ours("demo", "compiles-the-kernels", cwd=folder)
    if "demo" in bench.args.parts:
        demo(bench)
    if "standard" in bench.args.parts:
        with bench.fresh_folder() as folder:
            runs = Runs(bench, folder, "--samples", 8)
            with_screen(runs, side_by_side(runs, "8 samples, 13 Mb of reference", ["triage", "minimap2"]))
            other_ways(runs)
            if bench.args.with_upstream:
                quick_commands(runs)
    if "large" in bench.args.parts:
        with bench.fresh_folder() as folder:
            side_by_side(
                Runs(bench, folder, "--samples", 4, "--extra", 60), "4 samples, 193 Mb of reference", ["triage"]
            )


if __name__ == "__main__":
    main()

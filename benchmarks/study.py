"""All that `metatrawl run` does after profiling, by phase: at first, with nothing to do, and with one more sample.

python benchmarks/study.py WORK [--species 100] [--samples 200]

made_study.py says what the project holds. A small study first compiles the kernels. Verdicts are checked against the
truth.
"""

import argparse
import json
import shutil
import sys
from itertools import pairwise
from pathlib import Path

import polars as pl
from harness import Bench, header, row, sample_name, size_on_disk
from made_study import Species, add_samples, write_metadata

from metatrawl.project.catalog import Project

RUN = """
import atexit, json, logging, pathlib, re, time
from metatrawl.cli import main
from metatrawl.log import logger

marks = [("starting and planning", time.perf_counter(), 0)]

def mark(record):
    if (line := re.search(r"step=(\\S+) status=start", record.getMessage())) and line[1] != marks[-1][0]:
        marks.append((line[1], time.perf_counter(), time.process_time()))
    return True

def save():
    pathlib.Path("marks.json").write_text(json.dumps([*marks, ("", time.perf_counter(), time.process_time())]))

logger.addFilter(mark)
atexit.register(save)
main()
"""
"""The command, with the clocks read whenever its log shows that another phase starts."""

FOLDERS = "p.duckdb.store", "matrices", "compares", "compares/.metatrawl", "strains", "report"


def run(bench, folder):
    """The cost of the command, and the wall and CPU seconds of each of its phases."""
    options = "--db", "p.duckdb", "--metadata", "metadata.csv", "--threads", bench.args.threads
    cost = bench.ours("-c", RUN, "run", *options, program="python", cwd=folder)
    marks, phases = json.loads((folder / "marks.json").read_text()), {}
    for (phase, wall, cpu), (_, wall_after, cpu_after) in pairwise(marks):
        before = phases.get(phase, (0, 0))
        phases[phase] = before[0] + wall_after - wall, before[1] + cpu_after - cpu
    return cost, phases


def show(title, cost, phases):
    row(f"**{title}**", cost)
    for phase, (wall, cpu) in phases.items():
        row(phase, f"{wall:.1f} s ({cpu:.1f} CPU s)")


def made(bench, species, samples):
    def make(folder):
        project = Project.create(folder / "p.duckdb")
        (folder / "empty.txt").write_text(str(project.path.stat().st_size))
        add_samples(project, species, range(samples), bench.args.threads)
        write_metadata(folder / "metadata.csv", samples)

    return bench.kept(f"study-{len(species)}-{samples}", make)


def report_truth(pairs, species, samples):
    held = [
        (one.genome.name, sample_name(s), strain) for one in species for s in range(samples) for strain in one.held(s)
    ]
    carried = pl.LazyFrame(held, ["genome", "sample_1", "strain"], orient="row")
    true = carried.join(carried.rename({"sample_1": "sample_2"}), ["genome", "strain"]).drop("strain").unique()
    called = pl.scan_csv(pairs).join(true.with_columns(shared=True), ["genome", "sample_1", "sample_2"], "left")
    counts = {
        (shared, verdict): n for shared, verdict, n in called.group_by("shared", "verdict").len().collect().rows()
    }
    header("Pairs", *(verdicts := ("same", "probable", "insufficient", "different")))
    for title, shared in ("With a strain in common", True), ("With none in common", None):
        row(title, *(f"{counts.get((shared, verdict), 0):,}" for verdict in verdicts))
    if (None, "same") in counts:
        sys.exit("Some pairs are called the same, but are not")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--species", type=int, default=100)
    parser.add_argument("--samples", type=int, default=200)
    bench = Bench(parser)
    species, samples = [Species(number) for number in range(bench.args.species)], bench.args.samples
    with bench.fresh_folder() as name:
        run(bench, Path(shutil.copytree(made(bench, species[:2], 8), name, dirs_exist_ok=True)))
    with bench.fresh_folder() as name:
        folder = Path(shutil.copytree(made(bench, species, samples), name, dirs_exist_ok=True))
        catalog, empty = folder / "p.duckdb", int((folder / "empty.txt").read_text())
        profiled = size_on_disk(catalog)
        header(f"{len(species)} species, {samples} samples", "Cost")
        show("The first run", *run(bench, folder))
        sizes = {part: size_on_disk(folder / part) for part in FOLDERS}
        growths = [(size - empty) / samples / 1e3 for size in (profiled, size_on_disk(catalog))]
        show("With nothing to do", run(bench, folder)[0], {})
        add_samples(Project.open(catalog), species, [samples], bench.args.threads)
        write_metadata(folder / "metadata.csv", samples + 1)
        show("With one more sample", *run(bench, folder))
        header("Written", "Size")
        row("The catalog, a sample", "{:.0f} kB when profiled, {:.0f} kB after the run".format(*growths))
        for part, size in sizes.items():
            row(f"`{part}`", f"{size / 1e6:,.0f} MB")
        report_truth(folder / "strains/pairs.csv", species, samples + 1)


if __name__ == "__main__":
    main()

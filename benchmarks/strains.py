"""Calling and clustering beside the comparison that they read, on one genome. Verdicts are checked against the truth.

python benchmarks/strains.py WORK [--samples 5000] [--length BASES]
"""

import argparse
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
from harness import ROOT, Bench, header, row, size_on_disk

sys.path.insert(0, str(ROOT / "tests"))

from made_strains import made_reference, mutated, sequenced

from metatrawl.genomes.reference import Genome
from metatrawl.profile.summary import describe_genome
from metatrawl.project.catalog import Project
from metatrawl.project.profiles import Provenance, SampleProfile, commit_profiles
from metatrawl.settings.counting import DEFAULT_ENGINE, ErrorModel

CLADES, ADDED = 12, 10
VERDICTS = ("same", "probable", "insufficient", "different")


class Cohort:
    """As make_cohort.py's, but with raw counts and their errors.

    Clades differ by about 1% and their strains by 0.02%. About three samples share each strain, at a median of 12x,
    and one in seven has a second strain.
    """

    def __init__(self, samples: int, length: int):
        self.genome, self.strains, rng = (
            Genome("g", made_reference(length)),
            max(2, samples // 3),
            np.random.default_rng(1),
        )
        variable = mutated(bases := self.genome.reference.bases, 50_000, rng)
        self.clades = [np.where(rng.random(length) < 0.12, variable, bases) for _ in range(CLADES)]

    def held(self, sample: int):
        rng = np.random.default_rng([3, sample])
        return rng.integers(0, self.strains, 1 + (rng.random() < 1 / 7)).tolist()

    def profile(self, store, sample: int):
        rng = np.random.default_rng([4, sample])
        depth, parts = np.clip(rng.lognormal(2.5, 0.6), 3, 80), []
        for strain, share in zip(self.held(sample), (1, 0.35), strict=False):
            bases = mutated(self.clades[strain % CLADES], 100, np.random.default_rng([2, strain]))
            parts.append((mutated(bases, rng.uniform(0, 1), rng), depth * share))
        raw, name = sequenced(self.genome.reference, parts, rng), f"C{sample:05d}"
        encoded = store.encode(self.genome, raw)
        stats, _ = describe_genome(store, encoded, encoded.blobs, ErrorModel())
        return SampleProfile(
            name,
            store.add_profile(name, [encoded]),
            Provenance(DEFAULT_ENGINE, error_model=ErrorModel()),
            genome_stats=pa.Table.from_pylist([{"genome": "g", **stats, "coverage": depth}]),
        )

    def add(self, db: Path, samples: range, threads: int):
        project = Project.create(db)
        with ThreadPoolExecutor(threads) as pool:
            commit_profiles(project, list(pool.map(partial(self.profile, project.store), samples)))


def report_truth(pairs: Path, cohort: Cohort, samples: int):
    held = [(f"C{sample:05d}", cohort.held(sample)) for sample in range(samples)]
    carried = pl.DataFrame(held, ["sample_id", "strains"], orient="row").with_columns(
        mixed=pl.col("strains").list.len() > 1
    )
    carried = carried.explode("strains").lazy()
    true = carried.join(carried, "strains").filter(pl.col("sample_id") < pl.col("sample_id_right"))
    true = true.select(sample_1="sample_id", sample_2="sample_id_right", mixed=pl.col("mixed") | pl.col("mixed_right"))
    called, true = pl.scan_csv(pairs).select("sample_1", "sample_2", "verdict"), true.unique()
    header("Pairs", *VERDICTS)
    found = called.join(true, ["sample_1", "sample_2"]).collect()
    others = called.join(true, ["sample_1", "sample_2"], "anti").select("verdict").collect()
    for title, some in (
        ("With a strain in common; neither is mixed", found.filter(mixed=False)),
        ("With a strain in common; one or both are mixed", found.filter(mixed=True)),
        ("With none in common", others),
    ):
        row(title, *((some["verdict"] == verdict).sum() for verdict in VERDICTS))
    if (others["verdict"] == "same").any():
        sys.exit("Some pairs are called the same, but are not")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=5000)
    parser.add_argument("--length", type=int, default=2_800_000)
    bench = Bench(parser)
    samples, threads = bench.args.samples, ("--threads", bench.args.threads)
    cohort = Cohort(samples, bench.args.length)

    def make(folder):
        cohort.add(folder / "p.duckdb", range(samples), bench.args.threads)
        bench.ours("matrix", "sync-build", "--matrix-dir", "m", *threads, "--db", "p.duckdb", cwd=folder)

    workload = bench.kept(f"strains-{samples}-{bench.args.length}", make)
    with bench.fresh_folder() as name:
        shutil.copytree(workload, folder := Path(name), dirs_exist_ok=True)

        def run(*arguments):
            return bench.ours(*arguments, "--db", "p.duckdb", cwd=folder)

        def show(command, output, title=""):
            where = ("--compare-dir", output, *threads) if output == "c" else ("--output-dir", output)
            cost = run(*command.split(), *where)
            row(f"`{command}`{title}", cost, f"{size_on_disk(folder / output) / 1e6:,.0f} MB")

        names = pl.DataFrame({"sample_id": [f"C{sample:05d}" for sample in range(samples)]})
        names.with_columns(subject=pl.row_index() // 2, group=pl.row_index() // 8).write_csv(folder / "metadata.csv")
        run("samples", "add-metadata", "--input-file", "metadata.csv")
        header(f"{samples:,} samples", "Cost", "Written")
        show("matrix sync-compare --calculate ani", "c")
        show("strains call", "csv")
        show("strains call --method popani", "popani")
        for command in ("sharing", "calibrate", "check"):
            show(f"strains {command}", command)
        cohort.add(folder / "p.duckdb", range(samples, samples + ADDED), bench.args.threads)
        run("matrix", "sync-build", *threads)
        run("matrix", "sync-compare", *threads)
        show("strains call", "csv", f", with {ADDED} more samples")
        report_truth(folder / "csv/pairs.csv", cohort, samples + ADDED)


if __name__ == "__main__":
    main()

"""Importing, migrating and the Python API, side by side with upstream. Every result is checked to be the same.

python benchmarks/importing.py WORK [--samples 5] [--length BASES]
"""

import argparse
import sys
from pathlib import Path

import polars as pl
from harness import Bench, header, row, size_on_disk

GENOME, SAMPLE = "GCF_000012045.1", "C00001"

# Each runs in a new process, so imports count.
READS = {
    "One sample's genome, `collect()`": f"db.sample('{SAMPLE}').profile('{GENOME}').collect()",
    "One sample of a genome, through `lazy()`": (
        f"db.genome('{GENOME}').profiles().lazy().filter(pl.col('sample_id') == '{SAMPLE}').collect()"
    ),
    "A genome's `genome_stats()`": f"db.genome('{GENOME}').genome_stats().collect()",
}
OPEN = "import sys, polars as pl, metatrawl; db = metatrawl.open_database(sys.argv[1]); "


def report(title, ours, theirs):
    row(title, ours, theirs, f"{theirs.wall / ours.wall:.1f}x")


def require_same(title, ours: Path, theirs: Path):
    """Upstream's columns: their types, and the rows in any order, by sums of their hashes, which need no memory."""

    def summary(path):
        frame = pl.scan_parquet(path).select(*pl.read_parquet_schema(theirs))
        hashes = pl.struct(pl.all()).hash()
        sums = frame.select(pl.len(), low=(hashes % 2**32).sum(), high=(hashes // 2**32).sum())
        return frame.collect_schema(), sums.collect(engine="streaming").row(0)

    if (found := summary(ours)) != (expected := summary(theirs)) or not found[1][0]:
        sys.exit(f"{title}: we give {found}, and upstream {expected}")


def compare_reads(bench: Bench, our_db: Path, upstream_db: Path, lazy: bool = False):
    """Print rows for two projects that hold the same make_cohort.py bundles.

    `lazy` adds the read through `lazy()`, for which upstream may load the genome of every sample.
    """
    with bench.fresh_folder() as folder:
        outputs = Path(folder, "ours.parquet"), Path(folder, "upstream.parquet")

        def both(code):
            sides = zip((bench.ours, bench.upstream), (our_db, upstream_db), outputs, strict=True)
            return [run("-c", OPEN + code, db, output, program="python") for run, db, output in sides]

        for title, code in READS.items():
            if lazy or "lazy" not in code:
                both(f"{code}.write_parquet(sys.argv[2])")
                require_same(title, *outputs)
                report(title, *both(code))
        costs = both(f"db.genome('{GENOME}').profiles().sink_parquet(sys.argv[2], overwrite=True)")
        require_same("sink_parquet", *outputs)
        report("`sink_parquet` of a genome", *costs)


def compare_commands(bench: Bench, cohort: Path, our_db: Path, upstream_db: Path):
    def both(*arguments):
        return bench.ours(*arguments, "--db", our_db), bench.upstream(*arguments, "--db", upstream_db)

    both("init")
    consent = "--allow-incompatible-profiles"
    report("`profiles add`", *both("profiles", "add", "--manifest", cohort / "manifest.csv", "--add-runs", consent))
    sizes = size_on_disk(our_db, f"{our_db}.store"), size_on_disk(upstream_db)
    row("The project's size", *(f"{size / 1e6:.1f} MB" for size in sizes), f"{sizes[1] / sizes[0]:.1f}x")
    kinds = {"profile": "profile.parquet", "genome-stats": "genome_stats.parquet", "sylph-abundance": "sylph.csv"}
    files = [text for kind, name in kinds.items() for text in (f"--{kind}-file", cohort / f"bundles/{SAMPLE}.{name}")]
    report("`profiles import`, again", *both("profiles", "import", "--run-id", SAMPLE, *files, consent))
    report("`profiles list`", *both("profiles", "list"))
    report("`profiles remaining`", *both("profiles", "remaining"))


def time_migration(bench: Bench, upstream_db: Path, folder: Path):
    copy, outputs = folder / "migrated.duckdb", (folder / "migrated.parquet", folder / "original.parquet")
    cost = bench.ours("migrate", "--source-db", upstream_db, "--db", copy)
    code = OPEN + f"db.sample('{SAMPLE}').profile().sink_parquet(sys.argv[2])"
    bench.ours("-c", code, copy, outputs[0], program="python")
    bench.upstream("-c", code, upstream_db, outputs[1], program="python")
    require_same("migrate", *outputs)
    row("`migrate`", cost, "", "")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=5)
    parser.add_argument("--length", type=int, help="shorten the genome")
    bench = Bench(parser)
    length = ["--length", bench.args.length] if bench.args.length else []
    cohort = bench.workload("make_cohort.py", "bundles", "--samples", bench.args.samples, *length)
    header(f"{bench.args.samples} samples", "MetaTrawl", "Upstream", "Ratio")
    with bench.fresh_folder() as name:
        projects = Path(name, "ours.duckdb"), Path(name, "upstream.duckdb")
        compare_commands(bench, cohort, *projects)
        compare_reads(bench, *projects, lazy=True)
        time_migration(bench, projects[1], Path(name))


if __name__ == "__main__":
    main()

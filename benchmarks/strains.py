"""Calling and clustering beside the comparison that they read, on one genome. Verdicts are checked against the truth.

python benchmarks/strains.py WORK [--samples 5000] [--length BASES]
"""

import argparse
import sys
from pathlib import Path

import polars as pl
from cohort import add_rows, cohort
from harness import Bench, header, row, size_on_disk

from metatrawl.project.catalog import Project


def report_truth(pairs: Path, truth: pl.DataFrame):
    carried = truth.with_columns(pl.col("strains").str.split(" "), mixed=pl.col("strains").str.contains(" "))
    carried = carried.explode("strains").lazy()
    true = carried.join(carried, "strains").filter(pl.col("sample_id") < pl.col("sample_id_right"))
    true = true.select(sample_1="sample_id", sample_2="sample_id_right", mixed=pl.col("mixed") | pl.col("mixed_right"))
    called, true = pl.scan_csv(pairs).select("sample_1", "sample_2", "verdict"), true.unique()
    header("Pairs with a strain in common", "same", "insufficient", "different")
    found = called.join(true, ["sample_1", "sample_2"]).collect()
    for title, mixed in (("Neither is mixed", False), ("One or both are mixed", True)):
        verdicts = found.filter(mixed=mixed)["verdict"]
        row(title, *((verdicts == verdict).sum() for verdict in ("same", "insufficient", "different")))
    false = called.filter(verdict="same").join(true, ["sample_1", "sample_2"], "anti").collect()
    row("With none in common", len(false), "", "")
    if len(false):
        sys.exit(f"These are called the same, but are not: {false}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=5000)
    parser.add_argument("--length", type=int)
    bench = Bench(parser)
    workload = cohort(bench, "matrix", bench.args.samples, bench.args.length)
    truth = pl.read_csv(workload / "truth.csv", infer_schema=False)
    with bench.fresh_folder() as name:
        folder, threads = Path(name), ("--threads", bench.args.threads)

        def run(*arguments):
            return bench.ours(*arguments, "--db", "p.duckdb", cwd=folder)

        add_rows(folder / "p.duckdb", workload, {sample: index for index, sample in enumerate(truth["sample_id"])})
        with Project.open(folder / "p.duckdb").write() as connection:
            # The simulator's matrix has no counts, and add_rows' even ones would pass for a consensus.
            connection.execute("UPDATE samples SET counts_kind = 'alleles'")
        run("matrix", "sync-build", "--matrix-dir", "m", *threads)
        families = truth.select("sample_id", subject=pl.row_index() // 2, group=pl.row_index() // 8)
        families.write_csv(folder / "metadata.csv")
        run("samples", "add-metadata", "--input-file", "metadata.csv")
        header(f"{len(truth):,} samples", "Cost", "Written")
        for title, output in (
            ("matrix sync-compare --calculate ani", "c"),
            ("strains call", "csv"),
            ("strains call --format parquet", "parquet"),
            ("strains sharing", "sharing"),
            ("strains calibrate", "calibrate"),
            ("strains check", "check"),
        ):
            where = ("--compare-dir", output, *threads) if output == "c" else ("--output-dir", output)
            row(f"`{title}`", run(*title.split(), *where), f"{size_on_disk(folder / output) / 1e6:,.0f} MB")
        report_truth(folder / "csv/pairs.csv", truth)


if __name__ == "__main__":
    main()

"""Searching a project for an isolate's strain: how often it is right, and how long it takes.

python benchmarks/search.py WORK --only accuracy [--seeds 101 102 103 104 105] [--sieve]
python benchmarks/search.py WORK --only speed [--samples 10000] [--length BASES] [--with-caches]
"""

import argparse
import shutil
import sys
from pathlib import Path

import numpy as np
import polars as pl
from harness import Bench, header, row
from strains import CLADES, Cohort, mutated

from metatrawl import search_strains
from metatrawl.genomes.reference import decode_bases
from metatrawl.trawl import passes

VERDICTS = ("same", "probable", "insufficient", "different")


def profiled_study(bench: Bench, seed: int):
    study = bench.workload("make_study.py", "--seed", seed)
    if not (study / "p.duckdb").exists():
        bench.ours("samples", "add-reads", "--input-file", "reads.csv", "--db", "p.duckdb", cwd=study)
        reference = "--reference-genome", "reference.fna", "--reference-stb", "reference.stb"
        bench.ours("sync-profile", *reference, "--db", "p.duckdb", cwd=study)
    return study


def verdicts_and_truth(study: Path, threads: int):
    """Each strain is searched for by itself, since queries help to tell each other apart."""
    found = [search_strains(study / "p.duckdb", query, threads=threads) for query in sorted(study.glob("strains/*"))]
    truth = pl.read_csv(study / "truth.csv").rename({"strain": "query"})
    truth = truth.with_columns(true_share=pl.col("depth") / pl.sum("depth").over("sample_id", "genome"))
    return pl.concat(found).join(truth, ["query", "sample_id", "genome"], "full", coalesce=True)


def report(found: pl.DataFrame, groups: dict[str, pl.Expr]):
    header("Samples", "All", *VERDICTS)
    for title, condition in (groups | {"Without the strain": pl.col("depth").is_null()}).items():
        verdicts = found.filter(condition)["verdict"]
        row(title, len(verdicts), *((verdicts == verdict).sum() for verdict in VERDICTS))
    if len(found.filter(pl.col("depth").is_null(), verdict="same")):
        sys.exit("Some samples are called the same, but are not")


def accuracy(bench: Bench):
    if bench.args.sieve:
        passes.MODELLED_AT_ONCE, passes.PANEL = 32, 16
    studies = (profiled_study(bench, seed) for seed in bench.args.seeds)
    found = pl.concat(verdicts_and_truth(study, bench.args.threads) for study in studies)
    found.write_csv(bench.work / "search.csv")
    is_deep_enough = pl.col("depth") >= 0.5
    groups = {
        "Carriers at 0.5x or more": is_deep_enough,
        "Of these, as a minor strain": is_deep_enough & (pl.col("true_share") < 0.5),
        "Carriers under 0.5x": ~is_deep_enough,
    }
    report(found, groups)
    shares = found.drop_nulls(["share", "true_share"]).filter(pl.col("true_share") < 1)
    inside = shares["true_share"].is_between(shares["share_low"], shares["share_high"]).sum()
    print(f"\nIn mixtures, the interval held the true share in {inside} of {len(shares)}.")


def speed(bench: Bench):
    samples, threads = bench.args.samples, bench.args.threads
    cohort = Cohort(samples, bench.args.length)
    project = bench.kept(
        f"search-{samples}-{bench.args.length}", lambda folder: cohort.add(folder / "p.duckdb", range(samples), threads)
    )
    held = [(f"C{sample:05d}", cohort.held(sample)) for sample in range(samples)]
    truth = pl.DataFrame(held, ["sample_id", "strain"], orient="row").explode("strain").unique()
    strains = truth["strain"].value_counts().sort("count", "strain", descending=True)["strain"][:10].to_list()
    truth = truth.select("sample_id", query=pl.col("strain").cast(pl.String), depth=pl.lit(1))
    with bench.fresh_folder() as name:
        folder = Path(name)
        for strain in strains:
            bases = mutated(cohort.clades[strain % CLADES], 100, np.random.default_rng([2, strain]))
            (folder / f"{strain}.fna").write_bytes(b">isolate\n" + decode_bases(bases) + b"\n")

        def search(title, db, some):
            queries = [word for strain in some for word in ("--query", f"{strain}.fna")]
            where = "--db", db, "--output-file", "found.csv", "--threads", threads
            row(title, bench.ours("strains", "search", *queries, *where, cwd=folder))

        header(f"{samples:,} samples", "Cost")
        search("One query", project / "p.duckdb", strains[:1])
        if bench.args.with_caches:
            shutil.copytree(project, folder, dirs_exist_ok=True)
            for command in ("matrix sync-build --matrix-dir m", "matrix sync-compare --compare-dir c", "strains call"):
                bench.ours(*command.split(), "--db", "p.duckdb", cwd=folder)
            search("One query, after `strains call`", "p.duckdb", strains[:1])
        search(f"{len(strains)} queries", project / "p.duckdb", strains)
        found = pl.read_csv(folder / "found.csv", schema_overrides={"query": pl.String})
    report(found.join(truth, ["query", "sample_id"], "left"), {"Carriers": pl.col("depth").is_not_null()})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(101, 106))
    parser.add_argument("--sieve", action="store_true", help="treat the small studies as large ones")
    parser.add_argument("--samples", type=int, default=10_000)
    parser.add_argument("--length", type=int, default=2_800_000)
    parser.add_argument("--with-caches", action="store_true", help="also search after `strains call`, which is slow")
    parser.add_argument("--only", choices=["accuracy", "speed"])
    bench = Bench(parser)
    for part in (accuracy, speed):
        if bench.args.only in (None, part.__name__):
            part(bench)


if __name__ == "__main__":
    main()

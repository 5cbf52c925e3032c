"""Whether samples that an earlier release profiled can be compared with new ones. Nothing here is timed.

python benchmarks/versions.py WORK --old ENVIRONMENT

The earlier release profiles each library. This one then profiles the same reads under other names, in the same project.
"""

import argparse
from pathlib import Path

import numpy as np
import polars as pl
from accuracy import Study
from harness import Bench, header, measure, row

from metatrawl import open_strains

STRAIN_BASES = {5: 20_000_000, 15: 6_666_666, 50: 1_000_000}
COMPARED = {
    "Same reads, old and new": [("old_a", "new_a"), ("old_b", "new_b")],
    "Two libraries, old and new": [("old_a", "new_b")],
    "Two libraries, both old": [("old_a", "old_b")],
    "Two libraries, both new": [("new_a", "new_b")],
}


def profiled_by_both(bench, folder, libraries, fasta, stb):
    """The pairs of a project that has each library twice: as old_NAME and as new_NAME."""
    db, threads = ("--db", folder / "p.duckdb"), ("--threads", bench.args.threads)

    def old(*arguments):
        measure([bench.args.old.resolve() / "bin/metatrawl", *arguments], folder, bench.env)

    for release, run in ("old", old), ("new", bench.ours):
        lines = [f"{release}_{name},{first},{second}" for name, (first, second) in libraries.items()]
        (sheet := folder / f"{release}.csv").write_text("\n".join(["sample_id,read_1,read_2", *lines, ""]))
        run("samples", "add-reads", *db, "--input-file", sheet)
        run("sync-profile", *db, "--reference-genome", fasta, "--reference-stb", stb, *threads)
    bench.ours("matrix", "sync-build", *db, "--matrix-dir", folder / "matrices", *threads)
    bench.ours("matrix", "sync-compare", *db, "--compare-dir", folder / "compares", *threads)
    return open_strains(folder / "p.duckdb").pairs()


def show(titles, pairs, wanted):
    names = pl.concat_list("sample_1", "sample_2").list.sort().list.join(" ")
    pairs = pairs.filter(names.is_in([" ".join(sorted(pair)) for pair in wanted]))
    consensus = ((1 - pairs["conani"] / 100) * pairs["positions"]).round()

    def rate(differences, positions):
        return f"{differences.sum():.0f} ({1e6 * differences.sum() / positions.sum():.2f})" if positions.sum() else "-"

    verdicts = ", ".join(f"{count} {verdict}" for verdict, count in pairs["verdict"].value_counts(sort=True).rows())
    rates = rate(pairs["differences"], pairs["positions"]), rate(consensus, pairs["positions"])
    model = rate(pairs["all_differences"], pairs["clonal_positions"])
    row(*titles, f"{pairs['positions'].sum() / 1e6:.2f}", *rates, model, verdicts)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--old", type=Path, required=True, help="the environment of an earlier release")
    parser.add_argument("--seed", type=int, default=2027)
    study = Study(bench := Bench(parser))
    rng, libraries = np.random.default_rng([bench.args.seed, 3]), {}
    for depth, bases in STRAIN_BASES.items():
        strains = study.strains(rng, bases)
        for name in "ab":
            libraries[f"{name}{depth}"] = study.sequence(f"versions{depth}{name}", rng, (strains, depth)).paths
    fasta, stb = bench.work / "versions.fna", bench.work / "versions.stb"
    fasta.write_bytes(b"".join(path.read_bytes() for path in study.reference.fastas))
    lines = [(line, path.stem) for path in study.reference.fastas for line in path.read_text().splitlines()]
    stb.write_text("".join(f"{line[1:].split()[0]}\t{genome}\n" for line, genome in lines if line.startswith(">")))

    header("Reads", "Compared", "Mb", "popANI differences (per Mb)", "Consensus", "Strain model", "Verdicts")
    with bench.fresh_folder() as folder:
        pairs = profiled_by_both(bench, Path(folder), libraries, fasta, stb)
    for depth in STRAIN_BASES:
        for title, wanted in COMPARED.items():
            show((f"{depth}x", title), pairs, [[f"{name}{depth}" for name in pair] for pair in wanted])

    data = bench.args.shared.resolve() / "data/hmp"
    real = {name: [data / f"{name}_{mate}.fastq.gz" for mate in "12"] for name in ("hmp0041", "hmp0062", "hmp0075")}
    with bench.fresh_folder() as folder:
        pairs = profiled_by_both(bench, Path(folder), real, data / "reference.fa", data / "reference.stb")
    show(("hmp", "Same reads, old and new"), pairs, [(f"old_{name}", f"new_{name}") for name in real])


if __name__ == "__main__":
    main()

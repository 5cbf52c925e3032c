"""The distances between the 48 isolates of an outbreak of Listeria, beside the published ones.

python benchmarks/isolates.py WORK DATA    # DATA is the folder listeria_outbreak; WORK must not exist
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path

import polars as pl
from harness import ROOT

sys.path.insert(0, str(ROOT / "tests"))

import listeria

from metatrawl import open_strains

COMMANDS = (
    "samples add-assembly isolates",
    "sync-profile --reference-genome reference.fna --reference-stb reference.stb",
    "matrix sync-build --matrix-dir matrices",
    "matrix sync-compare --compare-dir compares",
)
MATRICES = {"all_differences": "snp_distance_matrix.tsv", "clonal_differences": "snp_distance_matrix_preserved.tsv"}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("data", type=Path)
    arguments = parser.parse_args()
    listeria.write_inputs(arguments.data, arguments.work)
    for command in COMMANDS:
        words, start = [sys.executable, "-m", "metatrawl", *command.split(), "--db", "p.duckdb"], time.monotonic()
        subprocess.run(words, cwd=arguments.work, check=True)
        print(f"{time.monotonic() - start:.1f} s: {command}")
    pairs = open_strains(arguments.work / "p.duckdb").pairs()
    for column, matrix in MATRICES.items():
        both = listeria.beside_published(pairs, arguments.data / matrix, column)
        print(f"{column} against {matrix}: {both['close'].sum()} of {len(both)} pairs within 2 SNPs or 2%")
        ratio = pl.col("ours").sum() / pl.col("published").sum()
        bands = both.group_by(
            published_over=pl.max_horizontal(limit * (pl.col("published") > limit) for limit in (10, 100))
        )
        summary = bands.agg(
            pl.len(), pl.col("close").sum(), exact=(pl.col("error") == 0).sum(), worst=pl.max("error"), ratio=ratio
        )
        print(summary.sort("published_over"))


if __name__ == "__main__":
    main()

"""The time and peak memory of exporting a cohort of one genome.

python benchmarks/export.py WORK --db PROJECT [--samples 1000] [--formats vcf alignment]

`benchmarks/strains.py` leaves a project of raw counts on a genome of real size in its own WORK. It is only read.
"""

import argparse
from pathlib import Path

from harness import Bench, header, row, size_on_disk

from metatrawl import open_database


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--db", type=Path, required=True)
    parser.add_argument("--samples", type=int, default=1000, help="the project's first so many")
    parser.add_argument("--formats", nargs="+", default=["vcf", "alignment"])
    args = (bench := Bench(parser)).args
    names = open_database(args.db).samples().collect()["sample_id"].head(args.samples)
    header("Format", "Samples", "Cost", "Files, MB")
    for kind in args.formats:
        with bench.fresh_folder() as folder:
            flags = [f"--db={args.db}", f"--format={kind}", f"--output-dir={folder}", f"--threads={args.threads}"]
            cost = bench.ours("variants", "export", *flags, *(f"--sample={name}" for name in names))
            row(kind, len(names), cost, round(size_on_disk(folder) / 1e6))


if __name__ == "__main__":
    main()

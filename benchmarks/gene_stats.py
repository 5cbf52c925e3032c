"""What a sample adds to the catalog, what one genome's gene statistics cost to read, and the upgrade from 2.0.0.

made_genes.py says what the projects hold. Each query is the first of a new process, timed after its imports.
"""

import argparse
import shutil
import subprocess
import sys
from pathlib import Path

from harness import Bench, header, measure, row, size_on_disk

QUERY = """
import time, polars, pyarrow.compute, metatrawl.store.store
from metatrawl import open_database
query, started = open_database("p.duckdb").genome("genome0").gene_stats({}), time.process_time()
rows = len(query.collect())
print(f"{{rows:,}} rows, {{time.process_time() - started:.2f}} CPU s")
"""
UPGRADE = """
from metatrawl.project.catalog import Project
with Project.open("p.duckdb").write():
    pass
"""


def made(bench, release, python, genomes):
    def make(folder):
        script = Path(__file__).with_name("made_genes.py")
        measure([python, script, folder, bench.args.samples, genomes], env=bench.env)

    return bench.kept(f"genes-{release}-{bench.args.samples}-{genomes}", make)


def report(bench, release, python, genomes):
    folder, samples = made(bench, release, python, genomes), bench.args.samples
    empty, *_, full = map(int, (folder / "sizes.txt").read_text().split())
    in_store = size_on_disk(folder / "p.duckdb.store" / "gene_stats")
    queries = (
        subprocess.check_output([python, "-c", QUERY.format(gene)], cwd=folder, env=bench.env, text=True).strip()
        for gene in ("", "'genome0_c_7'")
    )
    row(release, genomes, f"{(full - empty) / samples / 1e3:,.0f} kB", f"{in_store / samples / 1e3:,.0f} kB", *queries)


def report_upgrade(bench, old):
    with bench.fresh_folder() as scratch:
        folder = shutil.copytree(old, Path(scratch, "copy"))
        cost = measure([sys.executable, "-c", UPGRADE], folder, bench.env)
        sizes = (old / "p.duckdb", folder / "p.duckdb", folder / "p.duckdb.store" / "gene_stats")
        header("Upgrade", "Catalog before", "Catalog after", "Added to the store")
        row(cost, *(f"{size_on_disk(path) / 1e6:,.1f} MB" for path in sizes))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--released", type=Path, required=True, help="an environment with MetaTrawl 2.0.0")
    parser.add_argument("--samples", type=int, default=40)
    parser.add_argument("--genomes", type=int, nargs="+", default=[2, 100], help="in each sample, for each project")
    bench = Bench(parser)
    pythons = {"2.0.0": bench.args.released.absolute() / "bin" / "python", "now": sys.executable}
    header("Release", "Genomes", "Catalog, a sample", "Store, a sample", "One genome's genes", "One of its genes")
    for release, python in pythons.items():
        for genomes in bench.args.genomes:
            report(bench, release, python, genomes)
    report_upgrade(bench, made(bench, "2.0.0", pythons["2.0.0"], max(bench.args.genomes)))


if __name__ == "__main__":
    main()

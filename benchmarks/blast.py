"""Split BLAST against one single-threaded run and against -num_threads: python benchmarks/blast.py WORK

The genes of one H. pylori strain (Debian's ragout-examples), with blastx, against the proteins of four others. The
query is smaller than one chunk. Our hits must be the single run's bytes.
"""

import argparse
import filecmp
import sys
from pathlib import Path

import pyrodigal
from harness import Bench, header, measure, row

from metatrawl.genomes.parsing import fasta_records

STRAINS = Path("/usr/share/doc/ragout/examples/H.Pylori/references")
DATABASE = ("G27", "ELS37", "Gambia94_24", "SJM180")


def genes_of(strain):
    _, genome = next(fasta_records(STRAINS / f"{strain}.fasta.gz"))
    (finder := pyrodigal.GeneFinder()).train(genome)
    return {f"{strain}_{number}": gene for number, gene in enumerate(finder.find_genes(genome))}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--genes", type=int, help="search only so many [default: all]")
    bench = Bench(parser)
    bench.env["BLAST_USAGE_REPORT"], threads = "false", bench.args.threads
    with bench.fresh_folder() as name:
        folder = Path(name)
        genes = list(genes_of("Puno120").items())[: bench.args.genes]
        (folder / "query.fa").write_text("".join(f">{name}\n{gene.sequence()}\n" for name, gene in genes))
        proteins = [gene for strain in DATABASE for gene in genes_of(strain).items()]
        (folder / "db.fa").write_text("".join(f">{name}\n{gene.translate()}\n" for name, gene in proteins))
        measure(["makeblastdb", "-in", "db.fa", "-dbtype", "prot", "-out", "db"], folder, bench.env)
        blastx = ["blastx", "-query", "query.fa", "-db", "db", "-outfmt", "6", "-out"]
        ours = f"blast --program blastx --query query.fa --blast-db db --output split --threads {threads}"
        costs = {
            "blastx": measure([*blastx, "single"], folder, bench.env),
            f"blastx -num_threads {threads}": measure([*blastx, "threads", "-num_threads", threads], folder, bench.env),
            "metatrawl blast": bench.ours(*ours.split(), cwd=folder),
        }
        if not filecmp.cmp(folder / "single", folder / "split", shallow=False):
            sys.exit("The hits differ")
    header(f"{len(genes):,} genes", "Time", "Speed")
    for title, cost in costs.items():
        row(title, cost, f"{costs['blastx'].wall / cost.wall:.2f}x")


if __name__ == "__main__":
    main()

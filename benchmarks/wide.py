"""Every command, flow and Python query at a tiny, a usual and a tenfold size, and the first run after an install.

python benchmarks/wide.py WORK [--sizes tiny usual tenfold] [--only project matrices ...] [--cpu]

Each cell is one new process, so start-up counts. Workloads are made once and kept in WORK; delete them after a change
to a stored format. The largest project has 10,000 samples of 100 genomes each, and 20 million gene rows. Its samples,
genome rows and store files are as many as in a real one, but its genomes have 2,000 bases and 20 genes: made_project.py
has the details. So its rows show what grows with the number of samples; those of reads and bundles, what grows with
bases. The genome `g` is in nearly every sample, and `rarer` in about a quarter.
The daemons (`serve`, `deploy`, `view genomes`) are left to scale.py, and downloads to download.py.
"""

import argparse
import compileall
import os
import shutil
import sys
import tempfile
import time
from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ensembl import DBNAME, PASSWORD, PASSWORD_VARIABLE, USER, MariaDB, collection
from harness import ROOT, Bench, genome_name, header, measure, row, sample_name
from standin import StandIn

GENOME, SAMPLE, OTHER = genome_name(0), sample_name(0), sample_name(1)
DB = "--db p.duckdb"
REFERENCE = "--reference-genome in/reference.fna --reference-stb in/reference.stb"
NAMES = f"import metatrawl, polars as pl; g, s, t, p = {GENOME!r}, {SAMPLE!r}, {OTHER!r}, 'p.duckdb'"


@dataclass(frozen=True)
class Size:
    """`copies` are of 70,000 read pairs; `bundles` have 500 kb; `items` are genomes, or 100 genes or species each."""

    samples: int
    genomes_each: int
    copies: int
    bundles: int
    items: int


SIZES = {"tiny": Size(8, 2, 1, 2, 1), "usual": Size(1000, 100, 5, 10, 4), "tenfold": Size(10_000, 100, 50, 100, 40)}


class Column:
    """Runs one part at one size in a folder of its own, and notes each cost."""

    def __init__(self, bench, size, folder, note):
        self.bench, self.size, self.folder, self.note = bench, size, Path(folder), note
        self.rarer = genome_name(size.genomes_each)

    def prepare(self, line):
        return self.bench.ours(*line.split(), cwd=self.folder)

    def command(self, line, more="", remark=""):
        """The title leaves out `more`."""
        self.note(f"`{line}`{remark}", lambda: self.prepare(f"{line} {more}"))

    def python(self, title, code):
        self.note(title, lambda: self.bench.ours("-c", code, program="python", cwd=self.folder))

    def queries(self, opening, *calls):
        for call in calls:
            ending = "" if call.startswith(("strains", "write_")) or "sink" in call or "meta" in call else ".collect()"
            self.python(f"`{call}`", f"{NAMES}; rarer = {self.rarer!r}; {opening}; {call}{ending}")

    def flow(self, module, name, arguments, remark=""):
        imports = f"from metatrawl.flows.{module} import {name}; from metatrawl.flows.plan import Paths"
        self.python(f"Flow `{name}`{remark}", f"{imports}; {name}({arguments})")

    def write(self, name, *lines):
        (self.folder / name).write_text("\n".join(lines) + "\n")

    def copy_project(self):
        shape, script = (self.size.samples, self.size.genomes_each), Path(__file__).with_name("made_project.py")
        made = self.bench.kept(
            "project-{}-{}".format(*shape), lambda folder: measure([sys.executable, script, folder, *shape])
        )
        shutil.copy(made / "p.duckdb", self.folder)
        shutil.copytree(made / "cache", self.folder / "cache")
        shutil.copytree(made / "p.duckdb.store", self.folder / "p.duckdb.store", copy_function=os.link)
        people = (f"{sample_name(number)},{number // 2},{number // 8}" for number in range(self.size.samples))
        self.write("people.csv", "sample_id,subject,group", *people)

    def importing(self, name):
        """The options that import the exported sample under this name."""
        files = (
            f"--{kind.replace('_', '-')}-file b/{SAMPLE}.{kind}.parquet" for kind in ("genome_stats", "gene_stats")
        )
        return f"{DB} --run-id {name} --add-run --profile-file b/{SAMPLE}.profile.parquet {' '.join(files)}"

    def reads(self):
        return self.bench.workload("make_reads.py", "--samples", 1, "--depth", 1.2)


def project(run):
    run.copy_project()
    for line in ("status", "runs list", "profiles list", "profiles remaining", "verify"):
        run.command(line, DB)
    run.command("sync-profile", DB, ", idle")
    run.command("samples add-metadata", f"{DB} --input-file people.csv")
    run.queries(
        "db = metatrawl.open_database(p)",
        *(f"db.{call}" for call in ("genomes()", "samples()", "sample_metadata()")),
        *(f"db.genome(g).{call}" for call in ("genome_stats()", "sylph_abundance()", "gene_stats()")),
        "db.genome(g).gene_stats(g + 'c_1')",
        "db.genome(rarer).profiles().sink_parquet('g.parquet')",
        "db.genome(g).profiles().lazy().filter(pl.col('sample_id') == s)",
        *(f"db.sample(s).{call}" for call in ("genome_stats()", "sylph_abundance()", "gene_stats()", "profile()")),
    )
    run.command("profiles export", f"{DB} --run-id {SAMPLE} --output-dir b", ", one sample")
    run.command("profiles import", run.importing("new"), ", one more")
    run.command("profiles import", run.importing(SAMPLE), ", replacing one")
    run.write("runs.csv", "run_accession", *(f"ERR{100_000 + number}" for number in range(run.size.samples)))
    run.write("ids.csv", "Run,host", *(f"DRR{100_000 + n},H{n}" for n in range(run.size.samples)))
    run.command("runs add", f"{DB} --input-file runs.csv", ", as many again")
    run.command("samples add-sra-ids", f"{DB} --input-file ids.csv", ", likewise")
    run.command("runs delete", f"{DB} {OTHER}")
    run.command("runs retry", DB)


def matrices(run):
    """A hundredth of the project's rows pass the filter, or in the tiny one half."""
    run.copy_project()
    run.prepare(f"samples add-metadata {DB} --input-file people.csv")
    run.prepare(f"profiles export {DB} --run-id {SAMPLE} --output-dir b")
    for remark in ("", ", idle", ", one more sample"):
        if "more" in remark:
            run.prepare(f"profiles import {run.importing('new')}")
        run.command("matrix sync-build", f"{DB} --matrix-dir m --min-coverage 20", remark)
        run.command("matrix sync-compare", f"{DB} --compare-dir c", remark)
    run.command("matrix explain --genome", f"{GENOME} {DB}")
    run.command("matrix explain --sample", f"{SAMPLE} {DB}")
    for line in ("strains call", "strains sharing", "strains calibrate", "strains check", "report"):
        run.command(line, f"{DB} --output-dir {line.split()[0]}")
    run.command("report", DB, ", idle")
    run.flow("chain", "sync_all", "'p.duckdb'", ", with only the report to write")
    run.queries(
        "c = metatrawl.open_comparison('c')",
        *(f"c.{call}" for call in ("genomes()", "pairs()", "pairs(s)", "genes(genome=g)", "snvs(g)")),
        "c.differences(s, t, genome=g)",
    )
    run.queries("strains = metatrawl.open_strains(p)", "strains.clusters(g)")
    run.command("matrix build", f"{DB} --genome {run.rarer} --output-file all.h5", ", `rarer` unfiltered")
    run.command("matrix append", f"{DB} --matrix-file all.h5", ", idle")
    run.command("matrix convert", "--matrix-file all.h5 --output-file theirs.h5")
    run.command("matrix compare", f"{DB} --matrix-file all.h5 --output-file all.duckdb --calculate ani")


def map_with_bowtie2(reads, folder):
    mates = " ".join(f"-{mate} {reads}/reads/S000_{mate}.fastq.gz" for mate in (1, 2))
    script = f"""
        cp {reads}/reference.fna . && bowtie2-build -q reference.fna index
        bowtie2 -x index {mates} | samtools sort -o 1.bam && samtools view -C -T reference.fna -o 1.cram 1.bam
    """
    measure(["bash", "-eo", "pipefail", "-c", script], folder)


def reads(run):
    """One sample, on 13 Mb of reference."""
    made, copies = run.reads(), run.size.copies
    mapped = run.bench.kept("alignments", lambda folder: map_with_bowtie2(made, folder))
    (run.folder / "in").symlink_to(made)
    for mate in (1, 2):
        measure(["sh", "-c", f"cat {f'in/reads/S000_{mate}.fastq.gz ' * copies} > {mate}.fastq.gz"], run.folder)
    run.write("reads.csv", "sample_id,read_1,read_2", "S,1.fastq.gz,2.fastq.gz")
    run.write("remaining.csv", "run_id", "S")
    run.command("init", DB)
    run.command("samples add-reads", f"{DB} --input-file reads.csv")
    run.command("sync-profile --dry-run", f"{DB} {REFERENCE}")
    run.command("profile-sra", f"{DB} {REFERENCE} --remaining-csv remaining.csv")
    run.command("sync-profile", f"{DB} {REFERENCE}", ", FASTQ")
    run.command("sync-profile", f"{DB} --null-model-error-rate 0.002", ", another error model")
    for kind in ("bam", "cram"):
        measure(["samtools", "cat", "-o", f"all.{kind}", *[mapped / f"1.{kind}"] * copies], run.folder)
        run.command("samples add-bam", f"{DB} --sample-id {kind} --bam all.{kind}")
        run.command("sync-profile", DB, f", {kind.upper()}")
    cache = run.bench.kept("screen", lambda folder: screening_cache(run.bench, made, folder))
    run.prepare("samples add-reads --db screened.duckdb --input-file reads.csv")
    paths = f"Paths(cache_dir={str(cache)!r}, sylph_db={str(cache / 'genomes.syldb')!r})"
    run.flow("sync", "sync_profile", f"'screened.duckdb', {paths}", ", with the screen")


def screening_cache(bench, made, folder):
    bench.ours("cache", "add", "--cache-dir", folder, made / "genomes")
    bench.ours("cache", "build-sylph-db", "--cache-dir", folder)


def bundles(run):
    made = run.bench.workload("make_cohort.py", "bundles", "--samples", run.size.bundles, "--length", 500_000)
    adding = f"{DB} --manifest {made}/manifest.csv --add-runs --allow-incompatible-profiles"

    def with_upstream(folder):
        for line in (f"init {DB}", f"profiles add {adding}"):
            run.bench.upstream(*line.split(), cwd=folder)

    run.command("profiles add", adding)
    names = " ".join(f"--run-id C{number:05}" for number in range(run.size.bundles))
    run.command("profiles export", f"{DB} --output-dir b {names}", ", all")
    theirs = run.bench.kept(f"upstream-{run.size.bundles}", with_upstream)
    run.command("migrate", f"--source-db {theirs}/p.duckdb --db migrated.duckdb")


def cache(run):
    """Genomes of 200 kb."""
    lines = (run.reads() / "reference.fna").read_text().splitlines()
    bases, names = "".join(line for line in lines if line[:1] != ">"), [f"G{n}" for n in range(run.size.items)]
    (run.folder / "in").mkdir()
    for number, name in enumerate(names):
        run.write(f"in/{name}.fna", f">{name}c", bases[number * 200_000 :][:200_000])
    run.write("names.txt", *names)
    run.command("cache add", "--cache-dir c in")
    for line in ("list", "build-sylph-db", "sync-matrix-files"):
        run.command(f"cache {line}", "--cache-dir c")
    run.command("cache prepare", "--cache-dir c --accessions names.txt --output-dir prepared")
    run.command("cache build-matrix-files", "--genome-dir c/genomes --gene-dir c/genes --output-dir tables")


def blast(run):
    """blastn of the project's own genes against themselves."""
    run.copy_project()
    genes = "".join(path.read_text() for path in sorted(run.folder.glob("cache/genes/*.fna"))).splitlines()
    run.write("genes.fa", *genes)
    run.write("query.fa", *genes[: 200 * run.size.items])
    measure(["makeblastdb", "-in", "genes.fa", "-dbtype", "nucl", "-out", "db"], run.folder, run.bench.env)
    run.command("blast", "--program blastn --query query.fa --blast-db db --output hits")
    run.flow("blast", "split_blast", "'blastn', 'query.fa', 'db', 'again'")
    names = [genome_name(number) for number in range(run.size.items)]
    for remark in ("", ", idle"):
        run.command(
            "genes annotate", f"{DB} --program blastn --blast-db db --genome {' --genome '.join(names)}", remark
        )
    run.flow("blast", "annotate_genes", f"'p.duckdb', genomes={names}", ", idle")
    run.command("genes list", f"{DB} --genome {GENOME}")
    calls = "db.gene_functions()", "db.genome(g).gene_stats(functions=True)", "db.sample(s).gene_stats(functions=True)"
    run.queries("db = metatrawl.open_database(p)", *calls)


def ensembl(run):
    species = 100 * run.size.items
    run.write("species.csv", "dbname,species_id", *(f"{DBNAME},{number + 1}" for number in range(species)))
    with MariaDB() as server:
        server.load(DBNAME, list(collection(run.bench.args.shared, species)))
        run.command("ensembl metadata", f"--csv species.csv --mysql-url {server.url} --mysql-user {USER}")
        run.flow("ensembl", "ensembl_metadata", f"'species.csv', {server.url!r}, {USER!r}, 'again'")


def install(run):
    """A copy of the package without its kernels, that its user, who has no home folder, cannot write to."""
    for line in ("--help", "check"):
        run.command(line)
    with tempfile.TemporaryDirectory() as name:
        (own := Path(name, "own")).mkdir()
        shutil.copytree(ROOT / "metatrawl", package := Path(name, "metatrawl"), ignore=lambda *_: ["__pycache__"])
        for folder in ("flows", "tasks", "deployments"):
            shutil.copytree(ROOT / folder, package / folder, ignore=lambda *_: ["__pycache__"], dirs_exist_ok=True)
        compileall.compile_dir(package, quiet=1)
        measure(["chmod", "-R", "a=rX", name])
        own.chmod(0o700)
        env = {key: value for key, value in run.bench.env.items() if key not in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME")}
        env |= {"PYTHONPATH": name, "HOME": f"{name}/missing", "TMPDIR": str(own)}
        bound_by_modes = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-all"] if os.getuid() == 0 else []
        for number, remark in enumerate((", read-only install: first run", ", read-only install: again")):
            command = [*bound_by_modes, sys.executable, "-m", "metatrawl", "demo", number]
            run.note(f"`demo`{remark}", partial(measure, command, own, env))
        if any(package.rglob("*.nbi")):
            sys.exit("The install was not read-only")


PARTS = {part.__name__: part for part in (install, project, matrices, reads, bundles, cache, blast, ensembl)}


class Table:
    def __init__(self, cpu):
        self.cpu, self.cells, self.failed = cpu, defaultdict(dict), False

    def note(self, part, size, title, run):
        try:
            cost = run()
            cell = f"{cost.cpu if self.cpu else cost.wall:.2f} s, {cost.memory / 1e9:.2f} GB"
        except SystemExit as error:
            print(error, file=sys.stderr)
            cell, self.failed = "failed", True
        self.cells[part, title][size] = cell
        print(size, title, cell, file=sys.stderr, flush=True)

    def show(self, sizes):
        header("Part", "CPU time and peak memory" if self.cpu else "Wall time and peak memory", *sizes)
        before = None
        for (part, title), cells in self.cells.items():
            row(part if part != before else "", title, *(cells.get(size, "") for size in sizes))
            before = part


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--cpu", action="store_true", help="show CPU time, which a busy machine disturbs less")
    bench = Bench(parser)
    table, sizes, started = Table(bench.args.cpu), bench.args.sizes, time.perf_counter()
    with bench.fresh_folder() as served, StandIn(served) as archive:
        bench.env |= archive.environment | {PASSWORD_VARIABLE: PASSWORD, "BLAST_USAGE_REPORT": "false"}
        bench.env["METATRAWL_THREADS"] = str(bench.args.threads)
        try:
            if {"reads", "matrices"} & set(bench.args.only):
                bench.ours("demo", "compiles-the-kernels", cwd=served)
            for part in bench.args.only:
                for size in sizes[:1] if part == "install" else sizes:
                    with bench.fresh_folder() as folder:
                        PARTS[part](Column(bench, SIZES[size], folder, partial(table.note, part, size)))
        finally:
            table.show(sizes)
    print(f"\nThe whole run took {time.perf_counter() - started:.0f} s.")
    sys.exit(table.failed)


if __name__ == "__main__":
    main()

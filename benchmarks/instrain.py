"""inStrain's four tables from inStrain and from us, on the same BAMs: whether they agree, and how long they take.

inStrain lives in an environment of its own, and bowtie2, samtools and prodigal must be on the PATH:

    uv venv -p 3.11 PEERS/instrain && uv pip install -p PEERS/instrain inStrain==1.12.0
    python benchmarks/instrain.py WORK --peers PEERS --parts agreement speed
"""

import argparse
import shutil
import statistics
import subprocess
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import polars as pl
import pysam
from harness import Bench, Cost, header, row

KEYS = {
    "SNVs.tsv": ["scaffold", "position"],
    "gene_info.tsv": ["gene"],
    "genome_info.tsv": ["genome"],
    "linkage.tsv": ["scaffold", "position_A", "position_B"],
}
DRAWN = ("r2_normalized", "d_prime_normalized")
"""inStrain draws these at random."""
TOLERANCE = 1e-5
"""inStrain keeps diversity in 32 bits."""
FASTEST = "--skip_mm_profiling", "--skip_plot_generation"
NEAREST_FILTERS = "[profile]\nmin_baseq = 30\nremove_duplicates = false\n"


@dataclass(frozen=True)
class Inputs:
    name: str
    bam: Path
    fasta: Path
    genes: Path
    stb: Path


def prepared(bench, name, fasta, stb, *, bam=None, mates=None, prodigal_mode="meta"):
    """A sorted and indexed BAM, which bowtie2 makes of `mates` if none is given, with Prodigal's genes."""

    def make(folder):
        def run(*command, **options):
            subprocess.run(list(map(str, command)), cwd=folder, check=True, **options)

        shutil.copyfile(fasta, folder / "reference.fna")
        run("prodigal", "-q", "-p", prodigal_mode, "-i", "reference.fna", "-d", "genes.fna", "-o", "/dev/null")
        if mates:
            run("bowtie2-build", "-q", "reference.fna", "index")
            run("bowtie2", "-p", bench.args.threads, "-x", "index", "-1", mates[0], "-2", mates[1], "-S", "reads.sam")
        run("samtools", "sort", "-o", "reads.bam", bam or "reads.sam")
        run("samtools", "index", "reads.bam")
        (folder / "reads.sam").unlink(missing_ok=True)

    folder = bench.kept(f"instrain-input-{name}", make)
    return Inputs(name, folder / "reads.bam", folder / "reference.fna", folder / "genes.fna", stb)


def real_samples(bench):
    hmp, virus = (bench.args.shared.resolve() / "data" / folder for folder in ("hmp", "more/sars_cov_2"))
    for name in ("hmp0041", "hmp0075"):
        mates = [hmp / f"{name}_{mate}.fastq.gz" for mate in (1, 2)]
        yield prepared(bench, name, hmp / "reference.fa", hmp / "reference.stb", mates=mates)
    yield prepared(bench, "sars_cov_2", virus / "reference.fa", virus / "reference.stb", bam=virus / "SRR11140750.bam")


def standard_sample(bench):
    folder = bench.workload("make_reads.py", "--samples", 1, "--seed", bench.args.seed)
    mates = [folder / f"reads/S000_{mate}.fastq.gz" for mate in (1, 2)]
    name, fasta, stb = f"standard-{bench.args.seed}", folder / "reference.fna", folder / "reference.stb"
    return prepared(bench, name, fasta, stb, mates=mates, prodigal_mode="single")


def run_instrain(bench, inputs, folder, *options):
    files = inputs.bam, inputs.fasta, "-g", inputs.genes, "-s", inputs.stb, "-o", folder / "IS"
    cost = bench.installed(bench.args.peers / "instrain", "profile", *files, *FASTEST, *options, program="inStrain")
    for name in KEYS:
        shutil.copyfile(folder / f"IS/output/IS_{name}", folder / name)
    return cost


def run_direct(bench, inputs, folder):
    files = inputs.bam, inputs.fasta, "-g", inputs.genes, "-s", inputs.stb, "-o", folder
    return bench.ours("variants", "profile", *files, "--threads", bench.args.threads)


def run_project(bench, inputs, folder):
    """Every command from no project to the tables, which are then in `folder`/S."""
    (folder / "filters.toml").write_text(NEAREST_FILTERS)
    db, threads = ("--db", "p.duckdb"), ("--threads", bench.args.threads)
    reference = "--reference-genome", inputs.fasta, "--reference-stb", inputs.stb
    commands = [
        ("init", *db),
        ("samples", "add-bam", *db, "--sample-id", "S", "--bam", inputs.bam),
        ("sync-profile", *db, *reference, "--reference-genome-genes", inputs.genes, *threads),
        ("variants", "export", *db, "--format", "instrain", "--output-dir", ".", *threads),
    ]
    commands[2] += "--workflow-config", "filters.toml"
    costs = [bench.ours(*command, cwd=folder) for command in commands]
    return Cost(sum(cost.wall for cost in costs), sum(cost.cpu for cost in costs), max(cost.memory for cost in costs))


def differs(column, dtype):
    """Whether a column is other in inStrain's table than in ours."""
    ours, theirs = pl.col(column), pl.col(f"{column}_inStrain")
    if not dtype.is_numeric():
        return ours.cast(pl.String).ne_missing(theirs.cast(pl.String))
    ours, theirs = ours.cast(pl.Float64), theirs.cast(pl.Float64)
    return ((ours - theirs).abs() > TOLERANCE * theirs.abs() + 1e-9).fill_null(ours.is_null() != theirs.is_null())


def compare(title, our_folder, their_folder, most_shown):
    """Print, for each table, its rows and the columns that differ, and then the rows themselves if they are few."""
    header(title, "Their rows", "Ours", "In both", "Rows of both that differ, by column")
    shown = []
    for name, keys in KEYS.items():
        ours, theirs = (
            pl.read_csv(folder / name, separator="\t", infer_schema_length=None)
            for folder in (our_folder, their_folder)
        )
        assert ours.columns == theirs.columns, f"{name} has other columns"
        both = ours.join(theirs, keys, suffix="_inStrain")
        columns = [column for column in ours.columns if column not in (*keys, *DRAWN)]
        unequal = {column: both.filter(differs(column, theirs.schema[column])) for column in columns}
        counts = ", ".join(f"{column} {len(rows)}" for column, rows in unequal.items() if len(rows))
        row(name, len(theirs), len(ours), len(both), counts or "none")
        details = {
            "only inStrain's": theirs.join(ours, keys, how="anti"),
            "only ours": ours.join(theirs, keys, how="anti"),
        }
        details |= {column: rows.select(*keys, column, f"{column}_inStrain") for column, rows in unequal.items()}
        shown += [(f"{name}, {what}", rows) for what, rows in details.items() if 0 < len(rows) <= most_shown]
    for what, rows in shown:
        print(f"\n{what}:\n{rows.drop('scaffold', strict=False).write_csv(separator=' ', float_precision=5)}", end="")


def explain_links(inputs, our_folder, their_folder):
    """Count each link again from pysam's pileup, in both tools' ways, and print how many rows that accounts for.

    inStrain counts every combination of the bases that one name shows at the two sites. We do the same, but take
    overlapping mates that are no proper pair for two reads.
    """
    keys, names = KEYS["linkage.tsv"], [f"count{a}{b}" for a in "Aa" for b in "Bb"]
    tables = [pl.read_csv(folder / "linkage.tsv", separator="\t") for folder in (their_folder, our_folder)]
    links = pl.concat(tables, how="vertical_relaxed").unique(keys).filter(pl.col("distance") > 0)
    bases = pileup_of_passing_pairs(inputs.bam, {*links["position_A"], *links["position_B"]})
    explained = 0
    for link in links.iter_rows(named=True):
        recounted = []
        for way in bases:
            first, second = way[link["position_A"]], way[link["position_B"]]
            seen = Counter(both for name in first.keys() & second.keys() for both in product(first[name], second[name]))
            counts = tuple(seen[link[f"allele_{name[-2]}"], link[f"allele_{name[-1]}"]] for name in names)
            recounted.append([counts] if sum(counts) > 20 else [])
        explained += recounted == [
            table.filter(**{key: link[key] for key in keys}).select(names).rows() for table in tables
        ]
    to_itself = len(tables[0].filter(distance=0))
    print(f"\n{explained} of {len(links)} links come out so. inStrain links {to_itself} sites to themselves.")


def pileup_of_passing_pairs(path, positions):
    """For inStrain's way and for ours, the bases of each fragment at each position of a BAM with one scaffold."""
    with pysam.AlignmentFile(path) as bam:
        mates = defaultdict(list)
        for read in bam:
            mates[read.query_name] += [] if read.is_unmapped else [read]
        pairs = {name: reads for name, reads in mates.items() if len(reads) == 2}
        starts = {name: sorted(read.reference_start for read in reads) for name, reads in pairs.items()}
        ends = {name: sorted(read.reference_end - 1 for read in reads) for name, reads in pairs.items()}
        longest = 3 * statistics.median(ends[name][1] - starts[name][0] for name in pairs)
        passing = {
            name
            for name, (one, other) in pairs.items()
            if 1 - (one.get_tag("NM") + other.get_tag("NM")) / (one.query_length + other.query_length) > 0.95
            and 50 < ends[name][1] - starts[name][0] < longest
        }
        theirs, ours = (defaultdict(lambda: defaultdict(list)) for _ in range(2))
        for column in bam.pileup(bam.references[0], stepper="nofilter", max_depth=100_000, min_base_quality=30):
            for base in column.pileups if column.reference_pos in positions else ():
                if (name := (read := base.alignment).query_name) in passing and not base.is_del:
                    letter, is_linked = read.query_sequence[base.query_position], ends[name][0] < starts[name][1]
                    theirs[column.reference_pos][name].append(letter)
                    ours[column.reference_pos][name, is_linked or read.is_proper_pair or 2 + read.is_read1].append(
                        letter
                    )
    return theirs, ours


def agreement(bench):
    for inputs in real_samples(bench):
        with bench.fresh_folder() as scratch:
            run_direct(bench, inputs, ours := Path(scratch, "direct"))
            for name, options in (("simulated", ()), ("exact", ("--error_rate", 0.001))):
                theirs = bench.kept(
                    f"instrain-tables-{inputs.name}-{name}",
                    lambda folder, inputs=inputs, options=options: run_instrain(
                        bench, inputs, folder, "-p", 1, *options
                    ),
                )
                compare(f"{inputs.name}, against inStrain with {name} thresholds", ours, theirs, bench.args.show)
            explain_links(inputs, ours, theirs)


def project_agreement(bench):
    for inputs in real_samples(bench):
        with bench.fresh_folder() as scratch:
            run_project(bench, inputs, Path(scratch))
            run_direct(bench, inputs, Path(scratch, "direct"))
            compare(
                f"{inputs.name}: a project, against variants profile", Path(scratch, "S"), Path(scratch, "direct"), 0
            )


def speed(bench):
    inputs = standard_sample(bench)
    with bench.fresh_folder() as scratch:
        folders = {name: Path(scratch, name) for name in ("first", "project", "inStrain")}
        for folder in folders.values():
            folder.mkdir()
        run_direct(bench, inputs, folders["first"])  # compiles the kernels, and has the BAM in memory for everybody
        runs = [run_direct(bench, inputs, Path(scratch, str(number))) for number in range(3)]
        middle = statistics.median_low(run.wall for run in runs)
        costs = {"variants profile, median of 3": next(run for run in runs if run.wall == middle)}
        costs["A new project, and variants export"] = run_project(bench, inputs, folders["project"])
        theirs = bench.args.peers and run_instrain(bench, inputs, folders["inStrain"], "-p", bench.args.threads)
        header(f"One BAM to four tables, {bench.args.threads} threads", "Time", "Faster", "Less CPU")
        if theirs:
            row("inStrain profile " + " ".join(FASTEST), theirs, "", "")
        for name, cost in costs.items():
            row(
                name,
                cost,
                *((f"{theirs.wall / cost.wall:.1f}x", f"{theirs.cpu / cost.cpu:.1f}x") if theirs else ("", "")),
            )
        if theirs:
            compare("The standard sample", folders["first"], folders["inStrain"], bench.args.show)


PARTS = {"agreement": agreement, "project": project_agreement, "speed": speed}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--peers", type=Path, help="holds instrain/; without it, the speed is ours alone")
    parser.add_argument("--seed", type=int, default=41, help="of the standard sample")
    parser.add_argument("--show", type=int, default=30, help="list the rows that differ if they are at most so many")
    bench = Bench(parser)
    if "agreement" in bench.args.parts and not bench.args.peers:
        parser.error("agreement needs --peers")
    for part in bench.args.parts:
        PARTS[part](bench)


if __name__ == "__main__":
    main()

"""A tiny study taken through every long command, with the folder as it was before each and the results after."""

import gzip
import shutil
from dataclasses import dataclass
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
from made_bundles import make_bundle, profile_rows
from made_reads import fastq, random_dna, substitute, tiled_pairs

from metatrawl.compare.database import reading
from metatrawl.genomes.cache import GenomeCache
from metatrawl.interchange.export import write_manifest
from metatrawl.matrix.layouts import open_matrix
from metatrawl.project.catalog import Project
from metatrawl.project.gene_stats import gene_stats_of_sample
from metatrawl.project.profiles import genome_profiles
from metatrawl.report.folder import ReportFolder
from metatrawl.screen.database import build_database
from metatrawl.store import store
from metatrawl.store.gene_stats import GeneStatsFiles

DB = "study.duckdb"
ENV = {"METATRAWL_DB": DB, "METATRAWL_THREADS": "2", "METATRAWL_STAGES__SRA_DOWNLOAD__RETRY_DELAY_SECONDS": "0"}
SYNC, BUILD, COMPARE = "sync-profile", "matrix sync-build", "matrix sync-compare"

# The named steps are those that meet faults.
STEPS = [
    (None, "init"),
    (None, "samples add-reads --input-file inputs/first.csv"),
    (None, "runs add SRR1"),
    ("sync-profile", f"{SYNC} --accessions-dir inputs --cache-dir cache"),
    ("sync-build", f"{BUILD} --matrix-dir matrices"),
    ("sync-compare", f"{COMPARE} --compare-dir compares"),
    (None, "samples add-reads --input-file inputs/later.csv"),
    (None, SYNC),
    (None, "runs delete a"),
    ("sync-build-again", BUILD),
    ("sync-compare-again", COMPARE),
    ("strains-call", "strains call --output-dir strains"),
    ("report", "report"),
    ("profiles-add", "profiles add --db imported.duckdb --manifest inputs/manifest.csv --add-runs --threads 2"),
    ("migrate", "migrate --source-db inputs/upstream.duckdb --db migrated.duckdb --threads 2"),
]
NAMES = [name for name, _ in STEPS if name]


@dataclass
class Step:
    line: str
    before: Path
    calls: str
    results: dict


class Study:
    """`steps` by name, and the folder at the `end` with its `results`."""

    def __init__(self, harness, archive):
        self.steps, self.end = {}, harness.home / "end"
        _write_inputs(harness.folder, archive)
        for name, line in STEPS:
            before = name and shutil.copytree(harness.folder, harness.home / name)
            ended = harness.run(line, learn=True).check(0)
            if name:
                self.steps[name] = Step(line, before, ended.calls, results(harness.folder))
        shutil.copytree(harness.folder, self.end)
        self.results = self.steps[NAMES[-1]].results


def _write_inputs(folder, archive):
    (inputs := folder / "inputs").mkdir(parents=True)
    (folder / "tmp").mkdir()
    rng = np.random.default_rng(0)
    genome = random_dna(rng, 3000)
    (inputs / "g.fna").write_text(f">chr\n{genome}\n")
    (cache := GenomeCache(folder / "cache")).add("g", inputs / "g.fna")
    build_database(cache, ["g"], inputs / "g.syldb", c=10)
    for name, sites in {"a": [500], "SRR1": [500], "b": [900, 1500], "c": [500, 2000]}.items():
        mates = [inputs / f"{name}_{mate}.fastq.gz" for mate in (1, 2)]
        for path, reads in zip(mates, zip(*tiled_pairs(substitute(genome, sites)), strict=True), strict=True):
            path.write_bytes(gzip.compress(fastq(reads).encode()))
        (inputs / f"{name}.accessions.txt").write_text("g\n")
    archive.add_run("SRR1", *(shutil.copy(file, folder.parent) for file in sorted(inputs.glob("SRR1_*"))))
    for sheet, names in {"first": "a", "later": "bc"}.items():
        rows = "".join(f"{name},{name}_1.fastq.gz,{name}_2.fastq.gz\n" for name in names)
        (inputs / f"{sheet}.csv").write_text(f"sample_id,read_1,read_2\n{rows}")
    rows = {f"s{seed}": profile_rows(seed) for seed in (1, 2)}
    write_manifest([make_bundle(inputs, name, frame) for name, frame in rows.items()], inputs / "manifest.csv")
    _write_upstream_project(inputs / "upstream.duckdb", rows)


def _write_upstream_project(path, rows):
    positions = pl.concat(frame.with_columns(sample_id=pl.lit(name)) for name, frame in rows.items())
    with duckdb.connect(path, config={"default_block_size": 16384}) as connection:
        connection.register("positions", positions)
        connection.execute(
            """
            CREATE TABLE profile_positions AS FROM positions;
            CREATE TABLE genome_stats AS SELECT sample_id, genome, avg(A) AS coverage, 0.8 AS breadth, 0.9 AS ber
                FROM positions GROUP BY ALL;
            CREATE TABLE samples AS SELECT DISTINCT sample_id, 1::DOUBLE AS created_at, 2::DOUBLE AS updated_at
                FROM positions;
            CREATE TABLE sra_runs AS SELECT sample_id AS run_id, 'complete' AS status, created_at AS added_at,
                updated_at FROM samples;
            CREATE TABLE database_metadata AS SELECT 'tiny' AS database_uuid
            """
        )


def results(folder):
    """All that the commands have made, free of times and of how it is stored."""
    store._read_reference.cache_clear()
    store._read_genes.cache_clear()
    found = {}
    readers = {
        "*.duckdb": _project,
        "matrices/*.h5": _matrix,
        "compares/*.duckdb": _comparison,
        **{f"cache/*/*.{suffix}": Path.read_bytes for suffix in ("fna", "bed", "stb", "tsv")},
        "strains/[!.]*.*": Path.read_bytes,
        "strains/[!.]*/*": Path.read_bytes,
        "report/index.html": lambda page: ReportFolder(page.parent).data().read("summary")["findings"],
    }
    for pattern, read in readers.items():
        found |= {str(path.relative_to(folder)): read(path) for path in folder.glob(pattern)}
    return found


def is_pythons_trial_file(path):
    """`tempfile.gettempdir` writes four bytes to see whether it can, and a kill may come before it removes them."""
    return path.parent.name == "tmp" and len(path.name) == 8 and path.is_file() and path.read_bytes() in (b"", b"blat")


def leftovers(folder):
    """Lock files hold nothing, and stay."""
    patterns = ("**/*.partial", "**/*.wal*", "**/*.part", "**/*.duckdb.new", "scratch/*", "tmp/*")
    found = [path for pattern in patterns for path in folder.glob(pattern) if path.suffix != ".lock"]
    found = [path for path in found if not is_pythons_trial_file(path)]
    found += [path for path in folder.glob("**/*.new/**/*") if path.is_file() and path.suffix != ".lock"]
    return found + sorted(folder.glob("report/report-files-*"))[1:]


def _project(path):
    project, tables = Project(path), ("genome_stats", "sylph_abundance", "archive_metadata")
    queries = [f"FROM {table}" for table in tables]
    queries += ["SELECT run_id, status, reason FROM sra_runs", "SELECT sample_id, engine, settings FROM samples"]
    queries += ["SELECT path, settings, samples FROM derived_files"]
    with project.read() as connection:
        found = {query: connection.execute(f"{query} ORDER BY ALL").fetchall() for query in queries}
        profiles = genome_profiles(connection)
        for name in {profile.sample_id for profile in profiles}:
            genes = gene_stats_of_sample(connection, GeneStatsFiles(project.store), name)
            found["gene_stats", name] = genes.sort_by([("genome", "ascending"), ("gene", "ascending")]).to_pylist()
    for profile in profiles:
        counts = project.store.counts(profile.file, profile.stored)
        cells = np.flatnonzero(counts.depth)  # a reference pieced together from imports depends on their order
        scaffolds, positions = counts.reference.locate(cells)
        names = [counts.reference.scaffolds[scaffold] for scaffold in scaffolds]
        genes = profile.stored.genes_id and project.store.genes(profile.stored.genes_id).names
        found[profile.sample_id, profile.stored.genome] = (
            names,
            positions.tobytes(),
            counts.dense()[cells].tobytes(),
            genes,
        )
    return found


def _matrix(path):
    with open_matrix(path) as matrix:
        rows = map(matrix.row, range(len(matrix.header.samples)))
        axis = matrix.axis
        return matrix.header, axis.genes.id, [row.dense_alleles(axis.reference.bases).tobytes() for row in rows]


def _comparison(path):
    with reading(path) as connection:
        views = ("results", "gene_results", "samples", "completed_pair_genomes", "metadata")
        return [connection.execute(f"FROM matrix_compare_{view} ORDER BY ALL").fetchall() for view in views]

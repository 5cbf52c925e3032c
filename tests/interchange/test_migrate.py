"""Upstream itself writes the projects that are migrated here."""

import hashlib
import shutil
from dataclasses import replace

import duckdb
import polars as pl
import pytest
from made_bundles import ONE, TWO, as_rows, make_bundle, make_cache, profile_rows
from polars.testing import assert_frame_equal

from metatrawl import ProfileCountsUnavailableError, open_database
from metatrawl.errors import InputError
from metatrawl.interchange import committing, migrate
from metatrawl.interchange.export import load_profile, write_manifest
from metatrawl.project.catalog import Project
from metatrawl.project.profiles import genome_profiles
from metatrawl.project.runs import list_runs, registered_samples
from metatrawl.reads.sources import ReadFiles

QUERIES = [
    "genomes()",
    "genomes('2[.]1')",
    "samples()",
    *(f"genome('{ONE}').{call}" for call in ("genome_stats()", "gene_stats()", "gene_stats('g2')", "profiles()")),
    f"genome('{TWO}').sylph_abundance()",
    *(f"sample('s1').{call}" for call in ("genome_stats()", "gene_stats()", "sylph_abundance()", "profile()")),
    f"sample('s2').profile('{TWO}')",
]

# One process, because each start of upstream takes seconds.
UPSTREAM_SESSION = f"""
import subprocess, sys
from importlib.metadata import entry_points
(entry,) = entry_points(group="console_scripts", name="metatrawl")
def run(line):
    sys.argv = ["metatrawl", *line.split()]
    try:
        entry.load()()
    except SystemExit as stop:
        assert not stop.code, line
add = "--manifest m.csv --add-runs --allow-incompatible-profiles --cache-dir cache"
run("init --db masks.duckdb --profile-storage allele-mask --profile-min-cov 7")
run("profiles add --db masks.duckdb " + add)
run("init --db full.duckdb")
run("samples add-reads --db full.duckdb --input-file reads.csv")
run("runs add --db full.duckdb SRR1 SRR2")
run("profiles add --db full.duckdb " + add)
import metatrawl
db = metatrawl.open_database("full.duckdb")
for number, query in enumerate({QUERIES}):
    eval("db." + query).collect().write_parquet(f"{{number}}.parquet")
run("runs delete --db full.duckdb SRR2")
"""


@pytest.fixture(scope="module")
def old(upstream, tmp_path_factory):
    folder = tmp_path_factory.mktemp("upstream")
    write_manifest([make_bundle(folder, f"s{n}", profile_rows(n)) for n in (1, 2, 3)], folder / "m.csv")
    make_cache(folder / "cache")
    for name in ("a_1", "a_2", "b", "c"):
        (folder / f"{name}.fq").write_text("@r\nACGT\n+\nIIII\n")
    (folder / "reads.csv").write_text("sample_id,read_1,read_2\ns1,a_1.fq,a_2.fq\nsingle,b.fq,\nlost,c.fq,\n")
    upstream("python", "-c", UPSTREAM_SESSION, cwd=folder)
    (folder / "c.fq").unlink()
    return folder


def fingerprint(folder):
    return {path: path.is_file() and hashlib.sha256(path.read_bytes()).digest() for path in folder.rglob("*")}


def altered(old, folder, sql):
    copy = shutil.copy(old / "full.duckdb", folder / "old.duckdb")
    with duckdb.connect(copy) as connection:
        connection.execute(sql)
    return copy


def test_queries_give_what_upstreams_do_and_the_original_is_untouched(old, metatrawl, tmp_path):
    before = fingerprint(old)
    command = ["migrate", "--source-db", old / "full.duckdb", "--db", tmp_path / "new.duckdb"]
    assert "migrated=3 " in metatrawl(*command).stdout
    assert "migrated=0 " in metatrawl(*command).stdout
    assert fingerprint(old) == before
    for number, query in enumerate(QUERIES):
        ours = eval("db." + query, {"db": open_database(tmp_path / "new.duckdb")}).collect()
        theirs = pl.read_parquet(old / f"{number}.parquet")
        assert len(theirs)
        if "presence" in theirs.columns:  # we fill what upstream left empty
            assert ours["presence"].count() == len(ours)
            theirs = theirs.with_columns(pl.col("presence").fill_null(ours["presence"]))
        assert_frame_equal(ours[:, : theirs.width], theirs, check_row_order="profile" not in query, check_exact=True)


def test_runs_keep_their_states_and_reads(old, tmp_path):
    source = altered(
        old,
        tmp_path,
        """UPDATE sra_runs SET status = 'failed' WHERE run_id = 'SRR1';
        UPDATE sra_runs SET status = 'deleted', deleted_at = 5 WHERE run_id = 's3'""",
    )
    migrate.migrate_project(source, tmp_path / "new.duckdb")
    project = Project.open(tmp_path / "new.duckdb")
    with project.read() as connection:
        states = {run.run_id: run.status for run in list_runs(connection, ["added", "complete", "failed", "deleted"])}
        reads = [sample.source for sample in registered_samples(project, connection, ["s1", "single", "lost"])]
    assert states == {
        "s1": "complete",
        "s2": "complete",
        "s3": "deleted",
        "SRR1": "failed",
        "SRR2": "deleted",
        "single": "added",
        "lost": "added",
    }
    singles = [ReadFiles(singles=(old / name,)) for name in ("b.fq", "c.fq")]
    assert reads == [ReadFiles(pairs=((old / "a_1.fq", old / "a_2.fq"),)), *singles]


def test_an_interrupted_migration_resumes(old, tmp_path, monkeypatch):
    def stop_after_one(done, total):
        raise KeyboardInterrupt

    monkeypatch.setattr(committing, "_COMMIT_SAMPLES", 1)
    paths = old / "full.duckdb", tmp_path / "new.duckdb"
    with pytest.raises(KeyboardInterrupt):
        migrate.migrate_project(*paths, progress=stop_after_one)
    assert migrate.migrate_project(*paths).imported == ["s2", "s3"]
    assert as_rows(open_database(paths[1]).sample("s3").profile().collect()) == as_rows(profile_rows(3))


def test_an_older_project_that_lacks_tables_and_columns(old, tmp_path):
    tables = "database_metadata profile_storage sample_inputs sample_provenance profiling_contracts gene_stats"
    sql = "".join(f"DROP TABLE {table};" for table in tables.split())
    sql += """ALTER TABLE profile_positions DROP ref_base_bitmask; ALTER TABLE profile_positions ALTER A TYPE DOUBLE;
        ALTER TABLE genome_stats DROP ref_ani; ALTER TABLE genome_stats DROP fug;
        UPDATE genome_stats SET ber = 'inf'; INSERT INTO sylph_abundance FROM sylph_abundance"""
    migrate.migrate_project(altered(old, tmp_path, sql), tmp_path / "new.duckdb", cache_dir=old / "cache")
    sample = open_database(tmp_path / "new.duckdb").sample("s2")
    assert as_rows(sample.profile().collect()) == as_rows(profile_rows(2))
    assert sample.genome_stats().collect()["ber"].to_list() == [None, None]
    assert sample.sylph_abundance().collect()["genome"].to_list() == [ONE, TWO]


def test_allele_masks_become_pseudo_counts(old, tmp_path):
    assert migrate.migrate_project(old / "masks.duckdb", tmp_path / "new.duckdb").imported == ["s1", "s2", "s3"]
    project = Project.open(tmp_path / "new.duckdb")
    with project.read() as connection:
        profiles = genome_profiles(connection, sample_id="s2")
    found = []
    for profile in profiles:
        assert (profile.provenance.counts_kind, profile.provenance.settings) == ("alleles", {"min_cov": 7})
        counts = project.store.counts(profile.file, profile.stored)
        assert not counts.reference.partial
        cells = counts.depth.nonzero()[0]
        for scaffold, pos, row in zip(*counts.reference.locate(cells), counts.dense()[cells], strict=True):
            found.append((counts.reference.scaffolds[scaffold], pos, *row))
    covered = profile_rows(2).filter(pl.sum_horizontal(*"ACGT") >= 7)
    assert sorted(found) == covered.select("chrom", "pos", (pl.col(*"ACGT") > 0) * 7).rows()
    with pytest.raises(ProfileCountsUnavailableError, match="allele-mask"):
        open_database(project.path).genome(ONE).profiles().collect()


def test_a_real_profile_keeps_its_provenance(shared, program, upstream, metatrawl, tmp_path):
    program("bowtie2")
    data = shared / "data/hmp"
    (tmp_path / "r.csv").write_text(f"sample_id,read_1,read_2\nh,{data}/hmp0062_1.fastq.gz,{data}/hmp0062_2.fastq.gz\n")
    upstream("metatrawl", "samples", "add-reads", "--db", "old.duckdb", "--input-file", "r.csv", cwd=tmp_path)
    options = "--db old.duckdb --cache-dir c --scratch-dir s --output-dir out --threads 1 --backend rust_profiler"
    reference = ["--reference-genome", data / "reference.fa", "--reference-stb", data / "reference.stb"]
    contig = (data / "reference.stb").read_text().split()[0]
    (tmp_path / "genes.fna").write_text(f">{contig}_1 # 1 # 900 # 1 # ID=1_1\nATG\n")
    flags = ["--reference-genome-genes", "genes.fna", "--skip-dependency-check", "--keep-profile-outputs"]
    upstream("metatrawl", "sync-profile", *options.split(), *reference, *flags, cwd=tmp_path)
    migrate.migrate_project(tmp_path / "old.duckdb", tmp_path / "migrated.duckdb")
    imported = Project.create(tmp_path / "imported.duckdb")
    files = ["--profile-file", "out/h.profile.parquet", "--genome-stats-file", "out/h.genome_stats.parquet"]
    metatrawl("profiles", "import", "--db", imported.path, "--run-id", "h", "--add-run", *files, cwd=tmp_path)
    migrated = load_profile(Project.open(tmp_path / "migrated.duckdb"), "h")
    assert replace(migrated, gene_stats=None) == replace(load_profile(imported, "h"), gene_stats=None)
    filters = {"min_mapq": 0, "min_baseq": 13, "min_read_ani": 0.95, "read_inclusion": "paired"}
    assert migrated.provenance.engine == "bowtie2" and migrated.provenance.settings.items() > filters.items()
    rows = open_database(imported.path).sample("h").profile().collect()
    assert as_rows(rows) == as_rows(pl.read_parquet(tmp_path / "out/h.profile.parquet"))


def test_only_a_new_project_or_its_own_copy_is_a_target(old, tmp_path):
    migrate.migrate_project(old / "full.duckdb", tmp_path / "new.duckdb")
    with pytest.raises(InputError, match="did not come from"):
        migrate.migrate_project(old / "masks.duckdb", tmp_path / "new.duckdb")
    with pytest.raises(InputError, match="name a new file"):
        migrate.migrate_project(old / "full.duckdb", old / "full.duckdb")
    with pytest.raises(InputError, match="needs no migration"):
        migrate.migrate_project(tmp_path / "new.duckdb", tmp_path / "other.duckdb")
    assert not list(tmp_path.glob("other*"))


@pytest.mark.parametrize(
    "command",
    [
        "init",
        "status",
        "runs add SRR9",
        "runs list",
        "runs delete s1",
        "samples add-reads --input-file one.csv",
        "profiles remaining -o left.csv",
        "profiles list",
        "profiles add --manifest m.csv --cache-dir cache",
        "profiles export --run-id s1 --output-dir out",
        "sync-profile --cache-dir c --scratch-dir s --output-dir out",
        "matrix sync-build --matrix-dir matrices",
        "matrix sync-compare --matrix-dir cache --compare-dir compares",
    ],
)
def test_other_commands_name_the_migration_and_leave_nothing(old, metatrawl, command):
    (old / "one.csv").write_text("sample_id,read_1\nx,b.fq\n")
    before = fingerprint(old)
    assert "metatrawl migrate" in metatrawl(*command.split(), "--db", "full.duckdb", cwd=old, code=1).stderr
    assert fingerprint(old) == before

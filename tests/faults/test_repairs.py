"""A damaged catalog is rebuilt without dropping a sample, and a backup of it can be restored."""

import shutil

import duckdb
import pytest
from faults.study import BUILD, COMPARE, DB, SYNC, results
from faults.test_damage import file_of, flip, problems, spoil

from metatrawl.changes.notice import outdated_profiles
from metatrawl.project.catalog import Project
from metatrawl.project.gene_stats import PARTS
from metatrawl.project.mending import KEYS
from metatrawl.project.salvage import copy_whole_rows
from metatrawl.store import store
from metatrawl.verify import catalog

STORE = f"{DB}.store"
OF_READS = ("reads_mapped", "gap_mean", "gap_std", "fug")
NAMED_IF_LOST = {"profile_inputs": "profiled from", "sylph_abundance": "abundances"}


@pytest.fixture
def folder(harness, study):
    harness.reset(study.steps["strains-call"].before)
    return harness.folder


def archive_reads(folder):
    for path in folder.glob("inputs/*.fastq.gz"):
        path.unlink()


def rows(db, **left_out):
    """Of every sample, deleted ones too."""
    with Project(db).read() as connection:
        tables = {name: connection.sql(f"FROM {name} ORDER BY ALL").to_arrow_table() for name in ("sra_runs", *KEYS)}
    return {name: table.drop_columns(list(left_out.get(name, ()))).to_pylist() for name, table in tables.items()}


def spoil_column(db, table, column):
    """The last block that holds the column."""
    query = f"SELECT max(block_id) FROM pragma_storage_info('{table}') WHERE column_name = '{column}'"
    with Project(db).read() as connection:
        ((block,),) = connection.execute(query).fetchall()
    flip(db, 3 * 4096 + 16384 * block + 100)


def rebuild_without(monkeypatch, db, **lost):
    """As if these columns of these tables could not be read: a tiny catalog has all columns in a few blocks."""

    def salvage(connection, source, target, _):
        return connection.table(source).to_arrow_table().drop_columns(lost[target]).to_pylist()

    monkeypatch.setattr(catalog, "copy_whole_rows", salvage)
    return catalog._rebuild(Project(db), list(lost), threads=1)


def test_no_damaged_block_costs_a_sample(folder):
    archive_reads(folder)
    db, remade = folder / DB, 0
    outdated_profiles(Project(db))  # which notes the files that the copying has touched
    whole, expected = db.read_bytes(), rows(db, genome_stats=OF_READS)
    for at in range(3 * 4096 + 100, len(whole), 16384):
        db.write_bytes(whole)
        flip(db, at)
        for problem in problems(folder):
            if not problem.repair:
                assert "metatrawl restore" in problem.remedy
                continue
            said, found = problem.repair(), rows(db, genome_stats=OF_READS)
            differing = [table for table in expected if found[table] != expected[table]]
            assert all(NAMED_IF_LOST[table] in said for table in differing)
            assert not outdated_profiles(Project(db))
            assert not problems(folder)
            remade += "from the store" in problem.remedy
    assert remade


@pytest.mark.parametrize(
    "lost",
    [
        {PARTS: ["digest"]},
        {PARTS: ["sample_id", "file"]},
        {"genome_stats": ["coverage", "SNV_count"]},
        {"sample_genomes": ["digest", "positions"]},
        {"sample_genomes": ["sample_id", "genes_id"]},
        {"sample_genomes": ["genes_id"], PARTS: ["genome"], "genome_stats": ["breadth"]},
    ],
    ids=str,
)
def test_derived_rows_are_made_again_from_the_store(folder, monkeypatch, lost):
    archive_reads(folder)
    if PARTS not in lost:
        shutil.rmtree(folder / "cache")
    expected = rows(folder / DB)
    assert expected[PARTS]
    assert "Nothing was lost" in rebuild_without(monkeypatch, folder / DB, **lost)
    assert rows(folder / DB) == expected


@pytest.mark.parametrize(("column", "emptied"), [("fug", ["fug"]), ("genome", OF_READS), ("sample_id", OF_READS)])
def test_what_only_reads_could_give_is_kept_or_named(folder, monkeypatch, column, emptied):
    expected = rows(folder / DB)
    assert all(row[name] is not None for row in expected["genome_stats"] for name in OF_READS)
    expected["genome_stats"] = [row | dict.fromkeys(emptied) for row in expected["genome_stats"]]
    said = rebuild_without(monkeypatch, folder / DB, genome_stats=[column])
    assert "Lost for SRR1, a, b, c: values of reads_mapped" in said and rows(folder / DB) == expected


@pytest.mark.parametrize(("column", "left"), [("accession", 12.5), ("sample_id", None)])
def test_lost_abundances_are_named_and_outdate_no_sample(folder, monkeypatch, column, left):
    with Project(folder / DB).write() as connection:
        connection.execute("UPDATE sylph_abundance SET abundance = 12.5")
    said = rebuild_without(monkeypatch, folder / DB, sylph_abundance=[column])
    assert "Lost for SRR1, a, b, c: sylph's abundances" in said and not outdated_profiles(Project(folder / DB))
    assert [row["abundance"] for row in rows(folder / DB)["sylph_abundance"]] == [left] * 4


def test_only_a_sample_whose_counts_are_damaged_too_becomes_pending(folder, monkeypatch):
    for kind in ("profile", "reference"):
        spoil(file_of(folder, kind))
    store._read_reference.cache_clear()
    assert "The counts of b cannot be read" in rebuild_without(monkeypatch, folder / DB, gene_stats_parts=["digest"])
    states = {row["run_id"]: row["status"] for row in rows(folder / DB)["sra_runs"]}
    assert states == {"a": "deleted", "b": "added", "c": "complete", "SRR1": "complete"} and not problems(folder)


def test_imported_samples_keep_their_counts_and_can_be_imported_again(harness, study, monkeypatch):
    harness.reset(study.end)
    before = rows(db := harness.folder / "migrated.duckdb", genome_stats=["ber"])
    said = rebuild_without(monkeypatch, db, genome_stats=["ber"], sample_genomes=["digest"], **{PARTS: ["sample_id"]})
    assert "Lost for s1, s2: imported statistics" in said and rows(db, genome_stats=["ber"]) == before
    harness.run(study.steps["migrate"].line).check(0)
    assert results(harness.folder) == study.results


def test_a_damaged_block_costs_only_its_own_cells(tmp_path):
    with duckdb.connect(path := tmp_path / "old.duckdb", config={"default_block_size": 16384}) as connection:
        connection.execute("CREATE TABLE t AS SELECT range AS n, random() AS x FROM range(140000)")
        connection.execute("CHECKPOINT")
        query = "SELECT min(block_id) FROM pragma_storage_info('t') WHERE column_name = 'x' AND segment_id = 9"
        ((block,),) = connection.execute(query).fetchall()
    flip(path, 3 * 4096 + 16384 * block + 100)
    with duckdb.connect() as connection:
        connection.execute(f"ATTACH '{path}' AS old (READ_ONLY); CREATE TABLE t (n BIGINT, x DOUBLE)")
        partial = copy_whole_rows(connection, "old.t", "t", path)
        whole = [n for (n,) in connection.execute("SELECT n FROM t").fetchall()]
    assert 0 < len(partial) <= 4096 and all(row.keys() == {"n"} for row in partial)
    assert sorted(whole + [row["n"] for row in partial]) == list(range(140000))


def test_the_command_says_what_it_did_and_leaves_the_syncs_nothing_to_profile(harness, folder):
    archive_reads(folder)
    expected = rows(folder / DB)[PARTS]
    spoil_column(folder / DB, PARTS, "digest")
    damaged = (folder / DB).read_bytes()
    assert f"{DB}.damaged, for you to delete" in harness.run("verify --repair").check(0).out
    assert (folder / f"{DB}.damaged").read_bytes() == damaged
    assert "requested=0" in harness.run(SYNC).check(0).out
    assert not problems(folder) and rows(folder / DB)[PARTS] == expected


def test_the_backup_is_restored_when_the_store_is_lost(harness, folder):
    expected = results(folder)
    shutil.rmtree(folder / STORE)
    assert f"metatrawl restore --db {DB}" in harness.run(SYNC).check(1).err
    assert "Mark SRR1, b, c to be profiled again" in harness.run("restore").check(0).out
    for line in (SYNC, BUILD, COMPARE):
        harness.run(line).check(0)
    assert not problems(folder) and results(folder) == expected


def test_a_sample_whose_counts_and_reads_are_both_lost_is_named(harness, folder):
    shutil.rmtree(folder / STORE)
    (folder / "inputs/b_1.fastq.gz").unlink()
    said = harness.run("restore").check(1).out
    assert "The reads of b are gone" in said and "Mark SRR1, c to be profiled again" in said


def test_an_older_backup_is_restored_beside_a_newer_store(harness, study, folder):
    expected = results(folder)
    backup = shutil.copy(study.steps["sync-build-again"].before / DB, folder / "backup")
    with Project(backup).write() as connection:  # as before c was profiled
        for table in ("samples", *KEYS):
            connection.execute(f"DELETE FROM {table} WHERE sample_id = 'c'")
        connection.execute("UPDATE sra_runs SET status = 'added' WHERE run_id = 'c'")
    backup.chmod(0o444)
    content = backup.read_bytes()
    file_of(folder, "profile").unlink()  # as when b was profiled again since
    with duckdb.connect(folder / DB) as connection:
        connection.execute("PRAGMA disable_checkpoint_on_shutdown; DELETE FROM sra_runs")
    said = harness.run("restore --backup backup").check(0).out
    assert "counts of c that are newer" in said and "Mark b to be profiled again" in said
    assert "requested=2" in harness.run(SYNC).check(0).out
    for line in (BUILD, COMPARE):
        harness.run(line).check(0)
    assert backup.read_bytes() == content and not problems(folder) and results(folder) == expected


@pytest.mark.parametrize("kind", ["damaged", "text", "foreign"])
def test_a_bad_backup_replaces_nothing(harness, folder, kind):
    backup = folder / "backup"
    if kind == "damaged":
        spoil_column(shutil.copy(folder / DB, backup), PARTS, "digest")
    elif kind == "text":
        backup.write_text("notes")
    else:
        duckdb.connect(backup).close()
    before = (folder / DB).read_bytes()
    assert "Error: backup " in harness.run("restore --backup backup").check(1).err
    assert (folder / DB).read_bytes() == before and not list(folder.glob("*.damaged"))


def test_a_lost_catalog_names_the_way_back(harness, folder):
    expected = results(folder)
    (folder / DB).rename(folder / "backup")
    assert "--backup" in harness.run("restore").check(1).err
    assert f"metatrawl restore --db {DB} --backup" in harness.run("status").check(1).err
    assert "problems=0" in harness.run("restore --backup backup").check(0).out
    assert results(folder) == expected

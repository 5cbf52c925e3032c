"""2.0.0 kept the genes' statistics in the catalog. The first write moves them into the store."""

import shutil
import subprocess
import sys

import duckdb
import pytest
from released_project import DB

from metatrawl.interchange.export import load_profile
from metatrawl.project import moving_genes
from metatrawl.project.catalog import Project
from metatrawl.project.gene_stats import gene_stats_of_sample
from metatrawl.project.migrations import has_gene_rows
from metatrawl.project.profiles import profiled_samples
from metatrawl.store import gene_stats, store
from metatrawl.store.gene_stats import GeneStatsFiles
from metatrawl.verify import catalog
from metatrawl.verify.project import verify_project
from metatrawl.verify.restoring import restore_catalog

# Each run goes on from what the one before has left, and is killed before or after a rename, or after a commit.
KILLED_MOVE = """
import os, pathlib, sys
from metatrawl.project import catalog, moving_genes

db, step = sys.argv[1:]
replace, write_files = pathlib.Path.replace, moving_genes._write_files
batches = []

def reached(name):
    if name == step:
        os.kill(os.getpid(), 9)

def renaming(path, target):
    reached(f"{target.suffix} written")
    replace(path, target)
    reached(f"{target.suffix} renamed")

def writing(*arguments):
    batches.append(reached(f"{len(batches)} committed"))
    return write_files(*arguments)

pathlib.Path.replace, moving_genes._write_files, moving_genes.ROWS_BETWEEN_COMMITS = renaming, writing, 1
with catalog.Project.open(db).write():
    pass
"""


@pytest.fixture
def release():
    return "2.0.0"


@pytest.fixture
def db(folder):
    return folder / DB


def gene_rows(db):
    """Of every sample, the deleted and the imported one too."""
    with (project := Project.open(db)).read() as connection:
        files = GeneStatsFiles(project.store)
        return {
            name: gene_stats_of_sample(connection, files, name).to_pylist() for name in profiled_samples(connection)
        }


def upgrade(db):
    with Project.open(db).write() as connection:
        assert not has_gene_rows(connection)


def problems(db):
    return [problem for _, checked in verify_project(db) for problem in checked.problems]


def test_every_value_is_moved_and_the_catalog_shrinks(db, monkeypatch):
    with duckdb.connect(db) as connection:  # a commit closes the gap of the deleted rows, which shifts the later ones
        for genome, rows in {"gone": 250_000, "NA": 20_000}.items():
            values = f"'imported', '{genome}', range, random(), random(), random(), random(), range FROM range({rows})"
            connection.execute(f"INSERT INTO gene_stats SELECT {values}; CHECKPOINT")
        connection.execute("PRAGMA disable_checkpoint_on_shutdown; DELETE FROM gene_stats WHERE genome = 'gone'")
    expected, size = gene_rows(db), db.stat().st_size
    assert {"imported", "SRR000003"} < expected.keys() and all(expected.values())
    monkeypatch.setattr(moving_genes, "ROWS_BETWEEN_COMMITS", 1)
    upgrade(db)
    assert gene_rows(db) == expected and db.stat().st_size < min(size / 2, 500_000) and not problems(db)
    assert load_profile(Project.open(db), "imported").gene_stats.to_pylist() == expected["imported"]


def test_a_sample_that_has_shifted_takes_another_round(db, monkeypatch):
    expected, places = gene_rows(db), moving_genes._places

    def outdated(*arguments):
        monkeypatch.undo()
        return [place._replace(first=place.first + number % 2) for number, place in enumerate(places(*arguments))]

    monkeypatch.setattr(moving_genes, "_places", outdated)
    upgrade(db)
    assert gene_rows(db) == expected


def test_after_a_kill_at_any_step_all_is_read_and_the_next_write_goes_on(db):
    expected = gene_rows(db)
    for step in (".stats written", ".stats renamed", "2 committed", ".duckdb written", ".duckdb renamed"):
        assert subprocess.run([sys.executable, "-c", KILLED_MOVE, db, step]).returncode == -9, step
        assert gene_rows(db) == expected, step
        if step == "2 committed":  # a file that is lost before the end is written again
            next(db.parent.glob("*.store/gene_stats/*/*")).unlink()
    upgrade(db)
    assert gene_rows(db) == expected and all("killed run" in problem.cause for problem in problems(db))


@pytest.mark.parametrize("store_is_lost", [False, True])
def test_a_backup_from_before_the_move_is_restored(db, tmp_path, store_is_lost):
    expected, backup = gene_rows(db), shutil.copyfile(db, tmp_path / "backup")
    upgrade(db)
    if store_is_lost:
        shutil.rmtree(Project(db).store_folder)
        store._read_genes.cache_clear()
        gene_stats._stored_genes.cache_clear()
    list(restore_catalog(db, backup))
    assert gene_rows(db) == expected
    upgrade(db)
    assert gene_rows(db) == expected


@pytest.mark.parametrize(
    "lost",
    [{"gene_stats": ["coverage"]}, {"gene_stats": ["sample_id", "gene"]}, {"sample_genomes": ["genes_id"]}],
    ids=str,
)
def test_a_damaged_catalog_is_repaired_before_the_move(db, monkeypatch, lost):
    def salvage(connection, source, target, _):
        return connection.table(source).to_arrow_table().drop_columns(lost[source.removeprefix("old.")]).to_pylist()

    def comparable(rows):
        """An import's values are estimated from its filtered counts."""
        return rows | {"imported": sorted((row["gene"], round(row["coverage"])) for row in rows["imported"])}

    expected = gene_rows(db)
    monkeypatch.setattr(catalog, "copy_whole_rows", salvage)
    said = catalog._rebuild(Project(db), list(lost), threads=1)
    assert ("Lost for imported: imported statistics" if "gene_stats" in lost else "Nothing was lost") in said
    assert comparable(gene_rows(db)) == comparable(expected) and not problems(db)

"""What a user meets on the way from 2.0.0: the upgrade, dry runs, a full scratch disk, and restored backups."""

import errno
import logging
import shutil
from dataclasses import replace

import duckdb
import pytest
from click.testing import CliRunner
from released_project import DB
from small_study import GENOME

from metatrawl import ProfileCountsUnavailableError, open_database
from metatrawl.cli.sync import sync_profile
from metatrawl.cli.verify import restore, verify
from metatrawl.errors import InputError
from metatrawl.genomes.reference import Genome
from metatrawl.interchange.export import load_profile
from metatrawl.project import migrations, moving_genes
from metatrawl.project.catalog import Project, remembered
from metatrawl.project.profiles import commit_profiles
from metatrawl.sync import plan
from metatrawl.sync.scratch import Scratch
from metatrawl.variants.cohorts import genome_cohorts


@pytest.fixture
def release():
    return "2.0.0"


@pytest.fixture
def project(folder):
    return Project(folder / DB)


def run(command, project, *arguments, code=0):
    result = CliRunner().invoke(command, ["--db", str(project.path), *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.output


def upgrade(project):
    with project.write():
        pass


@pytest.fixture
def backup(project, tmp_path):
    """A copy of the catalog, after which the sample `mixed` got other counts and gene statistics."""
    upgrade(project)
    copy = shutil.copy(project.path, tmp_path / "backup")
    old, store = load_profile(project, "mixed"), project.store
    (stored,) = old.file.genomes
    counts = store.counts(old.file.path, stored)
    depth = counts.depth.copy()
    depth[next(cell for cell in range(len(depth)) if cell not in counts.sites)] += 1
    genome = Genome(GENOME, counts.reference, store.genes(stored.genes_id))
    file = store.add_profile("mixed", [store.encode(genome, replace(counts, depth=depth))])
    commit_profiles(project, [replace(old, file=file, gene_stats=old.gene_stats.slice(1))])
    return copy


def test_a_marked_sample_without_files_breaks_no_query_about_the_others(project, backup):
    said = run(restore, project, "--backup", backup)
    assert "Mark mixed to be profiled again" in said and "`metatrawl" not in said
    db, others = open_database(project.path), ["SRR000001", "SRR000002", "imported"]
    for query in (db.genome(GENOME).gene_stats(), db.genome(GENOME).profiles()):
        with pytest.warns(UserWarning, match="mixed is left out"):
            assert sorted(query.collect()["sample_id"].unique()) == others
    with pytest.raises(ProfileCountsUnavailableError, match="run sync-profile"):
        db.sample("mixed").gene_stats().collect()
    (cohort,) = genome_cohorts(project)
    assert cohort.samples == others and "files are gone" in cohort.left_out["mixed"]
    assert db.samples().collect()["sample_id"].to_list() == others
    assert db.samples("mixed", complete_only=False).collect()["status"].to_list() == ["added"]
    said = run(verify, project, code=1)
    assert "Already marked to be profiled again: mixed" in said and "Run: metatrawl sync-profile" in said
    assert "--repair" not in said


def test_a_newer_profile_is_taken_over_if_the_reads_are_gone(project, folder, backup):
    expected = load_profile(project, "mixed")
    for reads in folder.glob("inputs/mixed_*"):
        reads.unlink()
    newer = project.path.rename(folder / "newer")
    said = run(restore, project, "--backup", backup, code=1)
    assert "The reads of mixed are gone, but the store has counts" in said and "delete" not in said
    newer.replace(project.path)
    assert "taken over from" in (said := run(restore, project, "--backup", backup)) and "problems=0" in said
    assert load_profile(project, "mixed") == expected


def test_an_upgrade_begins_only_if_it_can_write_and_says_how_it_ended(project, monkeypatch, caplog):
    def refuse(*_, **__):
        raise OSError(errno.EACCES, "Permission denied", "a/file")

    with monkeypatch.context() as patch, pytest.raises(PermissionError, match="Nothing was changed"):
        patch.setattr(migrations, "temporary_folder", refuse)
        upgrade(project)
    with duckdb.connect(project.path, read_only=True) as connection:
        assert remembered(connection)["format_version"] == 1
    with monkeypatch.context() as patch, pytest.raises(PermissionError, match=r"a/file.*half done.*again"):
        patch.setattr(moving_genes, "rewrite_catalog", refuse)
        upgrade(project)
    with caplog.at_level(logging.INFO, "metatrawl"):
        upgrade(project)
    assert "step=upgrade status=done" in caplog.text


def test_a_dry_run_gives_reasons_scratch_and_what_is_missing(project, folder, monkeypatch, caplog):
    def lacking():
        raise InputError("mappy cannot be imported")

    monkeypatch.setattr(plan, "require_minimap2", lacking)
    monkeypatch.setattr("metatrawl.execution.budget.share_free_memory", lambda _: None)
    with project.write() as connection:  # the others would be looked up in an archive
        connection.execute("UPDATE sra_runs SET status = 'deleted' WHERE run_id != 'mixed'")
    said = run(sync_profile, project, "--dry-run", "--reprofile", "--alignment-engine", "minimap2")
    (row,) = (line.split("\t") for line in said.splitlines() if line.startswith("mixed"))
    assert int(row[3]) > 2 * sum(path.stat().st_size for path in folder.glob("inputs/mixed_*"))
    assert "alignment_engine" in row[4] and "mappy cannot be imported" in caplog.text

    (stb := folder / "r.stb").write_text("c\tg\n")
    (fasta := folder / "r.fna").write_text(">c\n" + "ACGT" * 50)
    run(sync_profile, project, "--dry-run", "--reference-genome", fasta, "--reference-stb", stb)
    assert f"to screen again, give --sylph-db {folder / 'genomes.syldb'}" in caplog.text

    with project.write() as connection:
        connection.execute('UPDATE samples SET settings = json_merge_patch(settings, \'{"sylph_db": "other"}\')')
        connection.execute("DELETE FROM sample_genomes; DELETE FROM sylph_abundance")
    said = run(sync_profile, project, "--dry-run")
    assert "which the screen may have lacked" in said and said.endswith(" to_screen=1\n")


@pytest.mark.parametrize(("file", "is_scratch"), [(None, True), ("scratch/s/f", True), ("store/f", False)])
def test_a_full_scratch_disk_is_named(tmp_path, file, is_scratch):
    scratch = Scratch(tmp_path / "scratch", tmp_path / DB, None)
    with pytest.raises(OSError, match="No space left") as raised, scratch.sample_folder("s"):
        raise OSError(errno.ENOSPC, "No space left on device", file and str(tmp_path / file))
    assert (f"scratch folder {scratch.root}. " in str(raised.value)) == is_scratch
    assert ("--scratch-dir" in str(raised.value)) == is_scratch

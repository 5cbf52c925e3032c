"""runs delete --purge: no byte of a sample is left, and the other results are those of a fresh project."""

import os
import shutil
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import duckdb
import pytest
from cohorts import Cohort, make_counts, make_genome, one_strain, read_tables

from metatrawl import MetaTrawlError, add_metadata, open_database, open_strains, write_report
from metatrawl.archives.runs import RunRecord
from metatrawl.errors import InputError, ToolError
from metatrawl.genomes.cache import GenomeCache
from metatrawl.interchange.bundle_folder import BundleFolder
from metatrawl.io.files import file_name, locked
from metatrawl.matrix.layouts import read_header
from metatrawl.profile.restate import restate
from metatrawl.profile.summary import summarise
from metatrawl.project.profiles import Provenance
from metatrawl.project.register import register
from metatrawl.project.runs import delete_runs
from metatrawl.purge.samples import purge_samples
from metatrawl.reads.sources import ReadFiles
from metatrawl.settings.counting import ErrorModel
from metatrawl.sync.claims import claimed
from metatrawl.sync.scratch import DOWNLOADS, Scratch
from metatrawl.verify.project import verify_project
from metatrawl.verify.restoring import restore_catalog

GONE, SECRETS = "b-withdrawn", ("withdrawn", "Quistholm", "SRR7654321")
GENOME, RARE = make_genome(), make_genome("rare", seed=1)
SEEDS = {"a": 1, GONE: 1, "c": 1, "d": 2}


def make(folder, names, **matrix):
    folder.mkdir()
    cohort = Cohort(folder)
    if GONE in names:
        (folder / "early.csv").write_text("sample_id,town\nsrr7654321,Quistholm\n")
        add_metadata(cohort.db, folder / "early.csv")
        register(cohort.project, {GONE: [RunRecord("SRR7654321", metadata={"host": "Quistholm"})]})
        cohort.profile(GONE, (GENOME, make_counts(GENOME, 9)))  # as by a run that was killed before its commit
    for name in names:
        rare = [(RARE, make_counts(RARE, 3))] if name == GONE else []
        cohort.add(name, (GENOME, one_strain(GENOME, SEEDS[name])), *rare)
    rows = (f"{name},{'Quistholm' if name == GONE else name}\n" for name in names)
    (folder / "m.csv").write_text("sample_id,subject\n" + "".join(rows))
    add_metadata(cohort.db, folder / "m.csv")
    for table in folder.glob("*.csv"):
        table.unlink()
    cohort.build(**matrix)
    cohort.compare()
    return cohort


@pytest.fixture
def cohort(tmp_path):
    return make(tmp_path / "study", SEEDS)


def traces(folder):
    """The files that have a secret in their name or bytes, in their tables, or among their compressed samples."""

    def content(path):
        if path.suffix == ".h5":
            return str(read_header(path)).encode()
        if path.suffix == ".duckdb":
            with duckdb.connect(path, read_only=True) as database:
                tables = database.execute("SELECT table_name FROM duckdb_tables()").fetchall()
                return str([database.table(table).fetchall() for (table,) in tables]).encode()
        return b""

    def has_secret(path):
        whole = str(path.relative_to(folder)).encode() + (path.read_bytes() + content(path) if path.is_file() else b"")
        return any(secret.lower().encode() in whole.lower() for secret in SECRETS)

    return sorted(path.relative_to(folder) for path in folder.rglob("*") if has_secret(path))


def assert_as_fresh(cohort, **matrix):
    fresh = make(cohort.folder.with_name("fresh"), [name for name in SEEDS if name != GONE], **matrix)
    assert not [problem for _, checked in verify_project(cohort.db) for problem in checked.problems]
    for _ in ("at once", "after the next syncs"):
        assert read_tables(cohort.folder / "c/g.duckdb") == read_tables(fresh.folder / "c/g.duckdb")
        assert open_strains(cohort.db).pairs().equals(open_strains(fresh.db).pairs())
        assert open_strains(cohort.db).left_out.is_empty()
        cohort.build()
        cohort.compare()
    cohort.compare(overwrite=True)
    assert cohort.results() == fresh.results()
    assert open_database(cohort.db).sample_metadata().equals(open_database(fresh.db).sample_metadata())


def test_every_byte_goes_from_all_that_the_project_wrote(cohort, metatrawl):
    for folder in ("strains", "trial"):
        metatrawl("strains", "call", "--db", cohort.db, "--output-dir", cohort.folder / folder)
    for folder in ("report", "other report"):
        write_report(cohort.db, cohort.folder / folder)
    cohort.build("side")
    cohort.compare("side compares", "side")
    scratch = Scratch(cohort.folder / "scratch", cohort.db, None)
    with pytest.raises(ToolError), scratch.sample_folder(GONE) as folder:
        (folder / DOWNLOADS).mkdir()
        (folder / DOWNLOADS / "SRR7654321.fastq").write_text("@read")
        raise ToolError("the download broke off")
    with cohort.project.write() as connection:
        connection.execute(f"CREATE TABLE later AS SELECT unnest(['a', '{GONE}', NULL]) AS sample_id")
    places = {path.parts[0] for path in traces(cohort.folder)}
    assert places >= {"m", "c", "side", "side compares", "strains", "trial", "report", "other report", "scratch"}
    cohort.db.chmod(0o600)
    said = metatrawl("runs", "delete", "--db", cohort.db, "--purge", GONE)
    assert traces(cohort.folder) == [] and cohort.db.stat().st_mode & 0o777 == 0o600
    assert "purged=1" in said.stdout and "Not erased: backups" in said.stdout
    assert all(str(cohort.folder / place) in said.stdout for place in places)
    with cohort.project.read() as connection:
        assert connection.execute("FROM later").fetchall() == [("a",), (None,)]
    assert_as_fresh(cohort)
    assert "shared by 1 of 3" in write_report(cohort.db).findings["text"][0]


def test_a_sample_that_was_deleted_and_synced_before_leaves_the_free_space(cohort):
    delete_runs(cohort.project, [GONE])
    cohort.build()
    cohort.compare()
    with duckdb.connect(cohort.folder / "c/g.duckdb", read_only=True) as comparison:
        stored = "SELECT sum(count) FROM pragma_storage_info('pairs') WHERE column_path = '[0]'"
        assert comparison.execute(stored).fetchall() == [(6,)]
    assert purge_samples(cohort.db, [GONE]).samples == [GONE] and traces(cohort.folder) == []
    with duckdb.connect(cohort.folder / "c/g.duckdb", read_only=True) as comparison:
        assert comparison.execute(stored).fetchall() == [(3,)]
    assert_as_fresh(cohort)


@pytest.mark.parametrize("matrix", [{"storage_mode": "bitmask"}, {"storage_mode": "counts", "sparse": False}])
def test_zipstrains_layouts(tmp_path, matrix):
    cohort = make(tmp_path / "study", SEEDS, layout="zipstrain", **matrix)
    purge_samples(cohort.db, [GONE])
    assert traces(cohort.folder) == []
    cohort.compare(overwrite=True)
    assert_as_fresh(cohort, layout="zipstrain", **matrix)


def test_the_users_files_stay_and_are_named(cohort):
    (reads := cohort.folder / "mine.fq").write_text("@r\nA\n+\nI\n")
    register(cohort.project, {"local": ReadFiles(singles=(reads,))})
    (cohort.folder / "m.csv").write_text("sample_id,subject\nlocal,a\n")
    add_metadata(cohort.db, cohort.folder / "m.csv")
    mine = [
        reads,
        *(Path(shutil.copy(cohort.folder / "m/g.h5", cohort.folder / "m" / n)) for n in ("x.h5", "g.h5.damaged")),
    ]
    before = [path.read_bytes() for path in mine]
    left = "\n".join(purge_samples(cohort.db, ["local", GONE]).left)
    assert [path.read_bytes() for path in mine] == before and all(str(path) in left for path in mine)
    assert "of the same subjects: a\n" in left


def test_copies_that_were_set_aside_are_named_even_once_the_sample_is_gone(cohort, tmp_path, metatrawl):
    backup = Path(shutil.copy(cohort.db, tmp_path / "backup.duckdb"))
    for _ in range(2):
        list(restore_catalog(cohort.db, backup))
    (elsewhere := tmp_path / "elsewhere").mkdir()
    metatrawl("matrix", "build", "--db", cohort.db, "--genome", "g", "--output-file", elsewhere / "g.h5")
    damaged = (elsewhere / "g.h5").rename(elsewhere / "g.h5.damaged")
    left = "\n".join(purge_samples(cohort.db, [GONE]).left)
    with pytest.raises(InputError, match="purged before") as again:
        purge_samples(cohort.db, [GONE])
    for copy in (f"{cohort.db}.replaced", f"{cohort.db}.replaced1", damaged):
        assert all(f"anything in {copy}, which a repair" in said for said in (left, str(again.value)))


def test_a_misspelt_name_erases_nothing(cohort, metatrawl):
    before = cohort.db.read_bytes(), traces(cohort.folder)
    said = metatrawl("runs", "delete", "--db", cohort.db, "--purge", GONE, "B_withdrawn", code=1).stderr
    assert f"Did you mean {GONE}?" in said and (cohort.db.read_bytes(), traces(cohort.folder)) == before


def test_folders_and_counts_that_the_catalog_does_not_know_are_found(cohort, tmp_path):
    other = make(cohort.folder / "other study", ["a", "c"])
    backup, others_pairs = Path(shutil.copy(cohort.db, tmp_path / "backup")), (other.folder / "c/g.duckdb").read_bytes()
    cohort.add("late-withdrawn", (GENOME, make_counts(GENOME, 5)))
    cohort.build("side")
    cohort.compare("side compares", "side")
    write_report(cohort.db, cohort.folder / "trial", cohort.folder / "side compares")
    (cohort.folder / "old").mkdir()
    (cohort.folder / "trial").rename(cohort.folder / "old/trial")
    backup.replace(cohort.db)
    purge_samples(cohort.db, [GONE, "late-withdrawn"])
    assert traces(cohort.folder) == [] and (other.folder / "c/g.duckdb").read_bytes() == others_pairs


def test_a_kept_bundle_is_erased_and_one_that_was_exported_or_edited_is_named(cohort):
    def bundle(folder, name):
        with BundleFolder(cohort.project, cohort.folder / folder).replacing(name) as staged:
            staged.profile_file.write_text("counts")
        return cohort.folder / folder / staged.profile_file.name

    kept, edited, exported = bundle("outputs", GONE), bundle("outputs", "d"), bundle("exported", GONE)
    edited.write_text("my notes")
    left = "\n".join(purge_samples(cohort.db, [GONE, "d"]).left)
    assert traces(kept.parent) == [] and all(path.exists() and str(path) in left for path in (edited, exported))


def test_a_sample_that_is_being_profiled_is_only_deleted(cohort):
    with locked(cohort.project.store_folder / "claims" / file_name(GONE)), pytest.raises(MetaTrawlError, match="again"):
        purge_samples(cohort.db, [GONE])
    purge_samples(cohort.db, [GONE])
    assert traces(cohort.folder) == []


def test_a_second_run_finishes_one_that_was_killed_at_any_rename_or_removal(cohort, monkeypatch):
    write_report(cohort.db)
    states = []

    def as_a_kill_would_leave_it(change):
        def changing(*arguments, **options):
            if not str(arguments[0]).endswith((".lock", ".js", ".css")) and os.path.lexists(arguments[0]):
                states.append(shutil.copytree(cohort.folder, cohort.folder.with_name(f"killed {len(states)}")))
            return change(*arguments, **options)

        return changing

    with monkeypatch.context() as patch:
        for name in ("replace", "rename", "unlink"):
            patch.setattr(os, name, as_a_kill_would_leave_it(getattr(os, name)))
        purge_samples(cohort.db, [GONE])
    assert len(states) > 8
    for folder in states:
        with suppress(InputError):  # it was killed once the catalog had forgotten the name
            purge_samples(folder / cohort.db.name, [GONE])
        assert traces(folder) == [] and read_tables(folder / "c/g.duckdb") == read_tables(cohort.folder / "c/g.duckdb")


def test_a_sync_that_began_before_does_not_bring_the_sample_back(cohort, monkeypatch):
    def purged_meanwhile(*arguments):
        summary = summarise(*arguments)
        purge_samples(cohort.db, [GONE])
        return summary

    cohort.add(GONE, (GENOME, make_counts(GENOME, 1)), provenance=Provenance("triage", error_model=ErrorModel()))
    plan = SimpleNamespace(setup=cohort, samples={GONE: 0.0})
    monkeypatch.setattr("metatrawl.profile.summary.summarise", purged_meanwhile)
    for _ in ("during its turn", "before its turn"):
        restate(cohort.project, {GONE: []}, GenomeCache(cohort.folder / "cache"), ErrorModel(min_freq=0.2), 1)
    with pytest.raises(MetaTrawlError, match="became purged"), claimed(plan, GONE):
        pass
    assert traces(cohort.folder) == []

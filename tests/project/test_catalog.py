import shutil
from concurrent.futures import ThreadPoolExecutor

import duckdb
import numpy as np
import pyarrow as pa
import pytest

from metatrawl.errors import DamagedFileError, InputError
from metatrawl.genomes.reference import Genome, Reference
from metatrawl.project.catalog import Project, remember, remembered
from metatrawl.project.profiles import Provenance, SampleProfile, commit_profiles, genome_profiles
from metatrawl.store.counts import GenomeCounts

GENOME = Genome("G", Reference.from_scaffolds({"chr": np.arange(4, dtype=np.uint8)}))


@pytest.fixture
def project(tmp_path):
    return Project.create(tmp_path / "study" / "p.duckdb")


def profile(project, name, depth, **tables):
    encoded = project.store.encode(GENOME, GenomeCounts.from_dense(GENOME.reference, depth * np.eye(4, dtype=int)))
    return SampleProfile(name, project.store.add_profile(name, [encoded]), Provenance("triage"), **tables)


def depths(project):
    with project.read() as connection:
        return {p.sample_id: project.store.counts(p.file, p.stored).depth[0] for p in genome_profiles(connection)}


def test_a_new_profile_replaces_the_old_one_and_its_file(project):
    for depth in (3, 3, 9):
        commit_profiles(project, [profile(project, "s", depth)])
        assert depths(project) == {"s": depth}
    assert len(list(project.store_folder.glob("profiles/*/*"))) == 1


def test_a_failed_commit_changes_nothing(project):
    commit_profiles(project, [profile(project, "s", 3)])
    with pytest.raises(duckdb.Error):
        commit_profiles(project, [profile(project, "s", 9, genome_stats=pa.table({"genome": [None]}))])
    assert depths(project) == {"s": 3}


def test_threads_commit_and_read_at_once(project):
    def work(number):
        commit_profiles(project, [profile(project, f"s{number}", number + 1)])
        return depths(project)[f"s{number}"]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(8))) == list(range(1, 9))


def test_a_project_can_be_moved_but_not_without_its_store(project, tmp_path):
    commit_profiles(project, [profile(project, "s", 3)])
    with project.write() as connection:
        remember(connection, {"cache_dir": project.portable(project.path.parent / "cache")})
    moved = Project.open(shutil.move(project.path.parent, tmp_path / "moved") / "p.duckdb")
    with moved.read() as connection:
        assert moved.locate(remembered(connection)["cache_dir"]) == tmp_path / "moved/cache"
    assert depths(moved) == {"s": 3}
    with pytest.raises(DamagedFileError, match=r"alone\.duckdb\.store is missing"):
        Project.open(shutil.copy(moved.path, tmp_path / "alone.duckdb"))


def test_other_files_are_refused_and_left_alone(tmp_path):
    (text := tmp_path / "notes.duckdb").write_text("mine")
    duckdb.connect(other := tmp_path / "other.duckdb").close()
    with pytest.raises(DamagedFileError, match="cannot be opened as a DuckDB database"):
        Project.create(text)
    with pytest.raises(InputError, match="is not a MetaTrawl project"):
        Project.create(other)
    assert (sorted(tmp_path.iterdir()), text.read_text()) == ([text, other], "mine")


def test_a_later_format_is_refused(project):
    with project.write() as connection:
        remember(connection, {"format_version": 99})
    with pytest.raises(DamagedFileError, match="format version 99"), project.read():
        pass

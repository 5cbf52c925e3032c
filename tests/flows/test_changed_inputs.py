"""Inputs that are replaced are followed. Those that are only touched, copied or archived change nothing."""

import gzip
import os
import shutil
from contextlib import suppress

import pytest
from made_searches import fasta
from small_study import simulated_scaffolds, strain, write_reads

from metatrawl import open_database, open_strains, write_report
from metatrawl.changes import reads as read_changes
from metatrawl.changes.notice import outdated_profiles
from metatrawl.errors import DamagedFileError
from metatrawl.flows.compare import compare_matrices
from metatrawl.flows.matrix import build_matrices
from metatrawl.flows.plan import Paths
from metatrawl.flows.sync import sync_profile
from metatrawl.genomes.cache import GenomeCache
from metatrawl.profile import stages
from metatrawl.project.catalog import Project
from metatrawl.project.register import register
from metatrawl.reads.sources import ReadFiles
from metatrawl.screen.database import build_database
from metatrawl.sync.outcome import SamplesFailedError

pytestmark = pytest.mark.usefixtures("server")

G = simulated_scaffolds(12_000)
H = {"other": G["right"][::-1]}


class Study:
    """Samples a and b of one strain of the genome G, by any route."""

    def __init__(self, folder, route):
        self.folder, self.project = folder, Project.create(folder / "p.duckdb")
        self.cache = GenomeCache(folder / "cache")
        self.files = {name: self.write(name, G) for name in "ab"}
        self.register()
        self.put_genome(G, route)
        paths = {
            "fixed": Paths(reference_genome=folder / "G.fna", reference_stb=folder / "G.stb"),
            "listed": Paths(accessions_dir=folder),
            "screened": Paths(sylph_db=folder / "d.syldb"),
        }
        for name in "ab":
            (folder / f"{name}.txt").write_text("G\n")
        (folder / "G.stb").write_text("left\tG\nright\tG\n")
        if route == "screened":
            build_database(self.cache, ["G"], folder / "d.syldb", c=20)
        assert self.sync(paths[route]) == ["a", "b"]

    def write(self, name, *strains):
        """Plain files, whose ends and size say nothing of a change in the middle."""
        packed = write_reads(self.folder / name, *strains)
        for file in packed:
            file.with_suffix("").write_bytes(gzip.decompress(file.read_bytes()))
        return tuple(file.with_suffix("") for file in packed)

    def put_genome(self, scaffolds, route, name="G"):
        (self.folder / f"{name}.fna").write_text(fasta(scaffolds.items()))
        if route != "fixed":
            self.cache.add(name, self.folder / f"{name}.fna", replace=True)

    def register(self):
        return register(self.project, {name: ReadFiles((pair,)) for name, pair in self.files.items()})

    def sync(self, paths=None):
        return sync_profile(self.project.path, paths or Paths()).complete

    def compare(self):
        build_matrices(self.project.path, self.folder / "matrices")
        compare_matrices(self.project.path, compare_dir=self.folder / "compares")

    def answers(self):
        strains = open_strains(self.project.path)
        return strains.pairs()["differences"].to_list(), strains.left_out["sample_id"].drop_nulls().to_list()

    def query(self, sql):
        with self.project.read() as connection:
            return connection.execute(sql).fetchall()


@pytest.fixture
def listed(tmp_path):
    return Study(tmp_path, "listed")


@pytest.mark.parametrize("route", ["fixed", "listed", "screened"])
def test_replaced_reads_and_genomes_get_no_verdict_until_they_are_profiled(tmp_path, route):
    study = Study(tmp_path, route)
    study.compare()
    assert study.answers() == ([0], [])
    study.write("b", strain(G, 3))
    assert study.answers() == ([], ["b"])
    assert study.sync() == ["b"]
    study.compare()
    assert study.answers() == ([3], [])

    study.put_genome(strain(G, 1), route)
    assert study.answers() == ([], ["a", "b"])
    assert study.sync() == ["a", "b"]
    study.compare()
    assert (study.answers(), study.sync()) == (([3], []), [])


def test_one_base_in_the_middle_of_a_file_of_the_same_size_and_date_is_noticed(listed):
    file = listed.files["a"][0]
    before, lines = file.stat(), file.read_bytes().split(b"\n")
    middle = len(lines) // 8 * 4 + 1
    lines[middle] = b"N" + lines[middle][1:]
    file.write_bytes(b"\n".join(lines))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert listed.sync() == ["a"]
    assert not listed.register()["changed"]


def test_touching_copying_moving_and_archiving_change_nothing(listed, tmp_path, monkeypatch):
    read, checksum = [], read_changes.checksum_of_all
    monkeypatch.setattr(read_changes, "checksum_of_all", lambda file: read.append(file.name) or checksum(file))
    assert (listed.sync(), read) == ([], [])
    for file in (listed.files["a"][0], listed.cache.fasta("G"), tmp_path / "a.txt"):
        file.touch()
    assert (listed.sync(), listed.sync(), read) == ([], [], ["a_1.fastq"])
    (moved := tmp_path / "moved").mkdir()
    listed.files["b"] = tuple(shutil.copy(file, moved / file.name) for file in listed.files["b"])
    assert (listed.register()["same"], listed.sync()) == (2, [])
    for file in (*listed.files["a"], tmp_path / "b.txt"):
        file.unlink()
    for folder in (moved, listed.cache.folder):
        shutil.rmtree(folder)
    assert (listed.sync(), outdated_profiles(listed.project)) == ([], {})


def test_corrected_files_that_fail_leave_the_sample_out_even_once_they_are_gone(listed):
    listed.compare()
    whole = (file := listed.files["b"][0]).read_bytes()
    file.write_bytes(whole[:-20])
    with pytest.raises(SamplesFailedError):
        listed.sync()
    file.unlink()
    listed.compare()
    assert listed.answers() == ([], ["b"])
    file.write_bytes(whole)
    listed.sync()
    listed.compare()
    assert listed.answers() == ([0], [])


@pytest.mark.parametrize("reader", [open_strains, write_report])
def test_a_change_that_a_reader_saw_outlasts_the_archiving_of_the_files(listed, reader):
    listed.compare()
    reader(listed.project.path)
    listed.files["a"][0].touch()
    before = listed.project.path.stat().st_mtime_ns
    reader(listed.project.path)
    assert listed.project.path.stat().st_mtime_ns == before
    listed.write("b", strain(G, 3))
    reader(listed.project.path)
    for file in listed.files["b"]:
        file.unlink()
    assert listed.answers() == ([], ["b"])


def test_no_old_verdict_stays_when_every_sample_is_outdated(listed, metatrawl):
    listed.compare()
    db, folder = listed.project.path, listed.folder / "strains"
    metatrawl("strains", "call", "--db", db)
    listed.put_genome(strain(G, 1), "listed")
    metatrawl("strains", "call", "--db", db, code=1)
    assert len((folder / "pairs.csv").read_text().splitlines()) == 1 and not list(folder.glob("networks/*"))
    assert (folder / "left_out.csv").read_text().count("the cached genome G has changed") == 2
    assert "remaining_profiles=2" in metatrawl("status", "--db", db).stdout


def test_a_dry_run_gives_the_cause_and_writes_nothing(listed, metatrawl):
    listed.write("b", strain(G, 3))
    before = listed.project.path.read_bytes()
    _, row, total = metatrawl("sync-profile", "--db", listed.project.path, "--dry-run").stdout.splitlines()
    assert "its reads have changed" in row and "samples=1" in total and listed.project.path.read_bytes() == before


def test_reads_that_are_replaced_during_a_sync_are_not_committed(listed, monkeypatch):
    listed.write("b", strain(G, 1))
    count_reads = stages.count_reads
    with monkeypatch.context() as patch, pytest.raises(SamplesFailedError, match="replaced while"):
        patch.setattr(stages, "count_reads", lambda *given: (count_reads(*given), listed.write("b", strain(G, 2)))[0])
        listed.sync()
    assert listed.sync() == ["b"]
    listed.compare()
    assert listed.answers() == ([2], [])


def test_a_genome_or_list_that_is_replaced_during_a_sync_is_noticed_by_the_next(listed, tmp_path, monkeypatch):
    listed.put_genome(H, "listed", "H")
    count_reads = stages.count_reads
    edits = [lambda: (tmp_path / "b.txt").write_text("G\nH\n"), lambda: listed.put_genome(G, "listed", "H")]
    for number, edit in enumerate(edits, 1):
        listed.write("b", strain(G, number))
        with monkeypatch.context() as patch:
            patch.setattr(stages, "count_reads", lambda *given, edit=edit: (count_reads(*given), edit())[0])
            assert listed.sync() == ["b"]
        assert (listed.sync(), listed.sync()) == (["b"], [])


def test_new_genes_need_no_reads(listed):
    for file in (*listed.files["a"], *listed.files["b"]):
        file.unlink()
    (listed.cache.folder / "checksums/G.json").unlink()
    listed.cache.genes("G").write_text(">left_1 # 1 # 300 # 1 # x\nACG\n")
    assert (sync_profile(listed.project.path).restated, sync_profile(listed.project.path).restated) == (2, 0)
    genes = open_database(listed.project.path).genome("G").gene_stats().collect()
    assert genes.select("sample_id", "gene", "length").rows() == [(name, "left_1", 300) for name in "ab"]


def test_a_genome_overwritten_in_the_cache_stops_the_sync_before_any_sample(listed):
    listed.cache.fasta("G").write_text(fasta(strain(G, 1).items()))
    with pytest.raises(DamagedFileError, match="cache add --replace"):
        listed.sync()
    assert outdated_profiles(listed.project).keys() == {"a", "b"}


def test_a_skipped_sample_is_looked_at_again_when_its_files_change(listed, tmp_path):
    (file := tmp_path / "c.fastq").write_text(f"@long\n{G['left']}\n+\n{'I' * len(G['left'])}\n")
    (tmp_path / "c.txt").write_text("G\n")
    register(listed.project, {"c": ReadFiles(singles=(file,))})
    assert [list(sync_profile(listed.project.path).skipped) for _ in range(2)] == [["c"], []]
    shutil.copy(listed.files["a"][0], file)
    assert listed.sync() == ["c"]


def test_profiles_with_no_record_of_their_inputs_are_judged_by_what_was_registered(listed):
    """As 2.0.0 left them, and with one of its empty samples."""
    with listed.project.write() as connection:
        connection.execute("DELETE FROM profile_inputs; DELETE FROM seen_files")
    assert listed.sync() == []
    listed.write("a", G, G)
    with listed.project.write() as connection:
        connection.execute("UPDATE samples SET reads_in = NULL, profile_file = NULL WHERE sample_id = 'b'")
    assert listed.sync() == ["a", "b"]


@pytest.mark.parametrize("content", [b"<html>Not found</html>\n", bytes(5000), b">a\nACGT\n", "cut"])
def test_broken_reads_are_never_an_empty_sample_of_the_screen(tmp_path, content):
    study = Study(tmp_path, "screened")
    file = study.files["b"][1]
    file.write_bytes(gzip.compress(file.read_bytes())[:3000] if content == "cut" else content)
    with suppress(SamplesFailedError):
        study.sync()
    [(status, reason)] = study.query("SELECT status, reason FROM sra_runs WHERE run_id = 'b'")
    assert status == "failed" and file.name in reason

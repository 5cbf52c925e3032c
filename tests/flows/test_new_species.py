"""A species that the screen gains is followed in the samples that hold it, and no other sample's reads are touched."""

import shutil

import hmp
import numpy as np
import pytest
from made_reads import random_dna
from made_searches import fasta
from small_study import write_reads

from metatrawl import open_strains, search_strains
from metatrawl.config.workflow import load_config
from metatrawl.errors import InputError
from metatrawl.flows.compare import compare_matrices
from metatrawl.flows.matrix import build_matrices
from metatrawl.flows.plan import Paths
from metatrawl.flows.sync import sync_profile
from metatrawl.genomes.cache import GenomeCache
from metatrawl.project.catalog import Project
from metatrawl.project.register import register
from metatrawl.project.runs import record_failure
from metatrawl.project.screens import forget_sketches, kept_sketches
from metatrawl.purge.samples import purge_samples
from metatrawl.reads.sources import ReadFiles
from metatrawl.screen.database import build_database
from metatrawl.sync.dry_run import forecast
from metatrawl.sync.examine import examine
from metatrawl.sync.plan import plan_sync
from metatrawl.verify.sample_files import check_sketches

pytestmark = pytest.mark.usefixtures("server")

rng = np.random.default_rng(0)
GENOMES = {name: {name: random_dna(rng, 6000)} for name in ("old", "new", "absent")}
SAMPLES = {"holder": ("old", "new"), "second": ("old", "new"), "other": ("old",)}


class Study:
    def __init__(self, folder):
        self.folder, self.project = folder, Project(folder / "p.duckdb")

    def screen_for(self, *genomes):
        build_database(GenomeCache(self.folder / "cache"), genomes, self.folder / "d.syldb", c=20)

    def plan(self, reprofile=False):
        return plan_sync(self.project.path, {}, load_config(None), reprofile)

    def examined(self):
        plan = self.plan()
        examine(plan.setup, plan.species)
        return self.plan()

    def forecast(self, reprofile=False):
        return {row.sample_id: row.source for row in forecast(self.plan(reprofile))}

    def sketches(self):
        with self.project.read() as connection:
            return kept_sketches(connection)

    def lose_sketches(self):
        sketches = self.sketches().values()
        with self.project.write() as connection:
            forget_sketches(connection, sketches)

    def archive_reads(self, *samples):
        for file in [file for name in samples for file in self.folder.glob(f"{name}_*.gz")]:
            file.rename(file.with_suffix(".away"))


@pytest.fixture(scope="module")
def profiled(tmp_path_factory, server):
    study = Study(folder := tmp_path_factory.mktemp("profiled"))
    for name, scaffolds in GENOMES.items():
        (folder / f"{name}.fna").write_text(fasta(scaffolds.items()))
        GenomeCache(folder / "cache").add(name, folder / f"{name}.fna")
    files = {name: write_reads(folder / name, *map(GENOMES.get, genomes)) for name, genomes in SAMPLES.items()}
    register(Project.create(study.project.path), {name: ReadFiles((tuple(pair),)) for name, pair in files.items()})
    study.screen_for("old")
    sync_profile(study.project.path, Paths(sylph_db=folder / "d.syldb"))
    study.screen_for("old", "new", "absent")
    return folder


@pytest.fixture
def study(profiled, tmp_path):
    return Study(shutil.copytree(profiled, tmp_path / "study"))


def test_only_holders_are_profiled_again_and_one_without_reads_keeps_its_verdicts(study, caplog):
    study.archive_reads("other", "second")
    before = study.project.path.read_bytes()
    holder, second = forecast(study.plan())
    assert (holder.source, second.source) == ("fastq", "reads-gone") and "holds new, which" in holder.reason
    assert study.project.path.read_bytes() == before

    assert sync_profile(study.project.path).complete == ["holder"]
    assert "samples_left_behind=1 first=second" in caplog.text and not study.plan().has_work
    assert len(list(study.project.store_folder.glob("sketches/*/*"))) == 3
    build_matrices(study.project.path, study.folder / "matrices")
    compare_matrices(study.project.path, compare_dir=study.folder / "compares")
    strains = open_strains(study.project.path)
    assert strains.pairs()["genome"].to_list() == ["old"] * 3
    assert ("new", "second") in strains.left_out.select("genome", "sample_id").rows()

    for file in study.folder.glob("*.away"):
        file.rename(file.with_suffix(".gz"))
    assert list(study.plan().samples) == ["second"]


def test_local_reads_stand_in_for_a_sketch(study):
    study.lose_sketches()
    study.archive_reads("second")
    assert study.forecast() == {"holder": "screen", "other": "screen", "second": "reads-gone"}
    plan = study.examined()
    assert list(plan.samples) == ["holder"] and not plan.species.to_examine()
    assert list(study.sketches()) == ["holder", "other"]
    assert [(s.sample_id, s.genomes) for s in plan.species.samples if s.finding == "unknown"] == [
        ("second", ["absent", "new"])
    ]


@pytest.mark.parametrize("imported", [False, True])
def test_an_archives_run_without_a_sketch_is_fetched_only_on_request(study, archive, imported):
    run = next(iter(hmp.RUNS))
    study.lose_sketches()
    with study.project.write() as connection:
        connection.execute("DELETE FROM profile_inputs")
        connection.execute(
            "UPDATE sample_inputs SET run_accession = ?, read_1 = NULL, read_2 = NULL WHERE sample_id = 'other'", [run]
        )
        if imported:
            connection.execute("UPDATE samples SET counts_kind = 'filtered', settings = '{}'")
    (row,) = (row for row in forecast(study.plan()) if row.sample_id == "other")
    assert row.source == "unexamined" and row.download_bytes > 0 and not row.would_be_profiled
    plan = study.examined()
    assert list(plan.samples) == ["holder", "second"] and not plan.species.to_examine()
    assert study.forecast(reprofile=True)["other"] == "ena"


def test_databases_with_no_new_species_need_neither_sketch_nor_reads(study):
    study.lose_sketches()
    study.archive_reads(*SAMPLES)
    build_database(GenomeCache(study.folder / "cache"), ["old"], study.folder / "d.syldb", c=10)
    plan = study.examined()
    assert not (plan.has_work or plan.stale or plan.species.samples)


def test_a_copy_of_the_databases_changes_nothing_and_one_without_a_samples_genome_is_reported(study):
    study.screen_for("old")
    copy = shutil.copy(study.folder / "d.syldb", study.folder / "copy.syldb")
    assert not plan_sync(study.project.path, {"sylph_db": copy}, load_config(None)).has_work
    study.screen_for("absent")
    plan = study.examined()
    assert not plan.has_work and plan.stale == dict.fromkeys(SAMPLES, "sylph_db")
    assert study.plan(reprofile=True).samples.keys() == SAMPLES.keys()


def test_a_damaged_sketch_is_found_and_never_believed(study):
    (file := study.project.store_folder / study.sketches()["holder"]).write_bytes(file.read_bytes()[:-1] + b"?")
    assert study.forecast() == {"holder": "screen", "second": "fastq"}
    (problem,) = check_sketches(study.project, 1).problems
    problem.repair()
    assert file.name in problem.cause and not file.exists() and not check_sketches(study.project, 1).problems


def test_a_purge_erases_the_sketch_and_any_stray(study):
    sketches = {name: study.project.store_folder / file for name, file in study.sketches().items()}
    shutil.copy(sketches["holder"], sketches["holder"].with_suffix(".stray.sketch"))
    purge_samples(study.project.path, ["holder"])
    assert set(study.project.store_folder.glob("sketches/*/*")) == {sketches["second"], sketches["other"]}


def searched(study, genome):
    table = search_strains(study.project.path, study.folder / f"{genome}.fna", threads=1)
    return dict(table.filter(verdict="insufficient").select("sample_id", "reason").rows())


def test_a_search_names_the_samples_that_have_no_counts_of_a_new_species(study):
    study.archive_reads("second")
    study.examined()
    found = searched(study, "new")
    assert found.keys() == {"holder", "second"} and all("it holds this species" in why for why in found.values())
    assert "its reads are gone" in found["second"] and "run sync-profile" in found["holder"]
    with pytest.raises(InputError, match=r"no sample with the species .* not fully profiled: 2, such as holder"):
        searched(study, "absent")


def test_a_search_names_unexamined_samples(study):
    study.lose_sketches()
    study.archive_reads(*SAMPLES)
    study.examined()
    found = searched(study, "new")
    assert found.keys() == SAMPLES.keys() and all("unexamined" in why for why in found.values())


def test_a_search_gives_no_verdict_to_changed_waiting_and_failed_samples(study):
    files = {name: ReadFiles((tuple(write_reads(study.folder / name, GENOMES["new"])),)) for name in ("waits", "bad")}
    register(study.project, files)
    record_failure(study.project, "bad", OSError("no space"))
    write_reads(study.folder / "other", GENOMES["absent"])
    found = searched(study, "old")
    assert found["other"] == "its reads have changed since it was profiled; run sync-profile"
    assert found["waits"] == "it is not profiled; run sync-profile" and "runs list --failed" in found["bad"]
    study.archive_reads("other")
    assert searched(study, "old") == found

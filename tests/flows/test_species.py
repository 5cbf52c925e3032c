"""Samples that have MAGs of their own still meet on one genome, by every route."""

import pytest
from made_mags import add, ancestor, changed, contigs, write
from small_study import write_reads

from metatrawl.config.workflow import WorkflowConfig
from metatrawl.flows.plan import Paths
from metatrawl.flows.sync import sync_profile
from metatrawl.genomes.cache import GenomeCache
from metatrawl.project.catalog import Project
from metatrawl.project.genome_use import genomes_in_use
from metatrawl.project.register import register
from metatrawl.reads.sources import ReadFiles
from metatrawl.screen.database import build_database
from metatrawl.sync.plan import plan_sync

pytestmark = pytest.mark.usefixtures("server")

STRAINS = {name: changed(ancestor(1, 12_000), 0.005, number) for number, name in enumerate("abc")}


def add_sample(project, name):
    reads = write_reads(project.path.with_name(name), {"c": contigs(STRAINS[name])[0].decode()})
    register(project, {name: ReadFiles((tuple(reads),))})
    project.path.with_name(f"{name}.txt").write_text(f"mag_{name}\n")


@pytest.fixture
def project(tmp_path):
    project = Project.create(tmp_path / "p.duckdb")
    for name, count in (("a", 3), ("b", 2)):
        add_sample(project, name)
        write(tmp_path / "mags" / f"mag_{name}.fa", STRAINS[name], count)
    return project


def test_a_redundant_database_and_a_better_genome_later(project, tmp_path):
    add(cache := GenomeCache(tmp_path / "cache"), tmp_path / "mags")
    build_database(cache, cache.genomes(), tmp_path / "all.syldb", c=20)
    sync_profile(project.path, Paths(sylph_db=tmp_path / "all.syldb"))
    with project.read() as connection:
        assert connection.execute("SELECT genome, abundance FROM sylph_abundance").fetchall() == [("mag_b", 100)] * 2
    add(cache, write(tmp_path / "mag_c.fa", STRAINS["c"]))
    add_sample(project, "c")
    assert (
        sync_profile(project.path, Paths(accessions_dir=tmp_path, sylph_db=tmp_path / "all.syldb")).complete[-1] == "c"
    )
    assert genomes_in_use(project) == {"mag_b": 3} and not cache.genes("mag_a").exists()
    plan = plan_sync(project.path, {}, WorkflowConfig())
    assert not (plan.has_work or plan.stale)


def test_samples_that_were_split_are_brought_together(project, tmp_path):
    add(cache := GenomeCache(tmp_path / "cache"), tmp_path / "mags", species_ani=0)
    sync_profile(project.path, Paths(accessions_dir=tmp_path))
    assert genomes_in_use(project) == {"mag_a": 1, "mag_b": 1}
    add(cache, tmp_path / "mags", species_ani=95)
    assert plan_sync(project.path, {}, WorkflowConfig()).stale == {"b": "species_reference"}
    sync_profile(project.path, reprofile=True)
    assert genomes_in_use(project) == {"mag_a": 2}


def test_a_redundant_fixed_reference(project, tmp_path):
    fasta, stb = tmp_path / "all.fna", tmp_path / "all.stb"
    fasta.write_bytes(b"".join((tmp_path / "mags" / f"mag_{name}.fa").read_bytes() for name in "ab"))
    stb.write_text("c0\tmag_a\nc1\tmag_a\nc2\tmag_a\nc0\tmag_b\nc1\tmag_b\n")
    sync_profile(project.path, Paths(reference_genome=fasta, reference_stb=stb))
    assert genomes_in_use(project) == {"mag_b": 2}
    plan = plan_sync(project.path, {}, WorkflowConfig())
    assert not (plan.has_work or plan.stale)

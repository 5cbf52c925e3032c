"""Isolates beside metagenomes, from registering to the report."""

import gzip
import shutil

import listeria
import numpy as np
import pytest
from click.testing import CliRunner
from made_reads import random_dna
from made_searches import fasta
from small_study import simulated_scaffolds, strain, write_reads

from metatrawl import add_metadata, open_database, open_strains, write_report
from metatrawl.cli import cli
from metatrawl.config.workflow import WorkflowConfig
from metatrawl.flows.compare import compare_matrices
from metatrawl.flows.matrix import BuildForm, build_matrices
from metatrawl.flows.plan import Paths
from metatrawl.flows.sync import sync_profile
from metatrawl.genomes.cache import GenomeCache
from metatrawl.project.catalog import Project
from metatrawl.project.register import register
from metatrawl.reads.sources import ReadFiles
from metatrawl.screen.database import build_database
from metatrawl.sheets.assemblies import find_assemblies
from metatrawl.sync.plan import plan_sync

pytestmark = pytest.mark.usefixtures("server")

G = simulated_scaffolds(24_000)
ISOLATES = {"near": strain(G, 0), "far": strain(G, 40), "stranger": {"c": random_dna(np.random.default_rng(1), 5000)}}


def compare(db):
    filters = BuildForm(min_coverage=5, min_ber=0.5, min_sylph_abundance=1)
    build_matrices(db, db.parent / "matrices", settings=filters)
    compare_matrices(db, compare_dir=db.parent / "compares")
    return open_strains(db)


def make_project(folder, route):
    """Three isolates and, unless genomes are listed, the metagenomes a and b with the strain of `near`."""
    project, cache = Project.create(folder / "p.duckdb"), GenomeCache(folder / "cache")
    (folder / "isolates").mkdir()
    for name, contigs in ISOLATES.items():
        (folder / "isolates" / f"{name}.fna.gz").write_bytes(gzip.compress(fasta(contigs.items()).encode()))
        (folder / f"{name}.txt").write_text("G\n")
    samples = find_assemblies([folder / "isolates"])
    if route == "screened":
        samples |= {name: ReadFiles((tuple(write_reads(folder / name, G)),)) for name in "ab"}
    register(project, samples)
    (folder / "G.fna").write_text(fasta(G.items()))
    cache.add("G", folder / "G.fna")
    build_database(cache, ["G"], folder / "d.syldb", c=20)
    paths = Paths(sylph_db=folder / "d.syldb") if route == "screened" else Paths(accessions_dir=folder)
    assert sync_profile(project.path, paths).complete == sorted(samples)
    return project.path


@pytest.fixture(scope="module")
def db(tmp_path_factory, server):
    db = make_project(folder := tmp_path_factory.mktemp("isolates"), "screened")
    rows = "a,A,x,A1", "b,B,y,H12", "near,C,x,A2", "far,D,y,B2"
    (folder / "metadata.csv").write_text("\n".join(["sample_id,subject,group,well", *rows]))
    add_metadata(db, folder / "metadata.csv")
    compare(db)
    return db


def test_isolates_are_compared_with_metagenomes_and_marked(db):
    strains = open_strains(db)
    pairs = {(a, b): rest for a, b, *rest in strains.pairs()["sample_1", "sample_2", "verdict", "differences"].rows()}
    assert pairs["a", "near"] == ["same", 0]
    assert pairs["far", "near"] == ["different", 40]
    clusters = strains.clusters()
    assert set(clusters.filter("isolate")["sample_id"]) == {"far", "near"}
    assert not clusters["mixed"].any()


def test_an_isolate_has_no_depth_abundance_or_sharing_rate(db):
    strains, database = open_strains(db), open_database(db)
    assert set(strains.sample_strains().drop_nulls("depth")["sample_id"]) == {"a", "b"}
    assert strains.sharing().drop_nulls("sharing_rate")["sample_1", "sample_2"].rows() == [("a", "b")]
    assert strains.sharing_by("group")["within_comparable", "between_comparable"].rows() == [(0, 1)]
    assert strains.checks().is_empty()  # though `near` lies in the well beside a's, and has its strain
    near = database.sample("near")
    (stats,) = near.genome_stats().collect().to_dicts()
    assert [stats[name] for name in ("coverage", "ber", "reads_mapped", "heterogeneity")] == [None] * 4
    assert stats["breadth"] > 0.99
    assert near.gene_stats().collect()["coverage"].unique().to_list() == [None]
    assert near.sylph_abundance().collect()["abundance"].to_list() == [None]


def test_the_report_names_an_isolate_of_a_species_that_the_project_lacks(db, tmp_path):
    write_report(db, tmp_path / "report")
    text = "".join(file.read_text() for file in (tmp_path / "report").rglob("s*y.js"))
    assert "no genome of the species of 1 isolate, such as stranger" in text
    assert "The assemblies of 3 isolates were cut" in text
    assert "species_not_in_project" in text


def test_a_changed_assembly_is_profiled_again_and_nothing_else_is(db, tmp_path):
    db = shutil.copytree(db.parent, tmp_path / "copy") / db.name
    plan = plan_sync(db, {}, WorkflowConfig())
    assert (plan.samples, plan.stale) == ({}, {})
    (db.parent / "isolates" / "far.fna.gz").write_bytes(gzip.compress(fasta(strain(G, 30).items()).encode()))
    assert open_strains(db).left_out["sample_id"].drop_nulls().to_list() == ["far"]
    assert sync_profile(db, Paths()).complete == ["far"]
    assert compare(db).pairs().filter(sample_1="far", sample_2="near")["differences"].item() == 30


def test_an_isolate_can_be_exported_imported_verified_and_purged(db, tmp_path):
    db = shutil.copytree(db.parent, tmp_path / "copy") / db.name
    other, manifest = tmp_path / "other.duckdb", tmp_path / "manifest.csv"
    run("profiles", "export", "--db", db, "--run-id", "near", "--output-dir", tmp_path / "out", "--manifest", manifest)
    run("profiles", "add", "--db", other, "--manifest", manifest, "--add-runs")
    assert "assembly" in run("profiles", "list", "--db", other)
    run("verify", "--db", db)
    run("runs", "delete", "--db", db, "--purge", "near")
    assert "near" not in open_strains(db).clusters()["sample_id"]
    assert (db.parent / "isolates" / "near.fna.gz").exists()


def run(*words):
    done = CliRunner().invoke(cli, list(map(str, words)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.output


def test_listed_genomes_are_kept_only_if_they_are_of_the_isolates_species(tmp_path):
    samples = open_database(make_project(tmp_path, "listed")).samples().collect()
    flags = dict(samples["sample_id", "flags"].rows())
    assert flags == {"far": ["isolate"], "near": ["isolate"], "stranger": ["isolate", "species_not_in_project"]}


def test_distances_in_a_real_outbreak_are_the_published_ones(shared, tmp_path):
    data, project = shared / "data" / "listeria_outbreak", Project.create(tmp_path / "p.duckdb")
    listeria.write_inputs(data, tmp_path, ["SRR1553725", "SRR1556288", "SRR1556292"])
    register(project, find_assemblies([tmp_path / "isolates"]))
    sync_profile(
        project.path, Paths(reference_genome=tmp_path / "reference.fna", reference_stb=tmp_path / "reference.stb")
    )
    both = listeria.beside_published(compare(project.path).pairs(), data / "snp_distance_matrix.tsv", "all_differences")
    assert both["close"].to_list() == [True] * 3
    assert both["published"].min() < 10 and both["published"].max() > 1000

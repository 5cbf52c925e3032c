"""From Ensembl to named genomes in profiled samples."""

import gzip

import numpy as np
import pytest
from made_reads import fastq, random_dna
from mysql_server import USER
from standin import StandIn

from metatrawl import open_comparison, open_database
from metatrawl.project.catalog import Project, remember
from metatrawl.project.names import read_taxa
from metatrawl.sync.ensembl import Destination

ONE, TWO, MOUSE = "GCA_000292705.1", "GCA_000292706.1", "GCA_000001635.6"
GENOMES = {name: random_dna(np.random.default_rng(seed), 16_000) for seed, name in enumerate((ONE, TWO, MOUSE))}
COLLECTION = "dbname,species_id\ntest_collection_core_114_1,1\ntest_collection_core_114_1,2\n"
WITH_MAMMALS = COLLECTION + "mus_musculus_core_114_1,1\nhomo_sapiens_core_114_1,1\n"


@pytest.fixture
def ncbi(tmp_path, monkeypatch):
    with StandIn(tmp_path / "standin") as standin:
        for name, value in standin.environment.items():
            monkeypatch.setenv(name, value)
        for name in ONE, TWO:
            standin.add_genome(name, f">chr\n{GENOMES[name]}\n".encode())
        yield standin


def test_a_sync_screens_for_the_assemblies_and_queries_name_the_genomes(server, ncbi, metatrawl, tmp_path):
    (tmp_path / "cores.csv").write_text(COLLECTION)
    reads = fastq(GENOMES[TWO][at : at + 100] for at in range(0, 15_900, 20))
    (tmp_path / "reads.fastq.gz").write_bytes(gzip.compress(reads.encode()))
    ncbi.add_run("SRR000001", tmp_path / "reads.fastq.gz")
    describe = f"ensembl metadata --csv cores.csv --mysql-url {server.url} --mysql-user {USER}"
    for line in describe, "runs add SRR000001", "sync-profile":
        metatrawl(*line.split(), "--db=study.duckdb", cwd=tmp_path)
    listed = metatrawl("cache", "list", "--cache-dir", tmp_path / "cache").stdout
    assert f"{ONE}\tncbi\t\t1217737\tBacillus thuringiensis HD-789\t" in listed
    database, named = open_database(tmp_path / "study.duckdb"), [(TWO, 1217737, "Bacillus thuringiensis HD-790")]
    assert database.genomes().collect().rows() == database.genomes("thuringiensis").collect().rows() == named
    for query in database.sample("SRR000001").genome_stats(), database.genome(TWO).sylph_abundance():
        assert query.collect().select("genome", "taxon_id", "name").rows() == named
    assert database.sample("SRR000001").genome_stats().collect()["breadth"][0] > 0.95
    for step in ("sync-build", "--matrix-dir=matrices"), ("sync-compare", "--compare-dir=compares"):
        metatrawl("matrix", *step, "--db=study.duckdb", cwd=tmp_path)
    compared = open_comparison(tmp_path / "compares").genomes().collect()
    assert compared.select("genome", "taxon_id", "name").rows() == named


def test_a_genome_that_cannot_be_had_fails_its_row_alone_and_is_tried_again(ncbi, look_up, tmp_path):
    project = Destination(tmp_path / "p.duckdb", tmp_path / "shared cache")
    errors = [row["metadata_error"] for row in look_up(WITH_MAMMALS, destination=project)]
    assert [bool(error) for error in errors] == [False, False, True, False] and "no source has it" in errors[2]
    screen = tmp_path / "p.duckdb.ensembl.syldb"
    before = screen.stat()
    look_up(COLLECTION, destination=project)
    assert (screen.stat().st_ino, len(ncbi.seen("download"))) == (before.st_ino, 2)

    ncbi.add_genome(MOUSE, b">chr\nACGTACGT\n")
    assert "too small" in look_up(WITH_MAMMALS, destination=project)[2]["metadata_error"]
    (tmp_path / "shared cache" / "genomes" / f"{MOUSE}.fna").unlink()
    ncbi.add_genome(MOUSE, f">chr\n{GENOMES[MOUSE]}\n".encode())
    assert not look_up("dbname\nmus_musculus_core_114_1", destination=project)[0]["metadata_error"]
    assert all(name.encode() in screen.read_bytes() for name in GENOMES)


def test_an_outage_of_ncbi_loses_no_metadata(ncbi, look_up, tmp_path, monkeypatch):
    monkeypatch.setenv("METATRAWL_STAGES__GENOME_DOWNLOAD__RETRIES", "0")
    monkeypatch.setenv("METATRAWL_ARCHIVES__ATTEMPTS", "1")
    ncbi.fail("download", "500")
    rows = look_up(COLLECTION, destination=Destination(tmp_path / "p.duckdb"))
    assert [row["gca"] for row in rows if "500" in row["metadata_error"]] == [ONE, TWO]
    assert "sylph_db" not in open_database(tmp_path / "p.duckdb").metadata()


def test_a_project_keeps_its_own_screen_and_gets_names_for_refseqs_copies(ncbi, look_up, tmp_path):
    project = Project.create(tmp_path / "p.duckdb")
    with project.write() as connection:
        remember(connection, {"sylph_db": "gtdb.syldb"})
    look_up(COLLECTION, destination=Destination(project.path))
    assert open_database(project.path).metadata()["sylph_db"] == "gtdb.syldb"
    assert read_taxa(project, ["GCF_000292705.1"])["GCF_000292705.1"].name == "Bacillus thuringiensis HD-789"


@pytest.mark.parametrize("listed", [MOUSE, "GCF_000001635.24"])
def test_an_assembly_past_the_limit_is_named_but_never_downloaded(ncbi, look_up, tmp_path, monkeypatch, caplog, listed):
    monkeypatch.setattr("metatrawl.ensembl.assemblies.MOST_BASES", 16_000)
    ncbi.add_genome(listed, f">chr\n{GENOMES[MOUSE]}A\n".encode(), status="previous", paired=MOUSE)
    rows = look_up(WITH_MAMMALS, destination=Destination(tmp_path / "p.duckdb"))
    assert [look_up.summary[count] for count in ("failed", "genomes", "too_large")] == [0, 2, 1]
    assert f"genome={MOUSE} step=ensembl status=skipped" in caplog.text and "16,001 bases" in caplog.text
    [download] = ncbi.seen("download")
    assert "000001635" not in download.path and rows[2]["taxon_id"] == "10090"
    assert read_taxa(Project.open(tmp_path / "p.duckdb"), [MOUSE])[MOUSE].name == "Mus musculus"


def test_ncbi_is_not_asked_for_sizes_when_downloads_are_off(ncbi, look_up, tmp_path, monkeypatch):
    monkeypatch.setenv("METATRAWL_ARCHIVES__DOWNLOAD_GENOMES", "false")
    rows = look_up(COLLECTION, destination=Destination(tmp_path / "p.duckdb"))
    assert "no source has it" in rows[0]["metadata_error"] and not ncbi.requests

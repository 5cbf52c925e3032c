import gzip
import random
import subprocess
import sys
import zipfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from standin import FAULTS

from metatrawl.archives.http import _Pace
from metatrawl.errors import InputError, ToolError
from metatrawl.genomes.cache import GenomeCache, Origin

A, TWIN = "GCF_000000001.1", "GCA_000000001.2"


def sequence(name):
    chance = random.Random(name)
    return f">{name} contig\n".encode() + b"".join(bytes(chance.choices(b"ACGT", k=80)) + b"\n" for _ in range(60))


@pytest.fixture
def cache(tmp_path):
    return GenomeCache(tmp_path / "cache")


@pytest.fixture(autouse=True)
def gaps(monkeypatch):
    """The gaps that requests ask for, which are noted and not waited out."""
    asked = []
    monkeypatch.setattr(_Pace, "wait_for_turn", lambda self, gap, sleep: asked.append(gap))
    monkeypatch.delenv("NCBI_API_KEY", raising=False)
    return asked


def test_a_real_package(archive, cache, shared, monkeypatch):
    real = shared / "data/ncbi_datasets/genomes_2025.zip"
    monkeypatch.setattr(archive, "download", lambda accessions, fault: real.read_bytes())
    with zipfile.ZipFile(real) as package:
        genomes = {name.split("/")[2]: package.read(name) for name in package.namelist() if name.endswith(".fna")}
    cache.fetch(genomes, archive.settings())
    assert {genome: cache.fasta(genome).read_bytes() for genome in cache.genomes()} == genomes
    assert (len(genomes), len(archive.requests)) == (24, 1)


@pytest.mark.parametrize("fault", [*FAULTS["download"], "400"])
def test_each_fault_is_survived_without_a_substitute(archive, cache, fault):
    archive.add_genome(A, sequence(A), paired=TWIN)
    archive.add_genome(TWIN, sequence(TWIN), paired=A)
    archive.fail("download", *[fault] * 5)
    archive.fail("dataset_report", *FAULTS["dataset_report"])
    cache.fetch([A], archive.settings())
    assert (cache.fasta(A).read_bytes(), cache.origin(A)) == (sequence(A), Origin("ncbi"))


def test_overlapping_samples_with_one_request_in_five_failing(archive, cache):
    genomes = [f"GCF_{number:09}.1" for number in range(300)]
    for genome in genomes:
        archive.add_genome(genome, sequence(genome))
    archive.failure_rate = 0.2
    samples = [random.Random(seed).sample(genomes, 6) for seed in range(200)]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda wanted: cache.fetch(wanted, archive.settings()), samples)) == samples
    assert all(cache.fasta(genome).read_bytes() == sequence(genome) for genome in cache.genomes())
    assert set(cache.genomes()) == {genome for sample in samples for genome in sample}


@pytest.mark.parametrize("fault", ["500", "corrupt", "empty", "short-fasta"])
def test_a_lasting_outage_fails_even_if_unavailable_genomes_may_be_skipped(archive, cache, fault):
    archive.add_genome(A, sequence(A))
    archive.fail("download", *[fault] * 50)
    with pytest.raises(ToolError):
        cache.fetch([A], archive.settings(skip_unavailable_genomes=True, attempts=3))
    assert not cache.genomes()


@pytest.mark.parametrize("listed", [True, False])
def test_a_suppressed_genome_falls_back_to_its_pair(archive, cache, metatrawl, listed):
    if listed:
        archive.add_genome(A, status="suppressed", paired=TWIN)
    archive.add_genome("GCA_000000001.1", sequence("older"), "previous", paired="GCF_000000001.0")
    archive.add_genome(TWIN, sequence(TWIN), paired=None if listed else A)
    cache.fetch([A], archive.settings())
    assert cache.fasta(A).read_bytes() == sequence(TWIN)
    assert f"{A}\tncbi\t{TWIN}" in metatrawl("cache", "list", "--cache-dir", cache.folder).stdout


def test_a_genome_that_nobody_has(archive, cache):
    archive.add_genome(A, sequence(A))
    wanted = ["GCF_000000002.1", A, "my bin"]
    with pytest.raises(InputError, match=r"GCF_000000002\.1, my bin.*cache add"):
        cache.fetch(wanted, archive.settings())
    assert cache.fetch(wanted, archive.settings(skip_unavailable_genomes=True)) == [A]
    assert not any("bin" in request.path for request in archive.requests)


def test_the_key_goes_in_a_header_and_raises_the_rate(archive, cache, monkeypatch, gaps, caplog):
    for genome in (A, TWIN):
        archive.add_genome(genome, sequence(genome))
    cache.fetch([TWIN], archive.settings())
    monkeypatch.setenv("NCBI_API_KEY", "s3cret")
    archive.fail("download", "500")
    cache.fetch([A], archive.settings())
    assert [request.headers.get("api-key") for request in archive.requests] == [None, "s3cret", "s3cret"]
    assert gaps[0] >= 1 / 5 > gaps[1] >= 1 / 10
    assert "s3cret" not in caplog.text + archive.requests[-1].path


def test_a_gtdb_folder_needs_no_network(archive, cache, tmp_path):
    (folder := tmp_path / "gtdb/database/GCF/000/000/001").mkdir(parents=True)
    (folder / f"{A}_genomic.fna.gz").write_bytes(gzip.compress(sequence(A)))
    settings = archive.settings(gtdb_dir=tmp_path / "gtdb", download_genomes=False)
    with pytest.raises(InputError, match=TWIN):
        cache.fetch([A, TWIN], settings)
    assert cache.fasta(A).read_bytes() == sequence(A)
    assert not archive.requests


def test_processes_that_want_the_same_genomes_fetch_each_once(archive, cache, tmp_path):
    genomes = [f"GCF_{number:09}.1" for number in range(1, 4)]
    for genome in genomes:
        archive.add_genome(genome, sequence(genome))
    # The first process is kept waiting with its locks held, while the others come up.
    archive.retry_after = "2"
    archive.fail("download", "429")
    (listed := tmp_path / "genomes.txt").write_text("\n".join(genomes))
    command = [sys.executable, "-m", "metatrawl", "cache", "prepare", "--cache-dir", cache.folder]
    processes = [subprocess.Popen([*command, "--accessions", listed, "--output-dir", tmp_path]) for _ in range(3)]
    assert [process.wait() for process in processes] == [0, 0, 0]
    served = [request.path.split("/")[-2] for request in archive.requests if not request.fault]
    assert Counter(",".join(served).split(",")) == dict.fromkeys(genomes, 1)
    assert all(map(cache.is_ready, genomes))
    assert (tmp_path / "reference.fna").read_bytes() == b"".join(map(sequence, genomes))


def test_a_refused_key_is_not_taken_for_a_missing_genome(archive, cache):
    archive.add_genome(A, sequence(A))
    for kind in ("download", "dataset_report"):
        archive.fail(kind, *["400"] * 50)
    with pytest.raises(ToolError, match="check NCBI_API_KEY"):
        cache.fetch([A], archive.settings(skip_unavailable_genomes=True))

"""The genome that a sync maps to, with GTDB, with a shared cache and in projects that began without species."""

from concurrent.futures import ThreadPoolExecutor

import pysylph
import pytest
from made_mags import add, ancestor, changed, contigs, write

from metatrawl.archives.settings import ArchiveSettings
from metatrawl.genomes.cache import GenomeCache
from metatrawl.genomes.reference import Reference
from metatrawl.species.choosing import SpeciesReferences
from metatrawl.species.fixed import choose_representatives

A = ancestor(1, 100_000)
ONE, CLOSE, FAR = "GCF_000000001.1", "GCF_000000002.1", "GCF_000000003.1"
GTDB = {ONE: A, CLOSE: changed(A, 0.02, 1), FAR: ancestor(2, 100_000)}


@pytest.fixture
def cache(tmp_path):
    return GenomeCache(tmp_path / "cache")


@pytest.fixture
def gtdb(tmp_path, monkeypatch):
    monkeypatch.setattr("metatrawl.screen.listing.SMALLEST_INDEXED", 0)
    sketcher = pysylph.Sketcher()
    sketches = [sketcher.sketch_genome(f"reps/{name}_genomic.fna", contigs(codes)) for name, codes in GTDB.items()]
    pysylph.Database(sketches).dump(str(tmp_path / "r220.syldb"))
    for name, codes in GTDB.items():
        write(tmp_path / "reps" / f"{name}.fna", codes)
    return {"databases": [tmp_path / "r220.syldb"], "gtdb_dir": tmp_path / "reps"}


def start_sync(cache, in_use=(), ani=None, databases=(), gtdb_dir=None):
    settings = ArchiveSettings(gtdb_dir=gtdb_dir, download_genomes=False)
    species = SpeciesReferences(cache, databases, in_use, ani, settings, 1)
    species.prepare()
    return lambda *genomes: list(species.references(genomes).values())


def test_a_mag_joins_a_species_of_gtdb_that_was_never_fetched(cache, gtdb, tmp_path):
    add(cache, write(tmp_path / "mag.fa", changed(A, 0.01, 2)[:70_000], 9), write(tmp_path / "new.fa", ancestor(3)))
    assert start_sync(cache, **gtdb)("mag", "new", ONE, CLOSE, FAR) == [ONE, "new", ONE, CLOSE, FAR]
    assert cache.missing(GTDB) == [FAR]
    assert start_sync(cache, ["mag"], **gtdb)("mag", ONE, CLOSE) == ["mag", "mag", CLOSE]


def test_gtdb_genomes_that_the_user_added_are_not_merged(cache, gtdb):
    assert len(set(add(cache, gtdb["gtdb_dir"]).values())) == 2
    assert start_sync(cache, **gtdb)(ONE, CLOSE) == [ONE, CLOSE]


def test_fetched_genomes_are_merged_only_if_they_cannot_both_be_gtdbs(cache, tmp_path):
    mapped_to = start_sync(cache)
    for name, codes in {ONE: A, CLOSE: changed(A, 0.01, 1), FAR: changed(A, 0.04, 2)}.items():
        cache.add(name, write(tmp_path / "fetched.fa", codes))
    assert [mapped_to(name) for name in (CLOSE, ONE, FAR)] == [[CLOSE], [CLOSE], [FAR]]
    assert add(cache, write(tmp_path / "mag.fa", changed(A, 0.005, 3)))["mag"] == CLOSE


def test_a_better_genome_leads_only_until_a_sync_has_used_the_species(cache, tmp_path):
    add(cache, write(tmp_path / "poor.fa", A, 20))
    assert set(add(cache, write(tmp_path / "fair.fa", changed(A, 0.01, 1), 5)).values()) == {"fair"}
    assert start_sync(cache)("poor") == ["fair"]
    assert set(add(cache, write(tmp_path / "good.fa", changed(A, 0.01, 2))).values()) == {"fair"}


def test_projects_that_share_an_ungrouped_cache_keep_their_own_genomes(cache, tmp_path):
    for number, name in enumerate("abc"):
        cache.add(name, write(tmp_path / f"{name}.fa", changed(A, 0.005, number), 9 - number))
    with ThreadPoolExecutor(3) as pool:
        syncs = list(pool.map(lambda options: start_sync(cache, *options), [(["a"],), (["b", "a"],), ([], 0)]))
    assert [mapped_to("a", "b", "c") for mapped_to in syncs] == [["a"] * 3, ["b"] * 3, ["a", "b", "c"]]


def test_a_fixed_reference_keeps_the_genome_in_use_and_gtdbs_species():
    genomes = {ONE: A, CLOSE: changed(A, 0.04, 1), "mag": changed(A, 0.005, 2), "other": ancestor(2)}
    references = {name: Reference.from_scaffolds({"c": codes}) for name, codes in genomes.items()}
    for in_use, chosen in (({}, ONE), ({"mag": 2, ONE: 1}, "mag")):
        found = choose_representatives(list(genomes), references.get, in_use, 95, 1)
        assert found == {ONE: chosen, "mag": chosen, CLOSE: CLOSE, "other": "other"}

"""The index and the choice of candidates, against sylph's profile of the whole database. K-mers are made-up hashes."""

import math
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pysylph
import pytest

from metatrawl.errors import InputError, ToolError
from metatrawl.screen import listing, markers, second_look
from metatrawl.screen.candidates import candidates, write_for_sylph
from metatrawl.screen.contents import Sampling, SketchedGenome, sketched_genomes
from metatrawl.screen.kept import KeptSketch
from metatrawl.screen.lookup import MARKER_CUT, SampleKmers
from metatrawl.screen.opened import OpenDatabases, ensure_index
from metatrawl.screen.sylph_files import ENTRY, write_genome, write_genome_count, write_sample
from metatrawl.screen.worker import profile

SAMPLING = Sampling(200, 31)


@pytest.fixture(autouse=True)
def everything_is_indexed(monkeypatch):
    monkeypatch.setattr(listing, "SMALLEST_INDEXED", 0)
    monkeypatch.setattr(markers, "_GENOMES_IN_BLOCK", 7)


def hashes(rng, count):
    return rng.integers(0, SAMPLING.limit, count, np.uint64)


def relative(rng, kmers, ani):
    return np.where(rng.random(len(kmers)) < ani**SAMPLING.k, kmers, hashes(rng, len(kmers)))


def write_database(path, genomes, first=0):
    """A tenth of each genome's k-mers are spare, and which those are differs between relatives."""
    rng = np.random.default_rng(first)
    with path.open("wb") as file:
        write_genome_count(file, len(genomes))
        for number, kmers in enumerate(genomes, first):
            described = SketchedGenome(path, "", f"g{number}.fna", *SAMPLING, 200 * len(kmers), 0, 0, 0, 0)
            is_spare = rng.random(len(kmers)) < 0.1
            write_genome(file, described, kmers[~is_spare], kmers[is_spare], SAMPLING)
    return path


def write_sketch(path, sightings):
    kmers, counts = np.unique(sightings, return_counts=True)
    entries = np.empty(len(kmers), ENTRY)
    entries["hash"], entries["count"] = kmers, counts
    with path.open("wb") as file:
        write_sample(file, [entries], SAMPLING)
    return SampleKmers(kmers, counts, SAMPLING)


def hits_of(database, sketch):
    with database.open("rb") as genomes, sketch.open("rb") as sample:
        return {file: (pytest.approx(abundance), depth) for file, abundance, depth in profile(genomes, sample)}


def community(rng):
    """Families of relatives from 85% to 99.5% ANI, and strains of some at 0.03x to 30x."""
    genomes = []
    for _ in range(12):
        ancestor = hashes(rng, int(np.exp(rng.uniform(np.log(50), np.log(6000)))))
        genomes += [relative(rng, ancestor, ani) for ani in rng.uniform(0.92, 0.998, 5)]
    sightings = [hashes(rng, 20_000)]
    for number in rng.choice(len(genomes), 20, replace=False):
        strain = relative(rng, genomes[number], rng.uniform(0.945, 1))
        sightings.append(np.repeat(strain, rng.poisson(0.03 * 1000 ** rng.random() ** 1.5, len(strain))))
    return genomes, np.concatenate(sightings)


@pytest.mark.parametrize("seed", range(int(os.environ.get("METATRAWL_TEST_SEEDS", "8"))))
def test_candidates_give_the_hits_of_the_whole_database(tmp_path, seed):
    genomes, sightings = community(np.random.default_rng(seed))
    whole, sketch = write_database(tmp_path / "d.syldb", genomes), tmp_path / "s.sylsp"
    sample = write_sketch(sketch, sightings)
    with OpenDatabases([whole], tmp_path / "cache") as databases:
        chosen = candidates(databases, sample, databases.shortlist(sample))
        found = hits_of(*write_for_sylph(databases, sample, chosen, tmp_path))
    profiler = pysylph.Profiler(pysylph.Database.load(whole), minimum_ani=94.5, seq_id=None)
    passing = {hit.genome_sketch.name for hit in profiler.query(pysylph.SampleSketch.load(sketch))}
    assert passing <= {genome.file for genome in chosen} and len(chosen) < len(genomes) * 2 / 3
    assert found and found == hits_of(whole, sketch)


@pytest.mark.parametrize("size", [1000, 20_000])
def test_genomes_at_the_very_least_that_sylph_finds_are_candidates(tmp_path, size):
    """Three k-mers are seen twice, and ever fewer once, until sylph no longer finds the genome."""
    rng = np.random.default_rng(size)
    whole = write_database(tmp_path / "d.syldb", [hashes(rng, size) for _ in range(16)])
    with OpenDatabases([whole], tmp_path / "cache") as databases:
        seen = [
            databases.counted_kmers(genome, SAMPLING)[: int(share * math.sqrt(genome.kmers))]
            for genome, share in zip(databases.genomes.values(), np.linspace(0.7, 1.3, 16), strict=True)
        ]
        sample = write_sketch(tmp_path / "s.sylsp", np.concatenate([*seen, *(kmers[:3] for kmers in seen)]))
        chosen = {genome.file for genome in candidates(databases, sample, databases.shortlist(sample))}
    found = set(hits_of(whole, tmp_path / "s.sylsp"))
    assert found and found < chosen and len(chosen) < 16 and "g8.fna" not in found


@pytest.mark.parametrize(("count", "unknown_bits"), [(0, 0), (1, 0), (3000, 0), (3000, 30)])
def test_looking_up_agrees_with_a_dict(count, unknown_bits):
    rng = np.random.default_rng(count)
    kmers, counts = np.sort(hashes(rng, count)), rng.integers(1, 99, count)
    sample = SampleKmers(kmers, counts, SAMPLING, unknown_bits)
    near = kmers ^ np.uint64(1) << rng.integers(0, 64, count, np.uint64)
    asked = np.concatenate([kmers, near, hashes(rng, 5000)])
    known = dict(zip((kmers >> unknown_bits).tolist(), counts.tolist(), strict=True))
    assert sample.counts_of(asked).tolist() == [known.get(key, 0) for key in (asked >> unknown_bits).tolist()]

    genomes = [rng.choice(asked[asked < SAMPLING.limit], size, replace=False) for size in (0, 1, 60, 4000)]
    gaps = [markers.marker_gaps(genome) for genome in genomes]
    cut = max(MARKER_CUT, unknown_bits)
    keys = set((kmers >> cut).tolist())
    lowest = [sorted(genome.tolist())[: math.ceil(22 * math.sqrt(len(genome)))] for genome in genomes]
    held = sample.markers_held(np.concatenate(gaps), np.cumsum([len(part) for part in gaps]))
    assert held.tolist() == [sum(kmer >> cut in keys for kmer in genome) for genome in lowest]


class Study:
    """Twenty genomes, of which the sample holds g3 and g15."""

    def __init__(self, folder):
        rng = np.random.default_rng(0)
        self.genomes, self.cache = [hashes(rng, 1500) for _ in range(20)], folder / "cache"
        (folder / "theirs").mkdir()
        self.database = write_database(folder / "theirs" / "d.syldb", self.genomes)
        self.sketch, self.index = folder / "s.sylsp", listing.index_file(self.database, self.cache)
        self.sample = write_sketch(self.sketch, np.concatenate([self.genomes[3], self.genomes[15]] * 5))

    def open(self, **options):
        return OpenDatabases([self.database], self.cache, **options)

    def shortlist(self, databases=None):
        with databases or self.open() as opened:
            return [genome.name for genome in opened.shortlist(self.sample)]


@pytest.fixture
def study(tmp_path):
    return Study(tmp_path)


def test_the_index_is_made_once_and_in_the_cache(study, caplog):
    caplog.set_level("INFO", "metatrawl")
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda _: study.shortlist(), range(3))) == [["g3", "g15"]] * 3
    assert caplog.text.count("step=sylph_index status=done") == 1
    assert list(study.database.parent.iterdir()) == [study.database]
    assert listing.listed_genomes(study.database, study.cache) == list(sketched_genomes(study.database))


def test_a_damaged_index_is_made_again(study):
    whole = ensure_index(study.database, study.cache).read_bytes()
    flipped = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in (3, 19, 45, 300, 50_000, len(whole) - 9)]
    for content in [b"", b"[]", whole[:999], whole[:-1], *flipped]:
        study.index.write_bytes(content)
        assert study.shortlist() == ["g3", "g15"]
        assert study.index.read_bytes() == whole
    study.index.write_bytes(flipped[4])
    assert ensure_index(study.database, study.cache).read_bytes() == whole
    databases = study.open()
    study.index.write_bytes(whole[:999])
    assert study.shortlist(databases) == ["g3", "g15"]


def test_a_changed_database_gets_a_new_index_even_with_its_old_size_and_date(study):
    before, status = study.open(), study.database.stat()
    other = write_database(study.database.with_name("new"), study.genomes[::-1])
    os.utime(other, ns=(status.st_atime_ns, status.st_mtime_ns))
    other.replace(study.database)
    assert study.database.stat().st_size == status.st_size
    assert study.shortlist() == ["g4", "g16"]
    assert study.shortlist(before) == ["g3", "g15"]
    databases = study.open()
    write_database(study.database, study.genomes[:5])
    with pytest.raises(ToolError, match="overwritten"):
        study.shortlist(databases)


def test_without_an_index_no_genome_is_ruled_out(study, caplog):
    assert len(study.shortlist(study.open(may_write=False))) == 20 and not study.cache.exists()
    study.cache.write_text("a file, so that no folder can be made here")
    assert len(study.shortlist()) == 20 and "whole database is read" in caplog.text
    with pytest.raises(InputError, match="could not be written"):
        ensure_index(study.database, study.cache)


def test_a_genome_of_two_databases_is_listed_once(study, tmp_path):
    second = write_database(tmp_path / "2.syldb", [study.genomes[15], study.genomes[3]], first=15)
    first = write_database(tmp_path / "1.syldb", study.genomes[:16])
    assert study.shortlist(OpenDatabases([first, second], study.cache)) == ["g3", "g15", "g16"]


@pytest.mark.parametrize("c", [200, 250])
def test_a_kept_sketch_is_looked_through_with_the_index(study, monkeypatch, c):
    monkeypatch.setattr(second_look, "_MOST_READ_WHOLE", 0)
    with study.open() as databases:
        sketch, new = KeptSketch.of(study.sketch, SAMPLING).thinned(c), list(databases.genomes.values())[4:]
        assert [genome.name for genome in second_look.genomes_held(databases, sketch, new, [])] == ["g15"]


def test_the_command_says_when_no_index_is_needed(study, metatrawl):
    command = "cache", "index-sylph-db", "--cache-dir", study.cache, study.database
    assert f"{study.cache} does not exist" in metatrawl(*command, code=1).stderr and not study.cache.exists()
    study.cache.mkdir()
    assert "index=not-needed" in metatrawl(*command).stdout

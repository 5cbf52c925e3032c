import gzip
import random
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat
from pathlib import Path

import psutil
import pysylph
import pytest

from metatrawl.errors import InputError, ToolError
from metatrawl.genomes.cache import GenomeCache
from metatrawl.reads.fastq import text_batches
from metatrawl.reads.sources import ReadFiles
from metatrawl.screen import sketching
from metatrawl.screen.contents import sketched_genomes
from metatrawl.screen.database import build_database
from metatrawl.screen.hits import Hit, abundance_table, listed_hits, merge_hits
from metatrawl.screen.listing import genomes_by_name
from metatrawl.screen.program import screen_with_program
from metatrawl.screen.sequences import read_pairs
from metatrawl.screen.sylph import Screen

GENOMES = {name: "".join(random.Random(name).choices("ACGT", k=30_000)) for name in ("GCA_1.1", "my bin", "absent")}


def reads_of(genome, count, seed=0):
    chance = random.Random(seed)
    return [GENOMES[genome][(start := chance.randrange(29_900)) : start + 100] for _ in range(count)]


def fastq(path, reads):
    text = "".join(f"@r{number}\n{read}\n+\n{'I' * len(read)}\n" for number, read in enumerate(reads))
    path.write_bytes(gzip.compress(text.encode(), 1) if path.suffix == ".gz" else text.encode())
    return path


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    cache = GenomeCache(tmp_path_factory.mktemp("cache"))
    for name, letters in GENOMES.items():
        (fasta := cache.folder / "new.fa").write_text(f">contig\n{letters}\n")
        cache.add(name, fasta)
    return cache


@pytest.fixture(scope="module")
def database(cache, metatrawl):
    """Its c is below the default, at which pysylph would exit."""
    metatrawl("cache", "build-sylph-db", "--cache-dir", cache.folder, "-c", 50)
    return cache.folder / "genomes.syldb"


@pytest.fixture
def sample(tmp_path):
    """One genome in mates of unequal counts and out of step, and another in the unpaired reads alone."""
    pair = (
        fastq(tmp_path / "1.fq.gz", reads_of("GCA_1.1", 1000)),
        fastq(tmp_path / "2.fq", reads_of("GCA_1.1", 8000, 1)),
    )
    return ReadFiles((pair,), tuple(fastq(tmp_path / f"{n}.txt", reads_of("my bin", 1500, n)) for n in (3, 4)))


def workers():
    return [
        child for child in psutil.Process().children(recursive=True) if "metatrawl.screen.worker" in child.cmdline()
    ]


def test_all_files_make_one_sketch(database, sample, tmp_path):
    with Screen([database], tmp_path) as screen:
        hits = screen.screen(sample)
        assert screen.screen(ReadFiles()) == []
    assert [hit.genome for hit in hits] == ["GCA_1.1", "my bin"]
    assert [hit.abundance for hit in hits] == pytest.approx([75, 25], abs=3)
    assert abundance_table(hits)["accession"].to_pylist() == ["GCA_1.1", None]
    assert not workers()


def test_real_reads_against_sylphs_own_database(shared, tmp_path):
    path = shared / "data/sylph/ecoli.syldb"
    pair = shared / "data/sylph/k12.R1.fq.gz", shared / "data/sylph/k12.R2.fq.gz"
    mates = [gzip.decompress(file.read_bytes()).splitlines()[1::4] for file in pair]
    sketch = pysylph.Sketcher().sketch_paired("k12", *mates)
    (expected,) = pysylph.Profiler(pysylph.Database.load(path)).profile(sketch)
    with Screen([path], tmp_path) as screen:
        (hit,) = screen.screen(ReadFiles((pair,)))
    assert hit.genome in expected.genome_sketch.name
    assert hit.abundance == expected.taxonomic_abundance


@pytest.fixture
def stuck(tmp_path):
    """An environment in which the first child never ends. Returns it, and a function that waits for that child."""
    (tmp_path / "stuck").mkdir()
    mark = repr(str(tmp_path / "mark"))
    script = f"import os, time\nif not os.path.exists({mark}):\n os.mkdir({mark}); time.sleep(99)"
    (tmp_path / "stuck" / "sitecustomize.py").write_text(script)

    def child():
        for _ in range(6000):
            if (tmp_path / "mark").exists():
                return workers()[0]
            time.sleep(0.01)
        raise TimeoutError

    return {"PYTHONPATH": str(tmp_path / "stuck")}, child


def test_samples_are_screened_at_once_and_one_that_is_killed_fails_alone(database, sample, tmp_path, stuck):
    env, stuck_child = stuck
    with ThreadPoolExecutor(1) as pool, Screen([database], tmp_path, env=env) as screen:
        slow, child = pool.submit(screen.screen, sample), stuck_child()
        assert len(expected := screen.screen(sample)) == 2
        child.kill()
        with pytest.raises(ToolError, match="lack of memory"):
            slow.result()
        assert screen.screen(sample) == expected


def test_leaving_the_screen_ends_running_samples(database, sample, tmp_path, monkeypatch, stuck):
    env, stuck_child = stuck
    with ThreadPoolExecutor(1) as pool:
        with Screen([database], tmp_path, env=env) as screen:
            slow = pool.submit(screen.screen, sample)
            stuck_child()
        with pytest.raises(ToolError, match="stopped"):
            slow.result()
    assert not workers()

    def endless_batches(*given):
        batch = next(text_batches(*given))
        screen.__exit__()
        yield from repeat(batch)

    monkeypatch.setattr(sketching, "text_batches", endless_batches)
    with Screen([database], tmp_path) as screen, pytest.raises(ToolError, match="stopped"):
        screen.screen(sample)


@pytest.mark.parametrize("content", [b"", b"<html>not a database</html>", bytes(8), "half"])
def test_a_bad_database_is_never_no_genomes(database, tmp_path, content):
    (bad := tmp_path / "bad.syldb").write_bytes(database.read_bytes()[:9000] if content == "half" else content)
    with pytest.raises(InputError, match=r"bad\.syldb"):
        Screen([bad], tmp_path)


def test_databases_of_other_kinds_are_named_for_what_they_are(tmp_path):
    (tmp_path / "d.syl2db").write_bytes(b"SY2D" + bytes(100))
    with pytest.raises(InputError, match=r"two-stage sylph database \(\.syl2db\)"):
        Screen([tmp_path / "d.syl2db"], tmp_path)
    sketch = pysylph.Sketcher().sketch_genome("g", [GENOMES["absent"]], profiling=False)
    pysylph.Database([sketch]).dump(str(tmp_path / "d.syldb"))
    with pytest.raises(InputError, match="disable-profiling"):
        Screen([tmp_path / "d.syldb"], tmp_path)


def test_several_databases_find_what_one_of_all_their_genomes_does(cache, database, sample, tmp_path):
    halves = [tmp_path / "one.syldb", tmp_path / "two.syldb"]
    for half, genomes in zip(halves, (["GCA_1.1", "absent"], ["my bin", "GCA_1.1"]), strict=True):
        build_database(cache, genomes, half, c=50)
    genomes_by_name(halves, tmp_path)
    with Screen(halves, tmp_path) as both, Screen([database], tmp_path) as whole:
        assert both.screen(sample) == whole.screen(sample)


def test_a_databases_genomes_are_listed_as_pysylph_loads_them(database, shared):
    for path in (database, shared / "data/sylph/ecoli.syldb"):
        listed = [(genome.file, genome.c, genome.k, genome.bases) for genome in sketched_genomes(path)]
        assert listed == [(g.name, g.c, g.k, g.genome_size) for g in pysylph.Database.load(path)]


@pytest.mark.parametrize(
    ("files", "message"), [(["all.fna"] * 2, "sketch -i"), (["a/bin.1.fa", "b/bin.1.fa"], "both be named bin.1")]
)
def test_two_genomes_of_one_name_are_refused(tmp_path, files, message):
    letters = [GENOMES["my bin"], GENOMES["absent"][1:]]
    sketches = [pysylph.Sketcher().sketch_genome(file, [contig]) for file, contig in zip(files, letters, strict=True)]
    pysylph.Database(sketches).dump(str(tmp_path / "d.syldb"))
    with pytest.raises(InputError, match=message):
        genomes_by_name([tmp_path / "d.syldb"], tmp_path)


def test_damaged_reads_are_an_input_error(database, sample, tmp_path):
    with Screen([database], tmp_path) as screen:
        for damaged in sample.paths:
            whole = damaged.read_bytes()
            for content in (whole[:-4], whole[:9001], b">a\nACGT\n", b"<html>Not found</html>\n", bytes(5000)):
                damaged.write_bytes(content)
                with pytest.raises(InputError, match=damaged.name):
                    screen.screen(sample)
                with pytest.raises(InputError, match=damaged.name):
                    screen_with_program([database], sample, tmp_path, run=None)
            damaged.write_bytes(whole)


def test_what_the_mapper_reads_is_screened(tmp_path):
    (odd := tmp_path / "odd.fq").write_bytes(b"@a\nAC\n+\nII\n@b\nGG\n+other\nII\n\n@c\r\nTT\r\n+\r\nII\r\n\n\n")
    assert list(read_pairs(ReadFiles(singles=(odd,)))) == [("AC", "N"), ("GG", "N"), ("TT", "N")]


def test_a_genome_too_small_to_find_is_refused(cache, tmp_path):
    with pytest.raises(InputError, match="too small"):
        build_database(cache, ["absent"], tmp_path / "x.syldb", c=5000)
    assert not list(tmp_path.iterdir())


def test_rows_become_one_hit_a_genome():
    rows = [("a/GCF_1.1_genomic.fna.gz", 10.0, 2.0), ("b/GCF_1.1.fa", 5.0, 1.0), ("GCA_2.1.fa", 0.0, 0.0)]
    assert merge_hits(rows) == [Hit("GCF_1.1", 15.0)]


def test_listed_genomes(tmp_path):
    (tmp_path / "s.accessions.txt").write_text("GCF_2.1\nGCF_1.1\nGCF_2.1\n")
    assert listed_hits(tmp_path, "s") == [Hit("GCF_1.1", None), Hit("GCF_2.1", None)]
    assert listed_hits(tmp_path, "t") is None


@pytest.mark.parametrize("table", ["whole", "cut", None])
def test_the_program_gets_one_pair_of_files(database, sample, tmp_path, table):
    """Against a stand-in that writes sylph's table."""

    def run(command, *, log):
        options = dict(zip(command[3::2], command[4::2], strict=True))
        assert command[:3] == ["sylph", "profile", database]
        for mates in ("-1", "-2"):
            with gzip.open(options[mates]) as file:
                assert file.read().count(b">") == 11_000
        log.touch()
        text = "Sample_file\tGenome_file\tTaxonomic_abundance\tEff_cov\tEff_lambda\n1\tx/GCF_1.1.fna\t99.5\t3\tHIGH\n"
        if table:
            Path(options["-o"]).write_text(text if table == "whole" else text[:-9])

    if table == "whole":
        assert screen_with_program([database], sample, tmp_path, run) == [Hit("GCF_1.1", 99.5)]
    else:
        with pytest.raises(ToolError, match="no whole table"):
            screen_with_program([database], sample, tmp_path, run)

"""The cache's parsed copy of a genome stands in for its files only while they are untouched."""

import pytest

from metatrawl.genomes.cache import GenomeCache
from metatrawl.profile.stages import prepare_cached_reference, prepare_from_cache
from metatrawl.store import parsed


def contents(folder):
    return {file.relative_to(folder): file.read_bytes() for file in folder.rglob("*.parquet")}


@pytest.fixture
def cache(tmp_path):
    cache = GenomeCache(tmp_path / "cache")
    for path, text in (
        (cache.fasta("g"), ">c\nACGTNACGTACGTAAA\n"),
        (cache.genes("g"), ">c_1 # 1 # 9 # 1\nACGTNACGT\n"),
    ):
        path.parent.mkdir(parents=True)
        path.write_text(text)
    prepare_from_cache(tmp_path / "first", cache, ["g"])
    return cache


def assert_as_from_the_files(cache, folder):
    expected = prepare_cached_reference(folder / "plain", [("g", cache.fasta("g"), cache.genes("g"))])
    found = prepare_from_cache(folder / "store", cache, ["g"])
    assert (found.genomes, found.length) == (expected.genomes, expected.length)
    assert contents(folder / "store") == contents(folder / "plain") and len(contents(folder / "store")) == 2


def test_another_project_parses_nothing(cache, tmp_path, monkeypatch):
    monkeypatch.delattr(parsed, "read_genome")
    assert_as_from_the_files(cache, tmp_path)


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [("fasta", b"AAA", b"CCC"), ("genes", b"9 # 1", b"9 # -1"), ("parsed", b"PAR1", b"PAR2"), ("parsed", b"16", b"17")],
)
def test_an_outdated_or_damaged_copy_is_made_again(cache, tmp_path, file, old, new):
    path = getattr(cache, file)("g")
    path.write_bytes(path.read_bytes().replace(old, new))
    assert_as_from_the_files(cache, tmp_path)
    assert parsed.ParsedGenome.from_bytes(cache.parsed_key("g"), cache.parsed("g").read_bytes())


def test_a_cache_that_cannot_take_the_copy_still_serves(cache, tmp_path):
    cache.parsed("g").unlink()
    cache.parsed("g").parent.rmdir()
    cache.parsed("g").parent.touch()
    assert_as_from_the_files(cache, tmp_path)

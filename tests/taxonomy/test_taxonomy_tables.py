"""Tables of taxonomy as their makers write them, and which genomes their rows mean."""

import gzip
from pathlib import Path

import pytest

from metatrawl.errors import DamagedFileError, FormatVersionError, InputError
from metatrawl.genomes.cache import GenomeCache
from metatrawl.taxonomy.folder import KeptLineages
from metatrawl.taxonomy.lineages import parse_lineage, species_name
from metatrawl.taxonomy.matching import match_tables
from metatrawl.taxonomy.naming import forget, name_cached

FAMILY = "d__Bacteria;p__Bacteroidota;c__Bacteroidia;o__Bacteroidales;f__Bacteroidaceae"
FRAGILIS, OVATUS = (f"{FAMILY};g__Bacteroides;s__Bacteroides {name}" for name in ("fragilis", "ovatus"))


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(text.encode()) if path.suffix == ".gz" else text.encode())
    return path


def summary(path, rows):
    lines = (f"{genome}\t{lineage}\tGCF_000000009.1\n" for genome, lineage in rows.items())
    return write(path, "user_genome\tclassification\tclosest_genome_reference\n" + "".join(lines))


def names(folder, *genomes):
    return [taxon.name for taxon in name_cached(GenomeCache(folder), genomes).values()]


@pytest.mark.parametrize(
    ("cell", "name"),
    [
        (FRAGILIS, "Bacteroides fragilis"),
        (FRAGILIS.replace(";", "; "), "Bacteroides fragilis"),
        (f"{FAMILY};g__Bacteroides;s__", "Bacteroides sp."),
        (f"{FAMILY};g__;s__", "Bacteroidaceae sp."),
        ("Unclassified Bacteria", None),
        ("Unclassified", None),
    ],
)
def test_a_lineage_gives_its_lowest_name(cell, name):
    assert species_name(parse_lineage(cell)) == name


@pytest.mark.parametrize(
    ("file", "text", "genome"),
    [
        ("bac120_taxonomy_r220.tsv.gz", "RS_GCF_000000001.2\t{}\n", "GCF_000000001.2"),
        ("other_copy_and_version.tsv", "GB_GCA_000000001.1\t{}\n", "GCF_000000001.2"),
        ("sylph_tax.tsv.gz", "GCF_000000001.2\t{}\n", "GCF_000000001.2_ASM1v2_genomic.fna"),
        ("metadata.tsv.gz", 'accession\ta\tgtdb_taxonomy\tb\nRS_GCF_000000001.2\t"5\t{}\tx\n', "GCF_000000001.2"),
        ("genomes-all_metadata.tsv", "Genome\tLength\tLineage\nMGYG000000001\t5\t{}\n", "MGYG000000001"),
        ("saved.csv", 'Title\r\n\r\nRS_GCF_000000001.2;"{}"\r\n;\r\n', "GCF_000000001.2"),
    ],
)
def test_a_catalogue_names_genomes_that_come_later(tmp_path, file, text, genome):
    table, cache = write(tmp_path / file, text.format(FRAGILIS)), tmp_path / "a[1]*=b"
    with pytest.raises(InputError, match="matches no genome"):
        match_tables([table], {"mine": None}, more_to_come=False)
    match_tables([table], {}).store(cache)
    assert names(cache, genome, "GCF_000000002.1") == ["Bacteroides fragilis", None]


def test_the_file_of_archaea_may_match_nothing_beside_that_of_bacteria(tmp_path):
    tables = [write(tmp_path / f"{n}.tsv", f"RS_GCF_00000000{n}.1\t{FRAGILIS}\n") for n in (1, 2)]
    assert match_tables(tables, {"GCF_000000002.1": None}, more_to_come=False).named == 1


@pytest.mark.parametrize("row", ["bin.1", "bin.1.fa", "bin.1.fa.gz"])
@pytest.mark.parametrize("genomes", [{"bin.1": Path("/mags/bin.1.fa.gz")}, {"bin.1.fa": None}, {"bin.1": None}])
def test_endings_do_not_matter(tmp_path, row, genomes):
    table = summary(tmp_path / "t.tsv", {row: FRAGILIS, "bin.10": OVATUS})
    assert match_tables([table], genomes).given == dict.fromkeys(genomes, FRAGILIS)


def test_each_folder_has_its_own_bins(tmp_path):
    bins = {f"{m}_{b}": tmp_path / m / f"{b}.fa" for m, b in [("M1", "bin.1"), ("M2", "bin.1"), ("M2", "bin.7")]}
    first = summary(tmp_path / "M1/gtdbtk/gtdbtk.bac120.summary.tsv", {"bin.1": FRAGILIS, "bin.7": FRAGILIS})
    second = summary(tmp_path / "M2/gtdbtk.ar53.summary.tsv", {"bin.1": OVATUS})
    summary(tmp_path / "M2/old.bac120.summary.tsv", {"gone": OVATUS})
    expected = {"M1_bin.1": FRAGILIS, "M2_bin.1": OVATUS}
    assert match_tables([], bins, [tmp_path]).found == expected
    assert match_tables([first, second], bins).given == expected
    assert match_tables([first, second], dict.fromkeys(bins)).given == expected
    with pytest.raises(InputError, match="could be"):
        match_tables([summary(tmp_path / "all.tsv", {"bin.1": OVATUS})], bins)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "lists no genome"),
        (">contig\nACGT\n", "lists no genome"),
        ("user_genome\tclassification\n", "lists no genome"),
        (f"user_genome\tclassification\nGCF_000000001.1\t{FRAGILIS}\n", "matches no genome.*GCF_000000001.1.*bin.1"),
        ("user_genome\tclassification\nbin.1\t97.5\n", "line 2: '97.5' is not a lineage"),
        (f"bin.1\t{FRAGILIS}\nbin.1\t{OVATUS}\n", "line 2: bin.1 has a second"),
        (f"{FRAGILIS}\tbin.1\n", "line 1: it is not a genome followed"),
        (f"bin.1\t{FRAGILIS}\nbin.2\n", "line 2: it is not a genome followed"),
    ],
)
def test_a_bad_table_is_refused(tmp_path, text, cause):
    with pytest.raises(InputError, match=f"t.tsv.*{cause}"):
        match_tables([write(tmp_path / "t.tsv", text)], {"bin.1": None})


def test_a_given_table_outranks_a_found_one_and_a_repeat_writes_nothing(tmp_path):
    bins, cache = {"a": tmp_path / "a.fa", "b": tmp_path / "b.fa"}, tmp_path / "cache"
    match_tables([summary(tmp_path / "mine.tsv", {"a": OVATUS})], bins).store(cache)
    summary(tmp_path / "gtdbtk.bac120.summary.tsv", {"a": FRAGILIS, "b": FRAGILIS})
    files = []
    for _ in range(2):
        match_tables([], bins, [tmp_path]).store(cache)
        files.append(KeptLineages(cache, "found").path.stat().st_ino)
    assert files[0] == files[1]
    assert names(cache, "a", "b") == ["Bacteroides ovatus", "Bacteroides fragilis"]
    forget(cache, ["a"])
    assert names(cache, "a", "b") == [None, "Bacteroides fragilis"]


def test_a_later_or_damaged_file_is_named(tmp_path, monkeypatch):
    (kept := KeptLineages(tmp_path, "given")).update({"a": FRAGILIS})
    monkeypatch.setattr("metatrawl.taxonomy.folder.FORMAT_VERSION", 0)
    with pytest.raises(FormatVersionError):
        kept.read()
    kept.path.write_bytes(kept.path.read_bytes()[:-9])
    with pytest.raises(DamagedFileError, match=r"given\.parquet is damaged"):
        kept.read()

"""Folders as users have them: with assemblies, partial MAGs, annotators' copies, and files that change or go."""

import itertools
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from made_mags import add, ancestor, changed, contigs, write

from metatrawl.archives.settings import ArchiveSettings
from metatrawl.changes.genomes import cached_genome
from metatrawl.changes.seen import SeenFiles
from metatrawl.cli.log_lines import STDERR, each_warning_once
from metatrawl.errors import InputError
from metatrawl.genomes import rows
from metatrawl.genomes.cache import GenomeCache
from metatrawl.genomes.names import genome_name
from metatrawl.genomes.species_table import read_species
from metatrawl.log import logger
from metatrawl.project.catalog import Project
from metatrawl.report.shared_strains import shared_species
from metatrawl.screen.contents import sketched_genomes
from metatrawl.species import identifying
from metatrawl.species.adding import current_database, find_genomes, genomes_to_screen
from metatrawl.species.choosing import SpeciesReferences
from metatrawl.species.removing import remove_genomes

A, B, C = (ancestor(seed, 60_000) for seed in (1, 2, 3))
HEADER = "genome,completeness,contamination\n"


@pytest.fixture
def cache(tmp_path):
    return GenomeCache(tmp_path / "study/cache")


@pytest.fixture
def mags(tmp_path):
    mags = tmp_path / "study/mags"
    write(mags / "M1/bin.1.fa", A, 2)
    write(mags / "M2/bin.1.fa", changed(A, 0.005, 2), 6)
    write(mags / "M2/bin.2.fa", B, 3)
    return mags


SPECIES = {"M1_bin.1": "M1_bin.1", "M2_bin.1": "M1_bin.1", "M2_bin.2": "M2_bin.2"}


def write_contigs(path, letters, name=b"x"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"".join(b">%b%d\n%b\n" % (name, *record) for record in enumerate(letters)))
    return path


def mapped_to(cache, in_use, *genomes):
    species = SpeciesReferences(cache, (), in_use, None, ArchiveSettings(download_genomes=False), 1)
    species.prepare()
    return list(species.references(genomes).values())


@pytest.mark.parametrize("comes_first", [False, True])
def test_a_file_of_several_species_stands_for_none(cache, mags, caplog, comes_first):
    mixture = write_contigs(mags / "all.fa", [*contigs(A, 3), *contigs(B, 2), *contigs(C)])
    if comes_first:
        add(cache, mixture)
        assert mapped_to(cache, [], "all") == ["all"]
    assert add(cache, mags) == SPECIES | {"all": "all"}
    assert genomes_to_screen(cache, 1) == ["M1_bin.1", "M2_bin.2"]
    assert mapped_to(cache, ["all"], "M2_bin.1") == ["M1_bin.1"]
    assert "not one species" in caplog.text


def test_a_file_of_two_close_species_stands_for_neither(cache, tmp_path):
    other = changed(A, 0.07, 1)
    write(tmp_path / "g/one.fa", A, 3), write(tmp_path / "g/other.fa", other, 3)
    write_contigs(tmp_path / "g/both.fa", [*contigs(A, 3), *contigs(other, 3)])
    add(cache, tmp_path / "g")
    assert genomes_to_screen(cache, 1) == ["one", "other"]


def test_assemblies_are_told_by_name_or_size_and_isolates_are_kept(cache, mags, caplog, monkeypatch):
    monkeypatch.setattr(identifying, "_LARGEST_GENOME", 65_000)
    write(mags / "M2/megahit/final.contigs.fa", ancestor(4))
    write(mags / "isolate/contigs.fasta", ancestor(5))
    large = write(mags / "large.fa", ancestor(6, 70_000))
    assert list(add(cache, mags)) == [*SPECIES, "isolate_contigs"]
    assert "named like a whole assembly" in caplog.text and "70,000 bases" in caplog.text
    assert "yeast" in add(cache, large, name="yeast")


@pytest.mark.parametrize("order", ["ABC", "A C B", "A B C", "C A B", "BC A"])
def test_partial_mags_that_a_member_links_are_one_species(cache, tmp_path, order):
    parts = {"A": A[:36_000], "B": changed(A, 0.01, 1)[6_000:], "C": changed(A, 0.01, 1)[30_000:]}
    (table := tmp_path / "q.csv").write_text(f"{HEADER}A,99,0\nB,90,0\nC,80,0\n")
    for batch in order.split():
        species = add(cache, *(write(tmp_path / f"{name}.fa", parts[name], 3) for name in batch), quality=[table])
    assert len(set(species.values())) == 1


def test_a_genome_whose_contigs_span_two_halves_makes_them_one(cache, tmp_path):
    for name, codes in {"left": A[:30_000], "right": A[30_000:], "whole": A}.items():
        write(tmp_path / f"g/{name}.fa", codes, 3)
    assert set(add(cache, tmp_path / "g").values()) == {"whole"}


def test_species_that_clearly_differ_are_not_linked(cache, tmp_path):
    ends = [write(tmp_path / f"{seed}.fa", changed(A, 0.04, seed)) for seed in (1, 2)]
    add(cache, *ends)
    assert len(set(add(cache, write(tmp_path / "between.fa", A)).values())) == 2


@pytest.mark.parametrize("comes_later", [False, True])
def test_an_annotators_copy_is_the_same_genome(cache, mags, caplog, comes_later):
    letters = contigs(changed(A, 0.005, 2), 6)
    write_contigs(mags / "M2/bin.1.fa", [*letters, b"ACGT" * 40])
    (mags / "M2/q.csv").write_text(f"{HEADER}bin.1,40,0\n")
    if comes_later:
        add(cache, mags)
    copy = write_contigs(mags / "M2/prokka/bin.1/bin.1.fna", letters, b"renamed")
    gene = "renamed0\tx\ttRNA\t1\t70\t.\t+\t.\tID=t\nrenamed0\tx\tCDS\t101\t103\t.\t+\t0\tID=g;product=RecA\n"
    copy.with_suffix(".gff").write_text(f"##gff-version 3\n{gene}##FASTA\n{copy.read_text()}")
    assert add(cache, mags) == SPECIES
    assert "RecA" in cache.genes("M2_bin.1").read_text() and read_species(cache).genomes["M2_bin.1"].quality == 40
    assert "samples are mapped to M1_bin.1, which has none" in caplog.text
    again = find_genomes(cache, [mags])
    assert not again.stamps and not again.not_copied


def test_files_that_move_keep_their_genomes_and_are_still_followed(cache, mags, caplog):
    add(cache, mags)
    (mags / "M1").rename(mags / "Mother1")
    assert add(cache, mags, follow=True) == add(cache, mags.parent, follow=True) == SPECIES
    copy = Path(shutil.copytree(mags.parent, mags.parent.with_name("copy")))
    write(copy / "mags/Mother1/bin.1.fa", C)
    assert add(GenomeCache(copy / "cache"), copy / "mags", follow=True) == {name: name for name in SPECIES}
    assert "is gone" not in caplog.text


def test_another_projects_file_of_the_same_name_replaces_nothing(cache, mags, tmp_path):
    add(cache, mags)
    write(tmp_path / "other/M1/bin.1.fa", C)
    assert add(cache, tmp_path / "other", follow=True) == SPECIES | {"other_M1_bin.1": "other_M1_bin.1"}


def test_a_bin_that_becomes_another_species_does_not_take_its_samples(cache, mags):
    add(cache, mags)
    in_use = mapped_to(cache, [], "M1_bin.1", "M2_bin.2")
    cache.genes("M1_bin.1").parent.mkdir(exist_ok=True)
    cache.genes("M1_bin.1").write_text("mine")
    write(mags / "M1/bin.1.fa", changed(B, 0.005, 1))
    add(cache, mags, follow=True)
    assert mapped_to(cache, in_use, *SPECIES) == ["M2_bin.2", "M2_bin.1", "M2_bin.2"]
    assert [path.read_text() for path in cache.folder.glob("genes/*.old")] == ["mine"]


def test_a_removed_genome_stays_out_and_outdates_its_samples(cache, mags, tmp_path):
    add(cache, mags)
    database, seen = current_database(cache, 1), SeenFiles(Project(tmp_path / "p.duckdb"))
    assert cached_genome(cache, "M1_bin.1", seen).reference_id
    remove_genomes(cache, ["M1_bin.1"], 1)
    assert [genome_name(genome.file) for genome in sketched_genomes(database)] == ["M2_bin.1", "M2_bin.2"]
    assert cached_genome(cache, "M1_bin.1", seen) == ("", "")
    assert list(add(cache, mags, follow=True)) == ["M2_bin.1", "M2_bin.2"]
    assert list(add(cache, mags)) == list(SPECIES)


def test_only_our_own_copies_are_removed(cache, mags):
    add(cache, mags)
    own = write(cache.fasta("mine"), C)
    for name, cause in (("mine", "did not write"), ("typo", "no genome named typo")):
        with pytest.raises(InputError, match=cause):
            remove_genomes(cache, ["M1_bin.1", name])
    assert own.exists() and not cache.missing(SPECIES)


def test_a_followed_file_that_is_gone_is_named(cache, mags, caplog):
    add(cache, mags)
    (mags / "M2/bin.2.fa").unlink()
    assert add(cache, mags, follow=True) == SPECIES
    assert f"cache remove --cache-dir {cache.folder} M2_bin.2" in caplog.text


def test_inputs_that_are_checked_twice_are_warned_of_once(cache, mags, capsys, monkeypatch):
    monkeypatch.setattr(logger, "handlers", [STDERR])
    write(mags / "M1/bin.unbinned.fa", C)
    with each_warning_once():
        find_genomes(cache, [mags]), find_genomes(cache, [mags])
    assert capsys.readouterr().err.count("in no bin") == 1


def test_an_ambiguous_row_costs_a_found_table_only_that_row(cache, mags, caplog):
    (mags / "q.csv").write_text(f"{HEADER}bin.1,90,0\nbin.2,80,0\n")
    assert find_genomes(cache, [mags]).quality == {"M2_bin.2": 80}
    assert caplog.text.count("could be") == 1


@pytest.mark.parametrize(("content", "cause"), [(b"", "it is empty"), (b"PK\x03\x04data", "zip archive")])
def test_an_empty_file_and_a_zip_are_named_as_such(cache, mags, content, cause):
    (mags / "z.fa").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        add(cache, mags)


def test_rows_of_many_samples_are_matched_without_comparing_each_folder(monkeypatch):
    monkeypatch.delattr(rows, "_nearness")
    bins = list(itertools.product(range(200), range(5)))
    matcher = rows.RowMatcher({f"{s}/{n}": Path(f"/mags/s_{s}/bins/bin.{n}.fa") for s, n in bins})
    assert all(matcher.genome(Path(f"/mags/checkm/s_{s}.tsv"), f"bin.{n}") == f"{s}/{n}" for s, n in bins)


def test_genes_that_were_checked_are_not_read_again(cache, tmp_path, monkeypatch):
    add(cache, write(tmp_path / "g.fa", A[:3000]), call_genes=True)
    assert cache.is_ready("g")
    monkeypatch.delattr(GenomeCache, "_wrote")
    assert cache.is_ready("g")


def test_a_name_that_has_its_id_already_does_not_get_it_twice():
    genomes = {"id": ["g"], "name": ["Bacteroides sp. (g)"], "same": [1], "probable": [0]}
    pages = {
        "study": {"genomes": genomes, "samples": {"name": ["a", "b"]}},
        "genome-0": {"members": {"sample": [0, 1]}, "edges": {"a": [0], "b": [1], "verdict": [0]}},
    }
    assert shared_species(SimpleNamespace(read=pages.get), 1)[0][0].label == "Bacteroides sp. (g)"

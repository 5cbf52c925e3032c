"""Finding, checking and grouping a user's genomes."""

import shutil
import subprocess
import sys

import pytest
from made_mags import add, ancestor, changed, contigs, write

from metatrawl.errors import DamagedFileError, InputError
from metatrawl.genomes.cache import GenomeCache
from metatrawl.genomes.names import genome_name
from metatrawl.genomes.species_table import read_species, species_file
from metatrawl.screen.contents import sketched_genomes
from metatrawl.species import adding
from metatrawl.species.adding import current_database
from metatrawl.verify.cache import check_cache

A, B = ancestor(1), ancestor(2)
CHECKM2 = "Name\tCompleteness\tContamination\tCompleteness_Model_Used\nbin.1\t{}\t{}\tNeural Network (Specific Model)\n"
LAYOUTS = {
    "{}/checkm2/quality_report.tsv": CHECKM2,
    "checkm2/{}/quality_report.tsv": CHECKM2,
    "{}/checkm.tsv": "Bin Id\tMarker lineage\t# genomes\tCompleteness\tContamination\nbin.1\troot (UID1)\t56\t{}\t{}\n",
    "{}_checkm.txt": "[2024-01-01] INFO: Read.\n-----\n  Bin Id     Marker lineage   # genomes   5+   Completeness   "
    "Contamination   Strain heterogeneity  \n-----\n  bin.1   root (UID1)   54   0   {}   {}   0.00  \n-----\n",
    "{}/storage/bin_stats_ext.tsv": "bin.1\t{{'marker lineage': 'root', 'Completeness': {}, 'Contamination': {}}}\n",
    "{}/genomeInfo.csv": "genome,completeness,contamination\nbin.1.fa,{},{}\n",
}


@pytest.fixture
def cache(tmp_path):
    return GenomeCache(tmp_path / "cache")


@pytest.fixture
def mags(tmp_path):
    """M1's bin.1 is the more contiguous of the species A."""
    write(tmp_path / "mags/M1/bin.1.fa", changed(A, 0.005, 1), 2)
    write(tmp_path / "mags/M2/bin.1.fa", changed(A, 0.005, 2), 6)
    write(tmp_path / "mags/M2/bin.2.fa", B, 3)
    return tmp_path / "mags"


def test_a_catalogues_genes_are_left_until_a_sample_holds_the_genome(cache, mags, monkeypatch):
    monkeypatch.setattr(adding, "_MOST_PREPARED_AHEAD", 1)
    assert adding.add_genomes(cache, adding.find_genomes(cache, [mags])).species == 2
    assert not any(cache.genes(genome).exists() for genome in cache.genomes())


def put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def test_the_commands_keep_one_genome_for_each_species(cache, mags, metatrawl):
    for side_file in ("bin.unbinned.fa", "bin.lowDepth.fa", "bin.1.ffn", "bin.1.faa"):
        write(mags / "M1" / side_file, ancestor(3))
    done = metatrawl("cache", "add", "--cache-dir", cache.folder, mags)
    assert done.stdout == "added=3 already_cached=0\n" and "bin.unbinned.fa" in done.stderr
    rows = [line.split("\t") for line in metatrawl("cache", "list", "--cache-dir", cache.folder).stdout.splitlines()]
    column = rows[0].index("representative")
    assert [row[column] for row in rows[1:]] == ["M1_bin.1", "M1_bin.1", "M2_bin.2"]
    assert [genome for genome in cache.genomes() if cache.genes(genome).exists()] == ["M1_bin.1", "M2_bin.2"]
    assert [genome_name(genome.file) for genome in sketched_genomes(current_database(cache))] == [
        "M1_bin.1",
        "M2_bin.2",
    ]
    again = f"""
import sys, pathlib
from metatrawl.species import adding
from metatrawl.species.adding import *
cache = GenomeCache(pathlib.Path({str(cache.folder)!r}))
assert add_genomes(cache, find_genomes(cache, [pathlib.Path({str(mags)!r})])) == (0, 3, 2)
current_database(cache)
assert "numpy" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", again], check=True)


def test_names_stay_as_more_is_added(cache, mags, tmp_path):
    cache.add("bin.2", mags / "M2/bin.2.fa")  # as 2.0.0 named it
    write(mags / "M1/isolate.fa", ancestor(4))
    assert list(add(cache, mags)) == ["M1_bin.1", "M2_bin.1", "bin.2", "isolate"]
    write(mags / "M3/isolate.fa", ancestor(5))
    names = ["M1_bin.1", "M2_bin.1", "M3_isolate", "bin.2", "isolate"]
    assert list(add(cache, mags)) == list(add(cache, mags / "M1")) == names
    assert list(add(cache, shutil.move(mags, tmp_path / "moved"))) == names


def test_folders_that_are_given_one_by_one(cache, tmp_path):
    for number, name in enumerate(("M1/bins/bin.1.fa", "M2/bins/bin.1.fa", "M2/bins/bin.2.fa")):
        write(tmp_path / name, ancestor(number))
    assert list(add(cache, *tmp_path.glob("*/bins"))) == ["M1_bins_bin.1", "M2_bins_bin.1", "M2_bins_bin.2"]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_quality_beats_contiguity(cache, mags, layout):
    put(mags / layout.format("M1"), LAYOUTS[layout].format(99.5, 4.25))
    put(mags / layout.format("M2"), LAYOUTS[layout].format(90.0, 0.0))
    assert add(cache, mags)["M1_bin.1"] == "M2_bin.1"
    assert [read_species(cache).standing(genome)[2] for genome in cache.genomes()] == [78.25, 90, None]


def test_a_table_that_comes_later_counts(cache, mags, tmp_path):
    assert add(cache, mags)["M2_bin.1"] == "M1_bin.1"
    table = put(tmp_path / "q.tsv", CHECKM2.replace("bin.1", "M2_bin.1").format(90, 0))
    assert add(cache, mags, quality=[table])["M1_bin.1"] == "M2_bin.1"


def records(sequences):
    return "".join(f">s{number}\n{letters}\n" for number, letters in enumerate(sequences))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (records(letters.decode() for letters in contigs(A, 200)), "holds reads"),
        (records(f"ATG{letters[:900].decode()}TAA" for letters in contigs(ancestor(1, 60_000), 60)), "holds genes"),
        (">p\nMKLEQF\n", "is not DNA"),
        ("@read\nACGT\n+\nIIII\n", "not a FASTA file"),
    ],
    ids=["reads", "genes", "proteins", "fastq"],
)
def test_a_file_that_is_no_genome_changes_nothing(cache, mags, text, cause):
    put(mags / "M3/z.fa", text)
    with pytest.raises(InputError, match=rf"z\.fa.*{cause}"):
        add(cache, mags)
    assert not cache.folder.exists()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CHECKM2.replace("bin.1", "other").format(90, 0), "matches none of the genomes"),
        (CHECKM2.format(90, 0), "could be M1_bin.1 or M2_bin.1"),
        (CHECKM2.replace("bin.1", "bin.2").format("high", 0), "must be a percentage"),
        ("a,b\n1,2\n", "no header line"),
    ],
)
def test_a_table_that_cannot_be_used_changes_nothing(cache, mags, tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        add(cache, mags, quality=[put(tmp_path / "q.tsv", text)])
    assert not cache.folder.exists()


def test_an_empty_folder_or_a_taken_name_changes_nothing(cache, mags, tmp_path):
    (tmp_path / "empty").mkdir()
    with pytest.raises(InputError, match="empty holds no"):
        add(cache, mags, tmp_path / "empty")
    add(cache, write(tmp_path / "z.fa", A))
    with pytest.raises(InputError, match="another genome named z"):
        add(cache, mags, write(tmp_path / "z.fa", B))
    assert cache.genomes() == ["z"]


def test_a_replaced_genome_is_grouped_again(cache, mags):
    add(cache, mags)
    write(mags / "M1/bin.1.fa", changed(B, 0.01, 3), 9)
    assert add(cache, mags, replace=True) == {"M1_bin.1": "M2_bin.2", "M2_bin.1": "M2_bin.1", "M2_bin.2": "M2_bin.2"}


def test_one_setting_sets_the_ani_or_turns_grouping_off(cache, mags):
    assert [len(set(add(cache, mags, species_ani=ani).values())) for ani in (0, None, 95, 99.9)] == [3, 3, 2, 3]
    with pytest.raises(InputError, match="must be a percentage"):
        add(cache, mags, species_ani=0.95)


def test_a_damaged_table_is_found_and_made_again(cache, mags):
    before = add(cache, mags)
    put(species_file(cache), species_file(cache).read_text().replace("100.0", "10.0"))
    with pytest.raises(DamagedFileError, match=r"species\.json"):
        read_species(cache)
    (problem,) = check_cache(cache, 1).problems
    problem.repair()
    assert add(cache, mags) == before

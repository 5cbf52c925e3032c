"""What an assembly is counted as, and what is refused as one."""

import gzip

import numpy as np
import pytest
from click.testing import CliRunner
from made_reads import random_dna, reverse_complement, substitute
from made_searches import fasta

from metatrawl.cli import cli
from metatrawl.errors import InputError
from metatrawl.execution.shell import Shell
from metatrawl.genomes.reference import Reference, encode_bases
from metatrawl.profile.isolates import count_assembly
from metatrawl.profile.specs import CountSpec, IndexSpec
from metatrawl.profile.stages import count_reads, prepare_cached_reference
from metatrawl.project.catalog import Project
from metatrawl.project.runs import live_names, registered_samples
from metatrawl.reads.sources import AssemblyFile
from metatrawl.settings.counting import ISOLATE_DEPTH, ReadFilters
from metatrawl.store.store import Store

RNG = np.random.default_rng(0)
GENOME = random_dna(RNG, 20_000)
REFERENCE = Reference.from_scaffolds({"s": encode_bases(GENOME.encode())})
SCATTERED = list(range(300, 20_000, 1000))
DENSE = [site + step for site in range(5500, 5900, 50) for step in (0, 3, 6, 9)]
WITHOUT_SEEDS = list(range(17_400, 17_800, 12))


def write(path, *contigs):
    path.write_text(fasta((f"c{number}", letters) for number, letters in enumerate(contigs)))
    return path


@pytest.mark.parametrize("engine", ["triage", "minimap2", "bowtie2"])
def test_only_true_differences_are_found(tmp_path, engine, program):
    if engine == "bowtie2":
        program("bowtie2")
    own = substitute(GENOME, SCATTERED + DENSE + WITHOUT_SEEDS)
    paralog_sites = list(range(14_420, 15_200, 40))
    contigs = (
        own[:2000] + own[2003:2700] + "ACGTTGC" + own[2700:3500] + "N" * 200 + own[3700:7000].lower(),
        reverse_complement(own[7000:9000] + random_dna(RNG, 3000) + own[10_000:12_000]),
        own[12_000:12_500],
        own[12_500:],
        substitute(own, paralog_sites)[14_000:15_600],
    )
    reference = prepare_cached_reference(tmp_path, [("g", write(tmp_path / "g.fna", GENOME), None)])
    source, index = AssemblyFile(write(tmp_path / "i.fna", *contigs)), IndexSpec(reference, engine, tmp_path)
    file = count_reads(CountSpec("i", source, index, ReadFilters(), tmp_path / "work"), 1, Shell().run).file
    counts = Store(tmp_path).counts(file.path, file.genomes[0])
    if_called = {site for site in WITHOUT_SEEDS if counts.depth[site]}
    assert counts.sites.tolist() == sorted({*SCATTERED, *DENSE, *if_called} - {9300})
    assert set(counts.site_counts.ravel()) == set(counts.depth) == {0, ISOLATE_DEPTH}
    assert not counts.depth[[*range(3500, 3700), *range(9010, 9990), *paralog_sites]].any()
    assert counts.depth[12_050:12_450].all()
    assert np.count_nonzero(counts.depth) > 17_500


@pytest.mark.parametrize(("differing", "is_kept"), [(0.04, True), (0.08, False), (0.75, False)])
def test_another_species_gets_no_counts(tmp_path, differing, is_kept):
    own = substitute(GENOME, np.flatnonzero(np.random.default_rng(1).random(len(GENOME)) < differing))
    counts = count_assembly(write(tmp_path / "i.fna", own), REFERENCE)
    assert np.mean(counts.depth > 0) > 0.98 if is_kept else not counts.depth.any()


def test_a_shared_island_is_no_sign_of_the_species(tmp_path):
    own = GENOME[:2000] + random_dna(RNG, 18_000)
    assert not count_assembly(write(tmp_path / "i.fna", own), REFERENCE).depth.any()


def samples(command, db, *words):
    return CliRunner().invoke(cli, ["samples", command, "--db", str(db), *map(str, words)], catch_exceptions=False)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("@r\nACGT\n+\nIIII\n", "holds reads"),
        (f">r\n{GENOME[:150]}\n" * 50, "longest record has 150"),
        (f">SRR1.1\n{GENOME}\n>SRR1.2\n{GENOME}\n", "holds reads"),
        (">p\n" + "MKLEEF" * 500, "is not DNA"),
        (">gap\n" + "N" * 5000, "has 0 known bases"),
        ("", "not a FASTA file"),
    ],
    ids=["fastq", "short reads", "long reads", "proteins", "gap", "empty"],
)
def test_what_is_no_assembly_is_refused_and_nothing_changes(tmp_path, text, cause):
    write(tmp_path / "a.fna", GENOME)
    (tmp_path / "bad.fna.gz").write_bytes(gzip.compress(text.encode()))
    (tmp_path / "sheet.csv").write_text("sample_id,assembly\na,a.fna\nb,bad.fna.gz\n")
    for words in ([tmp_path], ["--input-file", tmp_path / "sheet.csv"]):
        with pytest.raises(InputError, match=f"bad.fna.gz .*{cause}"):
            samples("add-assembly", tmp_path / "p.duckdb", *words)
    assert not (tmp_path / "p.duckdb").exists()


def test_an_assembly_given_as_reads_points_to_the_command(tmp_path):
    write(tmp_path / "a.fna", GENOME)
    (tmp_path / "sheet.csv").write_text("sample_id,read_1\na,a.fna\n")
    with pytest.raises(InputError, match="samples add-assembly"):
        samples("add-reads", tmp_path / "p.duckdb", "--input-file", tmp_path / "sheet.csv")


def test_names_and_registering_again(tmp_path):
    db, first, second = tmp_path / "p.duckdb", write(tmp_path / "a.fna", GENOME), write(tmp_path / "a.fa", GENOME[1:])
    with pytest.raises(InputError, match="would both be named a"):
        samples("add-assembly", db, first, second)
    assert "added=1" in samples("add-assembly", db, first).output
    assert samples("add-assembly", db, first).stdout.endswith("added=0 reactivated=0\n")
    with pytest.raises(InputError, match="already has the assembly"):
        samples("add-assembly", db, second)
    assert "changed=1" in samples("add-assembly", db, second, "--replace").output
    samples("add-assembly", db, first, "--sample-id", "b")
    project = Project.open(db)
    with project.read() as connection:
        known = registered_samples(project, connection, sorted(live_names(connection)))
    assert [sample.source for sample in known] == [AssemblyFile(second), AssemblyFile(first)]

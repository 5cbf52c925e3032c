"""From reads of known haplotypes to the tables of linkage and codons, and what becomes of the stored file."""

import shutil
from dataclasses import replace
from itertools import combinations

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from made_reads import Lab, random_dna, reverse_complement

from metatrawl.cli.variants import variants
from metatrawl.config.workflow import load_config
from metatrawl.errors import DamagedFileError, FormatVersionError, ProfileCountsUnavailableError
from metatrawl.genomes.reference import Gene, Genes, Genome, Reference, encode_bases
from metatrawl.profile.restate import restate
from metatrawl.profile.specs import CountSpec, IndexSpec
from metatrawl.profile.stages import count_reads
from metatrawl.profile.summary import summarise
from metatrawl.profile.target import MappingReference, StoredReference
from metatrawl.project.catalog import Project
from metatrawl.project.linkage import linkage_files
from metatrawl.project.profiles import Provenance, commit_profiles
from metatrawl.purge.samples import purge_samples
from metatrawl.query.database import open_database
from metatrawl.reads.sources import AlignmentFile
from metatrawl.settings.counting import ErrorModel, ReadFilters
from metatrawl.store import linkage
from metatrawl.sync.plan import ProfileMethod
from metatrawl.variants.disequilibrium import r2_and_d_prime
from metatrawl.verify.sample_files import check_linkage


def changed(sequence, edits):
    """`edits` gives the bases from each position, counted from 1."""
    for position, bases in edits.items():
        sequence = sequence[: position - 1] + bases + sequence[position - 1 + len(bases) :]
    return sequence


# Pairs cover positions 1 to 100 and 301 to 400. The reverse gene's codons 2, 3 and 4 end at 385, 382 and 379.
GENES = [Gene("forward", "chr", 1, 90, 1, code=11), Gene("reverse", "chr", 301, 390, -1, code=11)]
CODONS = {4: "TTA", 7: "AAA", 10: "GGG", 385: reverse_complement("TTA"), 382: reverse_complement("ACG")}
REFERENCE = changed(random_dna(np.random.default_rng(0), 500), CODONS)
FIXED = {7: "GAG"}
HAPLOTYPES = [
    (30, {385: reverse_complement("CTA")}),
    (15, {4: "CTT", 385: reverse_complement("TTT"), 382: reverse_complement("GAT")}),
    (5, {4: "CTT", 10: "TGG", 385: reverse_complement("CTA")}),
]
MOLECULES = [changed(REFERENCE, FIXED | edits) for copies, edits in HAPLOTYPES for _ in range(copies)]


def alignments(sequences=MOLECULES):
    lines = ["@SQ\tSN:chr\tLN:500"]
    for flags, start, mate in ((99, 1, 301), (147, 301, 1)):
        for number, sequence in enumerate(sequences):
            fields = f"p{number}", flags, "chr", start, 60, "100M", "=", mate, 0, sequence[start - 1 :][:100], "I" * 100
            lines.append("\t".join(map(str, fields)))
    return "\n".join(lines) + "\n"


def count(project, source, name, collect=True, genes=GENES):
    reference = Reference.from_scaffolds({"chr": encode_bases(REFERENCE.encode())})
    project.store.add_genome(genome := Genome("g", reference, Genes.from_genes(genes)))
    target = MappingReference(project.store_folder, (StoredReference("g", reference.id, genome.genes.id),), 500)
    scratch, filters = project.path.parent / "scratch", ReadFilters(min_read_ani=0.9)
    spec = CountSpec(name, source, IndexSpec(target, "triage", scratch), filters, scratch, collect_linkage=collect)
    return summarise(count_reads(spec, 1, None), ErrorModel(), 1)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """A project with the same reads as the samples `with` and `without`, and those profiles."""
    folder = tmp_path_factory.mktemp("linkage")
    project, source = Project.create(folder / "project.duckdb"), AlignmentFile(Lab(folder).write(alignments(), ".sam"))
    profiles = [count(project, source, name, name == "with") for name in ("with", "without")]
    commit_profiles(project, profiles)
    return project, profiles


@pytest.fixture
def project(made, tmp_path):
    shutil.copytree(made[0].path.parent, tmp_path / "copy")
    return Project.open(tmp_path / "copy" / "project.duckdb")


def files_of(project):
    return list(project.store_folder.glob("linkage/*/*"))


def run(project, *arguments):
    return CliRunner().invoke(variants, [*map(str, arguments), "--db", str(project.path)], catch_exceptions=False)


def test_statistics_equal_their_definitions():
    tables = np.random.default_rng(0).integers(1, 30, (50, 2, 2))
    for table, r2, d_prime in zip(tables, *r2_and_d_prime(tables), strict=True):
        shares = table / table.sum()
        a, b = shares[0].sum(), shares[:, 0].sum()
        d = shares[0, 0] - a * b
        assert r2 == pytest.approx(d * d / (a * (1 - a) * b * (1 - b)))
        assert d_prime == pytest.approx(
            abs(d) / (min(a * (1 - b), (1 - a) * b) if d > 0 else min(a * b, (1 - a) * (1 - b)))
        )
    edges = r2_and_d_prime(np.array([[[4, 4], [2, 2]], [[9, 3], [0, 0]]]))
    assert np.array_equal(edges, [[0, np.nan], [0, np.nan]], equal_nan=True)


def test_sites_are_linked_within_a_read_and_across_mates(made):
    sample = open_database(made[0].path).sample("with")
    table = sample.linkage().collect()
    rows = {(row["pos_1"], row["pos_2"]): row for row in table.to_dicts()}
    assert list(rows) == list(combinations([4, 6, 10, 382, 383, 384, 385, 387], 2))
    assert table["fragments"].unique().to_list() == [50]
    assert (rows[4, 6]["r2"], rows[4, 6]["d_prime"]) == (1, 1)
    assert list(rows[4, 387].values())[2:15] == ["chr", 4, 387, 383, "T", "C", "G", "A", 30, 0, 5, 15, 50]
    assert rows[4, 387]["r2"] == pytest.approx(450**2 / (30 * 20 * 35 * 15))
    assert sample.linkage(min_fragments=51).collect().is_empty()
    assert len(sample.linkage(min_freq=0.2).collect()) == 21


def test_codons_are_those_of_the_fragments_on_either_strand(made):
    table = open_database(made[0].path).sample("with").codons().collect()
    assert table.select("gene", "pos", "residue", "ref_codon", "codon", "amino_acid", "effect", "frequency").rows() == [
        ("forward", 4, 2, "TTA", "TTA", "L", "reference", 0.6),
        ("forward", 4, 2, "TTA", "CTT", "L", "synonymous", 0.4),
        ("forward", 7, 3, "AAA", "GAG", "E", "missense", 1),
        ("forward", 10, 4, "GGG", "GGG", "G", "reference", 0.9),
        ("forward", 10, 4, "GGG", "TGG", "W", "missense", 0.1),
        ("reverse", 387, 2, "TTA", "CTA", "L", "synonymous", 0.7),
        ("reverse", 387, 2, "TTA", "TTT", "F", "missense", 0.3),
        ("reverse", 384, 3, "ACG", "ACG", "T", "reference", 0.7),
        ("reverse", 384, 3, "ACG", "GAT", "D", "missense", 0.3),
    ]


def test_a_codon_that_no_fragments_show_whole_is_unknown(made, project):
    empty = linkage.LinkageFiles(project.store_folder).add_sample("with", {})
    commit_profiles(project, [replace(made[1][0], linkage=empty)])
    sample = open_database(project.path).sample("with")
    assert sample.linkage().collect().is_empty()
    unknown = sample.codons().collect().filter(effect="unknown").select("pos", "codon", "amino_acid", "frequency")
    assert unknown.rows() == [(position, None, None, None) for position in (4, 387, 384)]
    assert files_of(project) == [project.store_folder / empty]


@pytest.mark.parametrize("command", ["linkage", "codons"])
def test_commands_write_the_queries_and_name_what_is_left_out(made, tmp_path, caplog, command):
    project, file = made[0], tmp_path / "table.parquet"
    run(project, command, "--output-file", file)
    assert "runs retry --include-complete" in caplog.text
    for view in (db := open_database(project.path), db.genome("g"), db.sample("with")):
        assert pl.read_parquet(file).equals(getattr(view, command)().collect())
    with pytest.raises(ProfileCountsUnavailableError, match="without has no linkage"):
        run(project, command, "--sample", "without", "--output-file", tmp_path / "none.csv")
    assert not (tmp_path / "none.csv").exists()


@pytest.mark.parametrize(("molecules", "genes", "pairs"), [([REFERENCE] * 9, GENES, 0), (MOLECULES, [], 28)])
def test_tables_without_variants_or_without_genes(project, tmp_path, molecules, genes, pairs):
    source = AlignmentFile(Lab(tmp_path).write(alignments(molecules), ".sam"))
    commit_profiles(project, [count(project, source, "with", genes=genes)])
    sample = open_database(project.path).sample("with")
    assert (len(sample.linkage().collect()), len(sample.codons().collect())) == (pairs, 0)


def test_mapped_reads_give_the_file_that_their_alignments_do(made, project, tmp_path):
    reads = Lab(tmp_path).files([(molecule[:100], reverse_complement(molecule[300:400])) for molecule in MOLECULES])
    assert count(project, reads, "with").linkage == made[1][0].linkage


def test_the_setting_is_on_unless_it_is_turned_off():
    off = ProfileMethod().updated(load_config(None, {"profile": {"collect_linkage": False}}).profile)
    assert ProfileMethod().collect_linkage
    assert not off.updated(load_config(None).profile).collect_linkage


def test_collecting_changes_nothing_else_of_a_profile(made):
    collected, plain = made[1]
    assert (collected.file.genomes, collected.provenance) == (plain.file.genomes, plain.provenance)


def test_linkage_outlasts_new_statistics_but_not_new_counts(made, project):
    restate(project, {"with": []}, None, ErrorModel(min_freq=0.2), 1)
    assert len(open_database(project.path).sample("with").linkage().collect()) == 21
    imported = replace(made[1][1], sample_id="with", provenance=Provenance("bowtie2", counts_kind="filtered"))
    commit_profiles(project, [imported])
    assert files_of(project) == []
    with pytest.raises(ProfileCountsUnavailableError, match=r"No sample of this project has linkage.*imported profile"):
        run(project, "linkage", "--output-file", project.path.with_name("table.csv"))


def test_damage_anywhere_is_noticed_and_the_repair_does_without(made, project):
    (file,), files = files_of(project), linkage.LinkageFiles(project.store_folder)
    whole, (stored,) = file.read_bytes(), made[1][0].file.genomes
    with pytest.raises(DamagedFileError, match="does not belong"):
        files.frames(made[1][0].linkage, replace(stored, digest="of other counts"))
    for at in range(0, len(whole), 3):
        file.write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
        with pytest.raises(DamagedFileError, match="verify"):
            files.frames(made[1][0].linkage, stored)
    (problem,) = check_linkage(project, 1).problems
    problem.repair()
    with project.read() as connection:
        assert (linkage_files(connection), files_of(project)) == ({}, [])


def test_a_later_version_is_refused_and_kept(made, project, monkeypatch):
    monkeypatch.setattr(linkage, "FORMAT_VERSION", 0)
    with pytest.raises(FormatVersionError):
        linkage.LinkageFiles(project.store_folder).frames(made[1][0].linkage, made[1][0].file.genomes[0])
    assert [problem.repair for problem in check_linkage(project, 1).problems] == [None]


def test_a_purge_erases_it(project):
    purge_samples(project.path, ["with"])
    assert files_of(project) == []

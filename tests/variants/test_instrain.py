"""inStrain's tables, from a BAM and from a project."""

import array
import statistics
from collections import defaultdict
from math import comb

import numpy as np
import polars as pl
import pysam
import pytest
from click.testing import CliRunner
from made_reads import random_alignment, random_dna, reverse_complement

from metatrawl.cli import cli
from metatrawl.errors import InputError
from metatrawl.execution.shell import Shell
from metatrawl.profile.alignments import UNMAPPED
from metatrawl.profile.bam import open_alignments
from metatrawl.profile.specs import CountSpec, IndexSpec
from metatrawl.profile.stages import count_reads, prepare_fixed_reference
from metatrawl.profile.summary import summarise
from metatrawl.project.catalog import Project
from metatrawl.project.profiles import commit_profiles
from metatrawl.reads.sources import AlignmentFile
from metatrawl.settings.counting import ErrorModel, ReadFilters
from metatrawl.variants.alleles import AlleleRules
from metatrawl.variants.instrain_pairs import RecordFacts
from metatrawl.variants.instrain_settings import InStrainFilters, InStrainRules
from metatrawl.variants.instrain_sites import allele_rules
from metatrawl.variants.instrain_tables import COLUMNS

# Genes lie at 12 to 29, at 42 to 59 on the other strand, and at 57 to 68.
GENOME = "ACGTTGCAAGCT" + "ATGGCTAAACTGTGGTAA" + "CCGATTGACCAT" + reverse_complement("ATGCCGTTTGATCAGTAA")
GENOME += "GGTCCATGA" + random_dna(np.random.default_rng(1), 331)
GENES = (
    ">=c_1 # 13 # 30 # 1 # partial=00\nA\n>=c_2 # 43 # 60 # -1 # partial=00\nA\n>=c_3 # 58 # 69 # 1 # partial=10\nA\n"
)
# Of 30 pairs, the first so many have this base at this position.
CHANGES = {5: ("A", 30), 17: ("C", 30), 18: ("G", 30), 23: ("A", 10), 26: ("A", 20), 52: ("C", 15), 58: ("G", 30)}


def run(*arguments):
    return CliRunner().invoke(cli, ["variants", *map(str, arguments)], catch_exceptions=False)


def tables_in(folder):
    return {name[:-4]: pl.read_csv(folder / name, separator="\t", infer_schema_length=None) for name in COLUMNS}


def write_bam(path, scaffolds, records):
    names, lengths = zip(*scaffolds.items(), strict=True)
    with pysam.AlignmentFile(path, "wb", reference_names=names, reference_lengths=lengths) as bam:
        for fields in records:
            record = pysam.AlignedSegment(bam.header)
            for name, value in fields.items():
                setattr(record, name, value)
            bam.write(record)
    return path


def made_pairs():
    for number in range(30):
        letters = [CHANGES[at][0] if number < CHANGES.get(at, ("", 0))[1] else base for at, base in enumerate(GENOME)]
        for flag, start, mate_start in ((99, 0, 200), (147, 200, 0)):
            edits = sum(letters[at] != GENOME[at] for at in range(start, start + 100))
            yield {
                "query_name": f"pair{number}",
                "flag": flag,
                "reference_id": 0,
                "reference_start": start,
                "next_reference_id": 0,
                "next_reference_start": mate_start,
                "cigarstring": "100M",
                "query_sequence": "".join(letters[start : start + 100]),
                "query_qualities": [35, 36] * 50,
                "tags": [("NM", edits)],
            }


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """A folder with a genome, its genes, a BAM, and in direct/ the tables. The scaffold's name is like a formula."""
    folder = tmp_path_factory.mktemp("made")
    (folder / "g.fna").write_text(f">=c\n{GENOME}\n")
    (folder / "genes.fna").write_text(GENES)
    (folder / "g.stb").write_text("=c\tG\n")
    write_bam(folder / "s.bam", {"=c": len(GENOME)}, made_pairs())
    files = "-g", folder / "genes.fna", "-s", folder / "g.stb", "-o", folder / "direct"
    assert run("profile", folder / "s.bam", folder / "g.fna", *files, "--min_cov", 5).exit_code == 0
    return folder


def test_sites_follow_instrains_conventions(made):
    snvs = tables_in(made / "direct")["SNVs"]
    assert snvs.select("position", "con_base", "var_base", "mutation", "mutation_type", "class").rows() == [
        (5, "A", "C", None, "I", "SNS"),
        (17, "C", "A", "S:5", "S", "SNS"),
        (18, "G", "A", "N:K6E", "N", "SNS"),
        (23, "G", "A", "S:11", "S", "SNV"),
        (26, "A", "G", "N:W14*", "N", "con_SNV"),
        (52, "A", "C", "N:F10C", "N", "SNV"),  # a tie, on the other strand, counted from the gene's left end
        (58, "G", "A", None, "M", "SNS"),
    ]
    assert snvs["gene"][-1] == "'=c_2,=c_3" and set(snvs["scaffold"]) == {"'=c"}
    assert snvs.select("A", "C", "T", "G", "ref_freq").row(4) == (20, 0, 0, 10, pytest.approx(1 / 3))


def test_genes_genomes_and_links_are_summed_as_instrain_does(made):
    tables = tables_in(made / "direct")
    gene, genome = tables["gene_info"].row(0, named=True), tables["genome_info"].row(0, named=True)
    silent = (0 + 3 + 1 + 4 + 0) / 3  # of ATG, GCT, AAA, CTG and TGG
    assert gene["pNpS_variants"] == gene["dNdS_substitutions"] == pytest.approx(silent / (15 - silent))
    assert (gene["start"], gene["end"], gene["coverage"], gene["SNV_count"], gene["SNS_count"]) == (12, 29, 30, 2, 2)
    assert gene["nucl_diversity"] == pytest.approx(2 * (4 / 9) / 18)
    assert tables["gene_info"]["partial"].to_list() == [False, False, True]
    assert genome["nucl_diversity"] == pytest.approx((2 * 4 / 9 + 1 / 2) / 200)
    assert (genome["coverage"], genome["breadth"], genome["coverage_median"], genome["coverage_std"]) == (
        15,
        0.5,
        15,
        15,
    )
    assert (genome["conANI_reference"], genome["popANI_reference"]) == (1 - 5 / 200, 1 - 4 / 200)
    assert (genome["linked_SNV_count"], genome["filtered_read_pair_count"]) == (3, 30)
    link = tables["linkage"].select(pl.exclude("scaffold", "^.*_normalized$")).row(0)
    assert link == (23, 26, 3, pytest.approx(0.25), 1, "G", "A", "A", "G", 0, 10, 10, 10, 30)


def test_a_project_gives_the_same_tables_and_says_which_sample_has_no_linkage(made, tmp_path, caplog):
    project = Project.create(tmp_path / "p.duckdb")
    reference = prepare_fixed_reference(project.store_folder, made / "g.fna", made / "g.stb", made / "genes.fna")
    index, filters = IndexSpec(reference, "triage", tmp_path), ReadFilters(min_read_ani=0, remove_duplicates=False)
    for name, has_linkage in (("with", True), ("with/out", False)):
        spec = CountSpec(name, AlignmentFile(made / "s.bam"), index, filters, tmp_path, collect_linkage=has_linkage)
        commit_profiles(project, [summarise(count_reads(spec, 1, Shell().run), ErrorModel(), 1)])
    done = run("export", "--db", project.path, "--format", "instrain", "--output-dir", tmp_path / "out")
    direct, linked, unlinked = map(tables_in, (made / "direct", tmp_path / "out/with", tmp_path / "out/with%2Fout"))
    of_reads = COLUMNS["genome_info.tsv"].split()[-4:]
    for name, table in direct.items():
        assert linked[name].drop(of_reads, strict=False).equals(table.drop(of_reads, strict=False))
    assert linked["genome_info"].select(of_reads).row(0) == (None,) * 4
    assert unlinked["SNVs"].equals(direct["SNVs"]) and unlinked["linkage"].is_empty()
    assert unlinked["genome_info"]["linked_SNV_count"].to_list() == [None]
    assert done.output.count("linkage.tsv has no rows") == 1 and "sample=with/out" in done.output


def test_only_our_own_tables_are_replaced(made, tmp_path):
    arguments = "profile", made / "s.bam", made / "g.fna", "-o", tmp_path
    assert run(*arguments).exit_code == run(*arguments, "--min-freq", 0.4).exit_code == 0
    tables = tables_in(tmp_path)
    assert tables["genome_info"]["genome"].to_list() == ["all_scaffolds"] and 23 not in tables["SNVs"]["position"]
    assert tables["gene_info"].is_empty() and tables["SNVs"]["mutation_type"].is_null().all()
    (tmp_path / "linkage.tsv").write_text("mine")
    with pytest.raises(InputError, match="tsv is not as this command wrote it"):
        run(*arguments)
    assert (tmp_path / "linkage.tsv").read_text() == "mine"


@pytest.mark.parametrize(("step", "change", "cause"), [(1, {"tags": []}, "no NM tag"), (2, {}, "all_reads")])
def test_a_bam_that_the_filter_cannot_judge_is_refused(made, tmp_path, step, change, cause):
    bam = write_bam(tmp_path / "s.bam", {"=c": len(GENOME)}, [read | change for read in made_pairs()][::step])
    with pytest.raises(InputError, match=f"s.bam.*{cause}"):
        run("profile", bam, made / "g.fna", "-o", tmp_path / "out")
    assert list((tmp_path / "out").iterdir()) == []


def slowly_wanted(reads, filters):
    groups = defaultdict(list)
    for read in reads:
        if not read.is_unmapped:
            groups[read.query_name, read.reference_id].append(read)
    places = {key: [at for read in group for at in read.get_reference_positions()] for key, group in groups.items()}
    inserts = {key: max(places[key]) - min(places[key]) for key, group in groups.items() if len(group) == 2}
    longest = filters.max_insert_relative * statistics.median(inserts.values())

    def passes(key):
        group = groups[key]
        identity = 1 - sum(read.get_tag("NM") for read in group) / sum(read.infer_query_length() for read in group)
        is_alone = len(group) == 1 and filters.pairing_filter == "all_reads"
        is_placed = is_alone or (len(group) == 2 and filters.min_insert < inserts[key] < longest)
        return is_placed and identity > filters.min_read_ani and max(read.mapq for read in group) > filters.min_mapq

    return [not read.is_unmapped and passes((read.query_name, read.reference_id)) for read in reads]


@pytest.mark.parametrize("pairing", ["paired_only", "all_reads"])
def test_pairs_are_judged_as_the_slow_way_does(tmp_path, pairing, monkeypatch):
    monkeypatch.setattr("metatrawl.variants.instrain_pairs.BATCH_BYTES", 1)
    rng = np.random.default_rng(3)
    other_tags = [("XZ", "NMC"), ("XB", array.array("h", [1, 2, 3])), ("XF", 0.5), ("XI", 70_000), ("XA", "c")]

    def record():
        cigar, bases, _, _ = random_alignment(rng, GENOME * 2, start := int(rng.integers(400)))
        tags = [*other_tags[rng.integers(6) :], ("NM", int(rng.choice([0, 2, 5, 9, 300])))]
        place = {"reference_id": int(rng.integers(2)), "reference_start": start, "cigarstring": cigar}
        flags = {"flag": int(rng.choice([1, 1, 1, 5, 257])), "mapping_quality": int(rng.choice([0, 1, 40]))}
        return {"query_name": f"r{rng.integers(200)}", "query_sequence": bases, "tags": tags} | place | flags

    path = write_bam(tmp_path / "r.bam", {"a": 800, "b": 800}, (record() for _ in range(900)))
    filters = InStrainFilters(min_mapq=0, min_insert=120, max_insert_relative=1.4, pairing_filter=pairing)
    with open_alignments(path, (), tmp_path, 1) as stream:
        wanted = RecordFacts.read(path, stream).judge([0, 1], 2, filters).flags != UNMAPPED
    with pysam.AlignmentFile(path) as bam:
        assert wanted.tolist() == slowly_wanted(list(bam), filters) and 20 < wanted.sum() < 400


def test_an_allele_needs_more_reads_than_errors_give():
    def slowly(depth):
        def chance(least):
            return 1 - sum(comb(depth, k) * (0.01 / 3) ** k * (1 - 0.01 / 3) ** (depth - k) for k in range(least))

        return next(least for least in range(1, 30) if chance(least) <= 1e-6 / 3)

    rules: AlleleRules = allele_rules(InStrainRules().for_quality(20))
    assert rules.least_reads(np.arange(5, 300)).tolist() == [slowly(depth) for depth in range(5, 300)]
    assert rules.least_reads(np.array([17, 18, 42, 43, 79, 80])).tolist() == [4, 5, 5, 6, 6, 7]


def test_the_published_tables_of_a_virus_are_met(shared, tmp_path):
    """inStrain 1.2.4 made them. It asked one read less of an allele, and a few counts have changed since."""
    folder = shared / "data/more/sars_cov_2"
    assert run("profile", folder / "SRR11140750.bam", folder / "reference.fa", "-o", tmp_path).exit_code == 0
    ours = tables_in(tmp_path)
    report = pl.read_csv(folder / "published/read_report.tsv", separator="\t", comment_prefix="#").row(0, named=True)
    reads = ours["genome_info"].select("filtered_read_pair_count", "reads_unfiltered_pairs", "reads_unfiltered_reads")
    assert reads.row(0) == (report["filtered_pairs"], report["unfiltered_pairs"], report["unfiltered_reads"])
    published = pl.read_csv(folder / "published/SNVs.tsv", separator="\t").unique("position", keep="last")
    both = ours["SNVs"].join(published, "position")
    assert len(both) == len(ours["SNVs"]) == 54
    assert both.select("con_base", "var_base").rows() == both.select("conBase", "varBase").rows()
    assert both["var_freq"].to_list() == pytest.approx(both["varFreq"].to_list(), abs=0.01)


def test_the_columns_are_those_of_published_tables(shared):
    for name in ("SNVs.tsv", "gene_info.tsv", "genome_info.tsv"):
        published = pl.read_csv(shared / f"data/instrain_n5/published/G1_{name}.gz", separator="\t", n_rows=0).columns
        order = sorted if name == "genome_info.tsv" else list  # its last columns came in any order then
        assert order(COLUMNS[name].split()) == order(published)

"""What `metatrawl run` takes into a project, and what it refuses before anything has changed."""

import gzip
import os
import random
import shutil
from unittest.mock import patch

import pytest
from click.testing import CliRunner
from made_reads import fastq
from standin import StandIn

from metatrawl.cli import cli
from metatrawl.config.workflow import load_config
from metatrawl.errors import InputError
from metatrawl.intake.inputs import StudyInputs
from metatrawl.intake.plan import plan_intake
from metatrawl.project.catalog import Project
from metatrawl.project.metadata import add_metadata, read_metadata
from metatrawl.project.register import register
from metatrawl.project.runs import delete_runs, run_states
from metatrawl.purge.samples import purge_samples
from metatrawl.reads.sources import ReadFiles
from metatrawl.report.metadata import metadata_findings
from metatrawl.sheets.assemblies import find_assemblies
from metatrawl.strains.people import People
from metatrawl.strains.settings import Criteria

CONFIG = load_config(None, {"threads": 1})


def bases(seed, length):
    return "".join(random.Random(str(seed)).choices("ACGT", k=length))


class Study:
    def __init__(self, folder):
        self.folder, self.db, self.reads = folder, folder / "out" / "study.duckdb", folder / "reads"
        self.reads.mkdir()
        (folder / "lists").mkdir()
        self.pair("A_L001")
        self.pair("B")

    def pair(self, name):
        files = [self.reads / f"{name}_R{mate}.fq" for mate in (1, 2)]
        for file in files:
            file.write_text(fastq([bases(file.name, 50)]))
        return files

    def file(self, name, text):
        (path := self.folder / name).parent.mkdir(exist_ok=True)
        path.write_text(text)
        return path

    def take(self, paths=None, **inputs):
        """The names of the samples that were registered."""
        paths = {"accessions_dir": self.folder / "lists"} if paths is None else paths
        (intake := plan_intake(self.db, StudyInputs(**inputs), paths, CONFIG)).carry_out()
        return list(intake.samples)

    def rows(self, query):
        with Project.open(self.db).read() as connection:
            return sorted(connection.execute(query).fetchall())

    def rename(self, old, new):
        for file in self.reads.glob(f"{old}_*"):
            file.rename(file.with_name(file.name.replace(old, new, 1)))

    def assembly(self, name):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        return self.file(name, f">c\n{bases(name, 1200)}\n")

    @property
    def findings(self):
        return " ".join(finding.text for finding in metadata_findings(Project.open(self.db)))

    @property
    def metadata(self):
        return self.rows("SELECT sample_id, key, value FROM sample_metadata")


@pytest.fixture
def study(tmp_path):
    return Study(tmp_path)


@pytest.mark.parametrize(
    ("kind", "name", "text", "cause"),
    [
        ("genomes", "more/x.fa", "not DNA\n", "x.fa"),
        ("genomes", "lists", None, "holds no FASTA"),
        ("genomes", "nowhere", None, "does not exist"),
        ("reads", "lists", None, "holds no FASTQ"),
        ("reads", "more/B_R1.fq", fastq(["ACGT"]), "one file of reads"),
        ("reads", "s.csv", "sample_id,read_1\nB,reads/B_R1.fq\n", "both have a sample B"),
        ("isolates", "i.fna", fastq(["ACGT"]), "i.fna"),
        ("quality", "q.tsv", "Name\tCompleteness\tContamination\nother\t99\t1\n", "q.tsv"),
        ("taxonomy", "t.tsv", "user_genome\tclassification\nother\td__Bacteria;s__A b\n", "matches no genome"),
        ("metadata", "m.csv", "sample_id,subject\nX,1\n", "No ID of"),
        ("metadata", "m.csv", "sample_id,subject\nA,1\na,2\n", "on an earlier line"),
        ("accessions", "SRR12x", None, "neither an accession"),
        ("sylph_db", "x.syldb", "not a database", "x.syldb"),
    ],
)
def test_a_wrong_input_leaves_no_project(study, kind, name, text, cause):
    given = {"reads": [study.reads], "genomes": [study.file("mags/g.fna", f">c\n{bases(0, 3000)}\n").parent]}
    wrong = study.file(name, text) if text else study.folder / name
    paths = {kind: [wrong]} if kind == "sylph_db" else {}
    given |= {} if paths else {kind: [*given.get(kind, ()), str(wrong)]}
    with pytest.raises(InputError, match=cause):
        study.take(paths, **given)
    assert not study.db.parent.exists()


def test_samples_need_genomes_and_a_project_needs_samples(study):
    with pytest.raises(InputError, match="nothing to map"):
        study.take({}, reads=[study.reads])
    with pytest.raises(InputError, match="give its samples"):
        study.take({})
    assert not study.db.parent.exists()


def test_a_folder_is_followed(study):
    assert study.take(reads=[study.reads]) == ["A", "B"]
    written = study.db.stat().st_mtime_ns
    assert study.take({}) == study.take(reads=[study.reads]) == [] and study.db.stat().st_mtime_ns == written

    study.pair("A_L002")
    study.pair("C")
    assert study.take() == ["A", "C"]
    assert study.rows("SELECT sample_id, count(*) FROM sample_inputs GROUP BY 1") == [("A", 2), ("B", 1), ("C", 1)]

    for mate in "12":
        (study.reads / f"B_R{mate}.fq").rename(study.reads / f"renamed_R{mate}.fq")
        plain = study.reads / f"C_R{mate}.fq"
        plain.with_suffix(".fq.gz").write_bytes(gzip.compress(plain.read_bytes()))
        plain.unlink()
    assert study.take() == ["C", "B"]

    (study.reads / "A_L001_R1.fq").unlink()
    assert study.take() == []
    shutil.rmtree(study.reads)
    assert study.take() == []
    study.reads.mkdir()
    assert study.take(reads=[study.reads]) == []
    study.pair("A_L003")
    with pytest.raises(InputError, match="made of other reads"):
        study.take()
    assert study.take(forget_inputs=True) == study.take() == []


def test_a_sheet_is_followed_though_its_reads_are_archived(study):
    sheet = study.file("s.csv", "sample_id,read_1\nfirst,reads/B_R1.fq\n")
    assert study.take(reads=[sheet]) == ["first"]
    (study.reads / "B_R1.fq").unlink()
    sheet.write_text(sheet.read_text() + "second,reads/B_R2.fq\n")
    assert study.take() == ["second"]
    sheet.write_text(sheet.read_text() + "third,reads/typo.fq\n")
    with pytest.raises(InputError, match=r"typo\.fq"):
        study.take()


def test_files_and_runs_that_a_project_has_under_other_names_are_not_taken_twice(study):
    from metatrawl.archives.runs import RunRecord

    known = {"old": ReadFiles((tuple(study.pair("B")),)), "joined": [RunRecord("SRR1"), RunRecord("SRR2")]}
    register(Project.create(study.db), known)
    table = study.file("runs.csv", "Run,Assay Type\nSRR2,WGS\nSRR3,AMPLICON\n")
    assert study.take(reads=[study.reads], accessions=["srr1", "SRR4", str(table)]) == ["A", "SRR3", "SRR4"]
    assert study.rows("SELECT run_id FROM sra_runs WHERE status = 'held'") == [("SRR3",)]


def test_deleted_and_purged_samples_do_not_come_back(study):
    table, runs = study.file("m.csv", "sample_id,subject\nA,1\nB,2\nC,3\n"), study.file("runs.txt", "SRR1\nSRR2\n")
    study.pair("C")
    study.take(reads=[study.reads], metadata=[table], accessions=[str(runs)])
    delete_runs(Project.open(study.db), ["A", "SRR1"])
    purge_samples(study.db, ["B", "SRR2"])
    study.pair("A_L002")
    for mate in "12":
        shutil.copy(study.reads / f"B_R{mate}.fq", study.reads / f"copy_R{mate}.fq")
    table.write_text(table.read_text().replace("3", "4"))
    runs.write_text("SRR1\nSRR2\nSRR3\n")
    assert study.take(reads=[study.reads], accessions=["SRR2"]) == ["SRR3"]
    with Project.open(study.db).read() as connection:
        assert run_states(connection) == {"A": "deleted", "C": "added", "SRR1": "deleted", "SRR3": "added"}
    assert study.metadata == [("A", "subject", "1"), ("C", "subject", "4")]


def test_the_project_has_what_its_table_says_now(study):
    table = study.file("m.csv", "tube,subject,diet\nA,1,fish\nB,2,rice\nc,3,figs\n")
    study.take(reads=[study.reads], metadata=[table], id_column="tube")
    add_metadata(study.db, study.file("other.csv", "sample_id,age\nB,7\n"))
    study.pair("C")
    study.take()
    assert ("C", "subject", "3") in study.metadata
    table.write_text("tube,subject\nA,5\n")
    study.take()
    assert study.metadata == [("A", "subject", "5"), ("B", "age", "7")]


def test_the_metadata_follows_a_sample_that_is_renamed(study):
    table = study.file("m.csv", "sample_id,subject\nA,1\nB,2\n")
    study.take(reads=[study.reads], metadata=[table])
    assert study.findings == ""
    table.write_text("sample_id,subject\nA,1\nB2,2\n")
    study.take()
    assert study.findings == "No metadata for 1 sample: B. No sample matches 1 row of the metadata."
    study.rename("B", "B2")
    assert study.take() == ["B"]
    assert study.metadata == [("A", "subject", "1"), ("B", "listed_as", "B2"), ("B", "subject", "2")]
    assert study.findings.endswith("the metadata of its new one: B (now B2).") and "No " not in study.findings

    shutil.rmtree(study.reads)
    table.write_text("sample_id,subject\nA,1\nB2,3\n")
    study.take()
    assert ("B", "subject", "3") in study.metadata
    written = study.db.stat().st_mtime_ns
    assert study.take() == [] and study.db.stat().st_mtime_ns == written
    purge_samples(study.db, ["B"])
    study.take()
    assert study.metadata == [("A", "subject", "1")]


def test_a_sheets_new_name_counts_too_but_never_before_the_samples_own_row(study):
    sheet = study.file("s.csv", "sample_id,read_1\nfirst,reads/B_R1.fq\n")
    table = study.file("m.csv", "sample_id,subject\nfirst,1\nB,2\n")
    study.take(reads=[sheet], metadata=[table])
    assert study.metadata == [("B", "subject", "2"), ("first", "subject", "1")]
    sheet.write_text("sample_id,read_1\nsecond,reads/B_R1.fq\n")
    table.write_text("sample_id,subject\nsecond,3\n")
    study.take()
    assert study.metadata == [("first", "listed_as", "second"), ("first", "subject", "3")]


def test_subjects_and_groups_that_differ_in_case_are_one_or_are_named(study, caplog):
    study.take(reads=[study.reads], metadata=[study.file("m.csv", "sample_id,subject,family,ward\nA,p1, f1 ,w\n")])
    add_metadata(study.db, study.file("more.csv", "sample_id,subject,family,ward\nB,P1,F1,W\n"))
    with Project.open(study.db).read() as connection:
        metadata = read_metadata(connection)
    assert metadata.select("subject", "group", "family", "ward").rows() == [("P1", "F1", "F1", ward) for ward in "wW"]
    assert 'column=group values="F1 and f1"' in caplog.text and "taken as one, for 1 subject" in study.findings
    People(metadata, Criteria(group_column="ward"))
    assert 'column=ward values="W and w"' in caplog.text


def test_an_assemblers_folder_is_one_isolate(study):
    results = {"isoA": "isoA/contigs.fasta", "isoB": "isoB/shovill/contigs.fa", "isoC": "isoC/assembly.fasta"}
    results |= {"isoD": "isoD/scaffolds.fasta", "plain": "batch/plain.fna"}
    others = "isoA/scaffolds.fasta isoA/before_rr.fasta isoA/K21/final_contigs.fasta isoB/shovill/spades.fasta"
    for name in (*results.values(), *others.split()):
        study.assembly(f"x/{name}")
    found = find_assemblies([folder := study.folder / "x"])
    assert {name: str(source.path.relative_to(folder)) for name, source in found.items()} == results
    assert study.take(isolates=[folder]) == list(found) and study.take() == []
    plain = folder / "batch/plain.fna"
    plain.with_suffix(".fna.gz").write_bytes(gzip.compress(plain.read_bytes()))
    plain.unlink()
    assert study.take() == ["plain"]


def test_an_isolate_cannot_have_a_samples_name(study):
    isolate = study.assembly("iso/B.fasta")
    for _ in ("in a new project", "and in one that has the sample"):
        with pytest.raises(InputError, match="rename its file or folder, as to B_isolate"):
            study.take(reads=[study.reads], isolates=[isolate])
        study.take(reads=[study.reads])


def test_a_lost_lane_is_named_but_archived_reads_are_not(study, caplog):
    lane = study.pair("A_L002")
    study.take(reads=[study.reads])
    with Project.open(study.db).write() as connection:
        connection.execute("UPDATE sra_runs SET status = 'complete'")
    for file in (*lane, *study.reads.glob("B_*")):
        file.unlink()
    assert study.take() == []
    assert f"sample=A step=input status=warning gone={lane[0]}" in caplog.text and "sample=B" not in caplog.text


def test_the_paths_of_a_shells_pattern_go_to_the_option_before_them(study, monkeypatch):
    def dry_run(*words):
        done = CliRunner().invoke(cli, ["run", "--db", "s.duckdb", "--dry-run", *words])
        return done.output + str(done.exception)

    monkeypatch.chdir(study.folder)
    for name in ("iso/x.fasta", "iso/y.fasta", "mags/M1/bins/bin.1.fa", "mags/M2/bins/bin.1.fa"):
        study.assembly(name)
    genomes = "--genomes", "mags/M1/bins", "mags/M2/bins"
    shown = dry_run("--isolates=iso/x.fasta", "iso/y.fasta", *genomes)
    assert "x.fasta" in shown and "y.fasta" in shown and "Genomes: 2" in shown
    files = sorted(map(str, study.reads.iterdir()))
    assert f"as in --reads {study.reads}," in dry_run(*genomes, "--reads", *files)
    assert "Put --reads, --isolates or --genomes before it" in dry_run("iso/x.fasta", *genomes)
    context = cli.get_command(None, "run").make_context("run", ["--db", "s.duckdb", *genomes, "runs.csv", "SRR4"])
    assert context.params["accessions"] == ("runs.csv", "SRR4") and len(context.params["genomes"]) == 2


def test_a_projects_accession_brings_its_runs_and_later_its_new_ones(study):
    def take():
        config = load_config(None, {"threads": 1})
        intake = plan_intake(study.db, StudyInputs(accessions=["prjna1"]), {"accessions_dir": study.reads}, config)
        intake.carry_out()
        return list(intake.samples)

    with StandIn(study.folder / "lists") as archive, patch.dict(os.environ, archive.environment):
        archive.add_run("SRR000001")
        assert take() == ["SRR000001"]
        archive.add_run("SRR000002", library_strategy="AMPLICON")
        assert take() == ["SRR000002"]
    assert study.rows("SELECT run_id, status FROM sra_runs") == [("SRR000001", "added"), ("SRR000002", "held")]


def test_a_name_that_the_locale_cannot_show_stops_nothing(study, metatrawl):
    sheet = study.folder / "s.csv"
    sheet.write_bytes("sample_id,read_1\nZoë,reads/B_R1.fq\n".encode())
    words = "run", "--db", study.db, "--reads", sheet, "--genomes", study.assembly("g.fna"), "--dry-run"
    done = metatrawl(*words, env={"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"})
    assert "Zo\\xeb\tsingle" in done.stdout

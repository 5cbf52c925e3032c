"""The flows, called from Python."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import replace

import hmp
import httpx
import pytest
from prefect import get_client
from prefect.settings import get_current_settings

from metatrawl import open_database
from metatrawl.archives.runs import RunRecord
from metatrawl.config.stages import SAMPLE_STAGES
from metatrawl.errors import InputError
from metatrawl.flows.plan import Paths
from metatrawl.flows.sync import profile_sra, sync_profile
from metatrawl.profile import stages
from metatrawl.project.catalog import Project
from metatrawl.project.register import register
from metatrawl.reads.sources import AlignmentFile, ReadFiles
from metatrawl.settings.counting import NullModelSettings, ProfileSettings
from metatrawl.sync import sample_specs
from metatrawl.sync.outcome import SamplesFailedError, watched_by

pytestmark = pytest.mark.usefixtures("server", "archive")


@pytest.fixture
def project(tmp_path):
    return Project.create(tmp_path / "project.duckdb")


@pytest.fixture
def fixed(shared):
    return Paths(**hmp.reference(shared))


@pytest.fixture
def add_reads(project, shared):
    def add(**samples):
        """Each name gets the reads of an HMP sample."""
        files = {name: hmp.read_files(shared, sample) for name, sample in samples.items()}
        sources = {name: ReadFiles(((one, two),), (orphans,)) for name, (one, two, orphans) in files.items()}
        register(project, sources, known_reads="replace")

    return add


@pytest.fixture
def mapped(monkeypatch):
    """The samples that reach the alignment stage."""
    names, count_reads = [], stages.count_reads
    monkeypatch.setattr(
        stages, "count_reads", lambda spec, *rest: names.append(spec.sample_id) or count_reads(spec, *rest)
    )
    return names


def add_runs(project, *runs):
    register(project, {run: [RunRecord(run)] for run in runs})


def query(project, sql):
    with project.read() as connection:
        return connection.execute(sql).fetchall()


def states(project):
    return dict(query(project, "SELECT run_id, status FROM sra_runs"))


def config(tmp_path, text):
    (tmp_path / "workflow.toml").write_text(text)
    return tmp_path / "workflow.toml"


def test_each_sample_is_a_subflow_named_after_it(project, fixed, add_reads):
    add_reads(**{"named {a}/../b": "hmp0074", "named é": "hmp0074"})
    progress = []
    with watched_by(lambda *done: progress.append(done)):
        assert sync_profile(project.path, fixed).complete == ["named {a}/../b", "named é"]
    with get_client(sync_client=True) as client:
        subflows = [run for run in client.read_flow_runs() if run.name.startswith("named")]
        parents = {client.read_task_run(run.parent_task_run_id).flow_run_id for run in subflows}
    assert len(subflows) == 2 and all(run.state.is_completed() for run in subflows) and len(parents) == 1
    assert progress == [(0, 2), (1, 2), (2, 2)]
    assert list((project.path.parent / "scratch").iterdir()) == []


def test_the_private_server_wants_its_password():
    url = get_current_settings().api.url
    assert httpx.URL(url).host == "127.0.0.1"
    assert httpx.post(f"{url}/flow_runs/filter", json={}, trust_env=False).status_code == 401


def test_a_failed_sample_stops_no_other_and_a_rerun_does_only_it(project, fixed, add_reads, shared, tmp_path, mapped):
    whole = hmp.read_files(shared, "hmp0062")[2].read_bytes()
    (reads := tmp_path / "cut.fastq.gz").write_bytes(whole[: len(whole) // 2])
    add_reads(good="hmp0074")
    register(project, {"cut": ReadFiles(singles=(reads,))})
    with pytest.raises(SamplesFailedError, match=r"1 of 2 samples failed.*cut\.fastq\.gz") as raised:
        sync_profile(project.path, fixed)
    assert raised.value.report.complete == ["good"]
    assert (states(project), sorted(mapped)) == ({"good": "complete", "cut": "failed"}, ["cut", "good"])
    reads.write_bytes(whole)
    assert sync_profile(project.path).complete == mapped[2:] == ["cut"]


def test_samples_with_nothing_found_or_nothing_mapped_are_complete(project, fixed, shared, sylph_db):
    foreign = ReadFiles(singles=(shared / "data" / "sylph" / "k12.R1.fq.gz",))
    for name, paths in {"screened": Paths(sylph_db=sylph_db), "mapped": fixed}.items():
        register(project, {name: foreign})
        assert sync_profile(project.path, paths).complete == [name]
    assert query(project, "SELECT count(*) FROM genome_stats") == [(0,)]


def test_held_long_and_unknown_runs_are_no_failures_and_are_not_tried_again(project, fixed, archive, shared):
    files = hmp.read_files(shared, "hmp0074")
    archive.add_run("SRR11", *files, library_strategy="AMPLICON")
    archive.add_run("SRR12", files[0], instrument_platform="OXFORD_NANOPORE")
    add_runs(project, "SRR11", "SRR12", "SRR13")
    assert len(sync_profile(project.path, fixed).skipped) == 3
    assert states(project) == {"SRR11": "held", "SRR12": "skipped", "SRR13": "unavailable"}
    assert sync_profile(project.path).requested == 0 and not archive.seen("file")


def test_a_misbehaving_archive_changes_no_result(tmp_path, archive, sylph_db):
    def results(name, failure_rate):
        archive.failure_rate = failure_rate
        add_runs(project := Project.create(tmp_path / name / "project.duckdb"), *hmp.RUNS)
        assert sync_profile(project.path, Paths(sylph_db=sylph_db)).complete == list(hmp.RUNS)
        assert query(project, "SELECT count(DISTINCT sample_id) FROM archive_metadata") == [(4,)]
        return query(project, "SELECT sample_id, genome, genes_id, digest FROM sample_genomes ORDER BY ALL")

    calm = results("calm", 0)
    assert len(archive.seen("download")) == 1
    archive.fail("download", "corrupt", "html")
    assert results("rough", 0.35) == calm and {row[0] for row in calm} >= {"SRR000001", "SRR000004"}
    assert len({request.fault for request in archive.requests}) > 5


def test_a_sample_whose_genome_cannot_be_fetched_fails_and_keeps_its_download(project, archive, sylph_db, tmp_path):
    add_runs(project, "SRR000001")
    settings = config(
        tmp_path, "[stages.genome_download]\nretries = 1\nretry_delay_seconds = 0\n[archives]\nattempts = 1"
    )
    archive.fail("download", "500", "500")
    archive.fail("dataset_report", *["500"] * 2)
    with pytest.raises(SamplesFailedError):
        sync_profile(project.path, Paths(sylph_db=sylph_db), workflow_config=settings)
    assert list((tmp_path / "scratch" / "SRR000001").rglob("*.fastq.gz"))
    assert sync_profile(project.path).complete == ["SRR000001"]
    assert len(archive.seen("file")) == 3 and not list((tmp_path / "scratch").iterdir())


def test_a_folder_of_the_users_in_scratch_is_left_alone(project, fixed, shared, tmp_path):
    (folder := tmp_path / "scratch" / "mine").mkdir(parents=True)
    reads = shutil.copy(hmp.read_files(shared, "hmp0074")[0], folder / "reads.fastq.gz")
    register(project, {"mine": ReadFiles(singles=(reads,))})
    sync_profile(project.path, fixed)
    assert sorted((tmp_path / "scratch").rglob("*")) == [folder, reads]


@pytest.mark.parametrize(("setting", "most"), [("", 3), ("scratch_gb = 0.001", 1), ("sample_workers = 2", 2)])
def test_downloads_overlap_unless_scratch_or_sample_workers_forbid(
    project, fixed, archive, shared, tmp_path, monkeypatch, setting, most
):
    for run in ("SRR21", "SRR22", "SRR23"):
        archive.add_run(run, *hmp.read_files(shared, "hmp0041"))
        add_runs(project, run)
    on_disk, enough, download = [], threading.Barrier(most), sample_specs.fetch_reads

    def watched(*arguments):
        reads = download(*arguments)
        on_disk.append(len(list((tmp_path / "scratch").glob("*/downloads"))))
        if len(on_disk) <= most:
            enough.wait(30)
        return reads

    monkeypatch.setattr(sample_specs, "fetch_reads", watched)
    assert len(sync_profile(project.path, fixed, workflow_config=config(tmp_path, setting)).complete) == 3
    assert max(on_disk) == most


def test_samples_are_counted_together_only_if_memory_allows(project, fixed, add_reads, tmp_path, monkeypatch):
    count_reads, met = stages.count_reads, []

    def meet(*arguments):
        try:
            met.append(both.wait(patience) is not None)
        except threading.BrokenBarrierError:
            met.append(False)
        return count_reads(*arguments)

    monkeypatch.setattr(stages, "count_reads", meet)
    for memory_gb, patience in ((8, 30), (0.65, 0.5)):  # noqa: B007
        both = threading.Barrier(2)
        add_reads(**{f"{name}{memory_gb}": "hmp0074" for name in "ab"})
        settings = config(tmp_path, f"memory_gb = {memory_gb}\n[stages.alignment]\nworkers = 2\nthreads = 1")
        sync_profile(project.path, fixed, workflow_config=settings, threads=2)
    assert met == [True, True, False, False]


def test_two_syncs_never_repeat_work(project, fixed, add_reads, mapped):
    add_reads(**dict.fromkeys("abcdefgh", "hmp0074"))
    with ThreadPoolExecutor() as pool:
        syncs = [pool.submit(copy_context().run, sync_profile, project.path, fixed) for _ in range(2)]
    assert sorted(mapped) == sorted(name for sync in syncs for name in sync.result().complete) == list("abcdefgh")


def test_reads_that_are_replaced_during_mapping_are_not_committed(project, fixed, add_reads, monkeypatch):
    add_reads(a="hmp0074")
    count_reads = stages.count_reads
    monkeypatch.setattr(stages, "count_reads", lambda *arguments: add_reads(a="hmp0062") or count_reads(*arguments))
    with pytest.raises(SamplesFailedError, match="given other reads"):
        sync_profile(project.path, fixed)
    sync_profile(project.path)
    assert query(project, "SELECT reads_in FROM samples") == [(7017,)]


def test_a_changed_error_model_restates_without_mapping(project, fixed, add_reads, mapped):
    add_reads(a="hmp0041")
    sync_profile(project.path, fixed)
    [(before,)] = query(project, "SELECT SNV_count FROM genome_stats")
    strict = ProfileSettings(null_model=NullModelSettings(error_rate=0.1))
    assert sync_profile(project.path, profile=strict).restated == 1
    assert query(project, "SELECT SNV_count FROM genome_stats")[0][0] < before
    assert (sync_profile(project.path).restated, mapped) == (0, ["a"])


def test_samples_made_otherwise_are_reported_and_redone_on_request(project, fixed, add_reads, tmp_path, caplog):
    def warnings(*arguments, **options):
        caplog.clear()
        assert sync_profile(project.path, *arguments, **options).requested == 0
        return [line.split("differs=")[1].split()[0] for line in caplog.messages if "stale_samples=1" in line]

    add_reads(a="hmp0074")
    sync_profile(project.path, fixed)
    header, letters = fixed.reference_genome.read_text().split("\n", 1)
    (copy := tmp_path / "copy.fa").write_text(f"{header}\n{letters.lower()}")
    assert warnings(replace(fixed, reference_genome=copy)) == []
    (other := tmp_path / "other.fa").write_text(f"{header}\nACGT{letters}")
    assert warnings(replace(fixed, reference_genome=other)) == ["reference"]
    assert warnings(fixed, ProfileSettings(min_mapq=5, alignment_engine="minimap2")) == ["min_mapq,alignment_engine"]
    assert warnings() == ["min_mapq,alignment_engine"]
    assert sync_profile(project.path, reprofile=True).complete == ["a"]
    assert warnings(reprofile=True) == [] and query(project, "SELECT engine FROM samples") == [("minimap2",)]


def test_alignments_need_a_reference(project, fixed, shared, sylph_db):
    register(project, {"a": AlignmentFile(shared / "data" / "hmp" / "hmp0062.bam")})
    with pytest.raises(SamplesFailedError, match="needs its reference: give --reference-genome"):
        sync_profile(project.path, Paths(sylph_db=sylph_db))
    sync_profile(project.path, fixed)
    assert query(project, "SELECT engine, reads_mapped > 1000 FROM samples") == [("bam", True)]


def test_listed_accessions_replace_the_screen(project, add_reads, tmp_path):
    add_reads(listed="hmp0074", unlisted="hmp0074")
    (tmp_path / "listed.accessions.txt").write_text(hmp.GENOME)
    with pytest.raises(SamplesFailedError, match=r"has no unlisted\.accessions\.txt"):
        sync_profile(project.path, Paths(accessions_dir=tmp_path))
    assert query(project, "SELECT sample_id, genome FROM genome_stats") == [("listed", hmp.GENOME)]


def test_stages_in_child_processes_and_bowtie2_give_results_too(tmp_path, shared, sylph_db, program):
    program("bowtie2")

    def coverage(name, text):
        add_runs(project := Project.create(tmp_path / name / "project.duckdb"), "SRR000001")
        sync_profile(project.path, Paths(sylph_db=sylph_db), workflow_config=config(tmp_path, text))
        assert not list((tmp_path / name / "scratch").iterdir())
        return query(project, "SELECT coverage FROM genome_stats")[0][0]

    in_children = "".join(f"[stages.{stage}.environment]\nA = 'b'\n" for stage in SAMPLE_STAGES)
    assert (here := coverage("here", "")) == coverage("children", in_children) > 30
    assert coverage("bowtie2", "[profile]\nalignment_engine = 'bowtie2'") == pytest.approx(here, rel=0.05)


def test_profile_sra_writes_bundles_and_leaves_the_project_alone(project, fixed, tmp_path):
    before = project.path.read_bytes()
    assert profile_sra(project.path, ["SRR000002"], fixed).complete == ["SRR000002"]
    assert project.path.read_bytes() == before and not list(project.store_folder.rglob("*.parquet"))
    add_runs(project, "SRR000002")
    sync_profile(project.path, replace(fixed, output_dir=tmp_path / "kept"), keep_profile_outputs=True)
    bundles = [tmp_path / folder / "SRR000002.profile.parquet" for folder in ("outputs", "kept")]
    assert bundles[0].read_bytes() == bundles[1].read_bytes()
    assert len(open_database(project.path).sample("SRR000002").profile().collect()) > 1000
    (mine := tmp_path / "kept/SRR000002.sylph.tsv").write_text("mine")
    with pytest.raises(SamplesFailedError, match="is not as this project wrote it"):
        profile_sra(project.path, ["SRR000002"], replace(fixed, output_dir=mine.parent))
    assert mine.read_text() == "mine"


@pytest.mark.parametrize(
    ("paths", "message"),
    [
        ({}, "nothing to map the reads to"),
        ({"sylph_db": "missing.syldb"}, r"--sylph-db names .*missing\.syldb"),
        ({"sylph_db": "text"}, "not a sylph database"),
        ({"reference_genome": "text"}, "needs both --reference-genome and --reference-stb"),
        ({"reference_genome": "text", "reference_stb": "text"}, "not a FASTA file"),
    ],
)
def test_bad_references_stop_the_run_before_any_sample(project, archive, tmp_path, paths, message):
    add_runs(project, "SRR000001")
    (tmp_path / "text").write_text("one\ttwo\n")
    with pytest.raises(InputError, match=message):
        sync_profile(project.path, Paths(**{name: tmp_path / file for name, file in paths.items()}))
    assert states(project) == {"SRR000001": "added"} and not archive.requests
    assert query(project, "SELECT key FROM project_settings") == [("format_version",)]


def test_the_flow_itself_looks_for_programs(project, fixed, add_reads, tmp_path, monkeypatch):
    """A deployed run does not pass through the command line."""
    add_reads(a="hmp0074")
    monkeypatch.setenv("PATH", str(tmp_path))
    bowtie2 = ProfileSettings(alignment_engine="bowtie2")
    with pytest.raises(InputError, match="bowtie2 is not installed"):
        sync_profile(project.path, fixed, bowtie2)
    assert states(project) == {"a": "added"}
    with pytest.raises(SamplesFailedError, match="bowtie2-build is not installed"):
        sync_profile(project.path, fixed, bowtie2, skip_dependency_check=True)

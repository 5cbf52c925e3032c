"""The commands as processes: what they import, print and leave behind."""

import os
import pty
import signal
import subprocess
import sys
from contextlib import suppress

import hmp
import psutil
import pytest

from metatrawl.archives.runs import RunRecord
from metatrawl.project.catalog import Project
from metatrawl.project.register import register
from metatrawl.reads.sources import ReadFiles

pytestmark = pytest.mark.usefixtures("archive")


@pytest.fixture
def project(tmp_path):
    return Project.create(tmp_path / "project.duckdb")


@pytest.fixture
def sync(project, shared):
    fasta, stb = hmp.reference(shared).values()
    return ["sync-profile", "--db", project.path, "--reference-genome", fasta, "--reference-stb", stb]


def test_a_failure_shows_in_the_exit_code_and_commands_without_work_stay_light(metatrawl, project, sync, tmp_path):
    register(project, {"SRR000003": [RunRecord("SRR000003")]})
    (bad := tmp_path / "bad.fastq").write_text("not reads\n")
    register(project, {"bad": ReadFiles(singles=(bad,))})
    upstream_flags = "--backend rust_profiler --null-model-type poisson --null-model-max-total-reads 9"
    upstream_flags += " --allow-incompatible-profiles --skip-dependency-check --scratch-dir scratch"
    done = metatrawl(*sync, *upstream_flags.split(), code=1, cwd=tmp_path)
    assert done.stdout == "sync-profile requested=2 imported=1 skipped=0 failed=1\n"
    *lines, last = done.stderr.splitlines()
    assert all(line.startswith("METATRAWL ") for line in lines) and last.startswith("Error: 1 of 2 samples failed")
    assert "METATRAWL sample=SRR000003 step=cleanup status=done removed=scratch/SRR000003" in lines
    status = metatrawl("status", "--db", project.path).stdout.split()
    assert {"active_runs=2", "complete_samples=1", "remaining_profiles=1", "failed_runs=1"} <= set(status)

    metatrawl("runs", "delete", "--db", project.path, "bad")
    for arguments in (["--help"], ["status", "--db", project.path], sync, [*sync, "--cache-dir", tmp_path / "other"]):
        plain = {name: value for name, value in os.environ.items() if not name.startswith("METATRAWL_")}
        command = [sys.executable, "-X", "importtime", "-m", "metatrawl", *arguments]
        imports = subprocess.run(command, env=plain, capture_output=True, text=True, check=True).stderr
        modules = {line.split("|")[-1].strip() for line in imports.splitlines()}
        assert "click" in modules and not modules & {"prefect", "numpy", "pydantic", "pyarrow", "polars"}, arguments


def test_a_dry_run_gives_sizes_and_changes_nothing(metatrawl, project, sync, archive, shared, tmp_path):
    archive.add_run("SRR9", hmp.read_files(shared, "hmp0074")[0], library_strategy="AMPLICON")
    register(project, {run: [RunRecord(run)] for run in ("SRR000001", "SRR9")})
    before = project.path.read_bytes(), sorted(tmp_path.rglob("*"))
    _, download, held, total = metatrawl(*sync, "--dry-run").stdout.splitlines()
    size = sum(file.stat().st_size for file in hmp.read_files(shared, "hmp0041"))
    assert download.split() == ["SRR000001", "ena", str(size), str(size)] and held.split()[:2] == ["SRR9", "held"]
    assert total == f"dry-run samples=1 restate=0 download_gb={size / 1e9:.3f} scratch_gb={size / 1e9:.3f}"
    assert (project.path.read_bytes(), sorted(tmp_path.rglob("*"))) == before and not archive.seen("file")


def test_a_cluster_stage_without_its_scheduler_is_refused_up_front(metatrawl, sync):
    done = metatrawl(*sync, code=1, env={"METATRAWL_STAGES__ALIGNMENT__EXECUTION": "slurm", "PATH": ""})
    assert done.stderr.startswith('Error: [stages.alignment] has execution = "slurm"')


def test_a_missing_program_is_named_up_front(metatrawl, project, sylph_db, tmp_path):
    register(project, {"SRR000003": [RunRecord("SRR000003")]})
    env = {"METATRAWL_SCREEN_ENGINE": "sylph", "PATH": str(tmp_path)}
    done = metatrawl("sync-profile", "--db", project.path, "--sylph-db", sylph_db, code=1, env=env)
    assert done.stderr.startswith("Error: sylph is not installed")


def test_profile_sra_feeds_profiles_import(metatrawl, project, sync, tmp_path):
    register(project, {"SRR000002": [RunRecord("SRR000002")]})
    metatrawl("profiles", "remaining", "--db", project.path, "--output-file", tmp_path / "remaining.csv")
    done = metatrawl("profile-sra", *sync[1:], "--remaining-csv", tmp_path / "remaining.csv")
    assert done.stdout == "profile-sra requested=1 completed=1 skipped=0 failed=0\n"
    files = {"profile": "profile.parquet", "genome-stats": "genome_stats.parquet", "sylph-abundance": "sylph.tsv"}
    flags = [f"--{flag}-file={tmp_path}/outputs/SRR000002.{ending}" for flag, ending in files.items()]
    metatrawl("profiles", "import", "--db", project.path, "--run-id", "SRR000002", *flags)
    assert "complete_samples=1" in metatrawl("status", "--db", project.path).stdout


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -9)])
def test_a_stopped_sync_leaves_no_child_and_its_sample_pending(project, sync, shared, tmp_path, number, code):
    """bowtie2-build is a program that says when it has started, and never ends."""
    os.mkfifo(started := tmp_path / "started")
    for name in ("bin", "tmp"):
        (tmp_path / name).mkdir()
    (tmp_path / "bin" / "bowtie2-build").write_text(f"#!/bin/sh\necho > {started}\nexec sleep 600\n")
    (tmp_path / "bin" / "bowtie2-build").chmod(0o755)
    register(project, {"a": ReadFiles(singles=(hmp.read_files(shared, "hmp0074")[0],))})
    command = [sys.executable, "-m", "metatrawl", *sync, "--alignment-engine=bowtie2", "--skip-dependency-check"]
    env = os.environ | {"PATH": f"{tmp_path / 'bin'}:{os.environ['PATH']}", "TMPDIR": str(tmp_path / "tmp")}
    with psutil.Popen(command, env=env, stderr=subprocess.PIPE, text=True) as process:
        started.read_text()
        children = process.children(recursive=True)
        process.send_signal(number)
        assert "Traceback" not in process.stderr.read() and process.wait() == code
    _, alive = psutil.wait_procs(children, timeout=5)
    assert len(children) >= 3 and all(child.status() == psutil.STATUS_ZOMBIE for child in alive)
    assert not list((tmp_path / "tmp").glob(".metatrawl-*"))
    assert number == signal.SIGKILL or not list((tmp_path / "scratch").iterdir())
    with project.read() as connection:
        assert connection.execute("SELECT status FROM sra_runs").fetchall() == [("added",)]


def test_a_terminal_shows_a_progress_bar(project, sync):
    register(project, {"SRR000003": [RunRecord("SRR000003")]})
    screen, terminal = pty.openpty()
    shown = b""
    env = os.environ | {"TERM": "xterm"}
    with subprocess.Popen([sys.executable, "-m", "metatrawl", *sync], stderr=terminal, env=env), suppress(OSError):
        os.close(terminal)
        while more := os.read(screen, 4096):
            shown += more
    os.close(screen)
    assert b"Profiling" in shown and b"1/1" in shown and b"METATRAWL" in shown


def test_flows_called_one_after_another_from_a_notebook_each_get_a_private_server(project, shared, tmp_path):
    register(project, {"SRR000003": [RunRecord("SRR000003")]})
    code = f"""
import asyncio, os, psutil
from pathlib import PosixPath
from metatrawl.flows.plan import Paths
from metatrawl.flows.sync import profile_sra, sync_profile
from prefect.concurrency.services import _no_limits_cache

async def cell(db, paths):
    assert sync_profile(db, paths).complete == ["SRR000003"]
    _no_limits_cache.clear()  # as after a few seconds
    assert profile_sra(db, ["SRR000003"]).complete == ["SRR000003"]

asyncio.run(cell({str(project.path)!r}, Paths(**{hmp.reference(shared)!r})))
assert os.environ["DO_NOT_TRACK"] == "1" and not psutil.Process().children()
"""
    env = {name: value for name, value in os.environ.items() if name != "DO_NOT_TRACK"}
    env["PREFECT_HOME"] = str(tmp_path / "prefect")
    done = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True)
    assert done.returncode == 0 and "temporary server" not in done.stderr, done.stderr
    assert not (tmp_path / "prefect" / "prefect.db").exists()


def test_check_fails_only_for_what_is_required(metatrawl, tmp_path):
    assert "bowtie2\toptional" in metatrawl("check", env={"PATH": str(tmp_path)}).stdout
    for package in ("mappy", "pysam"):
        (tmp_path / f"{package}.py").write_text("raise ImportError('libz.so.1 is missing')")
    broken = metatrawl("check", code=1, env={"PYTHONPATH": str(tmp_path)})
    assert "pysam\tMISSING\tlibz.so.1 is missing" in broken.stdout and "mappy\toptional" in broken.stdout

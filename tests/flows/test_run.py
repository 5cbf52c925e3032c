"""`metatrawl run` as a user meets it: on a terminal at first, and then again in a script."""

import os
import pty
import re
import subprocess
import sys
from contextlib import suppress

import pytest
from click.testing import CliRunner
from made_searches import fasta
from small_study import simulated_scaffolds, strain, write_reads

from metatrawl.cli import cli
from metatrawl.report import shared_strains
from metatrawl.strains.verdicts import PROBABLE

SCAFFOLDS = simulated_scaffolds(20_000)
LINEAGE = "d__Bacteria;p__Bacteroidota;c__;o__;f__;g__Bacteroides;s__Bacteroides fragilis"


def on_a_terminal(folder, *arguments):
    """The exit code, and what was shown, without its colours."""
    ours, theirs = pty.openpty()
    command, env = [sys.executable, "-m", "metatrawl", *arguments], os.environ | {"TERM": "xterm", "COLUMNS": "120"}
    with subprocess.Popen(command, cwd=folder, env=env, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        shown = b""
        with suppress(OSError):  # which is how a terminal ends
            while more := os.read(ours, 65536):
                shown += more
    os.close(ours)
    return process.returncode, re.sub(r"\x1b\[[\d;?]*\w", "", shown.decode())


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    """Two bins of one species, two samples that share a strain, one that does not, and one that is cut short."""
    folder = tmp_path_factory.mktemp("run")
    for name, differences in ("M1", 0), ("M2", 40):
        (folder / "bins" / name).mkdir(parents=True)
        (folder / "bins" / name / "bin.1.fa").write_text(fasta(strain(SCAFFOLDS, differences).items()))
    (folder / "reads").mkdir()
    for name, differences in ("mother", 5), ("infant", 5), ("stranger", 40), ("broken", 20):
        first, _ = write_reads(folder / "reads" / name, strain(SCAFFOLDS, differences))
    first.write_bytes(first.read_bytes()[:-100])
    (folder / "people.csv").write_text("sample_id,subject\nmother,m\ninfant,i\n")
    (folder / "names.tsv").write_text(f"user_genome\tclassification\nM1_bin.1\t{LINEAGE}\nM2_bin.1\t{LINEAGE}\n")
    inputs = "--reads reads --genomes bins --metadata people.csv --taxonomy names.tsv"
    return folder, *on_a_terminal(folder, "run", "--db", "out/study.duckdb", *inputs.split())


def test_a_terminal_shows_the_phases_and_ends_with_the_findings(first_run):
    folder, _, shown = first_run
    assert "mother_1.fastq.gz + mother_2.fastq.gz" in shown and "Profiling samples" in shown
    assert "Strains are shared by 1 of 3 comparable pairs" in shown
    assert re.search(r"Bacteroides fragilis \(M\d_bin.1\): infant and mother", shown)
    assert f"Report: {folder}/out/report/index.html" in shown and "METATRAWL" not in shown
    assert "METATRAWL sample=mother step=import status=done" in (folder / "out" / "study.duckdb.run.log").read_text()
    assert shared_strains._PROBABLE == PROBABLE


def test_a_failed_sample_stops_no_other_but_fails_the_command(first_run):
    _, code, shown = first_run
    assert code == 1 and re.search(r"Error: 1 of 4 samples failed.* broken: .*broken_1.fastq.gz is cut short", shown)


def test_later_runs_refresh_the_tables_and_are_light_when_there_is_nothing_to_do(first_run, metatrawl):
    folder = first_run[0] / "out"

    def in_process(*words):
        done = CliRunner().invoke(cli, [*words, "--db", str(folder / "study.duckdb")], catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return done

    assert "dry-run samples=1 " in in_process("run", "--dry-run").stdout
    in_process("runs", "delete", "broken", "stranger")
    (folder.parent / "people.csv").write_text("sample_id,subject\nmother,m\ninfant,baby\n")
    again = in_process("run")
    assert "1 of 1 comparable pair" in again.stdout and "METATRAWL" in again.stderr and "\x1b" not in again.stdout
    assert "stranger" not in (folder / "strains" / "pairs.csv").read_text()
    assert "baby" in next((folder / "strains" / "networks").iterdir()).read_text()

    written = {path: path.stat().st_mtime_ns for path in (folder / "study.duckdb", *folder.glob("[sr][te]*/*.*"))}
    idle = metatrawl("run", "--db", "study.duckdb", cwd=folder, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert "infant and mother" in idle.stdout and not re.search(r"\| +(numpy|polars|prefect)$", idle.stderr, re.M)
    assert written == {path: path.stat().st_mtime_ns for path in written}

    (folder / "strains" / "sharing.csv").unlink()
    in_process("run")
    assert (folder / "strains" / "sharing.csv").exists()

"""A project whose samples are profiled in milliseconds, and a way to hold one up."""

import os
import random
import time

import psutil
import pytest
from made_reads import fastq

from metatrawl.project.catalog import Project
from metatrawl.project.register import register
from metatrawl.reads.sources import ReadFiles

GENOME = "".join(random.Random(0).choices("ACGT", k=3000))
READS = fastq(GENOME[at : at + 100] for at in range(0, 2900, 10))


def eventually(read, seconds=240):
    """The first true value."""
    deadline = time.monotonic() + seconds
    while not (value := read()):
        if time.monotonic() > deadline:
            pytest.fail("it never happened")
        time.sleep(0.3)
    return value


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class TinyProject:
    def __init__(self, folder):
        self.folder, self.db = folder, folder / "project.duckdb"
        self.project = Project.create(self.db)
        (folder / "g.fna").write_text(f">chr\n{GENOME}\n")
        (folder / "g.stb").write_text("chr\tg\n")
        self.reference = ["--reference-genome", folder / "g.fna", "--reference-stb", folder / "g.stb"]

    def add(self, *names, reads=READS):
        for name in names:
            (file := self.folder / f"{name.encode().hex()}.fastq").write_text(reads)
            register(self.project, {name: ReadFiles(singles=(file,))})

    def states(self):
        with self.project.read() as connection:
            return dict(connection.execute("SELECT run_id, status FROM sra_runs").fetchall())

    def stuck_config(self):
        """A config under which each alignment is a child process that never ends, and a count of those started."""
        (folder := self.folder / f"stuck-{os.urandom(4).hex()}").mkdir()
        (folder / "sitecustomize.py").write_text(
            f"import os, time\nopen(f'{folder}/{{os.getpid()}}.pid', 'w').close()\ntime.sleep(600)\n"
        )
        (folder / "workflow.toml").write_text(
            f"sample_workers = 2\n[stages.alignment.environment]\nPYTHONPATH = '{folder}'\n"
        )
        return folder / "workflow.toml", lambda: [int(file.stem) for file in folder.glob("*.pid")]

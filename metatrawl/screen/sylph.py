"""Which genomes of the sylph databases a sample holds, through the embedded pysylph."""

import json
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Self

from metatrawl.errors import ToolError
from metatrawl.io.files import temporary_folder
from metatrawl.reads.fastq import TextBatch
from metatrawl.reads.sources import ReadFiles
from metatrawl.screen.candidates import candidates, write_for_sylph
from metatrawl.screen.hits import Hit, merge_hits
from metatrawl.screen.kept import KeptSketch
from metatrawl.screen.lookup import SampleKmers
from metatrawl.screen.opened import OpenDatabases
from metatrawl.screen.sketching import sketch_reads
from metatrawl.screen.sylph_files import sample_entries


class Screen:
    """A context manager whose `screen` any number of threads may call at once. A bad database raises InputError.

    Large databases are indexed in the folder `cache`. A sample's reads are sketched and its candidates are picked in
    the calling thread. A child process then profiles those, with `threads` threads and `env` added to its environment.
    """

    def __init__(
        self, databases: Sequence[Path], cache: Path, threads: int = 1, env: Mapping[str, str] | None = None
    ) -> None:
        self._databases, self._threads = OpenDatabases(databases, cache), threads
        self._env = {**os.environ, "RAYON_NUM_THREADS": str(threads), **(env or {})}
        self._lock = threading.Lock()
        self._children: set[subprocess.Popen[bytes]] = set()
        self._closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Screens that are still running end with a ToolError."""
        with self._lock:
            self._closed = True
            for child in self._children:
                child.kill()
        self._databases.__exit__()

    def screen(
        self, reads: ReadFiles, keep: Path | None = None, see: Callable[[TextBatch], None] | None = None
    ) -> list[Hit]:
        """Bad reads raise InputError, and a process that dies raises ToolError.

        A `KeptSketch` is written to the file `keep`, whose folder then also takes the working files. `see` is
        called with each batch of reads in turn.
        """

        def check(batch: TextBatch) -> None:
            self._require_open()
            if see:
                see(batch)

        if not reads.paths:
            return []
        if keep:
            keep.parent.mkdir(parents=True, exist_ok=True)
        sampling = self._databases.sampling
        with temporary_folder(keep.parent if keep else None) as folder:
            sketch_reads(reads, sampling, sketch := folder / "reads.sylsp", self._threads, check)
            if keep:
                keep.write_bytes(KeptSketch.of(sketch, sampling).to_bytes())
            return self.profile(sketch, folder)

    def profile(self, sketch: Path, folder: Path) -> list[Hit]:
        """The hits of a file that `sketch_reads` wrote. Working files are left in `folder`."""
        try:
            files = self._write_candidates(sketch, folder)
        except (ValueError, OSError):
            self._require_open()  # stopping closes the databases
            raise
        return merge_hits(self._run_child(files)) if files else []

    def _write_candidates(self, sketch: Path, folder: Path) -> tuple[Path, Path] | None:
        databases, entries = self._databases, sample_entries(sketch)
        sample = SampleKmers(entries["hash"], entries["count"], databases.sampling)
        del entries  # its pages would count as memory twice
        chosen = candidates(databases, sample, databases.shortlist(sample))
        return write_for_sylph(databases, sample, chosen, folder) if chosen else None

    def _run_child(self, files: tuple[Path, Path]) -> list[tuple[str, float, float]]:
        with self._lock:
            self._require_open()
            child = subprocess.Popen(
                [sys.executable, "-P", "-m", "metatrawl.screen.worker", *files],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=self._env,
                process_group=0,
            )
            self._children.add(child)
        try:
            hits, said = child.communicate()
        finally:
            child.kill()
            child.wait()
            with self._lock:
                self._children.remove(child)
        self._require_open()
        if child.returncode:
            raise ToolError(self._cause_of_death(child.returncode, said.decode(errors="replace")))
        return [tuple(hit) for hit in json.loads(hits)]

    def _require_open(self) -> None:
        if self._closed:
            raise ToolError("The screen was stopped")

    def _cause_of_death(self, status: int, said: str) -> str:
        subject = f"The screen against {self._databases}"
        if status == -signal.SIGKILL:
            return f"{subject} was killed, most likely for lack of memory. Lower [stages.sylph] workers."
        ending = f"signal {-status}" if status < 0 else f"status {status}"
        causes = "memory ran out, or the database is damaged"
        return f"{subject} ended with {ending}. Likely causes: {causes}. {' '.join(said.split())[-500:]}".strip()

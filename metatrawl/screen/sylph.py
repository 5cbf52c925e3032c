"""Which genomes of the sylph databases a sample holds, through the embedded pysylph."""

import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from metatrawl import errors
from metatrawl.errors import InputError, ToolError
from metatrawl.io.files import temporary_folder
from metatrawl.reads.sources import ReadFiles
from metatrawl.screen.contents import Sampling
from metatrawl.screen.hits import Hit, merge_hits
from metatrawl.screen.kept import KeptSketch
from metatrawl.screen.sketching import sketch_reads


class Screen:
    """A context manager whose `screen` any number of threads may call at once.

    One child process loads the databases, at the first call and again if it dies. A sample's reads are sketched in
    the calling thread, and the sketch is profiled in a fork of the child, where `threads` search the database. `env` is
    added to the child's environment.
    """

    def __init__(self, databases: Sequence[Path], threads: int = 1, env: Mapping[str, str] | None = None) -> None:
        if missing := [database for database in databases if not database.is_file()]:
            raise InputError(f"The sylph database {missing[0]} does not exist")
        self._databases, self._threads = databases, threads
        self._env = {**os.environ, "RAYON_NUM_THREADS": str(threads), **(env or {})}
        self._lock = threading.Lock()
        self._worker: _Worker | None = None
        self._closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Screens that are still running end with a ToolError."""
        self._closed = True
        if self._worker:
            self._worker.stop()

    def screen(self, reads: ReadFiles, keep: Path | None = None) -> list[Hit]:
        """Bad reads or a bad database raise InputError, and a process that dies raises ToolError.

        A `KeptSketch` is written to the file `keep`, whose folder then also takes the working files.
        """
        sampling = self._running_worker().sampling
        if not reads.paths:
            return []
        if keep:
            keep.parent.mkdir(parents=True, exist_ok=True)
        with temporary_folder(keep.parent if keep else None) as folder:
            sketch_reads(reads, sampling, sketch := folder / "reads.sylsp", self._threads, self._require_open)
            if keep:
                keep.write_bytes(KeptSketch.of(sketch, sampling).to_bytes())
            worker = self._running_worker()
            if worker.sampling != sampling:
                raise ToolError(f"{' or '.join(map(str, self._databases))} was replaced during the screen")
            return merge_hits(worker.screen(sketch))

    def _require_open(self) -> None:
        if self._closed:
            raise ToolError("The screen was stopped")

    def _running_worker(self) -> "_Worker":
        with self._lock:
            self._require_open()
            if self._worker is None or self._worker.process.poll() is not None:
                self._worker = self._load()
            return self._worker

    def _load(self) -> "_Worker":
        if self._worker:
            self._worker.stop()
        self._worker = _Worker(self._databases, self._env)
        try:
            self._worker.sampling = Sampling(**self._worker.receive(self._worker.control))
        except BaseException:
            self._worker.stop()
            raise
        return self._worker


class _Worker:
    """Our side of metatrawl.screen.worker."""

    sampling: Sampling

    def __init__(self, databases: Sequence[Path], env: Mapping[str, str]) -> None:
        self._databases = databases
        self._stopping = threading.Lock()
        self._stderr = tempfile.TemporaryFile("a+b")  # noqa: SIM115 (closed by stop)
        self.control, theirs = socket.socketpair()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "metatrawl.screen.worker", str(theirs.fileno()), *databases],
                stdin=subprocess.DEVNULL,
                stderr=self._stderr,
                pass_fds=[theirs.fileno()],
                env=env,
                process_group=0,
            )

    def screen(self, sketch: Path) -> list[tuple[str, float, float]]:
        request = json.dumps(str(sketch.absolute()))
        line, theirs = socket.socketpair()
        with line:
            with suppress(OSError):  # a dead worker, of which `receive` tells
                with theirs:
                    socket.send_fds(self.control, [b"."], [theirs.fileno()])
                line.sendall(request.encode() + b"\n")
            return self.receive(line)

    def receive(self, line: socket.socket) -> Any:
        reply = {}
        with suppress(ConnectionError, ValueError), line.makefile("rb") as replies:
            reply = json.loads(replies.readline())
        if "result" in reply:
            return reply["result"]
        if "error" in reply:
            raise getattr(errors, reply["error"])(reply["message"])
        raise ToolError(self._cause_of_death(reply["status"] if reply else self.process.wait()))

    def stop(self) -> None:
        with self._stopping:
            if self.process.poll() is None:
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
            self.control.close()
            self._stderr.close()

    def _cause_of_death(self, status: int) -> str:
        subject = f"The screen against {' and '.join(map(str, self._databases))}"
        with self._stopping:
            if self._stderr.closed:
                return f"{subject} was stopped"
            self._stderr.seek(0)
            said = " ".join(self._stderr.read().decode(errors="replace").split())[-500:]
        if status == -signal.SIGKILL:
            gigabytes = sum(database.stat().st_size for database in self._databases) * 1.2 / 1e9
            return (
                f"{subject} was killed, most likely for lack of memory. The database needs about {gigabytes:.1f} GB, "
                "and a deep sample a few more. Lower [stages.sylph] workers, or use a database made with -c 1000."
            )
        ending = f"signal {-status}" if status < 0 else f"status {status}"
        causes = "memory ran out, or the database is damaged or was sketched with --disable-profiling"
        return f"{subject} ended with {ending}. Likely causes: {causes}. {said}".strip()

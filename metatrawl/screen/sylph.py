"""Which genomes of a sylph database a sample holds, through the embedded pysylph."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from metatrawl.errors import InputError, ToolError
from metatrawl.reads.sources import ReadFiles
from metatrawl.screen.hits import Hit, merge_hits


class Screen:
    """A context manager whose `screen` any number of threads may call.

    One child process loads the database, at the first call and again if it dies. Each sample is sketched in a
    child of its own, which never loads it. `threads` search the database; `env` is added to the children's.
    """

    def __init__(self, database: Path, threads: int = 1, env: Mapping[str, str] | None = None) -> None:
        if not database.is_file():
            raise InputError(f"The sylph database {database} does not exist")
        self._database = database
        self._env = {**os.environ, "RAYON_NUM_THREADS": str(threads), **(env or {})}
        self._lock = threading.Lock()
        self._children: set[_Child] = set()
        self._profiler: _Child | None = None
        self._sketching: dict[str, int] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for child in list(self._children):
            self._stop(child)

    def screen(self, reads: ReadFiles, scratch: Path | None = None) -> list[Hit]:
        """Bad files raise InputError, and a child that dies ToolError. The sketch is kept in `scratch` meanwhile."""
        with self._lock:
            self._loaded()
        if scratch:
            scratch.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=scratch) as folder:
            sketch = Path(folder, "sample.sylsp")
            sketcher = self._start("Sketching the reads", "A deep sample needs a few GB of memory.")
            try:
                sketcher.call("sketch", pairs=reads.pairs, singles=reads.singles, output=sketch, **self._sketching)
            finally:
                self._stop(sketcher)
            with self._lock:
                return merge_hits(self._loaded().call("profile", sketch=sketch))

    def _loaded(self) -> "_Child":
        if self._profiler is None or self._profiler.process.poll() is not None:
            gigabytes = self._database.stat().st_size * 1.2 / 1e9
            need = f"This database needs about {gigabytes:.1f} GB of memory; one made with -c 1000 needs less."
            child = self._start(f"Screening against {self._database}", need)
            try:
                self._sketching = child.call("load", database=self._database)
            except BaseException:
                self._stop(child)
                raise
            self._profiler = child
        return self._profiler

    def _start(self, work: str, memory_advice: str) -> "_Child":
        child = _Child(work, memory_advice, self._env)
        self._children.add(child)
        return child

    def _stop(self, child: "_Child") -> None:
        self._children.discard(child)
        child.stop()


class _Child:
    def __init__(self, work: str, memory_advice: str, env: Mapping[str, str]) -> None:
        self.work, self.memory_advice = work, memory_advice
        self.stderr = tempfile.TemporaryFile()  # noqa: SIM115 (closed by stop)
        command = [sys.executable, "-P", "-m", "metatrawl.screen.worker"]
        self.process = subprocess.Popen(
            command, bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self.stderr, env=env
        )

    def call(self, method: str, **arguments: object) -> Any:
        assert self.process.stdin and self.process.stdout
        with suppress(BrokenPipeError):
            self.process.stdin.write(json.dumps([method, arguments], default=str).encode() + b"\n")
        if not (line := self.process.stdout.readline()).endswith(b"\n"):
            raise ToolError(self._cause_of_death())
        reply = json.loads(line)
        if "input_error" in reply:
            raise InputError(reply["input_error"])
        return reply["result"]

    def stop(self) -> None:
        with self.process, self.stderr:
            self.process.kill()

    def _cause_of_death(self) -> str:
        status = self.process.wait()
        if status == -signal.SIGKILL:
            return f"{self.work} was killed, most likely for lack of memory. {self.memory_advice}"
        self.stderr.seek(0)
        said = " ".join(self.stderr.read().decode(errors="replace").split())[-500:]
        ending = f"signal {-status}" if status < 0 else f"status {status}"
        causes = "memory or disk ran out, or the database is damaged or was sketched with --disable-profiling"
        return f"{self.work} ended with {ending}. Likely causes: {causes}. {said}".strip()

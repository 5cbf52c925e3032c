"""What the benchmarks share: running us and upstream alike, the simulators, and the result table."""

import argparse
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass
from itertools import count, takewhile
from pathlib import Path

import psutil

ROOT = Path(__file__).resolve().parents[1]


@dataclass(frozen=True)
class Cost:
    """Of a command and all its children. `memory` is the peak of their summed resident sizes, in bytes."""

    wall: float
    cpu: float
    memory: int

    def __str__(self):
        return f"{self.wall:.2f} s ({self.cpu:.1f} CPU s, {self.memory / 1e9:.2f} GB)"


def measure(command, cwd=None, env=None):
    """Run a command that must succeed."""
    peak, finished = 0, threading.Event()

    def watch(process):
        nonlocal peak
        for tick in takewhile(lambda _: not finished.wait(0.01), count(1)):
            try:
                children = () if tick % 10 else process.children(recursive=True)  # which are slow to find
                peak = max(peak, sum(p.memory_info().rss for p in (process, *children)))
            except psutil.Error:
                continue

    with tempfile.TemporaryFile() as output:
        started = time.perf_counter()
        child = psutil.Popen(list(map(str, command)), cwd=cwd, env=env, stdout=output, stderr=output)
        threading.Thread(target=watch, args=[child], daemon=True).start()
        _, status, usage = os.wait4(child.pid, 0)
        wall = time.perf_counter() - started
        finished.set()
        if status:
            output.seek(0)
            sys.exit(f"{command} failed:\n{output.read().decode(errors='replace')[-4000:]}")
    # A child inherits our own high-water mark, so its mark says something only where it is higher.
    mark = usage.ru_maxrss * 1024 if usage.ru_maxrss > resource.getrusage(resource.RUSAGE_SELF).ru_maxrss else 0
    return Cost(wall, usage.ru_utime + usage.ru_stime, max(peak, mark))


class Bench:
    """Parses the options of every benchmark, plus those already on `parser`."""

    def __init__(self, parser: argparse.ArgumentParser):
        parser.add_argument("work", type=Path, help="folder for workloads, which are kept, and results")
        parser.add_argument("--upstream", type=Path, default=ROOT / ".upstream", help="upstream's environment")
        parser.add_argument("--shared", type=Path, default=ROOT.parent / "shared", help="holds workloads/ and data/")
        parser.add_argument("--threads", type=int, default=os.cpu_count())
        self.args = parser.parse_args()
        self.work = self.args.work.resolve()
        self.work.mkdir(parents=True, exist_ok=True)
        # These would hold back a current BLAS, and with it upstream's fastest kernel, or make Python start slowly.
        unwanted = "OPENBLAS_", "PREFECT_API_", "PYTHONDONTWRITEBYTECODE"
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(unwanted)}
        self.env |= {"PYTHONSAFEPATH": "1", "DO_NOT_TRACK": "1"}

    def ours(self, *arguments, program="metatrawl", cwd=None):
        return self._run(Path(sys.executable).parent, program, arguments, cwd)

    def upstream(self, *arguments, program="metatrawl", cwd=None):
        return self.installed(self.args.upstream, *arguments, program=program, cwd=cwd)

    def installed(self, environment, *arguments, program="metatrawl", cwd=None):
        return self._run(environment.resolve() / "bin", program, arguments, cwd)

    def workload(self, script, *arguments):
        """The output folder of a simulator, such as workload("make_cohort.py", "bundles", "--samples", 200)."""
        name = "-".join([Path(script).stem, *(str(argument).lstrip("-") for argument in arguments)])
        command = [sys.executable, "-B", self.args.shared / "workloads" / script, *map(str, arguments)]
        return self.kept(name, lambda folder: subprocess.run([*command, folder], check=True))

    def kept(self, name, make):
        """A folder of `work` that `make` fills, unless an earlier run has."""
        if not ((folder := self.work / name) / "done").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            make(folder)
            (folder / "done").touch()
        return folder

    def fresh_folder(self):
        """A context manager: a folder for one run's output, removed afterwards."""
        return tempfile.TemporaryDirectory(dir=self.work)

    def _run(self, folder, program, arguments, cwd):
        return measure([folder / program, *arguments], cwd, self.env | {"PATH": f"{folder}:{self.env['PATH']}"})


def genome_name(number):
    """In no order, as accessions are."""
    return f"GCF_{number * 7919 % 1_000_000:09d}.1"


def sample_name(number):
    return f"SRR{10_000_000 + number}"


def size_on_disk(*paths):
    files = (file for path in map(Path, paths) for file in ([path] if path.is_file() else path.rglob("*")))
    return sum(file.stat().st_size for file in files if file.is_file())


def row(*cells):
    """Print one row of a Markdown table."""
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*titles):
    print()
    row(*titles)
    row(*["---"] * len(titles))

"""Running commands with faults, and judging what they leave."""

import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
from tiny import eventually

LONG = os.environ.get("METATRAWL_FAULTS") == "long"
SEED = int(os.environ.get("METATRAWL_FAULTS_SEED", 0))
HERE = Path(__file__).parent


@dataclass
class Ended:
    code: int
    out: str
    err: str
    calls: str
    """The shim's log."""

    @property
    def struck(self):
        return "!" in self.calls

    def check(self, *codes):
        assert self.code in codes and "Traceback" not in self.err, f"exit {self.code}\n{self.out}{self.err[-3000:]}"
        return self


class Harness:
    """Commands run in `folder`, which also holds their temporary files."""

    def __init__(self, home, compiler, env):
        self.home, self.folder = home, home / "trial"
        subprocess.run([compiler, "-shared", "-fPIC", "-o", home / "shim.so", HERE / "shim.c", "-ldl"], check=True)
        command = [sys.executable, "-P", HERE / "launcher.py", home / "loaded"]
        env = os.environ | env | {"LD_PRELOAD": str(home / "shim.so"), "PREFECT_HOME": str(home / "prefect")}
        env |= {"no_proxy": "127.0.0.1", "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL"}  # as commands set it
        self._launcher = subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self._running = None

    def close(self):
        self._end_command()
        self._launcher.communicate()

    def reset(self, template):
        self._end_command()
        shutil.rmtree(self.folder, ignore_errors=True)
        shutil.copytree(template, self.folder)

    def run(self, line, **options):
        self.start(line, **options)
        return self.wait()

    def start(self, line, action="none", at=0, learn=False, own_server=False, afresh=False, env=None):
        """`afresh` is for settings that Prefect reads when it is imported, and rules out a fault."""
        fault = {"ROOT": self.folder, "ACTION": action, "AT": at, "LOG": self.home / "calls"}
        env = {f"FAULT_{name}": str(value) for name, value in fault.items()} | (env or {})
        request = {
            "arguments": line.split(),
            "folder": str(self.folder),
            "env": env | {"TMPDIR": str(self.folder / "tmp")},
            "out": str(self.home / "out"),
            "err": str(self.home / "err"),
            "learn": learn,
            "afresh": afresh,
            "own_server": own_server,
        }
        for name in ("calls", "err"):
            (self.home / name).write_text("")
        print(json.dumps(request), file=self._launcher.stdin, flush=True)
        self._running = int(self._launcher.stdout.readline())
        return self._running

    def wait(self):
        code = int(self._launcher.stdout.readline())
        self._running = None
        eventually(lambda: not self.children(), 60)
        return Ended(code, *((self.home / name).read_text() for name in ("out", "err", "calls")))

    def children(self):
        """The processes that commands have started, wherever they have got to."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                found += [process] * (process.environ().get("FAULT_ROOT") == str(self.folder))
        return found

    def _end_command(self):
        """One that a failed test has left running."""
        if self._running:
            with suppress(ProcessLookupError):
                os.kill(self._running, signal.SIGKILL)
            self.wait()

"""Stages that a child process can import."""

import os
import signal
import time
from pathlib import Path

from metatrawl.errors import InputError
from metatrawl.log import event


def describe(variable, allowance):
    event(step="example", status="done")
    return os.getpid(), os.environ.get(variable), allowance.threads


def refuse(allowance):
    raise InputError("reads.fastq is not FASTQ")


def exit_silently(allowance):
    os._exit(0)


def crash(allowance):
    raise KeyError("a bug")


def kill_itself(allowance):
    os.kill(os.getpid(), signal.SIGKILL)


def wait_at_first(starts, allowance):
    """Adds its pid to a file. The first to do so waits to be ended; a later one returns the pids that still live."""
    earlier = starts.read_text().split() if starts.exists() else []
    with starts.open("a") as file:
        print(os.getpid(), file=file)
    if not earlier:
        time.sleep(300)
    return [pid for pid in earlier if Path("/proc", pid, "exe").exists()]

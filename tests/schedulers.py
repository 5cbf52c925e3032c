"""The test daemons of .ci/with-schedulers, seen through their own clients."""

import subprocess
import time
from pathlib import Path

import pytest

CHILD = {"PYTHONPATH": str(Path(__file__).parent)}


def client(*command):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, check=True).stdout


def eventually(read):
    for _ in range(900):
        if value := read():
            return value
        time.sleep(0.1)
    pytest.fail("it never happened")


def submitted(text):
    """The job ids in our log lines."""
    return [line.split("job=")[1].split()[0] for line in text.splitlines() if "status=submitted" in line]


def is_queued(execution, job):
    if execution == "slurm":
        return job in client("squeue", "--noheader", "--format=%i").split()
    return bool(client("condor_q", job, "-af", "ClusterId"))


def record(execution, job):
    """All that the scheduler tells other users of a job that is queued, and its script."""
    if execution == "slurm":
        return client("scontrol", "show", "job", job) + client("scontrol", "write", "batch_script", job, "-")
    script = Path(client("condor_q", job, "-af", "Iwd").rstrip("\n"), "job.sh")
    return client("condor_q", job, "-long") + script.read_text()

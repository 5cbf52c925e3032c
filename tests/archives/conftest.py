import gzip
import random
import subprocess

import pytest
from standin import StandIn

from metatrawl.errors import ToolError


@pytest.fixture
def archive(tmp_path, monkeypatch):
    with StandIn(tmp_path / "standin") as standin:
        for name, value in standin.environment.items():
            monkeypatch.setenv(name, value)
        yield standin


@pytest.fixture
def fastq(tmp_path):
    """fastq("a") writes a small gzipped file whose content depends on the name."""

    def write(name, reads=40):
        chance, path = random.Random(name), tmp_path / f"{name}.fastq.gz"
        records = (f"@{name}.{n}\n{''.join(chance.choices('ACGT', k=100))}\n+\n{'I' * 100}\n" for n in range(reads))
        path.write_bytes(gzip.compress("".join(records).encode()))
        return path

    return write


@pytest.fixture
def run_program(archive):
    """A plain RunProgram. The stand-in's environment keeps SRA Toolkit off the network."""

    def run(command, *, log, env=None):
        with log.open("wb") as output:
            if subprocess.run(command, stdout=output, stderr=output).returncode:
                raise ToolError(f"{command[0]} failed: {log.read_text()}")

    return run

"""Kernels of an install that cannot be written to, for a user with no home folder."""

import os
import subprocess
import sys

import pytest

SOURCE = """
from metatrawl.jit import kernel

@kernel
def double(number):
    return 2 * number

print(double(21), sum(double.stats.cache_hits.values()))
"""


@pytest.fixture
def run(tmp_path):
    """Files stand where numba would make its folders, which stops even root."""
    for name, text in (("kernels.py", SOURCE), ("__pycache__", ""), ("home", "")):
        (tmp_path / name).write_text(text)
    env = {name: value for name, value in os.environ.items() if name not in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME")}
    env |= {"HOME": str(tmp_path / "home"), "TMPDIR": str(tmp_path)}
    return lambda: subprocess.check_output([sys.executable, tmp_path / "kernels.py"], env=env, text=True).split()


def test_they_are_compiled_once(run):
    assert [run(), run()] == [["42", "0"], ["42", "1"]]


def test_a_folder_that_others_can_write_to_is_not_used(run, tmp_path):
    (folder := tmp_path / f"metatrawl-kernels-{os.getuid()}").mkdir()
    folder.chmod(0o777)
    assert run() == ["42", "0"]
    assert not any(folder.iterdir())

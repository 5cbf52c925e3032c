import pytest
from made_searches import Faulty


@pytest.fixture
def output(tmp_path):
    return tmp_path / "out" / "hits.tsv"


@pytest.fixture
def faulty(tmp_path, searches):
    return Faulty(tmp_path / "bin")

import numpy as np
import pytest
from made_reads import Lab


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path)


@pytest.fixture
def rng():
    return np.random.default_rng(7)


@pytest.fixture(params=["triage", "minimap2", "bowtie2"])
def engine(request, program):
    if request.param == "bowtie2":
        program("bowtie2")
    return request.param


@pytest.fixture(params=["triage", "minimap2"])
def embedded(request):
    return request.param

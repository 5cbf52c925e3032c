import logging

import pytest
from cohorts import Cohort, make_counts, make_genome

from metatrawl.log import logger


@pytest.fixture
def cohort(tmp_path):
    return Cohort(tmp_path)


@pytest.fixture
def genome():
    return make_genome()


@pytest.fixture
def samples(cohort, genome):
    """Five samples, already in the cohort."""
    counts = {f"S{n}": make_counts(genome, n) for n in range(5)}
    cohort.add_all(genome, counts)
    return counts


@pytest.fixture
def log(caplog, monkeypatch):
    monkeypatch.setattr(logger, "propagate", True)
    caplog.set_level(logging.INFO, logger.name)
    return caplog

import logging
import os

import pytest

from metatrawl.log import logger


@pytest.fixture(scope="session")
def daemons():
    """Never the cluster that this machine may belong to."""
    if not os.environ.get("METATRAWL_TEST_SCHEDULERS"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs the test daemons of .ci/with-schedulers")


@pytest.fixture(params=["slurm", "htcondor"])
def execution(request, daemons):
    return request.param


@pytest.fixture
def log(caplog):
    caplog.set_level(logging.INFO, logger.name)
    return caplog

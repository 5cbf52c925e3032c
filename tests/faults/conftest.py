from contextlib import closing

import pytest
from faults.harness import Harness
from faults.study import ENV, Study, leftovers, results
from standin import StandIn


@pytest.fixture(scope="session")
def archive(tmp_path_factory):
    with StandIn(tmp_path_factory.mktemp("archive")) as standin:
        yield standin


@pytest.fixture(scope="session")
def harness(tmp_path_factory, program, archive):
    with closing(Harness(tmp_path_factory.mktemp("faults"), program("cc"), ENV | archive.environment)) as harness:
        yield harness


@pytest.fixture(scope="session")
def study(harness, archive):
    return Study(harness, archive)


@pytest.fixture
def recovers(harness):
    """recovers(step) runs its command again, which must end as if nothing had happened."""

    def check(step, **options):
        harness.run(step.line, **options).check(0)
        assert not leftovers(harness.folder)
        assert results(harness.folder) == step.results

    return check

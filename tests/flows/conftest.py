import pytest

from metatrawl.flows.server import prefect_server


@pytest.fixture(scope="module")
def server():
    """One private server for the flows that a module's tests call in this process."""
    with prefect_server():
        yield

import families
import pytest


@pytest.fixture(scope="session")
def study(tmp_path_factory):
    """A simulated project that no test changes."""
    return families.simulate(tmp_path_factory.mktemp("families"))

import pytest

from tests.support.clusters import kubette_up


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with kubette_up(tmp_path_factory.mktemp("clients"), "--runtime=simulated", "--nodes=2") as process:
        yield process

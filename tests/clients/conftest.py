import os

import pytest

from tests.support.clusters import kubette_up


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with kubette_up(tmp_path_factory.mktemp("clients"), "--runtime=simulated", "--nodes=2") as process:
        yield process


@pytest.fixture
def environment(tmp_path):
    """For programs that look for a cluster on their own: no in-cluster variables, proxies or user settings."""
    return {"PATH": os.environ["PATH"], "HOME": str(tmp_path)}

import contextlib
import logging
import os

import pytest
from hypothesis import HealthCheck, settings

from tests.support.clusters import local_cluster
from tests.support.isolation import private_network

settings.register_profile(
    "kubette", derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("kubette")


def pytest_xdist_auto_num_workers():
    """More than the cores, since many tests spend their time waiting for a cluster."""
    return os.cpu_count() + 2


@pytest.fixture
def isolated():
    """The test, and all that it starts, has a network with nothing but loopback."""
    with private_network():
        yield


@pytest.fixture
async def start_cluster(tmp_path_factory, caplog):
    """Starts clusters on the test's loop with the given Settings. A component that logs an error fails the test."""
    async with contextlib.AsyncExitStack() as stack:

        async def start(**options):
            return await stack.enter_async_context(local_cluster(tmp_path_factory.mktemp("cluster"), **options))

        yield start
    assert not [record for record in caplog.get_records("call") if record.levelno >= logging.ERROR]


@pytest.fixture
async def api(start_cluster):
    """A cluster with no controllers, scheduler or nodes."""
    return await start_cluster(api_only=True)


@pytest.fixture
async def cluster(start_cluster):
    """A whole cluster with three simulated nodes."""
    return await start_cluster(nodes=3)

import logging

import pytest

from kubette.testing import Cluster


@pytest.fixture
def kit(caplog):
    """Three nodes on a virtual clock. A component that logs an error fails the test."""
    with Cluster(nodes=3, clock="virtual", seed=0) as cluster:
        yield cluster
    assert not [record for record in caplog.get_records("call") if record.levelno >= logging.ERROR]


@pytest.fixture
def core(kit):
    """The `kubernetes` package, as an outside client."""
    import kubernetes

    with kubernetes.config.new_client_from_config(str(kit.kubeconfig)) as client:
        yield kubernetes.client.CoreV1Api(client)

import uuid

import pytest

from tests.support.etcd import etcd_cluster


@pytest.fixture(scope="package")
def etcd(tmp_path_factory):
    """Three members. Whoever stops one brings it back."""
    with etcd_cluster(tmp_path_factory.mktemp("etcd")) as cluster:
        yield cluster


@pytest.fixture
def prefix():
    return f"/{uuid.uuid4()}"

"""Nodes on a real containerd. Each module has its own, in a network with no route out."""

import pytest

from tests.e2e.conftest import k8s  # noqa: F401
from tests.e2e.scenario import IMAGE
from tests.support.containerd import containerd
from tests.support.images import busybox_archive
from tests.support.isolation import private_network


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    directory = tmp_path_factory.mktemp("cri")
    with private_network(), containerd(directory / "c", [busybox_archive(directory / "busybox.tar", IMAGE)]) as made:
        yield made

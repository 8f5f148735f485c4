"""Scenarios on real containers. Each module has a cluster of its own, in a network with no route out.

A module says what it needs by overriding the fixture `wishes`. E2E_TARGET chooses among the clusters of targets.py.
"""

from pathlib import Path

import pytest

from tests.e2e.conftest import TARGET
from tests.e2e.real.targets import TARGETS, Wishes
from tests.support.isolation import private_network
from tests.support.rest import Rest


@pytest.fixture(scope="module")
def wishes():
    return Wishes()


@pytest.fixture(scope="module")
def target(tmp_path_factory, wishes):
    if TARGET not in TARGETS:
        yield Rest(Path(TARGET).absolute())
        return
    with private_network(), TARGETS[TARGET](tmp_path_factory.mktemp("real"), wishes) as kubeconfig:
        yield Rest(kubeconfig)

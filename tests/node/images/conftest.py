import os
import sys

import pytest

from kubette.node.images import ImageStore
from tests.node.images.building import Layout
from tests.support.programs import unavailable


@pytest.fixture
def root(tmp_path):
    return tmp_path / "store"


@pytest.fixture
def store(root):
    return ImageStore(root)


@pytest.fixture
def layout():
    return Layout()


@pytest.fixture(scope="session")
def as_root():
    if sys.platform != "linux" or os.geteuid():
        unavailable("unpacking layers takes root on Linux")

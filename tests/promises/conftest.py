import json
import shutil
import tarfile
from pathlib import Path

import pytest

ARCHIVES = sorted(Path(__file__).with_name("samples").glob("*.tar.xz"))


@pytest.fixture(scope="session", params=ARCHIVES, ids=lambda path: path.name.removesuffix(".tar.xz"))
def unpacked(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp("samples")
    with tarfile.open(request.param) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(directory)
    return directory


@pytest.fixture
def sample(unpacked, tmp_path):
    """The test's own copy of what a release wrote."""
    return shutil.copytree(unpacked, tmp_path / "sample")


@pytest.fixture
def listing(unpacked):
    return json.loads((unpacked / "listing.json").read_bytes())

import json
import shutil
import tarfile
from pathlib import Path

import pytest

from tests.support.etcd import etcd_cluster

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


@pytest.fixture(scope="session")
def etcd(unpacked, tmp_path_factory):
    """It holds the sample's keys."""
    dump = json.loads((unpacked / "etcd.json").read_bytes())
    puts = [{"request_put": {"key": key, "value": value}} for key, value in dump.items()]
    with etcd_cluster(tmp_path_factory.mktemp("etcd"), f"--max-txn-ops={len(puts)}", size=1) as made:
        assert made.leader().ask("kv/txn", {"success": puts}, 60)
        made.secret_file = unpacked / "secret"
        yield made

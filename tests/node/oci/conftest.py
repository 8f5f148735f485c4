import pytest

from tests.support.containers import busybox_store, nodes


@pytest.fixture
def store(tmp_path_factory):
    return busybox_store(tmp_path_factory)


@pytest.fixture
async def node(tmp_path, store):
    async with nodes(tmp_path / "nodes", store) as (node,):
        yield node

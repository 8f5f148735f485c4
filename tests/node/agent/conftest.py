import pytest


@pytest.fixture
async def cluster(start_cluster):
    return await start_cluster(nodes=1)

"""From Services and EndpointSlices in the API to packets."""

from ipaddress import IPv4Network

import pytest

from kubette.api.ids import ENDPOINT_SLICES, SERVICES
from kubette.api.objects import Key
from kubette.base.tasks import Tasks
from kubette.cluster.running import ADMIN
from kubette.network.services import ServiceProxy
from kubette.network.settings import NetworkSettings
from tests.support.clusters import local_cluster
from tests.support.containers import SERVICE_CIDR, busybox_store, nodes


@pytest.fixture
def store(tmp_path_factory):
    return busybox_store(tmp_path_factory)


def endpoint_slice(name, address):
    return {
        "metadata": {"name": name, "namespace": "default", "labels": {"kubernetes.io/service-name": "web"}},
        "addressType": "IPv4",
        "ports": [{"name": "http", "port": 8080}],
        "endpoints": [{"addresses": [address]}],
    }


async def test_the_proxy_follows_the_api_and_mends_a_lost_table(tmp_path, store):
    async with local_cluster(tmp_path, api_only=True) as cluster, nodes(tmp_path, store) as (node,), Tasks() as tasks:
        pod = await node.pod("server")
        server = await node.start("hostname > /tmp/index.html; httpd -p 8080 -h /tmp; echo up; exec sleep 600", pod)
        await node.printed(server, "up")
        spec = {"ports": [{"name": "http", "port": 80, "targetPort": "web"}]}
        service = await cluster.client.create(
            SERVICES, {"metadata": {"name": "web", "namespace": "default"}, "spec": spec}
        )
        ServiceProxy(
            cluster.running.plane.context(ADMIN, "proxy", tasks),
            node.name,
            node.namespace,
            NetworkSettings((IPv4Network(SERVICE_CIDR),), ()),
        ).start()

        async def fetched():
            await cluster.settle()
            return await node.shell(server, f"wget -qO- {service['spec']['clusterIP']}")

        assert "Connection refused" in await fetched()
        await cluster.client.create(ENDPOINT_SLICES, endpoint_slice("first", pod.ips[0]))
        assert await fetched() == "server\n"
        await cluster.client.delete(ENDPOINT_SLICES, Key("default", "first"))
        assert "Connection refused" in await fetched()

        await node.namespace.run(["nft", "delete table inet kubette"], b"")
        await cluster.client.create(ENDPOINT_SLICES, endpoint_slice("second", pod.ips[0]))
        await cluster.advance(1)
        assert await fetched() == "server\n"
        await cluster.client.delete(SERVICES, Key("default", "web"))
        assert "Connection refused" in await fetched()

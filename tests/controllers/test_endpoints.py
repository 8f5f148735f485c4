import ipaddress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubette.api.ids import ENDPOINT_SLICES, ENDPOINTS, NODES, PODS, SERVICE_ACCOUNTS, SERVICES
from kubette.api.objects import Key
from kubette.api.request import User
from kubette.base.tasks import Tasks
from kubette.controllers.endpoints.legacy import EndpointsController
from kubette.controllers.endpoints.mirroring import EndpointSliceMirroring
from kubette.controllers.endpoints.packing import Shape, pack
from kubette.controllers.endpoints.slices import EndpointSliceController

WEB = Key("default", "web")
ZONE = "topology.kubernetes.io/zone"


class Scene:
    """The three controllers alone, so that the test decides what each pod reports."""

    def __init__(self, cluster):
        self.client, self.settle, self.store = cluster.client, cluster.settle, cluster.running.plane.storage.store

    async def service(self, labels=None, **spec):
        spec = {"selector": {"app": "web"}, "ports": [{"name": "http", "port": 80, "targetPort": 8080}], **spec}
        return await self.client.create(SERVICES, {"metadata": {**WEB._asdict(), "labels": labels}, "spec": spec})

    async def pod(self, name, *ips, ready=True, ports=(), **spec):
        metadata = {"name": name, "namespace": "default", "labels": {"app": "web"}}
        spec = {"nodeName": "one", "containers": [{"name": "c", "image": "i", "ports": list(ports)}], **spec}
        await self.client.create(PODS, {"metadata": metadata, "spec": spec})
        conditions = [{"type": "Ready", "status": str(ready)}]
        status = {"phase": "Running", "podIP": ips[0], "podIPs": [{"ip": ip} for ip in ips], "conditions": conditions}
        await self.client.patch(PODS, Key("default", name), {"status": status}, "status")

    async def slices(self):
        await self.settle()
        return await self.client.list(ENDPOINT_SLICES, labels="kubernetes.io/service-name=web")

    async def by_address(self):
        return {each["addresses"][0]: each for found in await self.slices() for each in found["endpoints"] or ()}

    async def endpoints(self):
        await self.settle()
        return await self.client.find(ENDPOINTS, WEB)


@pytest.fixture
async def scene(start_cluster):
    cidrs = tuple(map(ipaddress.ip_network, ("10.96.0.0/16", "fd00:96::/112")))
    cluster = await start_cluster(api_only=True, service_cidrs=cidrs)
    await cluster.client.create(SERVICE_ACCOUNTS, {"metadata": {"name": "default", "namespace": "default"}})
    await cluster.client.create(NODES, {"metadata": {"name": "one", "labels": {ZONE: "east"}}})
    async with Tasks() as tasks:
        context = cluster.running.plane.context(User("controllers", ("system:masters",)), "controllers", tasks)
        for controller in (EndpointSliceController, EndpointsController, EndpointSliceMirroring):
            controller(context).start()
        yield Scene(cluster)


def ips(addresses):
    return [address["ip"] for address in addresses]


async def test_a_service_without_pods_has_an_empty_slice_that_its_first_pod_fills(scene):
    service = await scene.service(labels={"tier": "front"})
    (empty,) = await scene.slices()
    assert (empty["endpoints"], empty["ports"]) == (None, None)
    assert empty["metadata"]["ownerReferences"][0]["uid"] == service["metadata"]["uid"]
    assert empty["metadata"]["labels"] == {
        "tier": "front",
        "kubernetes.io/service-name": "web",
        "endpointslice.kubernetes.io/managed-by": "endpointslice-controller.k8s.io",
    }
    await scene.pod("a", "10.0.0.1")
    (filled,) = await scene.slices()
    assert filled["metadata"]["name"] == empty["metadata"]["name"]
    assert filled["ports"] == [{"name": "http", "port": 8080, "protocol": "TCP"}]
    (endpoint,) = filled["endpoints"]
    assert (endpoint["nodeName"], endpoint["zone"], endpoint["targetRef"]["name"]) == ("one", "east", "a")


@pytest.mark.parametrize("publish", [False, True])
async def test_conditions_follow_the_pod(scene, publish):
    await scene.service(publishNotReadyAddresses=publish)
    for number, name in enumerate(("ready", "starting", "leaving", "done"), 1):
        await scene.pod(name, f"10.0.0.{number}", ready=name != "starting")
    await scene.client.delete(PODS, Key("default", "leaving"))
    await scene.client.patch(PODS, Key("default", "done"), {"status": {"phase": "Succeeded"}}, "status")
    assert {ip: endpoint["conditions"] for ip, endpoint in (await scene.by_address()).items()} == {
        "10.0.0.1": {"ready": True, "serving": True, "terminating": False},
        "10.0.0.2": {"ready": publish, "serving": False, "terminating": False},
        "10.0.0.3": {"ready": publish, "serving": True, "terminating": True},
    }
    (subset,) = (await scene.endpoints())["subsets"]
    assert ips(subset["addresses"]) == (["10.0.0.1", "10.0.0.2", "10.0.0.3"] if publish else ["10.0.0.1"])
    assert ips(subset.get("notReadyAddresses", ())) == ([] if publish else ["10.0.0.2"])


async def test_a_named_port_may_differ_between_pods(scene):
    await scene.service(ports=[{"port": 80, "targetPort": "web"}])
    await scene.pod("a", "10.0.0.1", ports=[{"name": "web", "containerPort": 1000}])
    await scene.pod("b", "10.0.0.2", ports=[{"name": "web", "containerPort": 2000}])
    await scene.pod("c", "10.0.0.3", ports=[{"name": "web", "containerPort": 3000, "protocol": "UDP"}])
    found = {each["endpoints"][0]["addresses"][0]: each["ports"] for each in await scene.slices()}
    assert {ip: ports and ports[0]["port"] for ip, ports in found.items()} == {
        "10.0.0.1": 1000,
        "10.0.0.2": 2000,
        "10.0.0.3": None,
    }
    subsets = (await scene.endpoints())["subsets"]
    assert [(ips(each["addresses"]), each["ports"][0]["port"]) for each in subsets] == [
        (["10.0.0.1"], 1000),
        (["10.0.0.2"], 2000),
    ]


async def test_each_family_has_its_slices_and_endpoints_has_the_first(scene):
    await scene.service(ipFamilyPolicy="RequireDualStack", ipFamilies=["IPv6", "IPv4"])
    await scene.pod("a", "10.0.0.1", "fd00::1")
    found = {each["addressType"]: each["endpoints"][0]["addresses"] for each in await scene.slices()}
    assert found == {"IPv4": ["10.0.0.1"], "IPv6": ["fd00::1"]}
    assert ips((await scene.endpoints())["subsets"][0]["addresses"]) == ["fd00::1"]
    await scene.client.patch(SERVICES, WEB, {"spec": {"ipFamilyPolicy": "SingleStack"}})
    assert [each["addressType"] for each in await scene.slices()] == ["IPv6"]


async def test_a_headless_service_names_the_pods_of_its_subdomain(scene):
    await scene.service(clusterIP="None", ports=None)
    await scene.pod("a", "10.0.0.1", hostname="first", subdomain="web")
    await scene.pod("b", "10.0.0.2", hostname="second", subdomain="other")
    assert [endpoint.get("hostname") for endpoint in (await scene.by_address()).values()] == ["first", None]
    endpoints = await scene.endpoints()
    assert [address.get("hostname") for address in endpoints["subsets"][0]["addresses"]] == ["first", None]
    for each in (endpoints, *await scene.slices()):
        assert each["metadata"]["labels"]["service.kubernetes.io/headless"] == ""


async def test_hints_follow_the_distribution_and_the_node(scene):
    await scene.service(trafficDistribution="PreferClose")
    await scene.pod("a", "10.0.0.1")
    assert (await scene.by_address())["10.0.0.1"]["hints"] == {"forZones": [{"name": "east"}]}
    await scene.client.patch(SERVICES, WEB, {"spec": {"trafficDistribution": "PreferSameNode"}})
    await scene.settle()
    await scene.client.patch(NODES, Key("", "one"), {"metadata": {"labels": {ZONE: "west"}}})
    hints = (await scene.by_address())["10.0.0.1"]["hints"]
    assert hints == {"forZones": [{"name": "west"}], "forNodes": [{"name": "one"}]}
    await scene.client.delete(NODES, Key("", "one"))
    assert await scene.by_address() == {}


async def test_a_slice_holds_a_hundred_and_one_pod_rewrites_one_slice(scene):
    for number in range(1, 211):
        await scene.pod(f"p{number}", f"10.0.0.{number}")
    await scene.settle()
    await scene.service()
    before = await scene.slices()
    assert sorted(len(each["endpoints"]) for each in before) == [10, 100, 100]
    await scene.client.patch(PODS, Key("default", "p5"), {"metadata": {"labels": {"app": "other"}}})
    assert len([each for each in await scene.slices() if each not in before]) == 1
    assert "10.0.0.5" not in await scene.by_address()
    revision = scene.store.revision
    await scene.client.patch(PODS, Key("default", "p6"), {"metadata": {"labels": {"colour": "red"}}})
    await scene.settle()
    assert scene.store.revision == revision + 1


async def test_what_is_deleted_comes_back_until_the_service_goes(scene):
    await scene.service()
    await scene.pod("a", "10.0.0.1")
    (first,) = await scene.slices()
    await scene.client.delete(ENDPOINT_SLICES, Key("default", first["metadata"]["name"]))
    await scene.client.delete(ENDPOINTS, WEB)
    assert list(await scene.by_address()) == ips((await scene.endpoints())["subsets"][0]["addresses"]) == ["10.0.0.1"]
    await scene.client.delete(SERVICES, WEB)
    assert await scene.endpoints() is None
    again = await scene.service()
    assert [each["metadata"]["ownerReferences"][0]["uid"] for each in await scene.slices()] == [
        again["metadata"]["uid"]
    ]


async def test_a_users_endpoints_are_mirrored_while_their_service_has_no_selector(scene):
    subset = {"addresses": [{"ip": "10.1.0.1"}], "notReadyAddresses": [{"ip": "fd01::1"}], "ports": [{"port": 5432}]}
    await scene.client.create(ENDPOINTS, {"metadata": WEB._asdict(), "subsets": [subset]})
    assert await scene.slices() == []
    await scene.service(selector=None)
    assert {ip: each["conditions"]["ready"] for ip, each in (await scene.by_address()).items()} == {
        "10.1.0.1": True,
        "fd01::1": False,
    }
    assert {each["metadata"]["ownerReferences"][0]["kind"] for each in await scene.slices()} == {"Endpoints"}
    skip = {"endpointslice.kubernetes.io/skip-mirror": "true"}
    await scene.client.patch(ENDPOINTS, WEB, {"metadata": {"labels": skip}})
    assert await scene.slices() == []


@given(st.lists(st.sets(st.integers(0, 30), min_size=1), min_size=1, max_size=6))
def test_packing_holds_each_endpoint_once_and_then_changes_nothing(states):
    stored, shape = [], Shape("IPv4", ())
    for numbers in states:
        wanted = [{"addresses": [f"10.0.0.{number}"]} for number in numbers]
        stored = [{"endpoints": draft.endpoints} for draft in pack(shape, wanted, stored, 4)]
        assert sorted(str(endpoint) for each in stored for endpoint in each["endpoints"]) == sorted(map(str, wanted))
        assert all(1 <= len(each["endpoints"]) <= 4 for each in stored)
        assert not any(draft.changed for draft in pack(shape, wanted, stored, 4))

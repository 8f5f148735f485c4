"""The scheduler's allocations. No driver runs, so a real node would never start these pods."""

import pytest

from tests.e2e.scenario import condition, name_of, pod
from tests.support.device_claims import claim, device, device_class, given, resource_slice, template, using, wish

FINALIZER = "resource.kubernetes.io/delete-protection"


class Rack:
    """A driver and a class of the scenario's own."""

    def __init__(self, k8s):
        self.k8s, self.name, self.driver = k8s, k8s.namespace, f"{k8s.namespace}.example.test"
        self.nodes = k8s.nodes()
        self.own = f"device.attributes['{self.driver}']"
        k8s.create(device_class(self.name, self.driver, config=[self.config("class")]))

    def config(self, origin, **more):
        return {"opaque": {"driver": self.driver, "parameters": {"from": origin}}, **more}

    def offer(self, name, devices, **more):
        self.k8s.create(resource_slice(f"{self.name}-{name}", devices, self.driver, **more))

    def wish(self, *expressions, **more):
        return wish(self.name, *expressions, **more)

    def ask(self, name, requests, **more):
        self.k8s.create(claim(name, requests, **more))
        self.k8s.create(pod(name, **using(name)))

    def allocated(self, name):
        self.node_of(name)
        return self.k8s.get("resourceclaims", name)

    def node_of(self, name):
        return self.k8s.wait("pods", name, lambda found: found["spec"]["nodeName"])["spec"]["nodeName"]

    def refused(self, name, words, reason="Unschedulable"):
        found = self.k8s.wait("pods", name, lambda found: words in condition(found, "PodScheduled")["message"], 20)
        assert condition(found, "PodScheduled")["reason"] == reason

    def remove(self, name):
        self.k8s.send("DELETE", self.k8s.path("pods", name), {"gracePeriodSeconds": 0})


@pytest.fixture
def rack(k8s):
    return Rack(k8s)


@pytest.mark.conformance("sig-scheduling", "Devices are chosen by selectors, constraints and alternatives")
def test_selectors_constraints_alternatives_and_configuration(k8s, rack):
    devices = [
        device("a", "8Gi", numa=0, firmware="1.2.0"),
        device("b", "80Gi", numa=0, firmware="1.9.0"),
        device("c", "80Gi", numa=1, firmware="1.10.0"),
        device("d", "8Gi", numa=1, firmware="2.0.0", link=True),
        device("e", "40Gi", numa=1, firmware="2.0.0"),
    ]
    rack.offer("local", devices, nodeName=rack.nodes[1])
    large = f"device.capacity['{rack.driver}'].memory.compareTo(quantity('40Gi')) >= 0"
    recent = f"cel.bind(own, {rack.own}, own.firmware.isGreaterThan(semver('1.9.0')))"
    requests = {
        "large": rack.wish(large),
        "helper": {
            "foreign": rack.wish("has(device.attributes['other.example.test'].link)"),
            "many": rack.wish(count=4),
            "recent": rack.wish(recent, count=2),
        },
    }
    config = [rack.config("all"), *(rack.config(each, requests=[each]) for each in ("helper/many", "helper/recent"))]
    rack.ask("job", requests, constraints=[{"matchAttribute": f"{rack.driver}/numa"}], config=config)
    found = rack.allocated("job")
    assert rack.node_of("job") == rack.nodes[1]
    assert given(found) == [("large", "c"), ("helper/recent", "d"), ("helper/recent", "e")]
    allocation = found["status"]["allocation"]
    assert allocation["devices"]["config"] == [
        rack.config("class", source="FromClass", requests=["large", "helper/recent"]),
        rack.config("all", source="FromClaim"),
        rack.config("helper/recent", source="FromClaim", requests=["helper/recent"]),
    ]
    on_node = {"key": "metadata.name", "operator": "In", "values": [rack.nodes[1]]}
    assert allocation["nodeSelector"] == {"nodeSelectorTerms": [{"matchFields": [on_node]}]}
    assert found["metadata"]["finalizers"] == [FINALIZER]


@pytest.mark.conformance("sig-scheduling", "A claim for all devices waits for their users, unless for admin access")
def test_all_devices_wait_for_the_last_user_but_an_administrator_does_not(k8s, rack):
    k8s.patch("namespaces", k8s.namespace, {"metadata": {"labels": {"resource.kubernetes.io/admin-access": "true"}}})
    rack.offer("local", [device("a"), device("b")], nodeName=rack.nodes[0])
    rack.ask("one", {"gpu": rack.wish()})
    assert given(rack.allocated("one")) == [("gpu", "a")]
    k8s.create(pod("sharer", **using("one")))
    assert rack.node_of("sharer") == rack.nodes[0]
    assert [each["name"] for each in rack.allocated("one")["status"]["reservedFor"]] == ["one", "sharer"]
    rack.ask("all", {"gpus": rack.wish(allocationMode="All")})
    rack.refused("all", f"{len(rack.nodes)} cannot allocate all claims.")
    rack.ask("monitor", {"gpus": rack.wish(allocationMode="All", adminAccess=True)})
    results = rack.allocated("monitor")["status"]["allocation"]["devices"]["results"]
    assert [(each["device"], each["adminAccess"]) for each in results] == [("a", True), ("b", True)]
    rack.remove("one")
    left = k8s.wait("resourceclaims", "one", lambda found: len(found["status"]["reservedFor"]) == 1)
    assert given(left) == [("gpu", "a")]
    rack.remove("sharer")
    assert given(rack.allocated("all")) == [("gpus", "a"), ("gpus", "b")]
    assert k8s.wait("resourceclaims", "one", lambda found: "finalizers" not in found["metadata"])["status"] == {}


@pytest.mark.conformance("sig-scheduling", "Devices serve the nodes that a pool's newest slices select")
def test_network_devices_and_the_generations_of_a_pool(k8s, rack):
    near = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": rack.nodes[1:]}]}
    place = {"pool": "fabric", "nodeSelector": {"nodeSelectorTerms": [near]}}
    rack.offer("new", [device("b")], generation=2, slices=2, **place)
    rack.offer("old", [device("a")], generation=1, **place)
    rack.ask("all", {"links": rack.wish(allocationMode="All")})
    rack.refused("all", f"resource pool {rack.driver}/fabric is currently being updated", "SchedulerError")
    rack.offer("rest", [device("c")], generation=2, slices=2, **place)
    found = rack.allocated("all")
    assert sorted(given(found)) == [("links", "b"), ("links", "c")]
    assert found["status"]["allocation"]["nodeSelector"] == place["nodeSelector"]
    k8s.create(pod("far", nodeSelector={"kubernetes.io/hostname": rack.nodes[0]}, **using("all")))
    rack.refused("far", "1 resourceclaim not available on the node")
    rack.offer("everywhere", [device("d")], allNodes=True, slices=2)
    rack.ask("any", {"link": rack.wish()})
    assert "nodeSelector" not in rack.allocated("any")["status"]["allocation"]


@pytest.mark.conformance("sig-scheduling", "A device request that cannot be evaluated says why")
def test_requests_that_cannot_be_evaluated_say_why(k8s, rack):
    rack.offer("local", [device("a")], nodeName=rack.nodes[0])
    rack.ask("classless", {"gpu": wish("absent")})
    rack.ask("typo", {"gpu": rack.wish(f"{rack.own}.colour == 'red'")})
    rack.ask("greedy", {"gpu": rack.wish(count=33)})
    rack.refused("classless", "request gpu: device class absent does not exist")
    rack.refused("typo", "selector #0: CEL runtime error: no such key: colour", "SchedulerError")
    rack.refused("greedy", "number of requested devices 33 exceeds the claim limit of 32", "SchedulerError")


@pytest.mark.conformance("sig-node", "A claim template gives each pod a claim that ends with it")
def test_a_template_gives_each_pod_a_claim_that_ends_with_it(k8s, rack):
    rack.offer("local", [device("a")], nodeName=rack.nodes[2])
    k8s.create(pod("first", **using("gpu", field="resourceClaimTemplateName")))
    k8s.eventually(lambda: [each for each in k8s.events("first") if each["reason"] == "FailedResourceClaimCreation"])
    k8s.create(template("gpu", {"gpu": rack.wish()}, {"labels": {"team": "blue"}}))
    assert rack.node_of("first") == rack.nodes[2]
    (made,) = k8s.list("resourceclaims")
    statuses = k8s.get("pods", "first")["status"]["resourceClaimStatuses"]
    assert statuses == [{"name": "gpu", "resourceClaimName": name_of(made)}]
    assert (made["metadata"]["generateName"], made["metadata"]["labels"]) == ("first-gpu-", {"team": "blue"})
    assert made["metadata"]["annotations"] == {"resource.kubernetes.io/pod-claim-name": "gpu"}
    k8s.create(pod("second", **using("gpu", field="resourceClaimTemplateName")))
    rack.refused("second", "cannot allocate all claims")
    k8s.patch("pods", "first", {"status": {"phase": "Succeeded"}}, "status")
    k8s.wait_gone("resourceclaims", name_of(made))
    assert rack.node_of("second") == rack.nodes[2]

import pytest

from tests.e2e.scenario import condition, name_of, pod


def service(name, **spec):
    return {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": name, "labels": {"tier": "front"}},
        "spec": spec,
    }


def slices_of(k8s, name, holds):
    return k8s.eventually(lambda: k8s.list("endpointslices", f"kubernetes.io/service-name={name}"), holds)


@pytest.mark.conformance("sig-network", "A Service's Endpoints and EndpointSlices follow its pods")
def test_endpoints_follow_a_pod(k8s):
    ports = [{"name": "http", "port": 80, "targetPort": "web", "appProtocol": "http"}]
    k8s.create(service("web", clusterIP="None", selector={"app": "web"}, ports=ports))
    (empty,) = slices_of(k8s, "web", bool)
    assert (empty["endpoints"], empty["ports"]) == (None, None)

    container = {"ports": [{"name": "web", "containerPort": 8080}]}
    k8s.create(pod("first", {"app": "web"}, container=container, hostname="one", subdomain="web"))
    running = k8s.wait_ready("first")
    ip, port = running["status"]["podIP"], {"name": "http", "port": 8080, "protocol": "TCP", "appProtocol": "http"}
    reference = {"kind": "Pod", "namespace": k8s.namespace, "name": "first", "uid": running["metadata"]["uid"]}
    target = {"hostname": "one", "nodeName": running["spec"]["nodeName"], "targetRef": reference}
    labels = {"tier": "front", "service.kubernetes.io/headless": ""}

    (found,) = slices_of(k8s, "web", lambda slices: slices[0]["endpoints"][0]["conditions"]["ready"])
    conditions = {"ready": True, "serving": True, "terminating": False}
    found["endpoints"][0].pop("zone", None)
    assert (found["ports"], found["endpoints"]) == ([port], [{"addresses": [ip], "conditions": conditions, **target}])
    assert found["metadata"]["labels"] == labels | {
        "kubernetes.io/service-name": "web",
        "endpointslice.kubernetes.io/managed-by": "endpointslice-controller.k8s.io",
    }
    endpoints = k8s.wait("endpoints", "web", lambda obj: obj["subsets"][0]["addresses"])
    assert endpoints["subsets"] == [{"addresses": [{"ip": ip, **target}], "ports": [port]}]
    assert endpoints["metadata"]["labels"] == labels | {"endpoints.kubernetes.io/managed-by": "endpoint-controller"}

    k8s.delete("pods", "first", gracePeriodSeconds=0)
    slices_of(k8s, "web", lambda slices: not slices[0]["endpoints"])
    k8s.delete("services", "web")
    slices_of(k8s, "web", lambda slices: not slices)
    k8s.wait_gone("endpoints", "web")


@pytest.mark.conformance("sig-network", "Endpoints written by hand are mirrored to an EndpointSlice")
def test_endpoints_written_by_hand_are_mirrored(k8s):
    k8s.create(service("database", ports=[{"port": 5432}]))
    metadata = {"name": "database", "labels": {"site": "old"}, "annotations": {"note": "kept"}}
    subsets = [{"addresses": [{"ip": "192.0.2.1"}], "ports": [{"port": 5432}]}]
    k8s.create({"apiVersion": "v1", "kind": "Endpoints", "metadata": metadata, "subsets": subsets})
    (found,) = slices_of(k8s, "database", bool)
    assert found["endpoints"] == [{"addresses": ["192.0.2.1"], "conditions": {"ready": True}}]
    assert found["ports"] == [{"name": "", "port": 5432, "protocol": "TCP"}]
    assert found["metadata"]["annotations"] == {"note": "kept"}
    assert found["metadata"]["labels"] == {
        "site": "old",
        "kubernetes.io/service-name": "database",
        "endpointslice.kubernetes.io/managed-by": "endpointslicemirroring-controller.k8s.io",
    }
    k8s.delete("endpoints", "database")
    slices_of(k8s, "database", lambda slices: not slices)


@pytest.mark.conformance("sig-network", "An added ServiceCIDR gives addresses, and stays while they are in use")
def test_an_added_range_gives_addresses_and_is_held_by_them(k8s):
    cidr = {"apiVersion": "networking.k8s.io/v1", "kind": "ServiceCIDR", "metadata": {"name": k8s.namespace}}
    name = name_of(k8s.create(cidr | {"spec": {"cidrs": ["10.111.0.0/24"]}}))
    ready = k8s.wait("servicecidrs", name, lambda obj: condition(obj, "Ready")["status"] == "True")
    assert ready["metadata"]["finalizers"] == ["networking.k8s.io/service-cidr-finalizer"]
    wanted = service("web", clusterIP="10.111.0.7", ports=[{"port": 80}])
    k8s.eventually(lambda: k8s.send("POST", k8s.path("services"), wanted), lambda answer: answer.code == 201)
    assert k8s.get("ipaddresses", "10.111.0.7")["spec"]["parentRef"]["name"] == "web"
    k8s.delete("servicecidrs", name)
    k8s.wait("servicecidrs", name, lambda obj: condition(obj, "Ready")["reason"] == "Terminating")

from collections import Counter

import pytest

from tests.e2e.scenario import condition, is_true, name_of, pod

WIDGET, HOSTNAME, ZONE = "example.test/widget", "kubernetes.io/hostname", "example.test/zone"
REQUIRED, PREFERRED = (f"{word}DuringSchedulingIgnoredDuringExecution" for word in ("required", "preferred"))


def node_of(k8s, name):
    return k8s.wait("pods", name, lambda found: found["spec"]["nodeName"])["spec"]["nodeName"]


def place(k8s, name, labels=None, **options):
    k8s.create(pod(name, labels, **options))
    return node_of(k8s, name)


def expect_pending(k8s, name, reason):
    found = k8s.wait("pods", name, lambda found: reason in condition(found, "PodScheduled")["message"])
    assert condition(found, "PodScheduled")["reason"] == "Unschedulable"
    assert condition(found, "PodScheduled")["message"].startswith(f"0/{len(k8s.nodes())} nodes are available: ")


def label(k8s, node, value):
    k8s.change_node(node, {"metadata": {"labels": {ZONE: value}}}, {"metadata": {"labels": {ZONE: None}}})


def taint(k8s, node, effect):
    taints = [{"key": "example.test/reserved", "value": "yes", "effect": effect}]
    k8s.change_node(node, {"spec": {"taints": taints}}, {"spec": {"taints": None}})


def offer_widgets(k8s, node, count):
    def widgets(amount):
        return {"status": {"capacity": {WIDGET: amount}, "allocatable": {WIDGET: amount}}}

    k8s.change_node(node, widgets(str(count)), widgets(None), "status")


def wants(count):
    return {"resources": {"limits": {WIDGET: count}}}


def priority_class(k8s, value, **fields):
    metadata = {"name": f"{k8s.namespace}-{value}"}
    kind = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass"}
    name = name_of(k8s.create({**kind, "metadata": metadata, "value": value, **fields}))
    trial = pod("trial", priorityClassName=name)
    k8s.eventually(lambda: k8s.send("POST", k8s.path("pods"), trial, dryRun="All").code == 201)
    return name


@pytest.mark.conformance("sig-scheduling", "A pod is bound to a node, and an event says so")
def test_a_pod_is_bound_and_gets_an_event(k8s):
    node = place(k8s, "web")
    assert is_true(k8s.wait_ready("web"), "PodScheduled")
    message = f"Successfully assigned {k8s.namespace}/web to {node}"
    k8s.eventually(lambda: [event for event in k8s.events("web") if event["message"] == message])


@pytest.mark.conformance("sig-scheduling", "A pod that fits no node stays pending with the reason")
def test_a_pod_that_is_too_large_says_so(k8s):
    k8s.create(pod("huge", container={"resources": {"requests": {"cpu": "10000"}}}))
    expect_pending(k8s, "huge", f"{len(k8s.nodes())} Insufficient cpu.")
    k8s.eventually(lambda: [event for event in k8s.events("huge") if event["reason"] == "FailedScheduling"])


@pytest.mark.conformance("sig-scheduling", "A pending pod is placed once another frees the room")
def test_a_waiting_pod_is_placed_when_another_leaves(k8s):
    offer_widgets(k8s, node := k8s.nodes()[1], 1)
    assert place(k8s, "first", container=wants(1)) == node
    k8s.create(pod("second", container=wants(1)))
    expect_pending(k8s, "second", f"Insufficient {WIDGET}")
    k8s.delete("pods", "first")
    assert node_of(k8s, "second") == node


@pytest.mark.conformance("sig-scheduling", "A sidecar adds to a pod's request, and a plain init container does not")
@pytest.mark.parametrize(("restart_policy", "fits"), [({}, True), ({"restartPolicy": "Always"}, False)])
def test_a_sidecar_adds_to_the_request_and_an_init_container_does_not(k8s, restart_policy, fits):
    offer_widgets(k8s, k8s.nodes()[0], 3)
    manifest = pod("web", container=wants(2))
    manifest["spec"]["initContainers"] = [manifest["spec"]["containers"][0] | {"name": "first", **restart_policy}]
    k8s.create(manifest)
    if fits:
        assert node_of(k8s, "web") == k8s.nodes()[0]
    else:
        expect_pending(k8s, "web", f"Insufficient {WIDGET}")


@pytest.mark.conformance("sig-scheduling", "A pod waits until a node has the label that it selects")
def test_a_node_selector_waits_for_its_label(k8s):
    k8s.create(pod("web", nodeSelector={ZONE: "a"}))
    expect_pending(k8s, "web", "node(s) didn't match Pod's node affinity/selector")
    label(k8s, node := k8s.nodes()[2], "a")
    assert node_of(k8s, "web") == node


@pytest.mark.conformance("sig-scheduling", "Node affinity is obeyed if required, and followed if preferred")
def test_node_affinity_requires_and_prefers(k8s):
    def above(number):
        return {"matchExpressions": [{"key": ZONE, "operator": "Gt", "values": [str(number)]}]}

    for number, node in enumerate(nodes := k8s.nodes()[:3]):
        label(k8s, node, str(number))
    required = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [above(1)]}}}
    assert place(k8s, "required", affinity=required) == nodes[2]
    preferred = {"nodeAffinity": {PREFERRED: [{"weight": 100, "preference": above(1)}]}}
    assert place(k8s, "preferred", affinity=preferred) == nodes[2]


@pytest.mark.conformance("sig-scheduling", "Taints bar or discourage the pods that do not tolerate them")
def test_taints_bar_and_discourage(k8s):
    *others, last = k8s.nodes()
    for node in k8s.nodes():
        taint(k8s, node, "NoSchedule")
    k8s.create(pod("barred"))
    expect_pending(k8s, "barred", "node(s) had untolerated taint")
    assert place(k8s, "tolerant", tolerations=[{"key": "example.test/reserved", "operator": "Exists"}])
    k8s.patch("nodes", last, {"spec": {"taints": None}})
    assert node_of(k8s, "barred") == last
    for node in others:
        taint(k8s, node, "PreferNoSchedule")
    assert {place(k8s, f"discouraged-{number}") for number in range(3)} == {last}


@pytest.mark.conformance("sig-scheduling", "Two pods with one host port never share a node")
def test_a_host_port_is_taken_once_on_each_node(k8s):
    port = {"ports": [{"containerPort": 80, "hostPort": 38080}]}
    nodes = k8s.nodes()
    assert sorted(place(k8s, f"web-{number}", container=port) for number in range(len(nodes))) == nodes
    k8s.create(pod("extra", container=port))
    expect_pending(k8s, "extra", "node(s) didn't have free ports for the requested pod ports")


@pytest.mark.conformance("sig-scheduling", "A pod with required affinity waits for its peer")
def test_pod_affinity_waits_for_its_peer(k8s):
    term = {"labelSelector": {"matchLabels": {"app": "db"}}, "topologyKey": HOSTNAME}
    k8s.create(pod("cache", affinity={"podAffinity": {REQUIRED: [term]}}))
    expect_pending(k8s, "cache", "node(s) didn't match pod affinity rules")
    assert place(k8s, "db", {"app": "db"}) == node_of(k8s, "cache")


@pytest.mark.conformance("sig-scheduling", "Anti-affinity keeps pods apart, whichever of them states it")
def test_anti_affinity_holds_in_both_directions(k8s):
    term = {"labelSelector": {"matchLabels": {"app": "db"}}, "topologyKey": HOSTNAME}
    alone, nodes = {"podAntiAffinity": {REQUIRED: [term]}}, k8s.nodes()
    assert sorted(place(k8s, f"db-{number}", {"app": "db"}, affinity=alone) for number in range(len(nodes))) == nodes
    k8s.create(pod("choosy", affinity=alone))
    expect_pending(k8s, "choosy", "node(s) didn't match pod anti-affinity rules")
    k8s.create(pod("unwelcome", {"app": "db"}))
    expect_pending(k8s, "unwelcome", "node(s) didn't satisfy existing pods anti-affinity rules")


@pytest.mark.conformance("sig-scheduling", "Spread constraints keep zones within their skew, and heed minDomains")
def test_topology_spread_keeps_zones_even(k8s):
    zones = dict(zip(k8s.nodes(), "aab", strict=False))
    for node, zone in zones.items():
        label(k8s, node, zone)
    selector = {"matchLabels": {"app": "web"}}
    spread = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector}
    placed = [place(k8s, f"web-{number}", {"app": "web"}, topologySpreadConstraints=[spread]) for number in range(6)]
    assert Counter(zones[node] for node in placed) == {"a": 3, "b": 3}
    k8s.create(pod("wider", {"app": "web"}, topologySpreadConstraints=[spread | {"minDomains": 3}]))
    expect_pending(k8s, "wider", "node(s) didn't match pod topology spread constraints")


@pytest.mark.conformance("sig-scheduling", "Gated pods and those of another scheduler are not placed")
def test_gated_pods_and_those_of_other_schedulers_are_left_alone(k8s):
    k8s.create(pod("gated", schedulingGates=[{"name": "example.test/wait"}]))
    k8s.create(pod("foreign", schedulerName="another"))
    place(k8s, "later")
    assert condition(k8s.get("pods", "gated"), "PodScheduled")["reason"] == "SchedulingGated"
    assert "nodeName" not in k8s.get("pods", "foreign")["spec"]
    k8s.patch("pods", "gated", {"spec": {"schedulingGates": None}})
    assert node_of(k8s, "gated")


@pytest.mark.conformance("sig-scheduling", "Preemption takes the lowest priority, and marks it DisruptionTarget")
def test_a_higher_priority_preempts_the_lowest(k8s):
    offer_widgets(k8s, node := k8s.nodes()[0], 2)
    for name, value in (("low", 10), ("middle", 20)):
        place(k8s, name, container=wants(1), priorityClassName=priority_class(k8s, value))
    k8s.hold("pods", "low")
    polite = priority_class(k8s, 40, preemptionPolicy="Never")
    k8s.create(pod("polite", container=wants(1), priorityClassName=polite))
    expect_pending(k8s, "polite", "preemption: not eligible due to preemptionPolicy=Never.")
    k8s.delete("pods", "polite")
    assert place(k8s, "high", container=wants(1), priorityClassName=priority_class(k8s, 30)) == node
    assert condition(k8s.get("pods", "low"), "DisruptionTarget")["reason"] == "PreemptionByScheduler"
    assert "deletionTimestamp" not in k8s.get("pods", "middle")["metadata"]


@pytest.mark.conformance("sig-scheduling", "Preemption prefers a victim that no disruption budget protects")
def test_preemption_spares_pods_under_a_budget(k8s):
    offer_widgets(k8s, k8s.nodes()[0], 2)
    place(k8s, "spare", container=wants(1))
    place(k8s, "protected", {"app": "db"}, container=wants(1))
    spec = {"minAvailable": 1, "selector": {"matchLabels": {"app": "db"}}}
    k8s.create({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "db"}, "spec": spec})
    k8s.wait("poddisruptionbudgets", "db", lambda budget: budget["status"]["currentHealthy"] == 1)
    place(k8s, "high", container=wants(1), priorityClassName=priority_class(k8s, 30))
    k8s.wait_gone("pods", "spare")
    assert "deletionTimestamp" not in k8s.get("pods", "protected")["metadata"]

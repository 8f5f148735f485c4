"""A device plugin in a pod, which finds its node where real ones do."""

import json

from tests.e2e.real.node.pods import log, pod_of, sh, shell
from tests.e2e.scenario import IMAGE, is_true
from tests.support.device_plugin import command, plugin_pod

WIDGET = "example.com/widget"


def using(count):
    return {"resources": {"limits": {WIDGET: str(count)}}}


def test_a_plugins_devices_are_offered_given_out_and_listed(k8s):
    def offers(capacity, allocatable):
        wanted = {"capacity": str(capacity), "allocatable": str(allocatable)}
        k8s.wait("nodes", node, lambda found: {field: found["status"][field][WIDGET] for field in wanted} == wanted)

    def ask(method, **request):
        return json.loads(k8s.kubectl("exec", "plugin", "--", *command("ask", method, json.dumps(request))))

    def ids(holder):
        return sorted(each for entry in holder["devices"] for each in entry["device_ids"])

    k8s.create(plugin_pod(IMAGE, WIDGET))
    node = k8s.wait_ready("plugin")["spec"]["nodeName"]
    offers(4, 4)
    sh(k8s, "plugin", "touch /control/w3")
    offers(4, 3)

    k8s.create(pod_of("first", shell("main", **using(2)), initContainers=[shell("init", "echo $WIDGETS", **using(1))]))
    k8s.wait_ready("first")
    k8s.create(pod_of("second", shell("main", **using(2))))
    assert log(k8s, "first", "init") == "w2\n"
    seen = sh(
        k8s, "first", "echo $WIDGETS /dev/w?; head -c 3 /dev/w1 | wc -c; cat /driver; touch /driver || echo fixed"
    )
    assert seen.splitlines() == ["w1,w2 /dev/w1 /dev/w2", "3", "driver 1.0", "fixed"]
    calls = ["Allocate w2", "Allocate w1 w2", "PreStartContainer w2", "PreStartContainer w1 w2"]
    assert log(k8s, "plugin").splitlines() == calls

    k8s.wait("pods", "second", lambda pod: f"Insufficient {WIDGET}" in pod["status"]["conditions"][0]["message"])
    assert ids(ask("GetAllocatableResources")) == ["w0", "w1", "w2"]
    listed = {pod["name"]: pod for pod in ask("List")["pod_resources"] if pod["namespace"] == k8s.namespace}
    assert {name: list(map(ids, pod["containers"])) for name, pod in listed.items()} == {
        "plugin": [[]],
        "first": [["w1", "w2"]],
    }
    (main,) = ask("Get", pod_name="first", pod_namespace=k8s.namespace)["pod_resources"]["containers"]
    assert (main["name"], ids(main), main["devices"][0]["topology"]) == ("main", ["w1", "w2"], {"nodes": [{"ID": 0}]})

    k8s.delete("pods", "plugin")
    offers(4, 0)
    k8s.wait_gone("pods", "plugin")
    again = plugin_pod(IMAGE, WIDGET)
    again["spec"]["nodeName"] = node
    k8s.create(again)
    k8s.wait_ready("second")
    assert sh(k8s, "second", "echo $WIDGETS") == "w0,w3\n"
    assert is_true(k8s.get("pods", "first"), "Ready")

import pytest

from tests.e2e.real.node.pods import config_map, in_phase, log, pod_of, secret, shell

PREFIXES = ["", "plain_", "9", "a-b.c ", "~!@#$%^&*()+[]{}|\\:;'\"<>,?/`"]


def environment(k8s, **container):
    """As the process gets it: a shell would drop the odd names."""
    k8s.create(pod_of("env", shell("main", **container) | {"command": ["env"]}, restartPolicy="Never"))
    in_phase(k8s, "env", "Succeeded")
    return dict(line.split("=", 1) for line in log(k8s, "env").splitlines())


@pytest.mark.conformance("sig-node", "Keys of a ConfigMap or Secret become variables under any printable prefix")
@pytest.mark.parametrize(("make", "reference"), [(config_map, "configMapRef"), (secret, "secretRef")])
def test_a_prefix_may_be_any_printable_text(k8s, make, reference):
    data = {"colour": "red", "1st-size": "3"}
    k8s.create(make("source", **data))
    found = environment(k8s, envFrom=[{reference: {"name": "source"}, "prefix": prefix} for prefix in PREFIXES])
    assert found.items() >= {(prefix + key, value) for prefix in PREFIXES for key, value in data.items()}


@pytest.mark.conformance("sig-node", "A container can be told the addresses of its node in a variable")
def test_the_addresses_of_the_node(k8s):
    found = environment(k8s, env=[{"name": "HOSTS", "valueFrom": {"fieldRef": {"fieldPath": "status.hostIPs"}}}])
    pod = k8s.get("pods", "env")
    hosts = [each["ip"] for each in pod["status"]["hostIPs"]]
    assert found["HOSTS"].split(",") == hosts
    assert {each["address"] for each in k8s.get("nodes", pod["spec"]["nodeName"])["status"]["addresses"]} >= {*hosts}

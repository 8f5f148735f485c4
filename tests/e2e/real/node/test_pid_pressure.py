"""A node that has fewer process ids left than it is told to keep."""

import pytest

from tests.e2e.real.targets import Wishes
from tests.e2e.scenario import condition, is_true, pod


@pytest.fixture(scope="module")
def wishes():
    return Wishes(kubelet={"evictionHard": {"pid.available": "100M"}})


@pytest.mark.conformance("sig-node", "A node under PID pressure admits only critical pods")
def test_only_critical_pods_are_admitted(k8s):
    node = k8s.wait("nodes", "node-0", lambda found: is_true(found, "PIDPressure"))
    assert condition(node, "PIDPressure")["reason"] == "KubeletHasInsufficientPID"
    k8s.create(pod("plain", nodeName="node-0", container={"resources": {"requests": {"memory": "10Mi"}}}))
    k8s.create(pod("critical", nodeName="node-0", priorityClassName="system-cluster-critical"))
    status = k8s.wait("pods", "plain", lambda found: found["status"]["phase"] == "Failed")["status"]
    assert status["reason"] == "Evicted"
    assert status["message"] == "Pod was rejected: The node had condition: [PIDPressure]. "
    k8s.wait_ready("critical")

import pytest

from tests.e2e.scenario import pod


@pytest.mark.conformance("sig-node", "A pod runs its command as a real process")
def test_a_pod_runs_a_real_process(k8s):
    k8s.create(pod("first"))
    k8s.wait_ready("first")
    assert k8s.kubectl("exec", "first", "--", "hostname") == "first\n"

"""A proxy between the node and containerd injects errors and delays. Then containerd itself goes away."""

import json

import pytest

from tests.e2e.real.node.pods import STAY, event, in_phase, log, mounts, pod_of, run, sh, shell, state, statuses
from tests.e2e.scenario import condition, is_true
from tests.support.cri_proxy import Proxy
from tests.support.rest import Rest

INJECTED = "injected by the test"


@pytest.fixture(scope="module")
def proxy(machine):
    with Proxy(machine.directory / "proxy", machine.socket).running() as running:
        yield running


@pytest.fixture(scope="module")
def target(machine, proxy):
    config = {"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration"}
    (path := machine.directory / "kubelet.json").write_text(json.dumps(config | {"runtimeRequestTimeout": "5s"}))
    with machine.kubette_up(machine.directory / "k", f"--kubelet-config={path}", socket=proxy.socket) as cluster:
        api = Rest(cluster.kubeconfig)
        cluster.kubectl("wait", "node/node-0", "--for=condition=Ready", "--timeout=60s")
        yield api


def counted(name, directory, then=STAY, **spec):
    """A pod that adds a line to a file of its name each time it starts."""
    main = shell("main", f"echo started >> /out/{name}; {then}", volumeMounts=mounts("out"))
    return pod_of(name, main, volumes=[{"name": "out", "hostPath": {"path": str(directory)}}], **spec)


def held(machine, k8s, pod):
    """The ids of the pod's sandboxes and containers in containerd."""
    labels = f'labels."io.kubernetes.pod.name"=={pod},labels."io.kubernetes.pod.namespace"=={k8s.namespace}'
    return machine.ctr("containers", "list", "--quiet", labels).split()


def try_again(k8s, name):
    k8s.patch("pods", name, {"metadata": {"annotations": {"try": "again"}}})


def test_errors_show_in_statuses_and_events_and_pods_recover(k8s, machine, proxy):
    calls = {"sandbox": "RunPodSandbox", "create": "CreateContainer", "start": "StartContainer"}
    faults = {name: proxy.inject(call, name) for name, call in calls.items()}
    proxy.inject("PullImage", image := "example.test/other:1")
    for name in calls:
        k8s.create(pod_of(name, shell("main"), restartPolicy="Never"))
    k8s.create(pod_of("pull", shell("main", image=image)))

    event(k8s, "sandbox", "FailedCreatePodSandBox", INJECTED)
    assert state(k8s.get("pods", "sandbox"), "main") == "ContainerCreating"
    faults["sandbox"].end()
    pod = k8s.wait("pods", "create", lambda pod: state(pod, "main") == "CreateContainerError")
    assert statuses(pod)["main"]["state"]["waiting"]["message"] == INJECTED
    faults["create"].end()
    try_again(k8s, "create")
    ended = statuses(in_phase(k8s, "start", "Failed"))["main"]["state"]["terminated"]
    assert (ended["exitCode"], ended["reason"], ended["message"]) == (128, "StartError", INJECTED)
    event(k8s, "pull", "Failed", f'Failed to pull image "{image}": {INJECTED}')
    k8s.wait("pods", "pull", lambda pod: state(pod, "main") == "ImagePullBackOff")
    assert [statuses(k8s.wait_ready(name))["main"]["restartCount"] for name in ("sandbox", "create")] == [0, 0]

    stopping, releasing = proxy.inject("StopContainer", "create"), proxy.inject("StopPodSandbox", "create")
    k8s.delete("pods", "create")
    event(k8s, "create", "FailedKillPod", INJECTED)
    stopping.end()
    k8s.eventually(lambda: releasing.hits > 1)
    assert k8s.get("pods", "create")
    releasing.end()
    k8s.wait_gone("pods", "create")
    assert held(machine, k8s, "create") == []


def test_nothing_runs_twice_after_a_call_that_timed_out(k8s, machine, proxy, tmp_path):
    cases = {
        f"{call.lower()}-{kind.split()[1]}": (call, kind)
        for call in ("RunPodSandbox", "CreateContainer", "StartContainer")
        for kind in ("slow reply", "slow request")
    }
    faults = {name: proxy.inject(call, name, kind) for name, (call, kind) in cases.items()}
    proxy.inject("StartContainer", "brief", "slow reply")
    forsaken = proxy.inject("RunPodSandbox", "forsaken", "slow request")
    for name in (*cases, "forsaken"):
        k8s.create(counted(name, tmp_path))
    k8s.create(counted("brief", tmp_path, "true", restartPolicy="OnFailure"))
    k8s.eventually(lambda: forsaken.hits)
    k8s.delete("pods", "forsaken")

    for name, (call, _) in cases.items():
        if call == "RunPodSandbox":
            event(k8s, name, "FailedCreatePodSandBox", "DeadlineExceeded")
        elif call == "CreateContainer":
            event(k8s, name, "Failed", "DeadlineExceeded")
    for name in cases:
        try_again(k8s, name)
    for name in cases:
        k8s.wait_ready(name)
    k8s.wait_gone("pods", "forsaken")
    for fault in (*faults.values(), forsaken):
        fault.end()
    assert all(fault.delivered.wait(60) for fault in (*faults.values(), forsaken))

    k8s.eventually(lambda: not held(machine, k8s, "forsaken"))
    everything = machine.ctr("containers", "list", "--quiet", f'labels."io.kubernetes.pod.namespace"=={k8s.namespace}')
    assert len(everything.split()) == 2 * (len(cases) + 1)
    in_phase(k8s, "brief", "Succeeded")
    for name in (*cases, "brief"):
        assert (tmp_path / name).read_text() == "started\n"
        assert statuses(k8s.get("pods", name))["main"]["restartCount"] == 0


def test_the_node_is_not_ready_while_containerd_is_away(k8s, machine, tmp_path):
    probe = run("true") | {"periodSeconds": 1, "timeoutSeconds": 30, "failureThreshold": 1}
    k8s.create(pod_of("steady", shell("main", f"echo here; {STAY}", livenessProbe=probe)))
    k8s.create(counted("ending", tmp_path, "until rm /out/end; do sleep 0.1; done; exit 3", restartPolicy="Never"))
    before = statuses(k8s.wait_ready("steady"))["main"]["containerID"]
    k8s.wait_ready("ending")

    machine.kill_containerd()
    ready = condition(k8s.wait("nodes", "node-0", lambda node: not is_true(node, "Ready")), "Ready")
    assert (ready["status"], ready["reason"]) == ("False", "KubeletNotReady")
    assert ready["message"].startswith("container runtime is down")
    (tmp_path / "end").touch()
    k8s.create(pod_of("late", shell("main"), nodeName="node-0"))
    event(k8s, "late", "FailedCreatePodSandBox", "Unavailable")
    event(k8s, "steady", "Unhealthy", "errored")
    assert log(k8s, "steady") == "here\n"

    machine.start_containerd()
    k8s.wait("nodes", "node-0", lambda node: is_true(node, "Ready"))
    assert statuses(in_phase(k8s, "ending", "Failed"))["main"]["state"]["terminated"]["exitCode"] == 3
    k8s.wait_ready("late")
    assert sh(k8s, "steady", "echo again") == "again\n"
    assert statuses(k8s.get("pods", "steady"))["main"]["containerID"] == before
    reasons = k8s.kubectl("get", "events", "--all-namespaces", "--field-selector=involvedObject.name=node-0")
    assert {"NodeNotReady", "NodeReady"} <= set(reasons.split())


def test_a_pod_whose_sandbox_dies_gets_another(k8s, machine):
    k8s.create(pod_of("app", shell("main")))
    container = statuses(k8s.wait_ready("app"))["main"]["containerID"].removeprefix("containerd://")
    (sandbox,) = set(held(machine, k8s, "app")) - {container}
    machine.ctr("tasks", "kill", "--signal=KILL", sandbox)
    k8s.wait("pods", "app", lambda pod: statuses(pod)["main"]["restartCount"] == 1 and is_true(pod, "Ready"))
    assert sh(k8s, "app", "echo alive") == "alive\n"

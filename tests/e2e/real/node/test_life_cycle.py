from pathlib import Path

import pytest

from tests.e2e.real.node.pods import STAY, event, in_phase, log, mounts, pod_of, run, sh, shell, state, statuses
from tests.e2e.scenario import condition, is_true
from tests.support.programs import require
from tests.support.streams import kubectl_process

SHARED = {"volumeMounts": mounts("shared")}
VOLUMES = [{"name": "shared", "emptyDir": {}}]
OFTEN = {"periodSeconds": 1, "timeoutSeconds": 20}


def noting(name, before="", **more):
    """A container that writes down when it starts and when it is told to stop."""
    note = f"trap 'echo {name} stops >> /shared/order; {before} exit 0' TERM; echo {name} >> /shared/order"
    return shell(name, f"{note}; sleep 100000 & wait", **SHARED, **more)


@pytest.mark.conformance("sig-node", "Containers start and stop in order, around their hooks")
def test_containers_start_and_stop_in_order_around_their_hooks(k8s):
    hooks = {
        "postStart": run("sleep 0.5; echo hook >> /shared/order"),
        "preStop": run("until [ -e /shared/go ]; do sleep 0.1; done; echo preStop >> /shared/order"),
    }
    started = {**run("grep -q sidecar /shared/order"), "failureThreshold": 60, **OFTEN}
    first = [
        shell("init", "echo init > /shared/order", **SHARED),
        noting("sidecar", "cat /shared/order > /dev/termination-log;", restartPolicy="Always", startupProbe=started),
    ]
    later = shell("later", f"echo later >> /shared/order; {STAY}", **SHARED)
    held = {"finalizers": ["example.test/hold"]}
    k8s.create(
        pod_of("app", noting("main", lifecycle=hooks), later, initContainers=first, volumes=VOLUMES, metadata=held)
    )
    k8s.clean_up.callback(k8s.patch, "pods", "app", {"metadata": {"finalizers": None}})
    app = k8s.wait_ready("app")
    kinds = ["PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"]
    assert [(each["type"], each["observedGeneration"]) for each in app["status"]["conditions"]] == [
        (kind, 1) for kind in kinds
    ]
    assert [state(app, name) for name in ("init", "sidecar", "main")] == ["Completed", "running", "running"]
    for reason in ("Pulled", "Created", "Started"):
        assert event(k8s, "app", reason)["source"] == {"component": "kubelet", "host": app["spec"]["nodeName"]}

    k8s.eventually(lambda: "later" in sh(k8s, "app", "cat /shared/order", "main"))
    k8s.delete("pods", "app")
    event(k8s, "app", "Killing", "Stopping container main")
    k8s.kubectl("exec", "app", "-c", "sidecar", "--", "sh", "-c", "(sleep 0.2; touch /shared/go) >/dev/null 2>&1 &")
    app = in_phase(k8s, "app", "Succeeded")
    order = statuses(app)["sidecar"]["state"]["terminated"]["message"].splitlines()
    assert order == ["init", "sidecar", "main", "hook", "later", "preStop", "main stops", "sidecar stops"]
    assert condition(app, "Ready")["reason"] == "PodCompleted"


@pytest.mark.conformance("sig-node", "Probes and readiness gates decide readiness and restarts")
def test_probes_of_each_kind_and_a_gate_decide_readiness_and_restarts(k8s):
    serve = "touch /tmp/ok /tmp/alive; httpd -p 8080 -h /tmp; " + STAY
    web = shell(
        "web",
        serve,
        env=[{"name": "MARK", "value": "/tmp/alive"}],
        ports=[{"name": "http", "containerPort": 8080}],
        startupProbe={"tcpSocket": {"port": "http"}, "failureThreshold": 60, **OFTEN},
        readinessProbe={"httpGet": {"port": "http", "path": "/ok"}, "failureThreshold": 1, **OFTEN},
        livenessProbe={"exec": {"command": ["test", "-e", "$(MARK)"]}, "failureThreshold": 1, **OFTEN},
    )
    unprobed = shell("unprobed", livenessProbe={"exec": {"command": ["absent"]}, "failureThreshold": 1, **OFTEN})
    k8s.create(pod_of("web", web, unprobed, readinessGates=[{"conditionType": "example.test/open"}]))
    gated = k8s.wait("pods", "web", lambda pod: is_true(pod, "ContainersReady"))
    assert condition(gated, "Ready")["reason"] == "ReadinessGatesNotReady"
    opened = {"status": {"conditions": [{"type": "example.test/open", "status": "True"}]}}
    k8s.patch("pods", "web", opened, "status", "application/strategic-merge-patch+json")
    k8s.wait_ready("web")

    sh(k8s, "web", "rm /tmp/ok", "web")
    unready = k8s.wait("pods", "web", lambda pod: not is_true(pod, "Ready"))
    assert condition(unready, "Ready")["message"] == "containers with unready status: [web]"
    event(k8s, "web", "Unhealthy", "Readiness probe failed: HTTP probe failed with statuscode: 404")
    sh(k8s, "web", "rm /tmp/alive", "web")
    restarted = k8s.wait("pods", "web", lambda pod: statuses(pod)["web"]["restartCount"] == 1)
    event(k8s, "web", "Killing", "Container web failed liveness probe, will be restarted")
    event(k8s, "web", "Unhealthy", "Liveness probe errored")
    assert statuses(restarted)["unprobed"]["restartCount"] == 0


@pytest.mark.conformance("sig-node", "A gRPC probe asks the container's health service")
def test_grpc_probes_ask_the_health_service(k8s):
    etcd = Path(require("etcd")).resolve()
    places = {"program": etcd.parent, "lib": Path("/lib"), "lib64": Path("/lib64")}
    places = {name: path for name, path in places.items() if path.exists()}
    server = shell(
        "server",
        f"exec /program/{etcd.name} --listen-client-urls http://0.0.0.0:2379 --advertise-client-urls http://etcd:2379",
        volumeMounts=[mount | {"readOnly": True} for mount in mounts(*places)],
        readinessProbe={"grpc": {"port": 2379}, **OFTEN},
    )
    unknown = shell("unknown", readinessProbe={"grpc": {"port": 2379, "service": "absent"}, **OFTEN})
    closed = shell("closed", readinessProbe={"grpc": {"port": 1}, "periodSeconds": 1})
    volumes = [{"name": name, "hostPath": {"path": str(path)}} for name, path in places.items()]
    k8s.create(pod_of("etcd", server, unknown, closed, volumes=volumes))
    pod = k8s.wait("pods", "etcd", lambda pod: statuses(pod)["server"]["ready"])
    event(k8s, "etcd", "Unhealthy", "health rpc probe failed: rpc error: code = NotFound")
    event(k8s, "etcd", "Unhealthy", "failed to connect service")
    assert [statuses(pod)[name]["ready"] for name in ("unknown", "closed")] == [False, False]


@pytest.mark.conformance("sig-node", "Each way in which a container ends has its reason in the status")
def test_each_way_to_end_has_its_reason(k8s):
    never = {"restartPolicy": "Never", "terminationGracePeriodSeconds": 1}
    greedy = shell("greedy", "exec dd if=/dev/zero of=/dev/null bs=200M", resources={"limits": {"memory": "32Mi"}})
    ends = [
        shell("file", "printf done > /tmp/why", terminationMessagePath="/tmp/why", securityContext={"runAsUser": 7}),
        shell("logged", "printf broken; exit 3", terminationMessagePolicy="FallbackToLogsOnError"),
        shell("quiet", "printf fine", terminationMessagePolicy="FallbackToLogsOnError"),
        shell("absent") | {"command": ["absent"]},
        greedy,
    ]
    k8s.create(pod_of("ends", *ends, **never))
    k8s.create(pod_of("loop", shell("main", "echo again; exit 1")))
    k8s.create(pod_of("hook", shell("main", "exec sleep 1000", lifecycle={"postStart": run("exit 1")}), **never))
    k8s.create(pod_of("uninitialized", shell("main"), initContainers=[shell("init", "exit 1")], **never))
    k8s.create(pod_of("late", shell("deaf", "exec sleep 1000"), **never))
    k8s.wait_ready("late")
    k8s.patch("pods", "late", {"spec": {"activeDeadlineSeconds": 1}})

    ended = {name: entry["state"]["terminated"] for name, entry in statuses(in_phase(k8s, "ends", "Failed")).items()}
    assert (ended["absent"]["reason"], ended.pop("absent")["exitCode"]) == ("StartError", 128)
    assert {name: (end["reason"], end["exitCode"], end.get("message")) for name, end in ended.items()} == {
        "file": ("Completed", 0, "done"),
        "logged": ("Error", 3, "broken"),
        "quiet": ("Completed", 0, None),
        "greedy": ("OOMKilled", 137, None),
    }
    loop = k8s.wait("pods", "loop", lambda pod: state(pod, "main") == "CrashLoopBackOff")
    assert statuses(loop)["main"]["lastState"]["terminated"]["exitCode"] == 1
    event(k8s, "loop", "BackOff", "Back-off restarting failed container main")
    in_phase(k8s, "hook", "Failed")
    event(k8s, "hook", "FailedPostStartHook")
    uninitialized = in_phase(k8s, "uninitialized", "Failed")
    assert state(uninitialized, "main") == "PodInitializing"
    assert condition(uninitialized, "Initialized")["message"] == "containers with incomplete status: [init]"
    late = k8s.wait("pods", "late", lambda pod: pod["status"]["phase"] == "Failed" and state(pod, "deaf") != "running")
    assert (late["status"]["reason"], late["status"]["observedGeneration"]) == ("DeadlineExceeded", 2)
    assert statuses(late)["deaf"]["state"]["terminated"]["exitCode"] == 137


@pytest.mark.conformance("sig-node", "HTTP and sleep hooks run, and end with their container")
def test_http_and_sleep_hooks_run_and_end_with_their_container(k8s):
    server = shell("server", "httpd -f -vv -p 80 -h /tmp 2>&1 & sleep 1000")
    k8s.create(pod_of("server", server | {"readinessProbe": {"tcpSocket": {"port": 80}, **OFTEN}}))
    address = k8s.wait_ready("server")["status"]["podIP"]
    hooks = {name: {"httpGet": {"host": address, "port": 80, "path": f"/{name}"}} for name in ("postStart", "preStop")}
    leaves = shell(
        "leaves", "until [ -e /tmp/go ]; do sleep 0.1; done", lifecycle={"preStop": {"sleep": {"seconds": 20}}}
    )
    k8s.create(pod_of("hooked", shell("main", lifecycle=hooks), leaves))
    k8s.wait_ready("hooked")
    k8s.delete("pods", "hooked")
    event(k8s, "hooked", "Killing", "leaves")
    k8s.eventually(lambda: log(k8s, "server"), lambda text: "url:/postStart" in text and "url:/preStop" in text)
    with kubectl_process(
        k8s.kubeconfig, "websocket", "-n", k8s.namespace, "exec", "hooked", "-c=leaves", "--", "touch", "/tmp/go"
    ):
        k8s.wait_gone("pods", "hooked")

"""`kubette up` with real containers, as a user who is not root."""

import json
import re
import socket
import sys
from contextlib import suppress

import pytest

from tests.node.images.building import directory, file, tar
from tests.support.clusters import kubette_up, wait_until
from tests.support.containers import processes_under, require_real_containers
from tests.support.isolation import private_network
from tests.support.plain_user import FIRST_SUBORDINATE, ID, as_plain_user
from tests.support.program_images import program_archive
from tests.support.storage import claim

IMAGE = "example.test/app:1"
LAYERS = [
    tar(directory("old"), file("old/file"), file("gone")),
    tar(
        directory(".", 0o555),
        directory("private", 0o700, uid=999, gid=999),
        file("private/key", b"mine\n", mode=0o600, uid=999, gid=999),
        directory("old"),
        file("old/.wh..wh..opq"),
        file(".wh.gone"),
    ),
]


def pod(name, script, node="node-0", container=None, **spec):
    container = {"name": "c", "image": IMAGE, "command": ["sh", "-c", script], **(container or {})}
    spec = {"nodeName": node, "terminationGracePeriodSeconds": 0, "containers": [container], **spec}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": {"app": name}}, "spec": spec}


def create(kubectl, *objects):
    wait_until(lambda: kubectl.run("get", "serviceaccount/default", "storageclass/standard").returncode == 0)
    kubectl("create", "-f-", stdin={"apiVersion": "v1", "kind": "List", "items": objects})


def printed(kubectl, name):
    """The lines of a script that ends with `echo end`."""
    try:
        wait_until(lambda: kubectl.run("logs", name).stdout.endswith("end\n"), f"the output of {name}")
    except AssertionError:
        pytest.fail(kubectl("describe", "pod", name) + kubectl.run("logs", name).stdout)
    return kubectl("logs", name).splitlines()[:-1]


def owners_under(root):
    return {path.lstat().st_uid for path in root.rglob("*")}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    require_real_containers(directory := tmp_path_factory.mktemp("home"))
    return directory


@pytest.fixture(scope="module")
def kubectl(home):
    archive = program_archive(home / "app.tar", IMAGE, accounts={"app": 999}, layers=LAYERS, User="app")
    program = [*as_plain_user(home), sys.executable, "-m", "kubette"]
    with private_network(), kubette_up(home, "--nodes=2", f"--image-archive={archive}", program=program) as cluster:
        yield cluster.kubectl
        memory = (home / "data/volumes/node-0/memory").readlink()
    assert cluster.returncode == 0
    assert not processes_under(home)
    assert not memory.exists()


def test_it_says_what_it_cannot_enforce(kubectl, home):
    said = (home / "output.log").read_text()
    assert "ids up to 65536" in said and "limits are not enforced" in said and "simulated" not in said
    limits = {"resources": {"limits": {"cpu": "100m", "memory": "64Mi"}}}
    busy = "head -c 20000000 /dev/zero | sha256sum >/dev/null; echo end; sleep 600"
    create(
        kubectl,
        pod("limited", busy, container=limits),
        pod("stranger", "true", securityContext={"runAsUser": 1_000_000}),
        pod("tokenless", "true", securityContext={"runAsUser": 1_000_000}, automountServiceAccountToken=False),
        pod("privileged", "ls /dev/null; echo end; sleep 600", container={"securityContext": {"privileged": True}}),
    )
    printed(kubectl, "limited")
    assert printed(kubectl, "privileged") == ["/dev/null"]
    selector = "--field-selector=reason=LimitsNotEnforced"
    (event,) = wait_until(lambda: kubectl.json("get", "events", selector)["items"], "the warning")
    assert (event["type"], event["involvedObject"]["name"]) == ("Warning", "limited")
    assert "without its cpu and memory limit" in event["message"]
    for name in ("stranger", "tokenless"):
        wait_until(lambda name=name: "widen the range in /etc/subuid" in kubectl("describe", "pod", name), "a refusal")

    summary = json.loads(kubectl("get", "--raw=/api/v1/nodes/node-0/proxy/stats/summary"))
    (container,) = next(each for each in summary["pods"] if each["podRef"]["name"] == "limited")["containers"]
    assert 0 < container["memory"]["workingSetBytes"] < 20 << 20
    metrics = kubectl("get", "--raw=/api/v1/nodes/node-0/proxy/metrics/resource")
    assert float(re.search(r'container_cpu_usage_seconds_total{.*pod="limited"} (\S+)', metrics)[1]) > 0.01


def test_users_own_their_files_and_volumes_which_then_go(kubectl, home):
    sources = {
        "scratch": {"emptyDir": {}},
        "memory": {"emptyDir": {"medium": "Memory"}},
        "secret": {"secret": {"secretName": "secret", "defaultMode": 0o400}},
        "claim": {"persistentVolumeClaim": {"claimName": "claim"}},
    }
    mounts = [{"name": name, "mountPath": f"/{name}"} for name in sources]
    mounts.append({"name": "scratch", "mountPath": "/part", "subPath": "a/b"})
    script = """
        id -u; cat /private/key; ls -A /old /gone 2>&-; cat /secret/word; stat -fc %T /secret
        umask 077; for place in scratch memory claim part; do mkdir /$place/d; touch /$place/d/f; done
        stat -c %u:%g /scratch/d/f /memory/d/f /part/d/f; echo end; sleep 600
    """
    volumes = [{"name": name, **source} for name, source in sources.items()]
    user = pod("user", script, None, {"volumeMounts": mounts}, volumes=volumes, securityContext={"fsGroup": 2000})
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "secret"}, "stringData": {"word": "hush\n"}}
    create(kubectl, secret, claim("claim", None), user)
    assert printed(kubectl, "user") == ["999", "mine", "/old:", "hush", "tmpfs", *["999:2000"] * 3]
    assert kubectl("exec", "user", "--", "id", "-un") == "app\n"
    assert owners_under(home / "data/claims") == {ID, FIRST_SUBORDINATE + 998}

    made = kubectl.json("get", "pod/user")
    node, uid = home / "data/volumes" / made["spec"]["nodeName"], made["metadata"]["uid"]
    kubectl("delete", "pod/user", "pvc/claim")
    places = [node / "pods" / uid, node / "memory" / uid, *(home / "data/claims").iterdir()]
    wait_until(lambda: not any(place.exists() for place in places), "the volumes to go")


def test_pods_reach_the_api_names_and_the_host_and_are_reached(kubectl):
    spec = {"type": "NodePort", "selector": {"app": "caller"}, "ports": [{"port": 80, "nodePort": 30080}]}
    service = {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "caller"}, "spec": spec}
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(60)
        script = f"""
            echo page > /tmp/index.html; httpd -h /tmp
            until timeout 2 nc kubernetes.default.svc.cluster.local 443 </dev/null 2>&-; do sleep 0.1; done
            until echo hello | timeout 5 nc host.kubette.internal {server.getsockname()[1]} 2>&-; do sleep 0.1; done
            sleep 600
        """
        create(kubectl, service, pod("caller", script, "node-1"))
        with server.accept()[0] as caller:
            assert caller.recv(100) == b"hello\n"

    def page():
        with suppress(OSError), socket.create_connection(("127.0.0.1", 30080), timeout=5) as connection:
            connection.sendall(b"GET / HTTP/1.0\r\n\r\n")
            return b"".join(iter(lambda: connection.recv(4096), b""))

    assert wait_until(page, "the node port").endswith(b"page\n")


def test_many_services_lead_from_one_node_to_another(kubectl):
    """Their rules are more than nft can send at once in a user namespace."""
    ports = [{"name": f"p{number}", "port": number, "targetPort": 80} for number in range(1, 1001)]
    spec = {"selector": {"app": "web"}, "ports": ports}
    service = {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"}, "spec": spec}
    create(kubectl, service, pod("web", "echo page > /tmp/index.html; exec httpd -f -h /tmp"))
    fetch = "until timeout 1 wget -qO- $WEB_SERVICE_HOST:$port 2>&-; do sleep 0.1; done"
    create(kubectl, pod("visitor", f"for port in 1 1000; do {fetch}; done; echo end; sleep 600", "node-1"))
    assert printed(kubectl, "visitor") == ["page", "page"]

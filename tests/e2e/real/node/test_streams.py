import asyncio
import fcntl
import os
import pty
import signal
import struct
import termios
from itertools import pairwise

import aiohttp
import pytest

from tests.e2e.real.node.pods import STAY, in_phase, log, pod_of, service, sh, shell, statuses
from tests.e2e.real.targets import Wishes
from tests.e2e.scenario import IMAGE
from tests.support.streams import both_transports, forwarded, kubectl_process, kubectl_result, read_all

SITE = r"""
mkdir -p /www/cgi-bin /www/folder; cd /www
echo '<a href="/next">a</a><img src="/a.png"><a href="near">b</a><a href="//far.test/">c</a>' > index.html
cat > cgi-bin/echo <<'END'
#!/bin/sh
printf 'Content-Type: text/plain\r\n\r\n%s %s %s' "$REQUEST_METHOD" "$QUERY_STRING" "$HTTP_X_FORWARDED_URI"
END
chmod +x cgi-bin/echo; httpd -p 8080
"""


@pytest.fixture(scope="module")
def wishes():
    rotation = {"containerLogMaxSize": "2Ki", "containerLogMaxFiles": 2, "containerLogMonitorInterval": "3s"}
    return Wishes(kubelet=rotation)


def site(**more):
    ready = {"tcpSocket": {"port": 8080}, "periodSeconds": 1}
    return shell("main", SITE + STAY, ports=[{"containerPort": 8080}], readinessProbe=ready, **more)


async def over_websocket(k8s, path, protocol):
    async with (
        aiohttp.ClientSession(headers=k8s.headers) as session,
        session.ws_connect(f"wss://{k8s.address}{path}", protocols=[protocol], ssl=k8s.tls) as connection,
    ):
        return [message.data async for message in connection if message.data]


@pytest.mark.conformance("sig-node", "Logs take their options, and are followed across rotation")
def test_logs_have_their_options_and_are_followed_across_rotation(k8s):
    count = "until [ -e /tmp/go ]; do sleep 0.1; done; n=0; until [ -e /tmp/end ]; do echo $((n+=1)); sleep 0.01; done"
    k8s.create(pod_of("counter", shell("main", f"echo 0; {count}"), restartPolicy="Never"))
    twice = f"[ -e /once/ran ] || {{ touch /once/ran; echo before; exit 1; }}; seq 3; {STAY}"
    main = shell("main", twice, volumeMounts=[{"name": "once", "mountPath": "/once"}])
    k8s.create(pod_of("app", main, volumes=[{"name": "once", "emptyDir": {}}]))
    k8s.wait_ready("counter")
    with kubectl_process(k8s.kubeconfig, "websocket", "-n", k8s.namespace, "logs", "-f", "counter") as follower:
        assert follower.stdout.readline() == b"0\n"
        sh(k8s, "counter", "touch /tmp/go")

        k8s.wait("pods", "app", lambda pod: statuses(pod)["main"]["restartCount"] and statuses(pod)["main"]["ready"])
        k8s.eventually(lambda: log(k8s, "app") == "1\n2\n3\n")
        assert k8s.kubectl("logs", "app", "--previous") == "before\n"
        assert (log(k8s, "app", tailLines=2), log(k8s, "app", limitBytes=3)) == ("2\n3\n", "1\n2")
        stamps, numbers = zip(*map(str.split, log(k8s, "app", timestamps="true").splitlines()), strict=True)
        assert numbers == ("1", "2", "3")
        assert log(k8s, "app", sinceTime=f"{stamps[0][:19]}Z") == "1\n2\n3\n"
        assert log(k8s, "app", sinceTime="2200-01-01T00:00:00Z") == ""
        path = k8s.path("pods", "app", "log")
        assert b"".join(asyncio.run(over_websocket(k8s, path, "binary.k8s.io"))) == b"1\n2\n3\n"
        assert asyncio.run(over_websocket(k8s, f"{path}?limitBytes=1", "base64.binary.k8s.io")) == ["MQ=="]

        k8s.eventually(lambda: log(k8s, "counter", limitBytes=2), lambda start: start not in ("", "0\n"))
        kept = int(k8s.eventually(lambda: log(k8s, "counter", tailLines=1)))
        sh(k8s, "counter", "(sleep 0.2; touch /tmp/end) >/dev/null 2>&1 &")
        followed = [0, *map(int, follower.stdout.read().split())]
    assert followed[-1] >= kept
    assert all(after == before + 1 for before, after in pairwise(followed))


@pytest.mark.conformance("sig-cli", "kubectl exec, attach, cp and port-forward reach a container")
@both_transports
def test_exec_attach_copy_and_port_forward(k8s, transport, tmp_path):
    def kubectl(*words, **options):
        return kubectl_result(k8s.kubeconfig, transport, "-n", k8s.namespace, *words, **options)

    listener = shell("listener", 'while read line; do echo "got $line"; done', stdin=True)
    k8s.create(pod_of("app", site(), listener))
    k8s.wait_ready("app")
    code, output, errors = kubectl(
        "exec", "-i", "app", "-c=main", "--", "sh", "-c", "cat; echo no >&2; exit 7", stdin=b"\0hi"
    )
    assert (code, output, errors) == (7, b"\0hi", "no\ncommand terminated with exit code 7\n")

    (tmp_path / "sent").mkdir()
    (tmp_path / "sent/blob").write_bytes(blob := os.urandom(2**20))
    assert kubectl("cp", "-c=main", tmp_path / "sent", "app:/tmp/copy")[0] == 0
    assert kubectl("cp", "-c=main", "app:/tmp/copy", tmp_path / "back")[0] == 0
    assert (tmp_path / "back/blob").read_bytes() == blob

    with kubectl_process(
        k8s.kubeconfig, transport, "-n", k8s.namespace, "attach", "-iq", "app", "-c=listener"
    ) as attached:
        attached.stdin.write(b"word\n")
        attached.stdin.flush()
        assert attached.stdout.readline() == b"got word\n"

    with forwarded(k8s.kubeconfig, transport, "app", 8080, k8s.namespace) as tunnel, tunnel.connect() as connection:
        connection.sendall(b"GET /cgi-bin/echo?far HTTP/1.0\r\n\r\n")
        assert read_all(connection).endswith(b"GET far ")

    ours, theirs = pty.openpty()
    script = 'at() { until [ "$(stty size 2>&1)" = "$*" ]; do sleep 0.1; done; echo $*; }; at 30 100; at 40 120; exit 5'
    words = ("-n", k8s.namespace, "exec", "-it", "app", "-c=main", "--", "timeout", "60", "sh", "-c", script)
    with os.fdopen(ours, "rb") as terminal, os.fdopen(theirs, "r+b", 0) as own:
        fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("HH4x", 30, 100))
        with kubectl_process(k8s.kubeconfig, transport, *words, stdin=own, stdout=own) as process:
            own.close()
            assert terminal.readline().strip() == b"30 100"
            fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("HH4x", 40, 120))
            process.send_signal(signal.SIGWINCH)
            assert terminal.readline().strip() == b"40 120"
            assert process.wait(60) == 5


@pytest.mark.conformance("sig-cli", "kubectl debug joins a running container, and a node")
def test_kubectl_debug_joins_a_container_and_a_node(k8s, tmp_path):
    k8s.create(pod_of("app", shell("main", f"echo mine > /tmp/mark; {STAY}")))
    node = k8s.wait_ready("app")["spec"]["nodeName"]
    debug = ("debug", f"--image={IMAGE}", "--profile=general", "--quiet")
    k8s.kubectl(*debug, "app", "--target=main", "--container=peek", "--", "cat", "/proc/1/root/tmp/mark")
    (tmp_path / "mark").write_text("the node's")
    k8s.kubectl(*debug, f"node/{node}", "--", "cat", f"/host{tmp_path}/mark")
    pod = k8s.wait("pods", "app", lambda pod: statuses(pod)["peek"]["state"]["terminated"])
    assert (log(k8s, "app", "peek"), pod["status"]["phase"]) == ("mine\n", "Running")
    (debugger,) = {each["metadata"]["name"] for each in k8s.list("pods")} - {"app"}
    in_phase(k8s, debugger, "Succeeded")
    assert log(k8s, debugger) == "the node's"


@pytest.mark.conformance("sig-network", "The API's proxies pass every method, and rewrite links to stay inside")
def test_proxies_pass_every_method_and_keep_links_inside(k8s):
    k8s.create(pod_of("app", site(), metadata={"labels": {"app": "site"}}))
    k8s.create(service("site", {"name": "web", "port": 80, "targetPort": 8080}, selector={"app": "site"}))
    node = k8s.wait_ready("app")["spec"]["nodeName"]
    for root in (k8s.path("pods", "app", "proxy"), k8s.path("services", "http:site:web", "proxy")):
        page = k8s.eventually(lambda root=root: k8s.send("GET", f"{root}/"), lambda answer: answer.code == 200)
        links = f'<a href="{root}/next">a</a><img src="{root}/a.png"><a href="near">b</a><a href="//far.test/">c</a>\n'
        assert page.body.decode() == links
        for method in ("DELETE", "GET", "OPTIONS", "PATCH", "POST", "PUT"):
            assert k8s.call(method, f"{root}/cgi-bin/echo", a="b").decode() == f"{method} a=b {root}/cgi-bin/echo"
        assert k8s.send("HEAD", f"{root}/").code == 200
        for method in ("GET", "HEAD"):
            moved = k8s.send(method, root, a="b")
            assert (moved.code, moved.headers["Location"]) == (301, f"{root}/?a=b")
        assert k8s.send("GET", f"{root}/folder").headers["Location"] == f"{root}/folder/"
    assert k8s.call("GET", k8s.path("nodes", node, "proxy/healthz")) == b"ok"

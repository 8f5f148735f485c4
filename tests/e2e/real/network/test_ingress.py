"""The built-in Ingress, asked from the host."""

import asyncio
import base64
import contextlib
import gzip
import hashlib
import http.client
import json
import socket
import ssl
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import aiohttp
import pytest
from aiohttp import web as aioweb

from kubette.base.pki import Authority
from tests.e2e.conftest import TARGET
from tests.e2e.real.network.parts import endpoint_slice, service, start, web, web_container
from tests.e2e.real.targets import Wishes
from tests.e2e.scenario import pod_template
from tests.support.hosts import Lan

pytestmark = pytest.mark.not_on_reference("it has no Ingress controller")

# The test's machine, from every node. The usual address would lead each to its own.
HOST = Lan.address if TARGET == "machines" else "198.19.255.2"
IS_DEFAULT = "ingressclass.kubernetes.io/is-default-class"


@pytest.fixture(scope="module")
def wishes():
    return Wishes(
        nodes=2, flags=("--service-cidr=10.96.0.0/16,fd00:96::/108", "--pod-cidr=10.244.0.0/16,fd00:244::/56")
    )


@pytest.fixture(autouse=True)
def alone(k8s):
    """Ingresses of all namespaces share the proxy, so these must be gone before the next scenario."""
    k8s.wait("ingressclasses", "kubette")
    yield
    k8s.call("DELETE", k8s.path("ingresses"))
    k8s.eventually(lambda: k8s.send("GET", "/api/v1/namespaces/kube-system/services/kubette-ingress").code == 404)


def backend(name, port=80):
    return {"service": {"name": name, "port": {"name" if isinstance(port, str) else "number": port}}}


def rule(host, *paths):
    listed = [{"pathType": kind, "path": path, "backend": backend(*to)} for kind, path, *to in paths]
    return {"host": host, "http": {"paths": listed}}


def ingress(name, **spec):
    return {"apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": {"name": name}, "spec": spec}


def address_of(k8s, name):
    def shown(found):
        return found["status"]["loadBalancer"]["ingress"][0]["ip"]

    return shown(k8s.wait("ingresses", name, shown))


def fetch(address, host, path="/", method="GET", body=None, headers=None):
    """The body of a success, and otherwise the status or the error."""
    with contextlib.closing(http.client.HTTPConnection(address, 80, timeout=30)) as connection:
        try:
            connection.request(method, path, body, {"Host": host, **(headers or {})})
            response = connection.getresponse()
            return response.read().decode().strip() if response.status == 200 else response.status
        except (OSError, http.client.HTTPException) as error:
            return type(error).__name__


def test_hosts_paths_and_the_default_backend(k8s):
    names = ("one", "two", "rest")
    # Each answers with its name, whatever the path.
    anywhere = "echo E404:/tmp/index.html > /etc/httpd.conf; "
    container = web_container()
    container["command"][-1] = anywhere + container["command"][-1]
    start(k8s, *(web(name, container=container) for name in names))
    for name in (*names, "empty"):
        ports, family = [{"name": "http", "port": 80, "targetPort": "web"}], "IPv6" if name == "two" else "IPv4"
        k8s.create(service(name, {"name": name}, ports, ipFamilies=[family]))
    paths = (
        ("Prefix", "/a/", "one"),
        ("Exact", "/a", "two", "http"),
        ("Prefix", "/a/b", "two"),
        ("Prefix", "/none", "empty"),
    )
    made = k8s.create(ingress("main", rules=[rule("shop.test", *paths), rule("*.wild.test", ("Prefix", "/", "two"))]))
    assert made["spec"]["ingressClassName"] == "kubette"
    k8s.create(ingress("more", rules=[rule("own.wild.test", ("ImplementationSpecific", "/own", "one"))]))
    k8s.create(ingress("foreign", ingressClassName="other", defaultBackend=backend("one")))
    address = address_of(k8s, "main")

    def answered(host, path):
        connection = http.client.HTTPConnection(address, 80, timeout=30)
        with contextlib.suppress(OSError, http.client.HTTPException), contextlib.closing(connection):
            connection.request("GET", path, headers={"Host": host})
            response = connection.getresponse()
            return text if (text := response.read().decode().strip()) in names else response.status

    def expect(wanted):
        k8s.eventually(lambda: {each: answered(*each) for each in wanted}, wanted.__eq__)

    wanted = {
        ("shop.test", "/a"): "two",
        ("shop.test", "/a/"): "one",
        ("SHOP.test:80", "/a/c?x=/a/b"): "one",
        ("shop.test", "/a/b/c"): "two",
        ("shop.test", "/a/bc"): "one",
        ("shop.test", "/a/%62"): "two",
        ("shop.test", "/ab"): 404,
        ("shop.test", "/A"): 404,
        ("shop.test", "/none"): 503,
        ("any.wild.test", "/"): "two",
        ("own.wild.test", "/own/x"): "one",
        ("too.deep.wild.test", "/"): 404,
        ("wild.test", "/"): 404,
    }
    expect(wanted)
    k8s.create(ingress("fallback", defaultBackend=backend("rest")))
    expect({asked: "rest" if answer == 404 else answer for asked, answer in wanted.items()})

    assert not k8s.get("ingresses", "foreign")["status"]["loadBalancer"]
    address_of(k8s, "fallback")
    k8s.patch("ingresses", "fallback", {"spec": {"ingressClassName": "other"}})
    k8s.wait("ingresses", "fallback", lambda found: not found["status"]["loadBalancer"])
    expect(wanted)


async def application(request):
    if request.path == "/socket":
        await (talk := aioweb.WebSocketResponse(protocols=["chat"])).prepare(request)
        await talk.send_str((await talk.receive_str()).upper())
        await talk.send_bytes((await talk.receive_bytes())[::-1])
        await talk.close(code=4321)
        return talk
    if request.path == "/echo":
        await (response := aioweb.StreamResponse()).prepare(request)
        async for chunk in request.content.iter_any():
            await response.write(chunk)
        return response
    seen = {
        "path": request.raw_path,
        "headers": dict(request.headers),
        "body": hashlib.sha256(await request.content.read()).hexdigest(),
    }
    return aioweb.json_response(seen, headers={"Set-Cookie": "session=private"})


@pytest.fixture
async def on_host(k8s):
    """A Service `app` whose endpoint is `application`, on the host."""
    with socket.create_server((HOST if TARGET == "machines" else "127.0.0.1", 0)) as listener:
        server = aioweb.Server(application, auto_decompress=False)
        k8s.create(service("app"))
        k8s.create(endpoint_slice("app", listener.getsockname()[1], {"addresses": [HOST]}))
        with contextlib.closing(await asyncio.get_running_loop().create_server(server, sock=listener)):
            yield
            await server.shutdown(1)


async def test_headers_streams_and_websockets(k8s, on_host):
    k8s.create(ingress("app", defaultBackend=backend("app")))
    address = address_of(k8s, "app")
    await asyncio.to_thread(k8s.eventually, lambda: "headers" in str(fetch(address, "app.test")))

    packed = gzip.compress(b"kept as it is")
    headers = {"X-Forwarded-For": "203.0.113.9", "Connection": "X-Hop", "X-Hop": "1", "Content-Encoding": "gzip"}
    for method in ("POST", "PUT"):
        seen = json.loads(
            await asyncio.to_thread(fetch, address, "app.test:8", "/a%2Fb//c?q=%20", method, packed, headers)
        )
        assert (seen["path"], seen["body"]) == ("/a%2Fb//c?q=%20", hashlib.sha256(packed).hexdigest())
        got = seen["headers"]
        assert [got[f"X-Forwarded-{name}"] for name in ("Host", "Port", "Proto")] == ["app.test:8", "8", "http"]
        assert got["Host"] == "app.test:8"
        assert got["X-Forwarded-For"] == got["X-Real-IP"] != headers["X-Forwarded-For"]
        assert not got.keys() & {"X-Hop", "Cookie", "User-Agent"}

    async with aiohttp.ClientSession(f"http://{address}") as session:
        echoed = asyncio.Queue()

        async def in_step():
            for number in range(3):
                yield b"%d" % number * 200_000
                await echoed.get()  # So neither direction can be held back until its end.

        async with session.post("/echo", data=in_step(), expect100=True) as response:
            for number in range(3):
                assert await response.content.readexactly(200_000) == b"%d" % number * 200_000
                echoed.put_nowait(None)
            assert await response.read() == b""

        async with session.ws_connect("/socket", protocols=["other", "chat"]) as talk:
            await talk.send_str("hello")
            await talk.send_bytes(b"\0\xff")
            assert (talk.protocol, await talk.receive_str(), await talk.receive_bytes()) == ("chat", "HELLO", b"\xff\0")
            assert (await talk.receive()).data == 4321


async def test_certificates_by_sni_and_their_renewal(k8s, on_host):
    def data(authority, host):
        certificate, key = authority.issue_server(host, [host])
        return {"tls.crt": base64.b64encode(certificate).decode(), "tls.key": base64.b64encode(key).decode()}

    def scheme_seen(host, authority):
        tls = ssl.create_default_context(cadata=authority.certificate.decode())
        tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
        with contextlib.closing(http.client.HTTPConnection(host)) as connection:
            try:
                connection.sock = tls.wrap_socket(socket.create_connection((address, 443), 30), server_hostname=host)
                connection.request("GET", "/")
                return json.load(connection.getresponse())["headers"]["X-Forwarded-Proto"]
            except (OSError, ValueError) as error:
                return type(error).__name__

    async def expect(host, authority, outcome="https"):
        await asyncio.to_thread(
            k8s.eventually, lambda: {scheme_seen(host, authority) for _ in range(8)}, {outcome}.__eq__
        )

    first, second = Authority.create("first"), Authority.create("second")
    hosts = {"shop": "shop.test", "wild": "*.wild.test"}
    k8s.create(
        ingress(
            "app",
            defaultBackend=backend("app"),
            tls=[{"hosts": [host], "secretName": name} for name, host in hosts.items()],
        )
    )
    for name, host in hosts.items():
        k8s.create({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "data": data(first, host)})
    address = address_of(k8s, "app")
    await expect("shop.test", first)
    await expect("any.wild.test", first)
    await expect("other.test", first, "SSLCertVerificationError")

    k8s.patch("secrets", "shop", {"data": data(second, "shop.test")})
    await expect("shop.test", second)
    k8s.patch("secrets", "shop", {"data": {"tls.key": data(first, "shop.test")["tls.key"]}})
    k8s.eventually(lambda: [event for event in k8s.events("app") if event["reason"] == "BadCertificate"])
    await expect("shop.test", second)


def test_a_rolling_update_and_scaling_lose_no_request(k8s):
    # Its server ends with the container, at once and with no preStop hook.
    template = pod_template({"app": "web"}, container=web_container())
    spec = {"replicas": 2, "selector": {"matchLabels": {"app": "web"}}, "template": template}
    k8s.create({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec})
    k8s.create(service("web", {"app": "web"}))
    k8s.create(ingress("web", defaultBackend=backend("web")))
    address = address_of(k8s, "web")
    k8s.eventually(lambda: all(str(fetch(address, "web.test")).startswith("web-") for _ in range(10)))
    done, answers = threading.Event(), []

    def load():
        while not done.wait(0.002):
            answers.append(fetch(address, "web.test"))

    def settle(replicas):
        def all_new(found):
            status = found["status"]
            counts = {status[name] for name in ("replicas", "updatedReplicas", "readyReplicas")}
            return status["observedGeneration"] == found["metadata"]["generation"] and counts == {replicas}

        k8s.wait("deployments", "web", all_new)
        pods = k8s.eventually(
            lambda: {each["metadata"]["name"] for each in k8s.list("pods")}, lambda found: len(found) == replicas
        )
        k8s.eventually(lambda: pods <= set(answers))

    with ThreadPoolExecutor(4) as pool:
        clients = [pool.submit(load) for _ in range(4)]
        try:
            settle(2)
            k8s.patch("deployments", "web", {"spec": {"template": {"metadata": {"labels": {"version": "2"}}}}})
            settle(2)
            k8s.patch("deployments", "web", {"spec": {"replicas": 1}})
            settle(1)
        finally:
            done.set()
    for client in clients:
        client.result()
    counts = Counter(answers)
    print(f"{len(answers)} requests: {dict(counts)}")
    assert [str(answer)[:4] for answer in counts] == ["web-"] * 4, counts


def test_another_default_class_takes_over(k8s):
    k8s.clean_up.callback(k8s.patch, "ingressclasses", "kubette", {"metadata": {"annotations": {IS_DEFAULT: "true"}}})
    metadata = {"name": "own", "annotations": {IS_DEFAULT: "true"}}
    k8s.create(
        {
            "apiVersion": "networking.k8s.io/v1",
            "kind": "IngressClass",
            "metadata": metadata,
            "spec": {"controller": "example.test/own"},
        }
    )
    k8s.wait("ingressclasses", "kubette", lambda found: IS_DEFAULT not in found["metadata"].get("annotations", {}))
    assert k8s.create(ingress("theirs", defaultBackend=backend("web")))["spec"]["ingressClassName"] == "own"

"""What only shows on the wire: forms of answers, and limits."""

import asyncio
import gzip
import json

import aiohttp
import pytest
import yaml

from kubette.api.ids import CONFIG_MAPS
from kubette.apiserver import listener
from kubette.registry import watcher
from tests.support.clusters import kubette_up
from tests.support.rest import Rest

PATH = "/api/v1/namespaces/default/configmaps"
YAML = {"Content-Type": "application/yaml"}


def view(kind):
    return {"Accept": f"application/json;as={kind};v=v1;g=meta.k8s.io"}


@pytest.fixture(scope="module")
def rest(tmp_path_factory):
    with kubette_up(tmp_path_factory.mktemp("http"), "--api-only") as process:
        client = Rest(process.kubeconfig)
        client.call("POST", PATH, {"metadata": {"name": "large"}, "data": {"filler": "x" * 200_000}})
        yield client


def test_metadata_alone(rest):
    one = rest.call("GET", f"{PATH}/large", headers=view("PartialObjectMetadata"))
    assert (one.keys(), one["kind"]) == ({"kind", "apiVersion", "metadata"}, "PartialObjectMetadata")
    assert one in rest.call("GET", PATH, headers=view("PartialObjectMetadataList"))["items"]


def test_a_watched_table_has_rows_and_ends_with_a_bookmark(rest):
    options = {"watch": "true", "timeoutSeconds": 1, "allowWatchBookmarks": "true"}
    added, bookmark = rest.call("GET", PATH, headers=view("Table"), fieldSelector="metadata.name=large", **options)
    assert (added["object"]["rows"][0]["cells"][:2], bookmark["type"]) == (["large", 1], "BOOKMARK")


def test_yaml_in_and_out(rest):
    body = "\ufeff---\r\nmetadata:\r\n  name: from-yaml\r\ndata: {answer: 'no'}\r\n".encode()
    created = rest.call("POST", PATH, body, YAML | {"Accept": "application/yaml"})
    assert yaml.safe_load(created)["data"] == {"answer": "no"}


def test_large_answers_are_compressed_on_request(rest):
    answer = rest.send("GET", f"{PATH}/large", headers={"Accept-Encoding": "gzip"})
    assert json.loads(gzip.decompress(answer.body)) == rest.call("GET", f"{PATH}/large")


def test_a_list_that_is_sent_in_pieces_is_whole_in_every_form(rest):
    path = "/api/v1/namespaces/kube-public/configmaps"
    # Text that ends in empty lines makes the YAML writer end its document.
    data = {"filler": "x" * 90_000, "last": "line\n\n"}
    made = [rest.call("POST", path, {"metadata": {"name": f"long-{n}"}, "data": data}) for n in range(8)]
    names = [each["metadata"]["name"] for each in made]

    def listed(headers):
        answer = rest.send("GET", path, headers=headers)
        assert "X-Kubernetes-Pf-Flowschema-Uid" in answer.headers
        return answer.body

    whole = listed({})
    assert [{"kind": "ConfigMap", "apiVersion": "v1", **each} for each in whole["items"]] == made
    assert json.loads(gzip.decompress(listed({"Accept-Encoding": "gzip"}))) == whole
    assert yaml.load(listed({"Accept": "application/yaml"}), yaml.CSafeLoader) == whole
    assert [row["cells"][0] for row in listed(view("Table"))["rows"]] == names
    assert [each["metadata"]["name"] for each in listed(view("PartialObjectMetadataList"))["items"]] == names
    table = {"Accept": "application/yaml;as=Table;v=v1;g=meta.k8s.io"}
    assert [row["cells"][0] for row in yaml.load(listed(table), yaml.CSafeLoader)["rows"]] == names


def test_field_validation_warns_refuses_or_ignores(rest):
    body = b'{"metadata": {"generateName": "v-"}, "dat\\r\\na": 1, "data": {}, "data": {}}'
    warned, strict, ignored = (
        rest.send("POST", PATH, body, fieldValidation=each) for each in ("Warn", "Strict", "Ignore")
    )
    assert len(warned.headers.get_all("Warning")) == 2
    assert (strict.code, ignored.code, ignored.headers["Warning"]) == (400, 201, None)


def test_health_and_metrics(rest):
    assert rest.call("GET", "/readyz", verbose="") == b"[+]ping ok\n[+]etcd ok\nreadyz check passed\n"
    assert b'apiserver_request_total{code="201",group="",resource="configmaps"' in rest.call("GET", "/metrics")


ALIAS_BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
BAD_REQUESTS = {
    "a body over 3 MiB": ("POST", PATH, b" " * (3 * 2**20 + 1), {}, 413),
    "a ConfigMap over 1 MiB": ("POST", PATH, {"metadata": {"name": "x"}, "data": {"a": "x" * (2**20 + 1)}}, {}, 422),
    "deep JSON": ("POST", PATH, b"[" * 100_000, {}, 400),
    "deep YAML": ("POST", PATH, b"[" * 100_000, YAML, 400),
    "YAML aliases": ("POST", PATH, ALIAS_BOMB.encode(), YAML, 400),
    "no body": ("POST", PATH, b"", {}, 400),
    "a list for an object": ("POST", PATH, [], {}, 400),
    "another kind": ("POST", PATH, {"kind": "Pod", "metadata": {"name": "x"}}, {}, 400),
    "bad protobuf": ("POST", PATH, b"k8s\0\xff\xff", {"Content-Type": "application/vnd.kubernetes.protobuf"}, 400),
    "bad gzip": ("POST", PATH, b"plain", {"Content-Encoding": "gzip"}, 400),
    "an unknown type": ("POST", PATH, b"x", {"Content-Type": "text/plain"}, 415),
    "an unknown Accept": ("GET", PATH, None, {"Accept": "text/html"}, 406),
    "bad delete options": ("DELETE", f"{PATH}/large", {"gracePeriodSeconds": "soon"}, {}, 500),
    "an update without a name": ("PUT", PATH, {}, {}, 405),
    "an unknown subresource": ("GET", f"{PATH}/large/status", None, {}, 404),
    "a name that is not UTF-8": ("GET", f"{PATH}/%ff", None, {}, 400),
    "a manager that is not UTF-8": ("POST", PATH, {"metadata": {"name": "agent"}}, {"User-Agent": b"\xff"}, 201),
    "a bad time-out": ("GET", f"{PATH}?watch=1&timeoutSeconds=x", None, {}, 400),
}


@pytest.mark.parametrize("case", BAD_REQUESTS)
def test_bad_requests_get_a_status(rest, case):
    *request, code = BAD_REQUESTS[case]
    answer = rest.send(*request)
    assert (answer.code, answer.body.get("code", 201)) == (code, code), answer.body


async def connect(api):
    client = Rest(api.kubeconfig)
    return await asyncio.open_connection(*client.address.split(":"), ssl=client.tls)


async def read_until_closed(reader):
    try:
        return await reader.read()
    except ConnectionResetError:
        return b""


@pytest.mark.parametrize("sent", [b"", b"GET /healthz HTTP/1.1\r\n", b"GET /healthz HTTP/1.1\r\nHost: x\r\n\r\n"])
async def test_an_idle_connection_is_closed(start_cluster, monkeypatch, sent):
    monkeypatch.setattr(listener, "IDLE_SECONDS", 0.2)
    reader, writer = await connect(await start_cluster(api_only=True))
    writer.write(sent)
    await read_until_closed(reader)
    assert reader.at_eof() or reader.exception()
    writer.close()


async def test_watchers_get_every_event_in_order_whether_or_not_they_keep_up(api):
    async def names_of(answer):
        received = b"".join([chunk async for chunk in answer.content.iter_any()])
        return [json.loads(line)["object"]["metadata"]["name"] for line in received.splitlines()]

    async def create(number):
        metadata = {"name": f"m-{number}", "namespace": "default", "labels": {"odd": str(number % 2)}}
        await api.client.create(CONFIG_MAPS, {"metadata": metadata, "data": {"filler": "x" * 400_000 * (number % 2)}})

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(ssl=Rest(api.kubeconfig).tls)) as session:
        queries = ("", "labelSelector=odd=0", "")
        quick, even, late = [await session.get(f"{api.url}{PATH}?watch=1&{query}") for query in queries]
        reading = asyncio.gather(names_of(quick), names_of(even))
        for number in range(50):
            await create(number)
            if number < 40:
                await api.settle()
        # Serving a resource anew ends its watches, once they have sent what they hold.
        api.running.plane.catalog.add([api.running.plane.catalog[CONFIG_MAPS]])
        names = [f"m-{number}" for number in range(50)]
        assert [*await reading, await names_of(late)] == [names, names[::2], names]


async def test_the_connection_of_a_watcher_that_does_not_read_is_cut(api, monkeypatch):
    monkeypatch.setattr(watcher, "MOST_UNREAD_BYTES", 2**21)
    reader, writer = await connect(api)
    writer.write(f"GET {PATH}?watch=true HTTP/1.1\r\nHost: x\r\n\r\n".encode())
    await reader.readuntil(b"\r\n\r\n")
    for number in range(60):
        metadata = {"name": f"large-{number}", "namespace": "default"}
        await api.client.create(CONFIG_MAPS, {"metadata": metadata, "data": {"filler": "x" * 500_000}})
        await api.settle()
    assert b"large-59" not in await read_until_closed(reader)
    writer.close()

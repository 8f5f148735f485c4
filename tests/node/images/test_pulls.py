import asyncio
import gzip
import socket
import ssl

import pytest
from aiohttp import web
from yarl import URL

from kubette.node.images import (
    Credentials,
    ImageError,
    ImageNotFound,
    ImageStore,
    RegistryUnreachable,
    Unauthorized,
    parse_reference,
)
from kubette.node.images.distribution import may_visit, proxy_for
from kubette.node.images.hosts import own_host
from tests.node.images.building import ELSEWHERE, HERE, digest, file, leftovers, tar, zstd_compress
from tests.support.images import PASSWORD, USERNAME, busybox_archive, registry, self_signed

LAYER = tar(file("a", b"first"))
OTHER = tar(file("b", b"second"))
LOGIN = Credentials(USERNAME, PASSWORD)
DOCKER = "application/vnd.docker.distribution.manifest"


@pytest.fixture
async def mock(serve):
    return await serve()


async def test_a_real_registry(store, layout, tmp_path):
    def as_docker(manifest):
        manifest["mediaType"] = f"{DOCKER}.v2+json"
        manifest["config"]["mediaType"] = "application/vnd.docker.container.image.v1+json"

    index = layout.index(
        {**layout.image(OTHER, edit=as_docker), "platform": ELSEWHERE},
        {**layout.image(LAYER, OTHER, LAYER, compress=gzip.compress, edit=as_docker), "platform": HERE},
        media_type=f"{DOCKER}.list.v2+json",
    )
    with registry(tmp_path / "registry") as server:
        busybox = await store.pull(server.push(busybox_archive(tmp_path / "b.tar"), "busybox"))
        image = await store.pull(name := server.push(layout.archive(tmp_path / "a.tar", index), "team/app:1"))
        pinned = await ImageStore(tmp_path / "other").pull(f"{name}@{index['digest']}")
        with pytest.raises(ImageNotFound, match=r"team/app:2.*not found.*manifest unknown"):
            await store.pull(f"{server.host}/team/app:2")
    assert busybox.config["Cmd"] == ["sh"]
    assert store.find(name) == image
    assert image.diff_ids == (digest(LAYER), digest(OTHER), digest(LAYER))
    assert (pinned.id, pinned.names) == (image.id, ())
    assert pinned.repo_digests == image.repo_digests == (f"{server.host}/team/app@{index['digest']}",)


async def test_a_real_registry_with_passwords(store, layout, tmp_path):
    wrong = Credentials(USERNAME, "wrong")
    with registry(tmp_path / "registry", private=True) as server:
        name = server.push(layout.archive(tmp_path / "a.tar", layout.image(LAYER)), "app:1")
        assert (await store.pull(name, [wrong, LOGIN])).names == (name,)
        for credentials in ([], [wrong]):  # The image being here already is no reason to let them pass.
            with pytest.raises(Unauthorized, match="unauthorized"):
                await store.pull(name, credentials)


@pytest.mark.parametrize("credentials", [[], [LOGIN], [Credentials("", "", "refresh")]])
async def test_tokens_are_fetched_and_renewed(store, layout, mock, serve, credentials):
    issuer, asked, unused = await serve(), [], set()

    async def issue(request):
        asked.append({**request.query, **await request.post(), "login": request.headers.get("Authorization")})
        unused.add(f"Bearer t{len(asked)}")
        return web.json_response({"access_token" if request.method == "POST" else "token": f"t{len(asked)}"})

    async def take_each_token_once(request):
        if request.headers.get("Authorization") in unused:
            return unused.clear()
        challenge = f'Basic realm="x", Bearer realm="http://{issuer.host}/token",service="a, b"'
        return web.Response(status=401, headers={"WWW-Authenticate": challenge})

    issuer.hook, mock.hook = issue, take_each_token_once
    await store.pull(mock.offer(layout.image(LAYER, compress=zstd_compress)), credentials)
    assert len(asked) == 3
    assert (asked[0]["service"], asked[0]["scope"]) == ("a, b", "repository:team/app:pull")
    assert asked[0]["login"] == (LOGIN.basic if credentials == [LOGIN] else None)
    assert asked[0].get("refresh_token", "") == "".join(each.identity_token for each in credentials)


async def test_credentials_stay_with_the_registry(store, layout, mock, serve):
    storage = await serve()

    async def send_on(request):
        if request.headers.get("Authorization") != LOGIN.basic:
            return web.Response(status=401, headers={"WWW-Authenticate": 'Basic realm="x"'})
        if "/blobs/" in request.path:
            return web.Response(status=307, headers={"Location": f"http://{storage.host}{request.path}?s=a%2Fb%7E"})
        return None

    async def ask_too(request):
        return web.Response(status=401, headers={"WWW-Authenticate": f'Bearer realm="http://{storage.host}/token"'})

    mock.hook = send_on
    await store.pull(mock.offer(layout.image(LAYER)), [LOGIN])
    storage.hook = ask_too
    with pytest.raises(Unauthorized):
        await store.pull(mock.offer(layout.image(OTHER)), [LOGIN])
    seen = [(request.headers.get("Authorization"), request.rel_url.raw_query_string) for request in storage.requests]
    assert seen == [(None, "s=a%2Fb%7E")] * 3


async def test_layers_come_side_by_side_and_once_for_all_who_want_them(store, layout, mock):
    both = asyncio.Barrier(2)

    async def wait_for_the_other(request):
        if request.path.endswith((digest(LAYER), digest(OTHER))):
            await both.wait()

    mock.hook = wait_for_the_other
    name = mock.offer(layout.image(LAYER, OTHER))
    images = await asyncio.gather(*(store.pull(name) for _ in range(5)))
    assert images == [store.find(name)] * 5
    assert (await store.pull(mock.offer(layout.image(LAYER)))).id == store.find(name).id != images[0].id
    assert (mock.fetches(LAYER), mock.fetches(OTHER)) == (1, 1)


@pytest.mark.parametrize("ending", ["cancelled", "silent", "cut"])
async def test_an_interrupted_pull_leaves_nothing(root, layout, mock, ending):
    store, begun = ImageStore(root, timeout=0.3 if ending == "silent" else 60), asyncio.Event()

    async def send_half(request):
        if request.path.endswith(digest(OTHER)):
            response = web.StreamResponse(headers={"Content-Length": str(len(OTHER))})
            await response.prepare(request)
            await response.write(OTHER[:100])
            begun.set()
            if ending == "cut":
                request.transport.close()
            await asyncio.Future()

    mock.hook = send_half
    pull = asyncio.create_task(store.pull(name := mock.offer(layout.image(LAYER, OTHER))))
    if ending == "cancelled":
        await begun.wait()
        pull.cancel()
    with pytest.raises(asyncio.CancelledError if ending == "cancelled" else RegistryUnreachable):
        await pull
    assert store.list() == leftovers(root) == []
    mock.hook = None
    assert (await ImageStore(root).pull(name)).names == (name,)


@pytest.mark.parametrize("victim", ["index", "manifest", "config", "layer"])
@pytest.mark.parametrize("change", [lambda blob: blob.replace(b"s", b"S", 1), lambda blob: blob + b" "])
async def test_altered_content_is_refused(store, root, layout, mock, victim, change):
    name = mock.offer(layout.index({**layout.image(LAYER), "platform": HERE}))
    key = dict(zip(["config", "layer", "manifest", "index"], layout.blobs, strict=True))[victim]
    layout.blobs[key] = change(layout.blobs[key])
    with pytest.raises(ImageError, match=r"(digest|size) mismatch"):
        await store.pull(name)
    assert store.list() == leftovers(root) == []


async def test_a_layer_must_be_what_the_config_says(store, layout, mock):
    with pytest.raises(ImageError, match="diff_id mismatch"):
        await store.pull(mock.offer(layout.image(LAYER, compress=lambda _: OTHER)))


@pytest.mark.parametrize(
    ("answer", "error", "cause"),
    [
        ({"body": b" " * (4 * 2**20 + 1)}, ImageError, "larger than"),
        ({"body": b"<html>"}, ImageError, "manifest is malformed"),
        ({"body": b'{"schemaVersion": 1}'}, ImageError, "schema version 1"),
        ({"status": 302, "headers": {"Location": "/again"}}, ImageError, "more than 10 redirects"),
        ({"status": 401, "headers": {"WWW-Authenticate": "Bearer"}}, ImageError, "refusing"),
        ({"status": 403}, Unauthorized, "403"),
        ({"status": 429, "text": '{"errors": [{"message": "slow down"}]}'}, RegistryUnreachable, "429.*slow down"),
    ],
)
async def test_odd_answers_are_explained(store, mock, answer, error, cause):
    async def respond(_):
        return web.Response(**answer)

    mock.hook = respond
    with pytest.raises(error, match=f'failed to pull image "{mock.host}/app:latest": .*{cause}'):
        await store.pull(f"{mock.host}/app")


async def test_https_needs_a_trusted_certificate(store, root, layout, serve, tmp_path):
    self_signed(tmp_path)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    name = (await serve(tls)).offer(layout.image(LAYER))
    with pytest.raises(RegistryUnreachable, match="certificate verify failed"):
        await store.pull(name)
    trust = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    trust.load_verify_locations(tmp_path / "cert")
    assert (await ImageStore(root, tls=trust).pull(name)).names == (name,)


async def test_a_closed_port_is_unreachable(store):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        with pytest.raises(RegistryUnreachable, match="is unreachable"):
            await store.pull(f"127.0.0.1:{reserved.getsockname()[1]}/app")


def test_plain_http_is_for_loopback_alone():
    local, remote = (own_host(parse_reference(name).registry).url for name in ("localhost:5000/app", "busybox"))
    assert str(remote) == "https://registry-1.docker.io/v2"
    assert may_visit(URL("https://example.com/"), local)
    assert may_visit(URL("http://[::1]:1/"), local)
    assert not may_visit(URL("http://localhost.example.com/"), local)
    assert not may_visit(URL("http://example.com/"), remote)
    assert may_visit(URL("http://mirror.test/token"), URL("http://mirror.test:5000/v2"))
    assert not may_visit(URL("http://example.com/"), URL("http://mirror.test/v2"))
    assert not may_visit(URL("http://127.0.0.1/"), remote)


def test_proxies_come_from_the_environment(monkeypatch):
    monkeypatch.setenv("https_proxy", "proxy.example:3128")
    monkeypatch.setenv("no_proxy", ".internal.example")
    assert proxy_for(URL("https://example.com/")) == "http://proxy.example:3128"
    assert proxy_for(URL("https://registry.internal.example/")) is None
    assert proxy_for(URL("https://127.0.0.1:5000/")) is None

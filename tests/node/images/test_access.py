"""Mirrors, certificates, and the credentials that are the machine's own."""

import asyncio
import json
import os
import shutil
import ssl

import pytest
from aiohttp import web

from kubette.base.clock import VirtualClock
from kubette.base.errors import UserError
from kubette.node.images import Credentials, ImageError, ImageNotFound, ImageStore, parse_reference
from kubette.node.images.access import Access
from kubette.node.images.hosts import hosts_for
from kubette.node.images.providers import CredentialProviders
from tests.node.images.building import file, tar
from tests.support.images import self_signed

LAYER = tar(file("a", b"first"))
VERSION = "credentialprovider.kubelet.k8s.io/v1"


@pytest.fixture
def hosts(tmp_path):
    def write(name, text=None):
        (directory := tmp_path / "certs.d" / name).mkdir(parents=True, exist_ok=True)
        if text is not None:
            (directory / "hosts.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
        return directory

    return write


@pytest.fixture
def store(root, tmp_path):
    return ImageStore(root, Access(tmp_path / "certs.d", tmp_path / "config.json"))


def program(path, script):
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


async def test_a_mirror_that_may_only_pull_gets_no_tag_and_no_password(store, layout, serve, hosts):
    async def wants_login(request):
        if "Authorization" not in request.headers:
            return web.Response(status=401, headers={"WWW-Authenticate": "Basic"})
        return None

    origin, guarded, mirror = await serve(), await serve(), await serve()
    origin.hook = guarded.hook = wants_login
    entries = f'[host."http://{guarded.host}"]\n[host."http://{mirror.host}/cache"]\ncapabilities = ["pull"]\n'
    hosts(origin.host, f'{entries}header = {{ X-Team = "a" }}\n')
    await store.pull(origin.offer(layout.image(LAYER)), [Credentials("me", "secret")])
    assert (origin.fetches(LAYER), mirror.fetches(LAYER), len(guarded.requests)) == (0, 1, 1)
    for request in mirror.requests:
        assert request.path.startswith("/cache/v2/team/app/blobs/")
        assert (request.query["ns"], request.headers["X-Team"]) == (origin.host, "a")
    assert not any("Authorization" in request.headers for request in mirror.requests + guarded.requests)


async def test_the_registry_stands_in_for_a_mirror_that_lies_or_lacks(store, layout, serve, hosts):
    async def spoil(request):
        return web.Response(body=b"other") if "/blobs/" in request.path else None

    origin, mirror = await serve(), await serve()
    mirror.hook, mirror.tags = spoil, origin.tags
    hosts("_default", f'[host."http://{mirror.host}"]')
    assert (await store.pull(name := origin.offer(layout.image(LAYER)))).names == (name,)
    with pytest.raises(ImageNotFound, match=f"not found.*; mirror http://{mirror.host}: not found"):
        await store.pull(f"{origin.host}/absent:2")


async def test_dockers_layout_gives_an_authority_and_a_client_certificate(store, layout, serve, hosts, tmp_path):
    certificate, key = self_signed(tmp_path)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate)
    tls.verify_mode = ssl.CERT_REQUIRED
    tls.load_cert_chain(certificate, key)
    name = (server := await serve(tls)).offer(layout.image(LAYER))
    shutil.copy(certificate, (directory := hosts(server.host)) / "ca.crt")
    with pytest.raises(ImageError, match="unreachable"):
        await store.pull(name)
    shutil.copy(certificate, directory / "client.cert")
    shutil.copy(key, directory / "client.key")
    assert (await store.pull(name)).names == (name,)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("\nserver = https://a", r"hosts.toml is malformed: .*line 2"),
        ("skip_verify = 'yes'", r"hosts.toml is malformed: .*skip_verify"),
        ("server = 'ftp://a'", "ftp://a is not the address of an HTTP server"),
        ("ca = 'absent.pem'", "cannot use the certificate .*absent.pem: No such file"),
    ],
)
def test_a_mistake_in_a_hosts_file_is_named(hosts, text, complaint):
    with pytest.raises(ImageError, match=complaint):
        hosts_for("example.test", hosts("example.test", text).parent)


async def test_helpers_come_before_stored_logins_and_may_fail(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    program(tmp_path / "docker-credential-all", 'printf \'{"Username": "<token>", "Secret": "%s"}\' "$(cat)"')
    program(tmp_path / "docker-credential-empty", "echo credentials not found in native keychain; exit 1")
    helpers = {"empty.test": "empty", "broken.test": "absent"}
    config = {
        "auths": {"broken.test": {"username": "me", "password": "p"}},
        "credsStore": "all",
        "credHelpers": helpers,
    }
    (path := tmp_path / "config.json").write_text(json.dumps(config), encoding="utf-8-sig")
    hub, empty, broken = [
        await Access(docker_config=path).credentials(parse_reference(name))
        for name in ("busybox", "empty.test/app", "broken.test/app")
    ]
    assert (hub, empty, broken) == ([Credentials("", "", "https://index.docker.io/v1/")], [], [Credentials("me", "p")])
    assert ["cannot run docker-credential-absent" in message for message in caplog.messages] == [True]


@pytest.fixture
def providers(tmp_path):
    def make(clock=None, **changes):
        provider = {"name": "plugin", "matchImages": ["*.test"], "defaultCacheDuration": "1m", "apiVersion": VERSION}
        config = {"apiVersion": "kubelet.config.k8s.io/v1", "kind": "CredentialProviderConfig"}
        (tmp_path / "providers.json").write_text(json.dumps(config | {"providers": [provider | changes]}))
        return CredentialProviders(tmp_path, tmp_path, clock or VirtualClock())

    return make


@pytest.mark.parametrize(
    ("answer", "calls"),
    [
        ({"cacheKeyType": "Image"}, [3, 6]),
        ({"cacheKeyType": "Registry"}, [2, 4]),
        ({"cacheKeyType": "Global", "cacheDuration": "1h"}, [1, 1]),
        ({"cacheKeyType": "Global", "cacheDuration": "0s"}, [4, 8]),
    ],
)
async def test_a_plugins_answer_is_kept_as_it_says(providers, tmp_path, answer, calls):
    head = {"kind": "CredentialProviderResponse", "apiVersion": VERSION, "auth": {"*.test": {"username": "u"}}}
    program(tmp_path / "plugin", f"cat >> \"$0.asked\"; echo '{json.dumps(head | answer)}'")
    plugins, counted = providers(clock := VirtualClock()), []
    for _ in calls:
        names = ("a.test/one:1", "a.test/one:2", "a.test/two")
        found = await asyncio.gather(*(plugins.credentials(parse_reference(name)) for name in names))
        assert [*found, await plugins.credentials(parse_reference("b.test/one"))] == [[Credentials("u", "")]] * 4
        assert await plugins.credentials(parse_reference("a.b.test/one")) == []
        counted.append((tmp_path / "plugin.asked").read_text().count("\n"))
        await clock.advance(60)
    assert counted == calls


@pytest.mark.parametrize(
    ("script", "logged"), [("echo expired >&2; exit 3", "exited with 3: expired"), ("echo {}", "malformed")]
)
async def test_a_plugin_that_fails_is_logged(providers, tmp_path, caplog, script, logged):
    program(tmp_path / "plugin", script)
    assert await providers().credentials(parse_reference("a.test/app")) == []
    assert logged in caplog.text


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({}, "plugin is not a program"),
        ({"name": "../sh"}, "must be a plain file name"),
        ({"matchImages": []}, r"providers\[0\].matchImages: Required"),
        ({"defaultCacheDuration": None}, "defaultCacheDuration: Required"),
    ],
)
def test_a_mistake_in_a_providers_configuration_is_named(providers, changes, complaint):
    with pytest.raises(UserError, match=complaint):
        providers(**changes)


async def test_only_an_image_that_was_never_loaded_counts_as_pulled(store, root, layout, serve, tmp_path):
    server, image = await serve(), layout.image(LAYER)
    assert (await store.pull(name := server.offer(image))).pulled
    catalog = json.loads((root / "catalog.json").read_text())
    await store.load_archive(layout.archive(tmp_path / "a.tar", image))
    assert not (await store.pull(server.offer(image, "2"))).pulled
    # As it was written before origins were recorded.
    catalog["images"] = {
        key: {k: v for k, v in each.items() if k != "pulled"} for key, each in catalog["images"].items()
    }
    (root / "catalog.json").write_text(json.dumps(catalog))
    assert (catalog["version"], store.find(name).pulled) == (1, False)


async def test_a_held_image_stays_until_its_holder_is_gone(store, root, layout, serve, tmp_path):
    image = await store.pull((await serve()).offer(layout.image(LAYER)))
    (pod := tmp_path / "pods/one").mkdir(parents=True)
    await store.hold(image, pod)
    with pytest.raises(ImageError, match="a pod uses it"):
        await ImageStore(root).remove(image)
    shutil.rmtree(pod)
    await ImageStore(root).remove(image)
    pod.mkdir()
    with pytest.raises(ImageError, match="has just been removed"):
        await store.hold(image, pod)

"""Pulls. Every registry is on loopback, and hosts.toml leads the names that pods use to them."""

import base64
import gzip
import json
import os
import tarfile
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from tests.e2e.real.targets import Wishes
from tests.e2e.scenario import pod
from tests.node.images.building import OCI, Layout, file, tar, zstd_compress
from tests.support.images import PASSWORD, USERNAME, busybox_archive, registry, self_signed

LOGIN = {"username": USERNAME, "password": PASSWORD}
PLUGIN_VERSION = "credentialprovider.kubelet.k8s.io/v1"


def program(path, answer):
    """It notes what it was asked, in a file beside it."""
    path.write_text(f'#!/bin/sh\necho "$* $REALM $(cat)" >> "$0.asked"\necho \'{json.dumps(answer)}\'\n')
    path.chmod(0o755)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


@pytest.fixture(scope="module")
def wishes(home):
    for name in ("bin", ".docker", "certs.d"):
        (home / name).mkdir()
    docker = {"auths": {"login.example.test": LOGIN}, "credHelpers": {"helper.example.test": "vault"}}
    (home / ".docker/config.json").write_text(json.dumps(docker))
    program(home / "bin/docker-credential-vault", {"Username": USERNAME, "Secret": PASSWORD})
    answer = {"kind": "CredentialProviderResponse", "apiVersion": PLUGIN_VERSION, "cacheKeyType": "Registry"}
    program(home / "bin/cloud", answer | {"auth": {"*.cloud.test": LOGIN}})
    provider = {
        "name": "cloud",
        "matchImages": ["*.cloud.test"],
        "defaultCacheDuration": "1h",
        "apiVersion": PLUGIN_VERSION,
        "args": ["get"],
        "env": [{"name": "REALM", "value": "tests"}],
    }
    config = {"apiVersion": "kubelet.config.k8s.io/v1", "kind": "CredentialProviderConfig", "providers": [provider]}
    (home / "providers.json").write_text(json.dumps(config))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(home))
        patch.delenv("DOCKER_CONFIG", raising=False)
        patch.setenv("PATH", str(home / "bin"), prepend=os.pathsep)
        yield Wishes(
            node_flags=(
                f"--hosts-dir={home / 'certs.d'}",
                f"--image-credential-provider-config={home / 'providers.json'}",
                f"--image-credential-provider-bin-dir={home / 'bin'}",
            )
        )


@pytest.fixture(scope="module")
def site(target, home):
    """Three registries that serve the same images."""
    with tarfile.open(busybox_archive(home / "busybox.tar")) as archive:
        base = archive.extractfile(max(archive, key=lambda member: member.size)).read()
    base = gzip.decompress(base) if base.startswith(b"\x1f\x8b") else base

    def lead(name, text):
        (directory := home / "certs.d" / name).mkdir(exist_ok=True)
        # containerd 1.6 passes over a file that has no table of hosts.
        (directory / "hosts.toml").write_text(text if "[host" in text else f"{text}\n[host]\n")

    def push(name, word, compression="gzip"):
        def label(manifest):
            for layer in manifest["layers"]:
                layer["mediaType"] = f"{OCI}.layer.v1.tar+{compression}"

        compress = {"gzip": lambda layer: gzip.compress(layer, 1, mtime=0), "zstd": zstd_compress}[compression]
        layout, settings = Layout(), {"Env": ["PATH=/bin"]}
        image = layout.image(base, tar(file("word", word.encode())), settings=settings, compress=compress, edit=label)
        public.push(layout.archive(home / "pushed.tar", image), name)

    with ExitStack() as stack:
        certificate, key = self_signed(home)
        public, private, secure = (
            stack.enter_context(registry(home / name, storage=home / "storage", **options))
            for name, options in (("public", {}), ("private", {"private": True}), ("tls", {"tls": (certificate, key)}))
        )
        lead("public.example.test", f'server = "http://{public.host}"')
        for name in ("secret.example.test", "login.example.test", "helper.example.test", "eu.cloud.test"):
            lead(name, f'server = "http://{private.host}"')
        push("app:1", "one")
        yield SimpleNamespace(lead=lead, push=push, public=public, secure=secure, certificate=certificate)


def start(k8s, name, image, policy="Always", **spec):
    container = {"image": image, "imagePullPolicy": policy, "command": ["cat", "/word"]}
    k8s.create(pod(name, container=container, restartPolicy="Never", **spec))
    return name


def word(k8s, name):
    k8s.wait("pods", name, lambda found: found["status"]["phase"] == "Succeeded")
    return k8s.call("GET", k8s.path("pods", name, "log")).decode()


def waiting(k8s, name, *reasons):
    def state(found):
        return found["status"]["containerStatuses"][0]["state"]["waiting"]

    return state(k8s.wait("pods", name, lambda found: state(found)["reason"] in reasons))


def pull_error(k8s, name):
    failures = k8s.eventually(lambda: [e["message"] for e in k8s.events(name) if "Failed to pull" in e["message"]])
    return failures[0]


@pytest.mark.conformance("sig-node", "The pull policy says when a tag is looked up again")
def test_the_policy_says_when_a_tag_is_looked_up_again(k8s, site):
    image = "public.example.test/moving:1"
    site.push("moving:1", "old")
    never = start(k8s, "absent", "public.example.test/absent:1", "Never")
    assert word(k8s, start(k8s, "first", image, "IfNotPresent")) == "old"
    site.push("moving:1", "new")
    kept = [start(k8s, policy.lower(), image, policy) for policy in ("IfNotPresent", "Never")]
    assert [word(k8s, name) for name in kept] == ["old", "old"]
    assert word(k8s, start(k8s, "always", image)) == "new"
    assert "not present with pull policy of Never" in waiting(k8s, never, "ErrImageNeverPull")["message"]


@pytest.mark.conformance("sig-node", "A failed pull backs off, and a changed image is tried at once")
def test_a_failed_pull_backs_off_and_another_image_is_tried_at_once(k8s, site):
    start(k8s, "missing", image := "public.example.test/app:missing")
    start(k8s, "misspelt", "Not An Image")
    assert waiting(k8s, "missing", "ImagePullBackOff")["message"].startswith(f'Back-off pulling image "{image}"')
    assert "not found" in pull_error(k8s, "missing")
    waiting(k8s, "misspelt", "InvalidImageName")
    k8s.kubectl("set", "image", "pod/missing", "main=public.example.test/app:1")
    assert word(k8s, "missing") == "one"


def test_layers_may_be_gzip_or_zstd(k8s, site):
    for kind in ("zstd", "gzip"):
        site.push(f"packed:{kind}", kind, kind)
        start(k8s, kind, f"public.example.test/packed:{kind}")
    assert (word(k8s, "zstd"), word(k8s, "gzip")) == ("zstd", "gzip")


def test_mirrors_are_tried_in_order(k8s, site):
    site.push("mirrored:1", "mirrored")
    site.lead("far.example.test", f'[host."http://127.0.0.1:1"]\n[host."http://{site.public.host}"]\n')
    assert word(k8s, start(k8s, "mirrored", "far.example.test/mirrored:1")) == "mirrored"
    image_id = k8s.get("pods", "mirrored")["status"]["containerStatuses"][0]["imageID"]
    assert image_id.startswith("far.example.test/mirrored@sha256:")


def test_a_private_authority_is_trusted_only_where_it_is_named(k8s, site):
    server = f'server = "https://{site.secure.host}"\n'
    site.lead("unknown.example.test", server)
    site.lead("known.example.test", f'{server}ca = "{site.certificate}"\n')
    start(k8s, "unknown", "unknown.example.test/app:1")
    assert word(k8s, start(k8s, "known", "known.example.test/app:1")) == "one"
    assert "certificate" in pull_error(k8s, "unknown")


@pytest.mark.conformance("sig-node", "A pod's pull secrets are tried in turn")
def test_pull_secrets_are_tried_in_turn(k8s, site):
    for name, login in (("stale", LOGIN | {"password": "old"}), ("good", LOGIN)):
        config = json.dumps({"auths": {"secret.example.test": login}})
        data = {".dockerconfigjson": base64.b64encode(config.encode()).decode()}
        secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "data": data}
        k8s.create(secret | {"type": "kubernetes.io/dockerconfigjson"})
    image = "secret.example.test/app:1"
    start(k8s, "without", image)
    assert word(k8s, start(k8s, "with", image, imagePullSecrets=[{"name": "stale"}, {"name": "good"}])) == "one"
    assert "authoriz" in pull_error(k8s, "without").lower()


def test_the_docker_config_is_used(k8s, site):
    assert word(k8s, start(k8s, "login", "login.example.test/app:1")) == "one"


@pytest.mark.not_on_reference("the kubelet runs no credential helper")
def test_a_credential_helper_is_asked(k8s, site, home):
    assert word(k8s, start(k8s, "helped", "helper.example.test/app:1")) == "one"
    assert (home / "bin/docker-credential-vault.asked").read_text() == "get  helper.example.test\n"


@pytest.mark.conformance("sig-node", "A credential provider's answer is reused for its registry")
def test_a_credential_provider_is_asked_once_for_a_registry(k8s, site, home):
    site.push("other:1", "other")
    assert word(k8s, start(k8s, "first", "eu.cloud.test/app:1")) == "one"
    assert word(k8s, start(k8s, "second", "eu.cloud.test/other:1")) == "other"
    (asked,) = (home / "bin/cloud.asked").read_text().splitlines()
    request = {"kind": "CredentialProviderRequest", "apiVersion": PLUGIN_VERSION, "image": "eu.cloud.test/app"}
    assert json.loads(asked.removeprefix("get tests ")) == request

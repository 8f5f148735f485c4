import base64
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubette.node.images import Credentials, InvalidReference, credentials_for, parse_reference
from kubette.node.images.manifests import Descriptor, Platform, for_this_machine

DIGEST = "sha256:" + "ab" * 32


@pytest.mark.parametrize(
    ("text", "complete"),
    [
        ("busybox", "docker.io/library/busybox:latest"),
        ("busybox:5000", "docker.io/library/busybox:5000"),
        ("team/app:V1.0-rc_1", "docker.io/team/app:V1.0-rc_1"),
        ("index.docker.io/busybox", "docker.io/library/busybox:latest"),
        ("localhost/app", "localhost/app:latest"),
        ("localhost", "docker.io/library/localhost:latest"),
        ("Host/app", "Host/app:latest"),
        ("host:5000/a/b__c--d.e", "host:5000/a/b__c--d.e:latest"),
        ("[::1]:5000/app:1", "[::1]:5000/app:1"),
        (f"app@{DIGEST}", f"docker.io/library/app@{DIGEST}"),
        (f"example.com/app:1@{DIGEST}", f"example.com/app@{DIGEST}"),
    ],
)
def test_references_are_completed(text, complete):
    assert str(parse_reference(text)) == complete


@pytest.mark.parametrize(
    "text",
    [
        *["", "App", "a b", "a:", "a:-1", "a:1:2", "a@", "a@sha256:abc", "a//b", "a/", "/a", "a/../b", "a___b", "a\n"],
        *[
            "https://example.com/a",
            "example.com:x/a",
            "-x.com/a",
            "é",
            "a:" + "t" * 129,
            "ab" * 32,
            "x.io/" + "a" * 256,
        ],
    ],
)
def test_bad_references_have_their_own_error(text):
    with pytest.raises(InvalidReference, match="invalid reference format"):
        parse_reference(text)


@given(
    st.lists(
        st.sampled_from(["a", "b1", "B", ".", "/", ":", "-", "_", "5", "localhost", f"@{DIGEST}"]), max_size=8
    ).map("".join)
)
def test_completing_twice_changes_nothing(text):
    try:
        complete = str(parse_reference(text))
    except InvalidReference:
        return
    assert str(parse_reference(complete)) == complete


def auths(*keys):
    return {key: {"username": key, "password": "p"} for key in keys}


@pytest.mark.parametrize(
    ("key", "image", "matches"),
    [
        ("https://index.docker.io/v1/", "busybox", True),
        ("docker.io", "team/app", True),
        ("https://index.docker.io/v1/", "example.com/app", False),
        ("http://example.com/v2/", "example.com/app", True),
        ("example.com", "example.com:5000/app", False),
        ("example.com", "example.com.example.org/app", False),
        ("*.example.com", "eu.example.com/app", True),
        ("*.example.com", "a.eu.example.com/app", False),
        ("example.com/team", "example.com/team/app", True),
        ("example.com/team", "example.com/other/app", False),
        ("[::1]:5000", "[::1]:5000/app", True),
    ],
)
def test_which_images_a_key_covers(key, image, matches):
    assert bool(credentials_for(image, [json.dumps({"auths": auths(key)})])) == matches


def test_the_most_specific_credentials_come_first_from_either_format():
    configs = [json.dumps({"auths": auths("*.com", "example.com")}), json.dumps(auths("example.com/team")).encode()]
    found = credentials_for("example.com/team/app", configs)
    assert [each.username for each in found] == ["example.com/team", "example.com", "*.com"]


def test_broken_secrets_do_not_hide_a_good_one():
    auth = base64.b64encode(b"user:hun:ter2").decode().rstrip("=")
    good = b"\xef\xbb\xbf" + json.dumps({"auths": {"example.com": {"auth": auth}}}).encode()
    entries = [None, {}, {"auth": "!"}, {"username": 1}]
    broken = [b"", b"[]", b"\xff", b'{"auths": null}', *(json.dumps({"example.com": entry}) for entry in entries)]
    found = credentials_for("example.com/app", [*broken, good])
    assert found == [Credentials("user", "hun:ter2")]
    assert "ter2" not in repr(found)


@pytest.mark.parametrize(
    ("machine", "offered"),
    [
        ("x86_64", "amd64/v3 amd64/v1"),
        ("aarch64", "arm64/v9.0 arm/v7 arm64/v8.0"),
        ("ppc64le", "ppc64le/power10 ppc64le/power8"),
        ("riscv64", "riscv64/rva22u64 riscv64/rva20u64"),
    ],
)
def test_the_lowest_variant_of_an_architecture_runs_on_all_its_machines(monkeypatch, machine, offered):
    monkeypatch.setattr("platform.machine", lambda: machine)
    entries = [Descriptor(f"sha256:{'0' * 64}", 1, platform=Platform("linux", *x.split("/"))) for x in offered.split()]
    assert for_this_machine(entries) is entries[-1]

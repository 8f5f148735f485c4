import base64
import json

import pytest

from kubette.api.ids import SERVICE_ACCOUNTS
from kubette.api.objects import Key
from kubette.base.errors import UserError


@pytest.fixture
async def audited(start_cluster, tmp_path):
    cluster = await start_cluster(nodes=0, audit_log=tmp_path / "audit.log")
    cluster.log = (tmp_path / "audit.log").read_text
    cluster.events = lambda uri: [e for e in map(json.loads, cluster.log().splitlines()) if uri in e["requestURI"]]
    return cluster


async def test_an_event_says_who_did_what_and_why_it_was_allowed(audited, call):
    await audited.kubectl("create", "configmap", "settings", "--from-literal=a=b")
    created = audited.events("/default/configmaps?")[-1]
    assert (created["verb"], created["user"]["username"]) == ("create", "kubette-admin")
    assert created["objectRef"] == {
        "resource": "configmaps",
        "namespace": "default",
        "name": "settings",
        "apiVersion": "v1",
    }
    assert (created["requestObject"]["data"], created["responseStatus"]["code"]) == ({"a": "b"}, 201)

    await audited.kubectl("get", "--raw=/version?ann", "--as=ann")
    (read,) = audited.events("/version?ann")
    assert (read["user"]["username"], read["impersonatedUser"]["username"]) == ("kubette-admin", "ann")
    assert read["annotations"]["authorization.k8s.io/reason"].startswith("RBAC: allowed by")

    await call(audited, "GET", "/api?refused")
    await call(audited, "GET", "/api?refused", token="wrong")
    anonymous, unknown = audited.events("/api?refused")
    assert anonymous["annotations"]["authorization.k8s.io/decision"] == "forbid"
    assert (unknown["user"], unknown["responseStatus"]["code"]) == ({}, 401)
    assert audited.events("/default/serviceaccounts")[0]["user"]["username"].startswith("system:")


async def test_a_watch_is_logged_when_it_starts_and_when_it_ends(audited):
    await audited.kubectl("get", "--raw=/api/v1/pods?watch=1&timeoutSeconds=1")
    stages = [(event["verb"], event["stage"]) for event in audited.events("watch=1")]
    assert stages == [("watch", "ResponseStarted"), ("watch", "ResponseComplete")]


async def test_neither_secrets_nor_tokens_reach_the_log(audited, call):
    await audited.kubectl("create", "secret", "generic", "s", "--from-literal=password=hunter22")
    with pytest.raises(AssertionError):
        await audited.kubectl("patch", "secret", "s", "--type=merge", '--patch={"data":"hunter22"}')
    token = (await audited.client.act(SERVICE_ACCOUNTS, Key("default", "default"), "token", {}))["status"]["token"]
    review = {"apiVersion": "authentication.k8s.io/v1", "kind": "TokenReview", "spec": {"token": token}}
    await audited.kubectl("create", "--raw=/apis/authentication.k8s.io/v1/tokenreviews", "--filename=-", stdin=review)
    await call(audited, "GET", "/api", token=token)
    assert audited.events("/default/secrets/s")
    assert audited.events("/tokenreviews")
    for secret in ("hunter22", base64.b64encode(b"hunter22").decode(), token):
        assert secret not in audited.log()


async def test_a_log_that_cannot_be_opened_stops_the_start(start_cluster, tmp_path):
    with pytest.raises(UserError, match="cannot open the audit log"):
        await start_cluster(audit_log=tmp_path)

"""Patches and applies as kubectl sends them."""

import asyncio
import json
from types import SimpleNamespace

import pytest

from kubette.api.ids import CONFIG_MAPS
from kubette.api.request import Request
from kubette.registry.form import Form
from kubette.registry.proposal import mutate
from kubette.registry.resource import Write
from tests.support.clusters import Kubectl


def config_map(**parts):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c"}} | parts


async def stored(api):
    return json.loads(await api.kubectl("get", "configmap/c", "--output=json", "--show-managed-fields"))


async def refusal(api, *words, stdin=None):
    done = await asyncio.to_thread(Kubectl(api.kubeconfig).run, *words, stdin=stdin)
    assert done.returncode != 0
    return done.stderr


async def test_from_client_side_apply_to_server_side_and_back(api):
    await api.kubectl("apply", "-f-", stdin=config_map(data={"a": "1", "b": "1"}))
    await api.kubectl("apply", "--server-side", "-f-", stdin=config_map(data={"a": "2", "c": "1"}))
    assert (await stored(api))["data"] == {"a": "2", "c": "1"}
    other = ("apply", "--server-side", "--field-manager=other", "-f-")
    assert 'conflict with "kubectl": .data.a' in await refusal(api, *other, stdin=config_map(data={"a": "3"}))
    await api.kubectl("apply", "-f-", stdin=config_map(data={"a": "3"}))
    assert (await stored(api))["data"] == {"a": "3"}


@pytest.mark.parametrize("entries", [[], [{}]])
async def test_resetting_the_owners(api, entries):
    await api.kubectl("create", "-f-", stdin=config_map(data={"a": "1"}))
    await api.kubectl(
        "patch", "configmap/c", "--type=merge", "-p", json.dumps({"metadata": {"managedFields": entries}})
    )
    assert "managedFields" not in (await stored(api))["metadata"]


async def test_a_result_that_cannot_be_decoded(api):
    await api.kubectl("create", "-f-", stdin=config_map(data={"a": "1"}))
    patch = ("patch", "configmap/c", "--patch")
    assert "patch: Invalid value" in await refusal(api, *patch, '{"kind": "Secret"}', "--type=merge")
    rename = [{"op": "replace", "path": "/metadata/managedFields/0/manager", "value": "x" * 129}]
    assert "manager: Too long" in await refusal(api, *patch, json.dumps(rename), "--type=json")
    applied = config_map(binaryData={"b": "!"})
    assert "failed to convert" in await refusal(api, "apply", "--server-side", "-f-", stdin=applied)


@pytest.mark.parametrize(("edit", "manager", "warnings"), [({}, "renamed", 0), ({"operation": "Other"}, "m", 1)])
async def test_admission_may_edit_the_owners_but_not_break_them(edit, manager, warnings):
    entry = {"manager": "m", "operation": "Update", "apiVersion": "v1", "fieldsType": "FieldsV1", "fieldsV1": {}}
    obj, request = {"metadata": {"managedFields": [entry]}}, Request("create", CONFIG_MAPS)
    write = Write("CREATE", request, None, Form("v1", "ConfigMap"), obj, None, 0, frozenset())

    async def rename(write):
        write.obj = {"metadata": {"managedFields": [entry | {"manager": "renamed"} | edit]}}

    await mutate(SimpleNamespace(mutate=rename), write)
    assert write.obj["metadata"]["managedFields"] == [entry | {"manager": manager}]
    assert len(write.request.warnings) == warnings

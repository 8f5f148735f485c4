"""Which controllers run, and the smallest of them."""

import base64
import re
import subprocess
from pathlib import Path

import jwt
import pytest

from kubette.api.ids import CONFIG_MAPS, DEPLOYMENTS, NODES, PODS, REPLICA_SETS, SECRETS
from kubette.api.objects import Key, annotations_of, name_of
from kubette.api.timestamps import format_time
from kubette.base.errors import UserError
from kubette.controllers.bootstrap_tokens import CLUSTER_INFO
from kubette.controllers.cluster.node_ttl import ANNOTATION, ttl_for
from kubette.controllers.roster import ABSENT, CONTROLLERS, OFF_BY_DEFAULT, chosen_controllers
from tests.support.programs import require
from tests.support.workloads import workload

ALL = {controller.name for controller in CONTROLLERS}
OFF = set(OFF_BY_DEFAULT)
USUAL = ALL - OFF


@pytest.mark.parametrize(
    ("words", "chosen"),
    [
        ("*", USUAL),
        ("*,-deployment", USUAL - {"deployment-controller"}),
        ("-podgc,*,-ttl", USUAL - {"pod-garbage-collector-controller", "ttl-controller"}),
        ("job-controller,nodeipam", {"job-controller", "node-ipam-controller"}),
        ("job,-job", {"job-controller"}),
        ("-job", set()),
        ("*,bootstrapsigner,tokencleaner", ALL),
        ("*,-service,-route,-cloud-node-lifecycle", USUAL),
    ],
)
def test_the_choice_of_controllers(words, chosen):
    assert {controller.name for controller in chosen_controllers(words.split(","))} == chosen


@pytest.mark.parametrize(
    ("word", "complaint"),
    [("-deploy", "'deploy' is not a controller. These are: .*deployment-controller"), ("route", "does not have")],
)
def test_a_controller_that_is_not_there_is_refused(word, complaint):
    with pytest.raises(UserError, match=complaint):
        chosen_controllers(["*", word])


async def test_a_controller_that_is_off_does_nothing(start_cluster):
    cluster = await start_cluster(controllers=("*", "-deployment"))
    await cluster.client.create(DEPLOYMENTS, workload("Deployment"))
    await cluster.client.create(REPLICA_SETS, workload("ReplicaSet", "set"))
    await cluster.settle()
    assert [pod["metadata"]["generateName"] for pod in await cluster.client.list(PODS)] == ["set-"]


def test_each_entry_leads_to_the_controller_of_its_name():
    assert [entry.load().name for entry in CONTROLLERS] == [entry.name for entry in CONTROLLERS]


def test_the_manual_lists_each_controller_as_the_roster_has_it():
    page = (Path(__file__).parents[2] / "docs" / "controllers.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| `([a-z-]+)` \| \w+ \| (runs|off|absent) \|", page, re.MULTILINE)
    states = {"runs": USUAL, "off": OFF, "absent": ABSENT}
    assert sorted(rows) == sorted((name, state) for state, names in states.items() for name in names)


def test_the_roster_knows_each_of_upstreams_controllers():
    usage = subprocess.run([require("kube-controller-manager"), "--help"], capture_output=True, text=True).stdout
    upstream = set(re.search("All controllers: (.*)", usage)[1].split(", "))
    assert upstream == {*ALL, *ABSENT} - {
        "cluster-dns-controller",
        "ingress-controller",
        "local-path-provisioner",
        "node-enrollment-controller",
    }


@pytest.mark.parametrize(
    ("nodes", "current", "ttl"),
    [(0, 0, 0), (100, 0, 0), (101, 0, 15), (90, 15, 15), (89, 15, 0), (1900, 0, 60), (5000, 0, 300), (3, 300, 0)],
)
def test_the_time_to_cache_follows_the_size_of_the_cluster_reluctantly(nodes, current, ttl):
    assert ttl_for(nodes, current) == ttl


async def test_all_nodes_learn_a_new_time_to_cache(start_cluster):
    cluster = await start_cluster(nodes=0, controllers=("ttl",))
    for numbers, ttl in ((range(100), "0"), ([100], "15")):
        for number in numbers:
            await cluster.client.create(NODES, {"metadata": {"name": f"n{number}"}})
        await cluster.settle()
        assert {annotations_of(node)[ANNOTATION] for node in await cluster.client.list(NODES)} == {ttl}


SECRET = "0123456789abcdef"


def token(public, **more):
    data = {"token-id": public, "token-secret": SECRET, "usage-bootstrap-signing": "true", **more}
    meta = {"name": f"bootstrap-token-{public}", "namespace": "kube-system"}
    return {"metadata": meta, "type": "bootstrap.kubernetes.io/token", "stringData": data}


@pytest.mark.filterwarnings("ignore:The HMAC key")
async def test_cluster_info_is_signed_by_each_token_until_it_expires_and_is_deleted(start_cluster):
    cluster = await start_cluster(nodes=0, controllers=("bootstrapsigner", "tokencleaner"))
    client = cluster.client
    for secret in (
        token("always"),
        token("minute", expiration=format_time(cluster.clock.now() + 60)),
        token("broken", expiration="soon"),
        token("silent", **{"usage-bootstrap-signing": "false"}),
        token("forged", **{"token-id": "other0"}),
    ):
        await client.create(SECRETS, secret)
    await client.create(CONFIG_MAPS, {"metadata": CLUSTER_INFO._asdict(), "data": {"kubeconfig": "first"}})

    async def signers_and_tokens():
        data = (await client.get(CONFIG_MAPS, CLUSTER_INFO))["data"]
        payload = base64.urlsafe_b64encode(data.pop("kubeconfig").encode()).decode().rstrip("=")
        for name, signature in data.items():
            signed = jwt.PyJWS().decode_complete(signature.replace("..", f".{payload}."), SECRET, ["HS256"])
            assert name == f"jws-kubeconfig-{signed['header']['kid']}"
        return [name[-6:] for name in sorted(data)], [name_of(each)[-6:] for each in await client.list(SECRETS)]

    await cluster.advance(59)
    assert await signers_and_tokens() == (["always", "minute"], ["always", "forged", "minute", "silent"])
    await client.patch(CONFIG_MAPS, CLUSTER_INFO, {"data": {"kubeconfig": "second"}})
    await cluster.advance(1)
    assert await signers_and_tokens() == (["always"], ["always", "forged", "silent"])
    await client.delete(SECRETS, Key("kube-system", "bootstrap-token-always"))
    await cluster.settle()
    assert await signers_and_tokens() == ([], ["forged", "silent"])

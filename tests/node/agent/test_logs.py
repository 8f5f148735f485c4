import asyncio

import pytest

from kubette.api.ids import PODS
from kubette.api.request import Options, Request
from kubette.api.status import ApiError
from kubette.api.timestamps import format_time
from tests.support.pods import container, run_pod


async def opened(cluster, name="pod", **options):
    return (await cluster.client.send(Request("get", PODS, "default", name, "log", Options.of(**options)))).chunks


async def log(cluster, name="pod", **options):
    return b"".join([chunk async for chunk in await opened(cluster, name, **options)]).decode()


async def test_kubectl_shows_this_run_and_the_last(cluster):
    cluster.running.nodes.script(logs=["first\n", "second\n"], after=[5, "never"])
    await (await run_pod(cluster)).after(5)
    assert await cluster.kubectl("logs", "pod") == "second\n"
    assert await cluster.kubectl("logs", "pod", "--previous") == "first\n"


async def test_options(cluster):
    started = format_time(cluster.clock.now())
    await (await run_pod(cluster, script={"logs": "one\ntwo\nthree"})).after(10)
    assert await log(cluster, tailLines=2) == "two\nthree\n"
    assert await log(cluster, tailLines=0) == ""
    assert await log(cluster, limitBytes=5, follow=True) == "one\nt"
    assert await log(cluster, tailLines=1, timestamps=True) == f"{started[:-1]}.000000000Z three\n"
    assert await log(cluster, sinceSeconds=9) == ""
    assert await log(cluster, sinceSeconds=10) == await log(cluster, sinceTime=started) == "one\ntwo\nthree\n"


async def test_following_ends_with_the_container(cluster):
    job = await run_pod(cluster, script={"logs": "working", "after": 5}, restartPolicy="Never")
    chunks = await opened(cluster, follow=True)
    assert await anext(chunks) == b"working\n"
    rest = asyncio.ensure_future(anext(chunks, None))
    await job.after(4)
    assert not rest.done()
    await job.after(1)
    assert await rest is None
    assert await log(cluster) == "working\n"


async def test_a_pod_without_a_node_has_an_empty_log(cluster):
    await run_pod(cluster, nodeName="", nodeSelector={"no": "where"})
    assert await log(cluster) == ""


@pytest.mark.parametrize(
    ("options", "code", "message"),
    [
        ({"name": "ghost"}, 404, 'pods "ghost" not found'),
        ({}, 400, "a container name must be specified for pod pod, choose one of: [main slow absent]"),
        ({"container": "x"}, 400, "container x is not valid for pod pod"),
        ({"container": "main", "previous": True}, 400, 'previous terminated container "main" in pod "pod" not found'),
        ({"container": "slow"}, 400, 'container "slow" in pod "pod" is waiting to start: ContainerCreating'),
        ({"container": "absent"}, 400, "is waiting to start: image can't be pulled"),
        ({"tailLines": -1}, 422, 'PodLogOptions "pod" is invalid: tailLines: Invalid value: -1'),
        ({"limitBytes": 0}, 422, "limitBytes: Invalid value: 0: must be greater than 0"),
        ({"sinceSeconds": 1, "sinceTime": "2026-01-01T00:00:00Z"}, 422, "at most one of"),
        ({"sinceTime": "noon"}, 400, 'parsing time "noon"'),
    ],
)
async def test_errors(cluster, options, code, message):
    script = {"start-after.slow": 60, "pull-error.absent": "true"}
    await run_pod(cluster, *map(container, ("main", "slow", "absent")), script=script)
    with pytest.raises(ApiError) as raised:
        await log(cluster, **options)
    assert raised.value.code == code
    assert message in raised.value.message

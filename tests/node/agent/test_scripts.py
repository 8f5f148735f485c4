import pytest

from kubette.api.dialer import Usage
from kubette.api.ids import JOBS, PODS
from kubette.api.objects import Key, controller_reference
from tests.support.pods import PodView, container, pod, run_pod


async def job_pods(cluster):
    """Gives a function that runs one more pod of a Job which no controller looks after."""
    template = {"spec": {"containers": [container()], "restartPolicy": "Never"}}
    spec = {"template": template, "managedBy": "example.com/test"}
    job = await cluster.client.create(JOBS, {"metadata": {"name": "etl", "namespace": "default"}, "spec": spec})

    async def run(name):
        owned = pod(name=name, restartPolicy="Never")
        owned["metadata"]["ownerReferences"] = [controller_reference(job)]
        await cluster.client.create(PODS, owned)
        return PodView(cluster, name)

    return run


async def test_the_pod_of_a_job_succeeds_after_the_short_time(cluster):
    cluster.running.nodes.scripts.short_time = 7
    etl = await (await job_pods(cluster))("etl")
    assert (await etl.after(6)).phase == "Running"
    assert (await etl.after(1)).phase == "Succeeded"


async def test_attempts_are_counted_across_the_pods_of_a_job(cluster):
    cluster.running.nodes.script(image="main:*", exit_code=[1, 1, 0])
    run = await job_pods(cluster)
    phases = [(await (await run(name)).after(1)).phase for name in "abcd"]
    assert phases == ["Failed", "Failed", "Succeeded", "Succeeded"]


async def test_scripts_choose_their_containers_and_the_later_and_annotations_win(cluster):
    nodes = cluster.running.nodes
    nodes.script(name="web-*", exit_code=1, message="from the first")
    nodes.script(container="other", exit_code=2)
    nodes.script(labels="app=elsewhere", exit_code=9)
    nodes.script(namespace="elsewhere", exit_code=9)
    web = await run_pod(
        cluster,
        *map(container, ("main", "other", "hungry")),
        name="web-1",
        script={"oom.hungry": "true"},
        initContainers=[container("init")],
        restartPolicy="Never",
    )
    await web.after(2)
    ends = {name: web[name]["state"]["terminated"] for name in ("init", "main", "other", "hungry")}
    assert {name: end["exitCode"] for name, end in ends.items()} == {"init": 0, "main": 1, "other": 2, "hungry": 137}
    assert (ends["hungry"]["reason"], ends["other"]["message"]) == ("OOMKilled", "from the first")


async def test_readiness_is_scripted_even_without_a_probe(cluster):
    web = await run_pod(cluster, script={"ready-after": 5})
    assert not (await web.after(4)).ready
    assert (await web.after(1)).ready
    script = cluster.running.nodes.script(ready=False)
    assert not (await web.after()).ready
    cluster.running.nodes.scripts.remove(script)
    assert (await web.after()).ready


async def test_a_pull_may_succeed_at_a_later_attempt(cluster):
    cluster.running.nodes.script(pull_error=[True, False])
    web = await run_pod(cluster)
    assert web.state() == "ErrImagePull"
    assert (await web.after(10)).ready


async def test_usage_follows_scripts_and_annotations(cluster):
    cluster.running.nodes.script(cpu="250m", memory="1Ki")
    web = await run_pod(cluster, container(), container("other"))
    await cluster.client.patch(PODS, web.key, {"metadata": {"annotations": {"kubette.dev/cpu.other": "1"}}})
    await cluster.settle()
    usage = await cluster.running.plane.dialer.node("node-0").usage()
    assert usage.pods == {web.key: {"main": Usage(250_000_000, 1024), "other": Usage(10**9, 1024)}}
    assert usage.total == Usage(1_250_000_000, 2048)


async def test_a_bad_annotation_is_named_in_the_status(cluster):
    web = await run_pod(cluster, script={"after": "soon"})
    assert web["main"]["state"]["waiting"]["message"].startswith("the annotation kubette.dev/after cannot be")


@pytest.mark.parametrize(
    "fields", [{"after": -1}, {"after": []}, {"exit_code": 256}, {"cpu": "much"}, {"ready": 3}, {"exec": "[1]"}]
)
async def test_a_bad_script_is_refused(cluster, fields):
    with pytest.raises(ValueError, match=f"{next(iter(fields))} cannot be"):
        cluster.running.nodes.script(**fields)


async def test_what_does_not_exist_is_named(cluster):
    nodes = cluster.running.nodes
    with pytest.raises(TypeError, match="a script has no exitcode"):
        nodes.script(exitcode=1)
    with pytest.raises(LookupError, match="default/ghost"):
        nodes.finish(Key("default", "ghost"))
    with pytest.raises(LookupError, match="node-9"):
        nodes.partition("node-9")

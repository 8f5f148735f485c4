import pytest

from kubette.api.ids import PODS
from kubette.api.request import JSON_PATCH, STRATEGIC_PATCH
from kubette.api.timestamps import format_time
from tests.support.pods import container, pod, run_pod

HTTP = {"httpGet": {"port": 80}}


def sidecar(name, **fields):
    return container(name, restartPolicy="Always", **fields)


async def test_a_running_pod_is_reported_as_a_kubelet_does(cluster):
    web = await run_pod(cluster, container("main"), container("extra"))
    assert web.phase == "Running"
    assert web.status["podIP"].startswith("10.244.0.")
    assert web.status["observedGeneration"] == 1
    assert [(each["type"], each["status"]) for each in web.status["conditions"]] == [
        (kind, "True")
        for kind in ("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled")
    ]
    assert [entry["name"] for entry in web.status["containerStatuses"]] == ["extra", "main"]
    assert web["main"]["state"] == {"running": {"startedAt": format_time(cluster.clock.now())}}
    assert await web.events("Started") == ["Started container main", "Started container extra"]


async def test_an_unscripted_pod_runs_on_whatever_its_policy_and_is_not_written_again(cluster):
    web = await run_pod(cluster, container(readinessProbe=HTTP), restartPolicy="Never")
    before = web.obj
    assert (await web.after(700)).obj == before
    assert web.ready


@pytest.mark.parametrize(
    ("policy", "code", "phase", "restarts"),
    [
        ("Never", 0, "Succeeded", 0),
        ("Never", 3, "Failed", 0),
        ("OnFailure", 0, "Succeeded", 0),
        ("OnFailure", 3, "Running", 1),
        ("Always", 0, "Running", 1),
    ],
)
async def test_the_restart_policy(cluster, policy, code, phase, restarts):
    job = await run_pod(cluster, script={"exit-code": code, "after": 5}, restartPolicy=policy)
    await job.after(5)
    assert (job.phase, job["main"]["restartCount"]) == (phase, restarts)
    assert job["main"]["lastState" if restarts else "state"]["terminated"]["exitCode"] == code
    if not restarts:
        assert job.condition("Ready")["reason"] == ("PodFailed" if code else "PodCompleted")
        assert job.condition("PodReadyToStartContainers")["status"] == "False"


async def test_a_crash_loop_backs_off_up_to_five_minutes_and_a_long_run_resets_it(cluster):
    crashing = await run_pod(cluster, script={"exit-code": 1, "after": ",".join(["1"] * 8 + ["601", "1"])})
    await crashing.after(1)
    for restarts, (delay, shown) in enumerate(
        [(10, "10s"), (20, "20s"), (40, "40s"), (80, "1m20s"), (160, "2m40s"), (300, "5m0s"), (300, "5m0s")], 1
    ):
        await crashing.after(delay)
        assert (crashing.state(), crashing["main"]["restartCount"]) == ("CrashLoopBackOff", restarts)
        assert crashing["main"]["state"]["waiting"]["message"].startswith(f"back-off {shown} restarting failed")
        assert (await crashing.after(1)).state() == "running"
    await crashing.after(601)
    assert (crashing.state(), crashing["main"]["restartCount"]) == ("running", 9)
    assert len(await cluster.running.nodes.agent("node-0").host.runtime.list_containers()) == 2


async def test_init_containers_run_in_turn_and_wait_for_a_sidecar_to_start(cluster):
    inits = [container("one"), sidecar("proxy", startupProbe=HTTP | {"periodSeconds": 2}), container("two")]
    web = await run_pod(cluster, script={"ready-after.proxy": 4}, initContainers=inits)

    def states():
        return [web.state(name) for name in ("one", "proxy", "two", "main")]

    assert states() == ["running", *["PodInitializing"] * 3]
    assert web.condition("Initialized")["message"] == "containers with incomplete status: [one proxy two]"
    await web.after(4)
    assert states() == ["Completed", "running", "PodInitializing", "PodInitializing"]
    await web.after(1)
    assert (states(), web.phase) == (["Completed", "running", "running", "PodInitializing"], "Pending")
    await web.after(1)
    assert (states(), web.ready) == (["Completed", "running", "Completed", "running"], True)
    cluster.running.nodes.finish(web.key, 1, container="proxy")
    await web.after()
    assert [web[name]["restartCount"] for name in ("one", "proxy", "two", "main")] == [0, 1, 0, 0]
    assert (web.ready, web.condition("Initialized")["status"]) == (False, "True")


@pytest.mark.parametrize(
    ("policy", "phase", "state"), [("Never", "Failed", "Error"), ("Always", "Pending", "CrashLoopBackOff")]
)
async def test_a_failing_init_container(cluster, policy, phase, state):
    web = await run_pod(cluster, script={"exit-code.db": 1}, initContainers=[container("db")], restartPolicy=policy)
    await web.after(5)
    assert (web.phase, web.state("db"), web.state()) == (phase, state, "PodInitializing")


async def test_sidecars_stop_last_and_in_reverse_and_do_not_decide_the_phase(cluster):
    script = {"after": 1, "stop-after.first": 3, "stop-after.second": 3}
    inits = [sidecar("first"), sidecar("second")]
    job = await run_pod(cluster, script=script, initContainers=inits, restartPolicy="Never")
    await job.after(4)
    assert (job.phase, job.state("first"), job.state("second")) == ("Running", "running", "Error")
    assert (await job.after(3)).phase == "Succeeded"


async def test_deletion_waits_for_the_hook_and_the_container(cluster):
    hooked = container(lifecycle={"preStop": {"sleep": {"seconds": 5}}})
    web = await run_pod(cluster, hooked, script={"stop-after": 4})
    await web.delete()
    assert (await web.after(8)).state() == "running"
    assert (await web.after(1)).obj is None
    assert await web.events("Killing") == ["Stopping container main"]
    agent = cluster.running.nodes.agent("node-0")
    assert (agent.workers, await agent.host.runtime.list_sandboxes()) == ({}, [])


async def test_a_container_is_killed_at_the_end_of_a_grace_period_that_may_be_shortened(cluster):
    web = await run_pod(cluster, script={"stop-after": "never"})
    await cluster.client.patch(PODS, web.key, {"metadata": {"finalizers": ["example.com/hold"]}})
    await web.delete()
    await web.delete(grace=10)
    assert (await web.after(9)).state() == "running"
    await web.after(1)
    assert (web.phase, web["main"]["state"]["terminated"]["exitCode"]) == ("Failed", 137)
    assert web.obj["metadata"]["deletionGracePeriodSeconds"] == 0


async def test_a_pod_deleted_by_force_is_stopped_and_its_name_is_free_at_once(cluster):
    old = await run_pod(cluster, script={"stop-after": "never"})
    await old.delete(grace=0)
    new = await run_pod(cluster)
    assert (await new.after(2)).ready
    assert len(await cluster.running.nodes.agent("node-0").host.runtime.list_containers()) == 1


async def test_a_slow_start_holds_up_neither_other_pods_nor_its_own_deletion(cluster):
    slow = await run_pod(cluster, name="slow", script={"start-after": 1000})
    assert (slow.phase, slow.state()) == ("Pending", "ContainerCreating")
    assert (await run_pod(cluster)).ready
    assert (await slow.delete()).obj is None


async def test_the_active_deadline(cluster):
    web = await run_pod(cluster, activeDeadlineSeconds=20)
    assert (await web.after(19)).phase == "Running"
    await web.after(1)
    assert (web.phase, web.status["reason"]) == ("Failed", "DeadlineExceeded")


async def test_readiness_follows_its_probe_and_thresholds(cluster):
    probe = HTTP | {"initialDelaySeconds": 3, "periodSeconds": 5, "failureThreshold": 2, "successThreshold": 2}
    web = await run_pod(cluster, container(readinessProbe=probe))
    assert (await web.after(7)).condition("Ready")["message"] == "containers with unready status: [main]"
    assert (await web.after(1)).ready
    cluster.running.nodes.script(ready=False)
    assert (await web.after(9)).ready
    assert not (await web.after(1)).ready
    assert await web.events("Unhealthy") == ["Readiness probe failed: HTTP probe failed with statuscode: 503"]
    assert web["main"]["restartCount"] == 0


@pytest.mark.parametrize("kind", ["liveness", "startup"])
@pytest.mark.parametrize(("policy", "phase", "restarts"), [("Always", "Running", 1), ("Never", "Failed", 0)])
async def test_a_container_that_fails_its_probe_is_killed(cluster, kind, policy, phase, restarts):
    probed = container(**{f"{kind}Probe": HTTP})
    web = await run_pod(cluster, probed, script={"healthy": "false,true"}, restartPolicy=policy)
    assert not await (await web.after(19)).events("Killing")
    await web.after(1)
    assert (web.phase, web["main"]["restartCount"], web.ready) == (phase, restarts, bool(restarts))
    assert (await web.events("Killing"))[0].startswith(f"Container main failed {kind} probe")


async def test_readiness_gates(cluster):
    web = await run_pod(cluster, readinessGates=[{"conditionType": "example.com/open"}])
    assert web.condition("Ready")["reason"] == "ReadinessGatesNotReady"
    opened = {"status": {"conditions": [{"type": "example.com/open", "status": "True"}]}}
    await cluster.client.patch(PODS, web.key, opened, "status", patch_type=STRATEGIC_PATCH)
    assert (await web.after()).ready


async def test_a_container_is_not_running_until_its_start_hook_ends_and_dies_if_that_fails(cluster):
    waits = container(lifecycle={"postStart": {"sleep": {"seconds": 3}}})
    fails = container("bad", lifecycle={"postStart": {"exec": {"command": ["warm", "up"]}}})
    web = await run_pod(cluster, fails, waits, script={"exec": '{"warm *": 1}'}, restartPolicy="Never")
    assert (web.state(), web.state("bad")) == ("ContainerCreating", "Error")
    assert await web.events("FailedPostStartHook")
    assert (await web.after(3)).state() == "running"


async def test_a_failed_pull_backs_off_and_another_image_is_tried_at_once(cluster):
    cluster.running.nodes.script(image="main:1", pull_error="no such tag")
    web = await run_pod(cluster, imagePullSecrets=[{"name": "absent"}])
    assert (web.phase, web.state()) == ("Pending", "ErrImagePull")
    assert await web.events("FailedToRetrieveImagePullSecret")
    assert (await web.after(9)).state() == "ImagePullBackOff"
    assert (await web.after(1)).state() == "ErrImagePull"
    assert (await web.after(19)).state() == "ImagePullBackOff"
    patch = {"spec": {"containers": [{"name": "main", "image": "main:2"}]}}
    await cluster.client.patch(PODS, web.key, patch, patch_type=STRATEGIC_PATCH)
    assert (await web.after()).ready


async def test_pull_policies(cluster):
    cluster.running.nodes.script(container="absent", pull_error=True)
    await run_pod(cluster, name="first")
    web = await run_pod(
        cluster,
        container(),
        container("always", image="main:1", imagePullPolicy="Always"),
        container("loaded", imagePullPolicy="Never"),
        container("absent", imagePullPolicy="Never"),
        container("bad", image="Not An Image"),
    )
    assert await web.events("Pulling") == ['Pulling image "main:1"']
    assert [web.state(name) for name in ("loaded", "absent", "bad")] == [
        "running",
        "ErrImageNeverPull",
        "InvalidImageName",
    ]


async def test_a_new_image_restarts_its_container(cluster):
    web = await run_pod(cluster, restartPolicy="Never")
    patch = {"spec": {"containers": [{"name": "main", "image": "main:2"}]}}
    await cluster.client.patch(PODS, web.key, patch, patch_type=STRATEGIC_PATCH)
    await web.after()
    assert (web.phase, web["main"]["image"], web["main"]["restartCount"]) == ("Running", "main:2", 1)
    assert web.status["observedGeneration"] == 2


def asking(**requests):
    return container(resources={"requests": requests, "limits": requests})


@pytest.mark.parametrize(
    ("second", "reason"),
    [
        (pod(asking(cpu="3")), "OutOfcpu"),
        (pod(asking(**{"example.com/gpu": "1"})), "OutOfexample.com/gpu"),
        (pod(nodeSelector={"disk": "ssd"}), "NodeAffinity"),
        (pod(container(ports=[{"containerPort": 1, "hostPort": 80}])), "NodePorts"),
        (pod(os={"name": "windows"}), "PodOSNotSupported"),
        (pod(securityContext={"sysctls": [{"name": "kernel.msgmax", "value": "1"}]}), "SysctlForbidden"),
    ],
)
async def test_a_pod_that_does_not_fit_is_rejected(cluster, second, reason):
    await run_pod(cluster, asking(cpu="6") | {"ports": [{"containerPort": 1, "hostPort": 80}]}, name="first")
    rejected = await run_pod(cluster, **second["spec"])
    assert (rejected.phase, rejected.status["reason"]) == ("Failed", reason)
    assert "containerStatuses" not in rejected.status


async def test_a_finished_pod_gives_its_room_back(cluster):
    first = await run_pod(cluster, asking(cpu="6"), name="first", restartPolicy="Never")
    cluster.running.nodes.finish(first.key)
    assert (await first.after()).phase == "Succeeded"
    assert (await run_pod(cluster, asking(cpu="6"))).ready


async def test_a_quick_change_of_image_leaves_the_pod_ready_and_a_slow_one_does_not(cluster):
    web = await run_pod(
        cluster, container(lifecycle={"postStart": {"sleep": {"seconds": 35}}}), terminationGracePeriodSeconds=60
    )
    await web.after(35)
    await cluster.client.patch(
        PODS, web.key, [{"op": "add", "path": "/spec/containers/0/image", "value": "b:2"}], patch_type=JSON_PATCH
    )
    assert [(await web.after(seconds)).ready for seconds in (29, 2, 5)] == [True, False, True]

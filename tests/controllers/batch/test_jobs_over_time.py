import pytest

from kubette.api.conditions import is_true
from kubette.api.ids import CRON_JOBS, EVENTS, JOBS, PODS
from kubette.api.objects import Key, annotations_of, key_of, name_of
from kubette.api.timestamps import parse_time
from kubette.base.clock import VirtualClock

WORK = Key("default", "work")
META = {"namespace": "default", "name": "work"}
START = parse_time("2026-06-01T06:59:30Z")


@pytest.fixture
async def cluster(start_cluster):
    return await start_cluster(nodes=1, clock=VirtualClock(START))


def job_spec(script=None, **spec):
    annotations = {f"kubette.dev/{name}": value for name, value in (script or {}).items()}
    pod = {"restartPolicy": "Never", "containers": [{"name": "main", "image": "work:1"}]}
    return {"template": {"metadata": {"annotations": annotations}, "spec": pod}, **spec}


async def run_job(cluster, seconds, script=None, **spec):
    await cluster.client.create(JOBS, {"metadata": META, "spec": job_spec(script, **spec)})
    await cluster.advance(seconds)
    return await cluster.client.get(JOBS, WORK)


async def oldest_first(cluster, resource):
    return sorted(await cluster.client.list(resource), key=lambda obj: obj["metadata"]["creationTimestamp"])


async def births(cluster, resource):
    return [parse_time(obj["metadata"]["creationTimestamp"]) - START for obj in await oldest_first(cluster, resource)]


async def test_retries_wait_twice_as_long_each_time(cluster):
    job = await run_job(cluster, 200, {"exit-code": "1"}, backoffLimit=3)
    assert await births(cluster, PODS) == [0, 11, 32, 73]
    assert is_true(job, "Failed") and job["status"]["failed"] == 4


async def test_a_success_ends_the_back_off(cluster):
    await run_job(cluster, 60, {"exit-code": "1,0,1,0"}, completions=2)
    assert await births(cluster, PODS) == [0, 11, 12, 23]


async def test_each_index_counts_its_own_failures(cluster):
    ignore = {"rules": [{"action": "Ignore", "onExitCodes": {"operator": "In", "values": [2]}}]}
    indexed = {"completionMode": "Indexed", "completions": 2, "parallelism": 2}
    job = await run_job(cluster, 60, {"exit-code": "2,1,0"}, backoffLimitPerIndex=1, podFailurePolicy=ignore, **indexed)
    assert await births(cluster, PODS) == [0, 0, 11, 11, 32, 32]
    last = annotations_of((await oldest_first(cluster, PODS))[-1])
    assert [last[f"batch.kubernetes.io/job-index-{kind}-count"] for kind in ("failure", "ignored-failure")] == [
        "1",
        "1",
    ]
    assert is_true(job, "Complete") and (job["status"]["failed"], job["status"]["failedIndexes"]) == (2, "")


async def test_a_success_policy_stops_the_rest_without_counting_them(cluster):
    cluster.running.nodes.scripts.add(name="work-[12]-*", after="never")
    policy = {"rules": [{"succeededCount": 1}]}
    job = await run_job(cluster, 5, completionMode="Indexed", completions=3, parallelism=3, successPolicy=policy)
    assert is_true(job, "Complete") and "failed" not in job["status"]
    assert len(await cluster.client.list(PODS)) == 1


@pytest.mark.parametrize(("policy", "replaced_at"), [("TerminatingOrFailed", 10), ("Failed", 35)])
async def test_replacement_policy(cluster, policy, replaced_at):
    await run_job(cluster, 0, {"after": "never", "stop-after": "25"}, podReplacementPolicy=policy)
    await cluster.client.delete(PODS, key_of((await cluster.client.list(PODS))[0]))
    await cluster.advance(60)
    assert await births(cluster, PODS) == [replaced_at]
    assert (await cluster.client.get(JOBS, WORK))["status"]["failed"] == 1


async def test_the_deadline_runs_from_the_resumption(cluster):
    await run_job(cluster, 50, {"after": "never"}, activeDeadlineSeconds=60)
    for suspend in (True, False):
        await cluster.client.patch(JOBS, WORK, {"spec": {"suspend": suspend}})
        await cluster.advance(59)
    assert not is_true(await cluster.client.get(JOBS, WORK), "Failed")
    await cluster.advance(1)
    assert is_true(await cluster.client.get(JOBS, WORK), "Failed")


async def test_time_to_live(cluster):
    await run_job(cluster, 100, ttlSecondsAfterFinished=100)
    await cluster.advance(1)
    assert await cluster.client.list(JOBS) == await cluster.client.list(PODS) == []


async def run_cron_job(cluster, seconds, script=None, schedule="* * * * *", **spec):
    spec |= {"schedule": schedule, "jobTemplate": {"spec": job_spec(script)}}
    await cluster.client.create(CRON_JOBS, {"metadata": META, "spec": spec})
    await cluster.advance(seconds)


async def test_a_schedule_in_a_time_zone(cluster):
    await run_cron_job(cluster, 120, schedule="0 9 * * *", timeZone="Europe/Paris")
    (job,) = await cluster.client.list(JOBS)
    assert name_of(job) == f"work-{int(START + 30) // 60}"
    assert annotations_of(job) == {"batch.kubernetes.io/cronjob-scheduled-timestamp": "2026-06-01T09:00:00+02:00"}
    status = (await cluster.client.get(CRON_JOBS, WORK))["status"]
    assert status == {"lastScheduleTime": "2026-06-01T07:00:00Z", "lastSuccessfulTime": "2026-06-01T07:00:01Z"}


@pytest.mark.parametrize(("policy", "started"), [("Allow", [30, 90, 150]), ("Forbid", [30, 160]), ("Replace", [150])])
async def test_concurrency(cluster, policy, started):
    await run_cron_job(cluster, 170, {"after": "130"}, concurrencyPolicy=policy)
    assert await births(cluster, JOBS) == started


async def test_history_is_pruned(cluster):
    await run_cron_job(cluster, 220, successfulJobsHistoryLimit=2)
    assert await births(cluster, JOBS) == await births(cluster, PODS) == [150, 210]


@pytest.mark.parametrize(("deadline", "started", "warned"), [(None, [0], True), (40, [0], False), (20, [], False)])
async def test_of_missed_starts_only_the_last_is_made_up(cluster, deadline, started, warned):
    await run_cron_job(cluster, 0, suspend=True, startingDeadlineSeconds=deadline)
    await cluster.client.patch(CRON_JOBS, WORK, {"status": {"lastScheduleTime": "2016-01-01T00:00:00Z"}}, "status")
    await cluster.client.patch(CRON_JOBS, WORK, {"spec": {"suspend": False}})
    await cluster.settle()
    assert await births(cluster, JOBS) == started
    assert bool(await cluster.client.list(EVENTS, fields="reason=TooManyMissedTimes")) == warned

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from tests.e2e.scenario import name_of, pod_template
from tests.e2e.workloads import owner_of

SCHEDULED = "batch.kubernetes.io/cronjob-scheduled-timestamp"
ZONE = "Asia/Kathmandu"


def nightly(k8s, exit_code=None, **spec):
    """Due each day at a time that is twelve hours away, so that it starts only what it is told that it missed."""
    hour = (datetime.now(ZoneInfo(ZONE)).hour + 12) % 24
    job = {"spec": {"template": pod_template(exit_code=exit_code, restartPolicy="Never")}}
    spec = {"schedule": f"30 {hour} * * *", "timeZone": ZONE, "jobTemplate": job, **spec}
    k8s.create({"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "tick"}, "spec": spec})
    return hour


def miss_starts(k8s, minute=30):
    """As if it had last run days ago. Another minute makes another Job."""
    last = (datetime.now(UTC) - timedelta(days=3)).strftime("%Y-%m-%dT%H:%M:%SZ")
    hour = k8s.get("cronjobs", "tick")["spec"]["schedule"].split()[1]
    k8s.patch("cronjobs", "tick", {"spec": {"suspend": True, "schedule": f"{minute} {hour} * * *"}})
    k8s.patch("cronjobs", "tick", {"status": {"lastScheduleTime": last}}, "status")
    k8s.patch("cronjobs", "tick", {"spec": {"suspend": False}})


def due(job):
    return datetime.fromisoformat(job["metadata"]["annotations"][SCHEDULED]).astimezone(ZoneInfo(ZONE))


def wait_for_jobs(k8s, *minutes):
    return k8s.eventually(lambda: k8s.list("jobs"), lambda jobs: tuple(due(job).minute for job in jobs) == minutes)


def wait_active(k8s):
    k8s.wait("cronjobs", "tick", lambda found: found["status"]["active"])


@pytest.mark.conformance("sig-apps", "A CronJob makes up only its last missed start, in its own time zone")
def test_of_missed_starts_only_the_last_is_made_up_in_its_time_zone(k8s):
    hour = nightly(k8s, exit_code=0)
    miss_starts(k8s)
    k8s.wait("cronjobs", "tick", lambda found: found["status"]["lastSuccessfulTime"])
    [job] = k8s.list("jobs")
    assert (due(job).hour, due(job).minute, owner_of(job)) == (hour, 30, "tick")
    assert datetime.now(UTC) - due(job) < timedelta(days=1)
    assert name_of(job) == f"tick-{int(due(job).timestamp()) // 60}"


@pytest.mark.conformance("sig-apps", "A CronJob with Forbid starts no Job beside a running one")
def test_forbid_starts_nothing_beside_a_running_job(k8s):
    nightly(k8s, concurrencyPolicy="Forbid")
    miss_starts(k8s)
    wait_active(k8s)
    miss_starts(k8s, 31)
    k8s.eventually(lambda: [event for event in k8s.events("tick") if event["reason"] == "JobAlreadyActive"])
    assert [due(job).minute for job in k8s.list("jobs")] == [30]


@pytest.mark.conformance("sig-apps", "A CronJob with Replace ends the running Job for the new one")
def test_replace_ends_the_running_job(k8s):
    nightly(k8s, concurrencyPolicy="Replace")
    miss_starts(k8s)
    wait_active(k8s)
    miss_starts(k8s, 31)
    wait_for_jobs(k8s, 31)


@pytest.mark.conformance("sig-apps", "A CronJob keeps only its newest finished Jobs")
def test_history_keeps_the_newest(k8s):
    nightly(k8s, exit_code=0, successfulJobsHistoryLimit=1)
    miss_starts(k8s)
    k8s.wait("cronjobs", "tick", lambda found: found["status"]["lastSuccessfulTime"])
    miss_starts(k8s, 31)
    wait_for_jobs(k8s, 31)

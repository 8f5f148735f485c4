"""A clock that skips renewals must write what one that fires them all does."""

import json
import math
import re
from datetime import UTC, datetime, timedelta

import pytest

from kubette.api.conditions import condition_of
from kubette.base.clock import VirtualClock
from kubette.testing import Cluster
from tests.support.manifests import cron_job, deployment, job

START = datetime(2030, 1, 1, 0, 0, 7, tzinfo=UTC)
PROBE = {"httpGet": {"port": 80}, "periodSeconds": 7}


def writes_of(scenario, monkeypatch, exact_seconds):
    """Each write with its time, and the number of those to Leases."""
    writes, renewals = [], []
    monkeypatch.setitem(VirtualClock.__init__.__kwdefaults__, "exact_seconds", exact_seconds)
    with Cluster(nodes=3, clock="virtual", start=START, seed=0) as cluster:
        running = cluster._engine

        def note(change):
            # Revisions differ by the renewals in between.
            obj = json.loads(re.sub(rb'"resourceVersion":"\d+"', b'"resourceVersion":""', change.record.data))
            if change.resource == "nodes":
                # A report that only renews the heartbeat is routine too.
                state, before = (
                    (each["spec"], condition_of(each, "Ready")["status"]) for each in (obj, change.previous.decode())
                )
                content = state != before and state
            else:
                content = obj.get("kind") != "Lease" and {name: obj.get(name) for name in ("spec", "status", "count")}
            if content:
                writes.append((running.clock.now(), change.resource, change.record.key, change.deleted, content))
            else:
                renewals.append(change)

        for resource in {each.stored_as for each in running.running.plane.catalog}:
            running.store.subscribe(resource, note)
        scenario(cluster)
    return writes, len(renewals)


def mixed(cluster):
    cluster.script(image="etl", after=95, exit_code=1)
    cluster.script(image="web", ready_after=130)
    cluster.apply([deployment(readinessProbe=PROBE, livenessProbe=PROBE), job(), cron_job(schedule="*/10 * * * *")])
    cluster.advance(503)
    cluster.partition("node-1")
    cluster.advance(700)
    cluster.heal("node-1")
    cluster.script(image="web", healthy=[False, True])
    cluster.advance(800)


def test_skipping_renewals_changes_no_other_write(monkeypatch):
    (quick, few), (exact, many) = (writes_of(mixed, monkeypatch, seconds) for seconds in (60, math.inf))
    assert len(quick) > 200
    assert quick == exact
    assert few < many / 2


def test_a_day_of_an_hourly_cron_job(monkeypatch):
    def day(cluster):
        cluster.apply(cron_job())
        cluster.advance(timedelta(days=1))
        assert len(cluster.list("jobs")) == 3

    writes, renewals = writes_of(day, monkeypatch, 60)
    assert len({key for _, resource, key, _, _ in writes if resource == "jobs.batch"}) == 24
    assert not [each for each in writes if each[1] == "nodes"]
    assert renewals < 500


def test_a_job_backs_off_until_it_fails(kit):
    kit.script(image="etl", exit_code=1, after=0)
    start = kit.now
    kit.apply(job())
    assert kit.wait("job/etl", condition="Failed")["status"]["failed"] == 7
    assert (kit.now - start).total_seconds() == pytest.approx(10 + 20 + 40 + 80 + 160 + 320, abs=7)


def test_wait_sees_an_eviction_after_a_partition(kit):
    kit.apply(deployment(replicas=1))
    (first,), start = kit.list("pods"), kit.now
    kit.partition(first["spec"]["nodeName"])
    kit.wait(first, jsonpath=".metadata.deletionTimestamp")
    assert kit.now - start == timedelta(seconds=50 + 300)
    kit.heal(first["spec"]["nodeName"])
    kit.wait(first, deleted=True)
    assert len(kit.wait("pods", condition="Ready")) == 1

"""What the test kit costs: `python -m benchmarks.testing`. Times are real seconds."""

import gc
import os
import statistics
import sys
import threading
import time
from datetime import UTC, datetime, timedelta

from kubette.testing import Cluster
from tests.support.manifests import cron_job, deployment, job

START = datetime(2030, 1, 1, 0, 0, 7, tzinfo=UTC)


def held():
    gc.collect()
    descriptors = len(os.listdir("/dev/fd"))  # noqa: PTH208
    return f"{threading.active_count()} threads, {descriptors} descriptors, {sys.getallocatedblocks()} memory blocks"


def fresh_clusters(count):
    seconds = []
    for number in range(count + 10):
        if number == 10:
            print("after 10 clusters:", held())
        began = time.perf_counter()
        with Cluster(nodes=3):
            pass
        seconds.append(time.perf_counter() - began)
    print(f"after {count} more:", held())
    median, mean = statistics.median(seconds[10:]), statistics.mean(seconds[10:])
    print(f"a fresh cluster, from start to stop: median {median:.3f} s, mean {mean:.3f} s")


def hourly_day(cluster):
    cluster.apply(cron_job())
    cluster.advance(timedelta(days=1))


def back_off(cluster):
    cluster.script(image="etl", exit_code=1)
    cluster.apply(job())
    cluster.wait("job/etl", condition="Failed")


def eviction(cluster):
    cluster.apply(deployment())
    cluster.partition("node-0")
    cluster.advance(400)


def repeat(scenario, runs):
    seconds, outcomes = [], set()
    for _ in range(runs):
        with Cluster(nodes=3, clock="virtual", start=START, seed=0) as cluster:
            began = time.perf_counter()
            scenario(cluster)
            seconds.append(time.perf_counter() - began)
            pods = [(pod["metadata"]["uid"], pod["spec"], pod["status"]) for pod in cluster.list("pods")]
            outcomes.add(repr((cluster.now, pods)))
    print(f"{scenario.__name__}: median {statistics.median(seconds):.2f} s, {len(outcomes)} outcome(s) in {runs} runs")


if __name__ == "__main__":
    fresh_clusters(200)
    for each in (hourly_day, back_off, eviction):
        repeat(each, 20)

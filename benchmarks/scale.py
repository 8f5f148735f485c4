"""Upstream's largest cluster in one process: `python -m benchmarks.scale`. It fails if an objective is missed.

The pods are spread as in upstream's load test: a namespace for each 100 nodes, and in each a quarter of the pods in
Deployments of 250, a quarter in Deployments of 30, and half in Deployments of 5. There are no Services and no probes.
"""

import argparse
import asyncio
import contextlib
import itertools
import math
import random
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import aiohttp
import msgspec

from benchmarks.load import deployment, pod_spec
from benchmarks.processes import cpu_seconds, memory_of
from kubette.base.tasks import new_loop
from tests.support.clusters import kubette_up
from tests.support.rest import MERGE, Rest

MOST_MEGABYTES, MOST_CALL, MOST_LIST, MOST_START = 4e9 / 2**20, 1, 30, 5
WRITES_A_SECOND, READS_A_SECOND, LIST_EVERY = 20, 10, 20
MOST_UNREADY, CREATORS, PATIENCE = 1500, 8, 300
CHURNED = "/api/v1/namespaces/default/pods"


class Metadata(msgspec.Struct, rename={"more": "continue"}):
    name: str = ""
    namespace: str = ""
    more: str = ""


class Status(msgspec.Struct, rename="camel"):
    ready_replicas: int = 0
    phase: str = ""


class Watched(msgspec.Struct):
    metadata: Metadata
    status: Status | str | None = None


class Change(msgspec.Struct):
    type: str
    object: Watched


class Page(msgspec.Struct):
    metadata: Metadata
    items: list[msgspec.Raw]


class Api:
    """It decodes only the few fields above, so that it leaves the machine to the server."""

    def __init__(self, session):
        self._session = session

    async def call(self, method, path, body=None, **query):
        headers = {"Content-Type": MERGE if method == "PATCH" else "application/json"}
        data = body and msgspec.json.encode(body)
        async with self._session.request(method, path, data=data, params=query, headers=headers) as answer:
            content = await answer.read()
            assert answer.status < 300, f"{method} {path}: {content}"
            return content

    async def follow(self, path, notice):
        decode = msgspec.json.Decoder(Change).decode
        while True:
            async with self._session.get(path, params={"watch": "1"}) as answer:
                async for line in answer.content:
                    if (change := decode(line)).type in ("ADDED", "MODIFIED"):
                        notice(change.object)

    async def count_in_pages(self, path, holding=b"", **query):
        count, query = 0, query | {"limit": "500", "continue": ""}
        while True:
            page = msgspec.json.decode(await self.call("GET", path, **query), type=Page)
            count += sum(holding in bytes(item) for item in page.items) if holding else len(page.items)
            if not (more := page.metadata.more):
                return count
            query["continue"] = more

    async def drain(self, path):
        async with self._session.get(path) as answer:
            assert answer.status == 200
            async for _ in answer.content.iter_any():
                pass


@contextlib.asynccontextmanager
async def connected(server):
    rest = Rest(server.kubeconfig)
    connector, timeout = aiohttp.TCPConnector(ssl=rest.tls, limit=0), aiohttp.ClientTimeout(total=None)
    plain = {"Accept-Encoding": "identity"}
    async with aiohttp.ClientSession(
        f"https://{rest.address}", connector=connector, timeout=timeout, headers=plain
    ) as session:
        yield Api(session)


@contextlib.asynccontextmanager
async def meanwhile(*jobs):
    """Endless jobs, whose failure is the block's."""
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(job) for job in jobs]
        yield
        for task in tasks:
            task.cancel()


async def timed(samples, job):
    began = time.monotonic()
    await job
    samples.append(time.monotonic() - began)


async def feel_pulse(api, samples):
    """The answer takes no work, so its delay is the time for which the server's loop was held."""
    while True:
        await timed(samples, api.call("GET", "/livez/ping"))
        await asyncio.sleep(0.05)


def p99(samples):
    return sorted(samples)[math.ceil(len(samples) * 0.99) - 1] if samples else math.inf


def layout(nodes, pods):
    """The namespace, name and size of each Deployment."""
    sizes = [250] * (pods // 4 // 250) + [30] * (pods // 4 // 30)
    small, rest = divmod(pods - sum(sizes), 5)
    sizes += [5] * small + [rest] * bool(rest)
    plan = [(f"load-{index % math.ceil(nodes / 100)}", f"app-{index}", size) for index, size in enumerate(sizes)]
    return random.Random(0).sample(plan, len(plan))


async def fill(api, pid, plan):
    ready, total, asked, running = defaultdict(int), sum(size for *_, size in plan), 0, 0
    for namespace in sorted({namespace for namespace, *_ in plan}):
        await api.call("POST", "/api/v1/namespaces", {"metadata": {"name": namespace}})

    def notice(seen):
        nonlocal running
        now = seen.status.ready_replicas if seen.status else 0
        running += now - ready[seen.metadata.name]
        ready[seen.metadata.name] = now

    async def create(remaining):
        nonlocal asked
        for namespace, name, size in remaining:
            while asked - running > MOST_UNREADY:
                await asyncio.sleep(0.1)
            asked += size
            await api.call("POST", f"/apis/apps/v1/namespaces/{namespace}/deployments", deployment(name, size))

    async def report():
        last_progress = time.monotonic()
        while True:
            before = running
            await asyncio.sleep(10)
            rate, memory = (running - before) / 10, memory_of(pid)
            say(f"{time.monotonic() - began:5.0f} s {running:7} pods ready, {rate:4.0f} a second, {memory:5.0f} MiB")
            last_progress = time.monotonic() if running > before else last_progress
            assert time.monotonic() - last_progress < PATIENCE, "no more pods become ready"

    began, cpu, remaining, pulse = time.monotonic(), cpu_seconds([pid]), iter(plan), []
    watch = api.follow("/apis/apps/v1/deployments", notice)
    async with meanwhile(watch, report(), feel_pulse(api, pulse), *(create(remaining) for _ in range(CREATORS))):
        while running < total:
            await asyncio.sleep(0.1)
    each = (cpu_seconds([pid]) - cpu) / max(total, 1) * 1000
    say(f"{total} pods in {len(plan)} Deployments after {time.monotonic() - began:.0f} s, at {each:.1f} CPU-ms each")
    say(f"longest stall while filling: {max(pulse, default=0):.3f} s")


async def churn(api, seconds, readable):
    """Calls are made on schedule, whether or not earlier ones have been answered. Returns the samples by kind."""
    samples, created_at, running = defaultdict(list), {}, []

    def notice(pod):
        if pod.status.phase == "Running" and (began := created_at.pop(pod.metadata.name, None)):
            samples["start"].append(time.monotonic() - began)
            running.append(pod.metadata.name)

    def write(number):
        if number % 3 == 0 or len(running) < 20:
            created_at[name := f"churn-{number}"] = time.monotonic()
            return "POST", CHURNED, {"metadata": {"name": name}, "spec": pod_spec()}
        if number % 3 == 1:
            return "PATCH", f"{CHURNED}/{running[-1]}", {"metadata": {"labels": {"turn": str(number)}}}
        return "DELETE", f"{CHURNED}/{running.pop(0)}", None

    async def at_rate(rate, request):
        began = time.monotonic()
        for number in range(int(seconds * rate)):
            await asyncio.sleep(began + number / rate - time.monotonic())
            method, path, body = request(number)
            calls.create_task(timed(samples[method], api.call(method, path, body)))

    async def list_pods():
        end = time.monotonic() + seconds
        for kind, way in itertools.cycle((("paged list", api.count_in_pages), ("whole list", api.drain))):
            await timed(samples[kind], way("/api/v1/pods"))
            if time.monotonic() > end and samples["whole list"]:
                return
            await asyncio.sleep(min(LIST_EVERY, seconds / 2))

    async with meanwhile(api.follow(CHURNED, notice), feel_pulse(api, samples["pulse"])):
        async with asyncio.TaskGroup() as calls:
            calls.create_task(at_rate(WRITES_A_SECOND, write))
            calls.create_task(at_rate(READS_A_SECOND, lambda _: ("GET", random.choice(readable), None)))
            calls.create_task(list_pods())
        give_up = time.monotonic() + 2 * MOST_START
        while created_at and time.monotonic() < give_up:
            await asyncio.sleep(0.1)
    samples["start"] += [math.inf] * len(created_at)
    return samples


async def lost_nodes(api):
    return await api.count_in_pages("/api/v1/events", fieldSelector="reason=NodeNotReady,involvedObject.kind=Node")


def say(text):
    print(text, flush=True)


def judge(what, value, most, unit=""):
    say(f"{'ok    ' if value <= most else 'MISSED'} {what}: {value:.4g}{unit} (at most {most:.4g}{unit})")
    return value <= most


async def measure(server, options):
    plan, pid = layout(options.nodes, options.pods), server.pid
    async with connected(server) as api:
        await fill(api, pid, plan)
        await asyncio.sleep(5)
        cpu = cpu_seconds([pid])
        await asyncio.sleep(10)
        say(f"upkeep: {(cpu_seconds([pid]) - cpu) / 10:.1%} of a core, {memory_of(pid):.0f} MiB")
        readable = [f"/apis/apps/v1/namespaces/{namespace}/deployments/{name}" for namespace, name, _ in plan]
        samples = await churn(api, options.churn, readable + [f"/api/v1/nodes/node-{n}" for n in range(options.nodes)])
        running = await api.count_in_pages(
            "/api/v1/pods", fieldSelector="status.phase=Running,metadata.namespace!=default"
        )
        say(f"{await api.count_in_pages('/api/v1/events')} Events are stored")
        say(f"longest stall under churn: {max(samples.pop('pulse')):.3f} s")
        limits = {"start": MOST_START, "paged list": MOST_LIST, "whole list": MOST_LIST}
        return [
            *(
                judge(f"p99 of {len(s)} x {kind}", p99(s), limits.get(kind, MOST_CALL), " s")
                for kind, s in samples.items()
            ),
            judge("pods that are not Running", options.pods - running, 0),
            judge("nodes that were NotReady", await lost_nodes(api), 0),
            judge("peak memory", memory_of(pid, "VmHWM"), MOST_MEGABYTES, " MiB"),
        ]


async def recover(server, options):
    """Simulated containers end with their process, so each has to start again."""
    began, restarted = time.monotonic(), -1
    async with connected(server) as api:
        while restarted < options.pods:
            await asyncio.sleep(max(2, options.pods / 3000))
            others = "metadata.namespace!=default"
            before, restarted = (
                restarted,
                await api.count_in_pages("/api/v1/pods", b'"restartCount":1', fieldSelector=others),
            )
            say(f"{time.monotonic() - began:5.0f} s {restarted:7} pods run again, {memory_of(server.pid):5.0f} MiB")
            assert restarted > before, "no more pods start again"
        return [
            judge("nodes that were NotReady", await lost_nodes(api), 0),
            judge("peak memory", memory_of(server.pid, "VmHWM"), MOST_MEGABYTES, " MiB"),
        ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--pods", type=int, default=150_000)
    parser.add_argument("--churn", type=float, default=120, metavar="SECONDS")
    parser.add_argument("--restart", action="store_true", help="then start again on the same store")
    options, verdicts = parser.parse_args(), []
    flags = ["--runtime=simulated", f"--nodes={options.nodes}", "--pod-cidr=10.128.0.0/9"]
    with tempfile.TemporaryDirectory() as directory, asyncio.Runner(loop_factory=new_loop) as runner:
        for stage in (measure, recover)[: 1 + options.restart]:
            began = time.monotonic()
            with kubette_up(Path(directory), *flags, patience=900) as server:
                used = f"{cpu_seconds([server.pid]):.1f} CPU-s, {memory_of(server.pid):.0f} MiB"
                say(f"process {server.pid} has {options.nodes} nodes after {time.monotonic() - began:.1f} s: {used}")
                verdicts += runner.run(stage(server, options))
    sys.exit(not all(verdicts))


if __name__ == "__main__":
    main()

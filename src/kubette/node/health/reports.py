"""A sample in the forms that others read: the summary API, Prometheus's text, and the API server's own metrics."""

from collections.abc import Iterable, Sequence

from kubette.api.dialer import NodeUsage, Usage
from kubette.api.objects import Object, key_of, name_of, namespace_of, put, uid_of
from kubette.api.timestamps import format_time
from kubette.base.clock import Instant
from kubette.node.health.meter import ContainerSample, PodSample, Sample
from kubette.node.runtime import ContainerStats
from kubette.rules.resources import limits_of

_Series = Sequence[tuple[str, ContainerStats]]


def node_usage(sample: Sample) -> NodeUsage:
    def usage(stats: ContainerStats) -> Usage:
        return Usage(stats.cpu_nanocores or 0, stats.memory_working_set_bytes)

    pods = {
        key_of(pod.worker.pod): {each.run.name: usage(each.stats) for each in pod.containers}
        for pod in _running(sample)
    }
    return NodeUsage(sample.machine.used.at, sample.window, usage(sample.machine.used), pods)


def _running(sample: Sample) -> list[PodSample]:
    return [pod for pod in sample.pods if pod.containers]


def _total(containers: Iterable[ContainerSample], at: Instant) -> ContainerStats:
    parts = [each.stats for each in containers]
    return ContainerStats(
        at,
        sum(part.cpu_nanoseconds for part in parts),
        sum(part.memory_working_set_bytes for part in parts),
        sum(part.cpu_nanocores or 0 for part in parts),
    )


def _figures(stats: ContainerStats, memory_limit: int = 0) -> Object:
    time, used = format_time(stats.at), stats.memory_working_set_bytes
    memory = {"time": time, "workingSetBytes": used}
    if memory_limit:
        memory["availableBytes"] = max(0, memory_limit - used)
    cpu = {"time": time, "usageNanoCores": stats.cpu_nanocores, "usageCoreNanoSeconds": stats.cpu_nanoseconds}
    return {"cpu": cpu, "memory": memory}


def summary(name: str, sample: Sample, memory_bytes: int, image_bytes: int) -> Object:
    """`memory_bytes` is the node's capacity."""
    machine, at = sample.machine, sample.machine.used.at
    disk, time, started = machine.disk, format_time(at), format_time(machine.started_at)

    def files(used: int) -> Object:
        space = {"availableBytes": disk.available_bytes, "capacityBytes": disk.capacity_bytes, "usedBytes": used}
        return {"time": time, **space, "inodesFree": disk.free_inodes, "inodes": disk.inodes}

    def of_container(pod: PodSample, each: ContainerSample) -> Object:
        specs = (slot.spec for slot in pod.worker.facts.slots if slot.name == each.run.name)
        limit = limits_of(next(specs, {})).get("memory")
        head = {"name": each.run.name, "startTime": format_time(each.run.started_at or 0)}
        return head | _figures(each.stats, limit.units if limit else 0) | {"rootfs": files(each.disk_bytes)}

    def of_pod(each: PodSample) -> Object:
        pod = each.worker.pod
        stats = {
            "podRef": {"name": name_of(pod), "namespace": namespace_of(pod), "uid": uid_of(pod)},
            "startTime": format_time(each.worker.facts.started),
            "containers": [of_container(each, container) for container in each.containers],
            **_figures(_total(each.containers, at)),
            "ephemeral-storage": files(each.disk_bytes),
            "process_stats": {"process_count": each.processes},
        }
        put(stats, "volume", [{"name": volume, **files(used)} for volume, used in each.volumes.items()])
        return stats

    all_pods = _total((each for pod in sample.pods for each in pod.containers), at)
    node = {
        "nodeName": name,
        "systemContainers": [{"name": "pods", "startTime": started, **_figures(all_pods)}],
        "startTime": started,
        **_figures(machine.used, memory_bytes),
        "fs": files(disk.used_bytes) | {"inodesUsed": disk.inodes - disk.free_inodes},
        "runtime": {"imageFs": files(image_bytes)},
        "rlimit": {"time": time, "maxpid": machine.most_processes, "curproc": machine.used.processes},
    }
    return {"node": node, "pods": [of_pod(pod) for pod in _running(sample)]}


def resource_metrics(sample: Sample) -> str:
    """Kubernetes names need no escaping as labels."""
    pods = [('namespace="{}",pod="{}"'.format(*key_of(pod.worker.pod)), pod) for pod in _running(sample)]
    containers = [(f'{{container="{c.run.name}",{labels}}}', c) for labels, pod in pods for c in pod.containers]
    levels: dict[str, _Series] = {
        "container": [(labels, each.stats) for labels, each in containers],
        "node": [("", sample.machine.used)],
        "pod": [(f"{{{labels}}}", _total(pod.containers, sample.machine.used.at)) for labels, pod in pods],
    }
    lines: list[str] = []

    def family(name: str, kind: str, purpose: str, points: Sequence[tuple[str, float, Instant | None]]) -> None:
        if points:
            lines.extend((f"# HELP {name} {purpose}", f"# TYPE {name} {kind}"))
        for labels, value, at in points:
            lines.append(f"{name}{labels} {value}" + ("" if at is None else f" {int(at * 1000)}"))

    for level, series in levels.items():
        cpu = [(labels, stats.cpu_nanoseconds / 1e9, stats.at) for labels, stats in series]
        family(f"{level}_cpu_usage_seconds_total", "counter", f"CPU time that the {level} has used", cpu)
        memory = [(labels, stats.memory_working_set_bytes, stats.at) for labels, stats in series]
        family(f"{level}_memory_working_set_bytes", "gauge", f"Memory that the {level} cannot give up", memory)
    starts = [(labels, each.run.started_at or 0, None) for labels, each in containers]
    family("container_start_time_seconds", "gauge", "When the container started, in Unix time", starts)
    return "".join(f"{line}\n" for line in lines)

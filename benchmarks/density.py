"""A full node, and what pods leave behind: `python -m benchmarks.density`, as root. It fails if anything is left."""

import os
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from tests.e2e.scenario import IMAGE, is_true, pod
from tests.support.clusters import kubette_up, wait_until
from tests.support.containers import cgroups_of, processes_in
from tests.support.images import busybox_archive
from tests.support.isolation import private_network
from tests.support.rest import Rest

SLEEP = {"command": ["sleep", "100000"]}
LIMITS = {"cpu": "100m", "memory": "32Mi"}
KINDS = (
    {"container": SLEEP},
    {"container": SLEEP | {"resources": {"requests": {"cpu": "1m"}, "limits": LIMITS}}},
    {"container": SLEEP, "shareProcessNamespace": True},
    {
        "container": SLEEP | {"volumeMounts": [{"name": n, "mountPath": f"/{n}", "subPath": "a"} for n in ("d", "m")]},
        "volumes": [{"name": "d", "emptyDir": {}}, {"name": "m", "emptyDir": {"medium": "Memory"}}],
    },
)


def holdings(data):
    """All that a pod could leave on the node, or on the machine."""
    cgroups = cgroups_of(data / "oci/node-0")
    processes = processes_in(cgroups)
    helper = next(pid for pid in processes_in_top(cgroups) if "\t1\nNSpgid" in Path(f"/proc/{pid}/status").read_text())
    views = (Path("/proc", helper), Path("/proc/thread-self"))

    def rows(name):
        return [line.split() for view in views for line in (view / name).read_text().splitlines()]

    places = [data / "oci", data / "volumes", (data / "volumes/node-0/memory").resolve()]
    return {
        "mounts": {(row[0], row[4]) for row in rows("mountinfo")},
        "links": {row[0] for row in rows("net/dev")},
        "routes": {tuple(row[:3]) for row in rows("net/route")},
        "cgroups": {directory for root in cgroups for directory, _, _ in os.walk(root)},
        "processes": processes,
        "files": {f"{top}/{name}" for place in places for top, dirs, files in os.walk(place) for name in dirs + files},
    }


def processes_in_top(cgroups):
    """The helper is in the node's own cgroup, or on v2 in a leaf of it."""
    files = (file for root in cgroups for file in (root / "cgroup.procs", root / "helper/cgroup.procs"))
    return [pid for file in files if file.exists() for pid in file.read_text().split()]


def leftovers(data, before):
    with suppress(OSError):  # Something went as it was read.
        return {kind: extra for kind, now in holdings(data).items() if (extra := now - before[kind])}
    return {"changing": {"still"}}


def fill(api, names):
    for number, name in enumerate(names):
        api.create(pod(name, terminationGracePeriodSeconds=1, **KINDS[number % len(KINDS)]))
    for name in names:
        wait_until(lambda name=name: is_true(api.get("pods", name), "Ready"), f"pod {name}", 600)
    assert all(each["status"]["containerStatuses"][0]["restartCount"] == 0 for each in api.list("pods"))


def empty(api, names):
    for name in names:
        api.delete("pods", name)
    for name in names:
        wait_until(lambda name=name: api.get("pods", name) is None, f"pod {name} to go", 600)


def churn(directory, at_once, total):
    """Fill and empty a node until `total` pods have run. Returns how much a full node held, and what was left."""
    archive, data = busybox_archive(directory / "busybox.tar", IMAGE), directory / "data"
    with private_network(), kubette_up(directory, "--runtime=oci", f"--image-archive={archive}") as cluster:
        api = Rest(cluster.kubeconfig)
        wait_until(lambda: api.get("serviceaccounts", "default"), "the default service account")
        # The first pods make what all later ones share, such as the cgroup of each class.
        fill(api, first := [f"first-{number}" for number in range(len(KINDS))])
        empty(api, first)
        wait_until(lambda: not [*data.glob("oci/node-0/sandboxes/*"), *data.glob("volumes/node-0/pods/*")])
        before, held = holdings(data), {}
        for done in range(0, total, at_once):
            names, began = [f"pod-{number}" for number in range(done, min(done + at_once, total))], time.monotonic()
            fill(api, names)
            ready = time.monotonic()
            held = held or {kind: len(now - before[kind]) for kind, now in holdings(data).items()}
            empty(api, names)
            print(f"{len(names)} pods ready in {ready - began:.1f} s, gone in {time.monotonic() - ready:.1f} s")
        with suppress(AssertionError):
            wait_until(lambda: not leftovers(data, before))
        return held, leftovers(data, before)


def main():
    with tempfile.TemporaryDirectory() as directory:
        held, left = churn(Path(directory), at_once=110, total=500)
    for kind, count in held.items():
        print(f"{kind}: {count} more with 110 pods, {len(left.get(kind, ()))} more after 500 came and went")
    sys.exit(f"left behind: {left}" if left else 0)


if __name__ == "__main__":
    main()

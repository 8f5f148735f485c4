"""The clusters with real containers that scenarios can run on, by the value of E2E_TARGET. Each yields a kubeconfig."""

import contextlib
import json
import subprocess
import sys
from typing import NamedTuple

import pytest

from tests.e2e.scenario import IMAGE, is_true
from tests.support.clusters import kubette_up, reference_cluster, wait_until
from tests.support.containerd import containerd
from tests.support.containers import require_real_containers
from tests.support.images import busybox_archive
from tests.support.joining import many_machines
from tests.support.plain_user import as_plain_user
from tests.support.programs import TOOLS, require
from tests.support.rest import Rest

LEFT_TO_CONTAINERD = ("--image-archive=", "--hosts-dir=")


class Wishes(NamedTuple):
    nodes: int = 1
    images: tuple = ()
    """Archives to load beside busybox."""
    kubelet: dict = {}
    """Fields of a KubeletConfiguration."""
    flags: tuple = ()
    """Of `kubette up`."""
    node_flags: tuple = ()
    """Those that the reference node takes too."""


def node_flags(directory, wishes):
    """Those that kubette and the reference node both take."""
    archives = (busybox_archive(directory / "busybox.tar", IMAGE), *wishes.images)
    flags = [f"--image-archive={archive}" for archive in archives] + list(wishes.node_flags)
    if wishes.kubelet:
        identity = {"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration"}
        (path := directory / "kubelet.json").write_text(json.dumps(identity | wishes.kubelet))
        flags.append(f"--kubelet-config={path}")
    return flags


@contextlib.contextmanager
def one_process(directory, wishes, before=()):
    require_real_containers(directory)
    flags = ["--runtime=oci", f"--nodes={wishes.nodes}", *node_flags(directory, wishes), *wishes.flags]
    with kubette_up(directory, *flags, program=[*before, sys.executable, "-m", "kubette"]) as cluster:
        yield cluster.kubeconfig


@contextlib.contextmanager
def machines(directory, wishes):
    """Two servers on etcd, and nodes that have joined, each on a host of its own."""
    require_real_containers(directory)
    names = [f"node-{number}" for number in range(wishes.nodes)]
    with many_machines(directory, names, "--runtime=oci", *node_flags(directory, wishes), *wishes.flags) as cluster:
        yield cluster.servers[1].kubeconfig


def rootless(directory, wishes):
    """Scenarios that need limits or the machine's root fail here."""
    for each in (directory.parent, *directory.parent.glob("*/")):  # Wishes name files in them.
        each.chmod(0o755)
    return one_process(directory, wishes, as_plain_user(directory))


@contextlib.contextmanager
def reference(directory, wishes):
    if wishes.nodes > 1 or wishes.flags:
        pytest.skip("the reference has one node, and takes no flag of kubette's")
    for program in ("kubelet", "containerd", "coredns"):
        require(program)
    with reference_cluster(directory) as cluster, (directory / "node.log").open("wb") as log:
        place = [f"--data-dir={directory / 'node'}", f"--kubeconfig={cluster.kubeconfig}"]
        command = [sys.executable, TOOLS / "reference-node", *place, *node_flags(directory, wishes)]
        with subprocess.Popen(command, stdout=log, stderr=log) as node:
            try:
                api = Rest(cluster.kubeconfig)
                wait_until(lambda: is_true(api.get("nodes", "node-0"), "Ready"), "the reference node", 120)
                yield cluster.kubeconfig
            finally:
                node.terminate()


@contextlib.contextmanager
def on_containerd(directory, wishes):
    if wishes.nodes > 1:
        pytest.skip("a machine has one CRI node")
    flags = node_flags(directory, wishes)
    archives, hosts = (
        [flag.partition("=")[2] for flag in flags if flag.startswith(name)] for name in LEFT_TO_CONTAINERD
    )
    ours = [flag for flag in flags if not flag.startswith(LEFT_TO_CONTAINERD)]
    with (
        containerd(directory / "containerd", archives, *hosts) as runtime,
        runtime.kubette_up(directory, "--cri-services", *ours, *wishes.flags) as cluster,
    ):
        yield cluster.kubeconfig


TARGETS = {
    "": one_process,
    "containerd": on_containerd,
    "machines": machines,
    "reference": reference,
    "rootless": rootless,
}

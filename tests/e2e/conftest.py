"""Black-box scenarios. They speak only HTTPS and kubectl, so they run on any cluster with three or more nodes.

E2E_TARGET chooses it: unset starts kubette with simulated nodes, `reference` starts upstream's control plane with
the nodes of stand_in.py, `machines` starts two servers on etcd and three nodes that join them, and anything else is the
path of a kubeconfig. Scenarios run one at a time on a cluster.

A scenario that cannot run on the reference cluster says why: `@pytest.mark.not_on_reference("it has no provisioner")`.
"""

import contextlib
import os
import secrets
from pathlib import Path

import pytest

from tests.e2e.scenario import Scenario
from tests.e2e.stand_in import stand_in_nodes
from tests.support.clusters import kubette_up, reference_cluster, wait_until
from tests.support.joining import many_machines
from tests.support.rest import Rest

TARGET = os.environ.get("E2E_TARGET", "")


@pytest.fixture(scope="session")
def target(tmp_path_factory):
    with contextlib.ExitStack() as stack:
        if TARGET == "reference":
            soon = "--apiserver-flag=--etcd-compaction-interval=20s"  # One scenario waits for history to be forgotten.
            kubeconfig = stack.enter_context(reference_cluster(tmp_path_factory.mktemp("reference"), soon)).kubeconfig
            stack.enter_context(stand_in_nodes(kubeconfig, 3))
        elif TARGET == "machines":
            directory, names = tmp_path_factory.mktemp("machines"), ["node-0", "node-1", "node-2"]
            kubeconfig = (
                stack.enter_context(many_machines(directory, names, "--runtime=simulated")).servers[1].kubeconfig
            )
        elif TARGET:
            kubeconfig = Path(TARGET).absolute()
        else:
            flags = ("--runtime=simulated", "--nodes=3")
            kubeconfig = stack.enter_context(kubette_up(tmp_path_factory.mktemp("kubette"), *flags)).kubeconfig
        yield Rest(kubeconfig)


@pytest.fixture
def k8s(request, target):
    """A `Scenario` in a namespace of its own."""
    if TARGET == "reference" and (marker := request.node.get_closest_marker("not_on_reference")):
        pytest.skip(f"not on the reference cluster: {marker.args[0]}")
    if TARGET == "containerd" and (marker := request.node.get_closest_marker("not_on_containerd")):
        pytest.skip(f"not on containerd: {marker.args[0]}")
    name = f"e2e-{secrets.token_hex(4)}"
    with contextlib.ExitStack() as clean_up:
        scenario = Scenario(target, name, clean_up)
        scenario.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
        # Pods must not hold on to nodes into the next scenario.
        clean_up.callback(scenario.send, "DELETE", scenario.path("pods"), {"gracePeriodSeconds": 0})
        clean_up.callback(scenario.send, "DELETE", scenario.path("namespaces", name))
        wait_until(lambda: scenario.get("serviceaccounts", "default"), "the default service account")
        yield scenario

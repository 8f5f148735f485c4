"""Two servers on one etcd, each with a node of its own, and a joined node that is told of only the first."""

import contextlib
import json
import signal

from tests.e2e.scenario import is_true
from tests.support.clusters import wait_until
from tests.support.etcd import etcd_cluster
from tests.support.hosts import lan
from tests.support.joining import joining, server_on, token_command, url_of
from tests.support.rest import Rest


def test_each_server_reaches_each_node_and_a_node_leaves_a_server_that_hangs_or_dies(tmp_path):
    def run_on(server, node, name):
        api, containers = Rest(server.kubeconfig), [{"name": "c", "image": "any"}]
        meta = {"name": name, "annotations": {"kubette.dev/logs": name}}
        api.create(
            {"apiVersion": "v1", "kind": "Pod", "metadata": meta, "spec": {"nodeName": node, "containers": containers}}
        )
        wait_until(lambda: is_true(api.get("pods", name), "Ready"), f"the pod {name}", 35)

    with lan() as network, contextlib.ExitStack() as stack:
        homes, host = [network.host("first"), network.host("second")], network.host("node")
        etcd = stack.enter_context(etcd_cluster(tmp_path / "etcd", hosts=[network.here]))
        flags = [*etcd.flags(), "--nodes=1", "--runtime=simulated"]
        first, second = (stack.enter_context(server_on(home, tmp_path / home.name, *flags)) for home in homes)
        flags, token = (
            [f"--server={url_of(homes[0])}", "--runtime=simulated", "--name=far"],
            token_command(first, "create"),
        )
        node = stack.enter_context(joining(host, tmp_path / "far", *flags, token=token)).joined()

        nodes = {
            each["metadata"]["name"]: each["status"]["addresses"][0] for each in Rest(first.kubeconfig).list("nodes")
        }
        assert list(nodes) == ["far", "node-0", "node-1"] and len({each["address"] for each in nodes.values()}) == 3
        for name in nodes:
            run_on(first, name, f"on-{name}")
            for server in (first, second):
                assert Rest(server.kubeconfig).get("pods", f"on-{name}", "log").strip() == f"on-{name}".encode()
        wait_until(lambda: url_of(homes[1]) in json.loads((node.data / "node.json").read_text())["servers"])

        first.send_signal(signal.SIGSTOP)
        try:
            run_on(second, "far", "after-a-hang")
        finally:
            first.send_signal(signal.SIGCONT)
        second.kill()
        run_on(first, "far", "after-a-crash")
        assert first.kubectl("logs", "after-a-crash").strip() == "after-a-crash"

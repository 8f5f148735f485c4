"""Servers and joined nodes on the hosts of `tests.support.hosts`."""

import contextlib
import os
import subprocess
import sys
from types import SimpleNamespace

from tests.support.clusters import kubette_up, wait_until
from tests.support.etcd import etcd_cluster
from tests.support.hosts import lan

KUBETTE = (sys.executable, "-m", "kubette")


def server_on(host, directory, *flags):
    """As `kubette_up`. The last of two flags counts."""
    flags = (f"--bind={host.address}", "--port=6443", "--nodes=0", *flags)
    return kubette_up(directory, *flags, program=(*host.prefix, *KUBETTE))


def url_of(host):
    return f"https://{host.address}:6443"


def token_command(server, *words):
    command = [*KUBETTE, "token", *words, f"--kubeconfig={server.kubeconfig}"]
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=60).stdout.strip()


def try_to_join(host, directory, *flags):
    """For a join that must be refused. Returns why."""
    done = host.run([*KUBETTE, "join", f"--data-dir={directory}", "--runtime=simulated", *flags], timeout=60)
    assert (done.returncode, "Traceback" in done.stderr) == (1, False), done.stderr
    return done.stderr


@contextlib.contextmanager
def joining(host, directory, *flags, token=""):
    """`kubette join` as a process, which gains the attributes log and data, and `joined()`, which waits for that."""
    directory.mkdir(parents=True, exist_ok=True)
    log, data = directory / "output.log", directory / "data"
    with log.open("wb") as output:
        command = [*KUBETTE, "join", f"--data-dir={data}", *flags]
        process = host.start(command, stdout=output, stderr=output, env={**os.environ, "KUBETTE_TOKEN": token})

    def joined():
        wait_until(lambda: "has joined" in log.read_text() or process.poll() is not None, "the node to join", 120)
        assert process.poll() is None, log.read_text()
        return process

    process.log, process.data, process.joined = log, data, joined
    try:
        yield process
    finally:
        if process.poll() is None:
            process.terminate()
            process.wait(60)
        if process.returncode:
            subprocess.run([*KUBETTE, "down", f"--data-dir={data}"], check=True, capture_output=True)
    assert "Traceback" not in log.read_text(), log.read_text()


@contextlib.contextmanager
def many_machines(directory, names, *flags):
    """Three etcd members, two servers that run no nodes, and joined nodes. `flags` are those of `kubette up`.

    The first node is on the test's own machine and is the cluster's entrance, so that its ports are on loopback.
    """
    usage = subprocess.run([*KUBETTE, "join", "--help"], capture_output=True, text=True, check=True).stdout.split()
    node_flags = [flag for flag in flags if flag.partition("=")[0] in usage]
    server_flags = [flag for flag in flags if flag not in node_flags]
    with lan() as network, contextlib.ExitStack() as stack:
        homes = [network.host(f"home-{number}") for number in range(3)]
        etcd = stack.enter_context(etcd_cluster(directory / "etcd", hosts=homes))
        servers = [
            stack.enter_context(server_on(host, directory / host.name, *etcd.flags(), *server_flags))
            for host in homes[:2]
        ]
        grant = ["--clusterrole=kubette:network-server", f"--user=kubette:network:{names[0]}"]
        servers[0].kubectl("create", "clusterrolebinding", "entrance", *grant)
        token, hosts = token_command(servers[0], "create"), [network.here, *map(network.host, names[1:])]
        nodes = []
        for number, (name, host) in enumerate(zip(names, hosts, strict=True)):
            own = [f"--name={name}", f"--server={url_of(homes[number % 2])}", *node_flags]
            nodes.append(stack.enter_context(joining(host, directory / name, *own, token=token)))
        for node in nodes:
            node.joined()
        yield SimpleNamespace(network=network, etcd=etcd, homes=homes, servers=servers, hosts=hosts, nodes=nodes)

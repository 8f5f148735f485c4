"""Three etcd members, two servers and two joined nodes, each on a host of its own, and what can befall them."""

import contextlib
import signal
from functools import partial
from types import SimpleNamespace

from tests.support.etcd import etcd_cluster
from tests.support.hosts import lan
from tests.support.joining import joining, server_on, token_command, url_of
from tests.support.rest import Rest

FAULTS = ("kill", "pause", "partition")


class _Program(contextlib.ExitStack):
    """A server or a node, with the methods of an etcd member. Each run's log is checked for crashes as it ends."""

    def __init__(self, host, run):
        super().__init__()
        self.name, self.host, self._run = host.name, host, run

    def start(self):
        self.process = self.enter_context(self._run())

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.close()

    def pause(self):
        self.process.send_signal(signal.SIGSTOP)

    def resume(self):
        self.process.send_signal(signal.SIGCONT)


@contextlib.contextmanager
def _joined(*arguments, **options):
    with joining(*arguments, **options) as process:
        yield process.joined()


@contextlib.contextmanager
def machines(directory):
    """The first server leads, and each node begins with the server of its number."""
    with lan() as network, contextlib.ExitStack() as stack:

        def started(name, run, *flags, **options):
            host = network.host(name)
            program = stack.enter_context(_Program(host, partial(run, host, directory / name, "-v", *flags, **options)))
            program.start()
            return program

        etcd = stack.enter_context(etcd_cluster(directory, hosts=[network.host(f"etcd{n}") for n in range(3)]))
        servers = [started(f"server-{number}", server_on, *etcd.flags()) for number in range(2)]
        token, nodes = token_command(servers[0].process, "create"), []
        for number, server in enumerate(servers):
            flags = [f"--name=node-{number}", f"--server={url_of(server.host)}", "--runtime=simulated"]
            nodes.append(started(f"node-{number}", _joined, *flags, token=token))
        apis = [Rest(server.process.kubeconfig) for server in servers]
        yield SimpleNamespace(network=network, etcd=etcd, servers=servers, nodes=nodes, apis=apis)


@contextlib.contextmanager
def struck(network, victim, fault):
    """A host that is cut off still hears the test, as a client on its side of a partition would."""
    begin, end = {
        "kill": (victim.kill, victim.start),
        "pause": (victim.pause, victim.resume),
        "partition": (partial(network.cut, victim.host), network.heal),
    }[fault]
    begin()
    try:
        yield
    finally:
        end()

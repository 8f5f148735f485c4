"""Network namespaces that play machines, on one switch with no route out.

with lan() as network:
    one, two = network.host("one"), network.host("two")
    server = one.start([program, one.address])
    network.cut(one, two)
    network.heal()

The test sits on the switch, at `Lan.address`, and reaches every host whatever is cut. Hosts share their files.
"""

import contextlib
import ctypes
import os
import subprocess
from pathlib import Path

from tests.support.isolation import private_network
from tests.support.programs import require

_SWITCH = "switch"
_FILTER = """
table bridge switch {
    set cut { type ifname . ifname; }
    chain forward { type filter hook forward priority 0; iifname . oifname @cut drop; }
}
"""


def _ip(*lines, inside=()):
    subprocess.run([*inside, require("ip"), "-batch", "-"], input="\n".join(lines), text=True, check=True)


def _nft(script):
    subprocess.run([require("nft"), "-f", "-"], input=script, text=True, check=True)


class Host:
    def __init__(self, name, number, namespace, clean_up):
        self.name = name
        self.address, self.address6 = f"192.168.77.{number}", f"fd77::{number}"
        self.port = f"port{number}"
        self.namespace = f"/proc/{os.getpid()}/fd/{namespace}"
        self.prefix = [require("nsenter"), f"--net={self.namespace}"]
        """Put this before a command to run it on the host. The process id stays that of the command."""
        self._clean_up = clean_up

    def run(self, command, **options):
        """Like `subprocess.run`, with the output captured as text."""
        return subprocess.run([*self.prefix, *command], **{"capture_output": True, "text": True, **options})

    def start(self, command, **options):
        """Like `subprocess.Popen`. What still runs when the network ends is killed."""
        process = self._clean_up.enter_context(subprocess.Popen([*self.prefix, *command], **options))
        self._clean_up.callback(process.kill)
        return process

    @contextlib.contextmanager
    def entered(self):
        """Moves this thread onto the host. Sockets and processes that it makes meanwhile stay there."""
        libc = ctypes.CDLL(None)
        with Path("/proc/thread-self/ns/net").open("rb") as outside, Path(self.namespace).open("rb") as inside:
            assert libc.setns(inside.fileno(), 0) == 0
            try:
                yield
            finally:
                assert libc.setns(outside.fileno(), 0) == 0


class Lan:
    address, address6 = "192.168.77.1", "fd77::1"

    def __init__(self, clean_up):
        self.hosts = []
        self._clean_up = clean_up
        # A bridge otherwise takes on the lowest hardware address of its ports, which changes as hosts come.
        _ip(f"link add {_SWITCH} address 02:77:00:00:00:01 type bridge", *self._set_up(_SWITCH, self))
        _nft(_FILTER)
        clean_up.callback(os.close, namespace := os.open("/proc/thread-self/ns/net", os.O_RDONLY))
        self.here = Host("here", 1, namespace, clean_up)
        """The test's own machine, which has its loopback and cannot be cut."""

    @staticmethod
    def _set_up(link, owner):
        addresses = [f"address add {owner.address}/24 dev {link}", f"address add {owner.address6}/64 dev {link} nodad"]
        return [*addresses, f"link set {link} up"]

    def host(self, name, mtu=1500):
        """A new machine, with one link, `eth0`."""
        with private_network():
            namespace = os.open("/proc/thread-self/ns/net", os.O_RDONLY)
        self._clean_up.callback(os.close, namespace)
        host = Host(name, len(self.hosts) + 10, namespace, self._clean_up)
        _ip(
            f"link add {host.port} type veth peer name eth0 mtu {mtu} netns {host.namespace}",
            f"link set {host.port} master {_SWITCH} up",
        )
        _ip(*self._set_up("eth0", host), inside=host.prefix)
        self.hosts.append(host)
        return host

    def _pairs(self, host, other):
        others = [other] if other else [each for each in self.hosts if each is not host]
        return ", ".join(f'"{host.port}" . "{each.port}", "{each.port}" . "{host.port}"' for each in others)

    def cut(self, host, other=None):
        """Silently drop what passes between `host` and `other`, or between `host` and every other host."""
        _nft(f"add element bridge switch cut {{ {self._pairs(host, other)} }}")

    def heal(self, host=None, other=None):
        """Undo `cut`: for a pair, for a host, or for all."""
        if host is None:
            _nft("flush set bridge switch cut")
        else:  # Only what is there can be deleted.
            pairs = self._pairs(host, other)
            _nft(f"add element bridge switch cut {{ {pairs} }}\ndelete element bridge switch cut {{ {pairs} }}")


@contextlib.contextmanager
def lan():
    """Moves this thread into a private network that holds a switch."""
    with private_network(), contextlib.ExitStack() as clean_up:
        yield Lan(clean_up)

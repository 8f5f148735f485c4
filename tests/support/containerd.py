"""A containerd of the test's own, on a machine made of namespaces. Call it in a private network."""

import contextlib
import json
import runpy
import subprocess
import sys
from pathlib import Path

from tests.support.clusters import kubette_up, wait_until
from tests.support.images import busybox_archive
from tests.support.programs import TOOLS, require

ADDRESS = "10.200.0.1"
_REFERENCE = runpy.run_path(str(TOOLS / "reference-node"))
_MACHINE = (sys.executable, "-P", str(Path(__file__).with_name("machine.py")))


class Machine:
    def __init__(self, directory, first_process):
        self.directory, self.socket = directory, directory / "sock"
        self.prefix = (*_MACHINE, str(first_process))
        self._daemon = None

    def run(self, *command):
        done = subprocess.run([*self.prefix, *map(str, command)], capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def ctr(self, *words):
        return self.run("ctr", f"--address={self.socket}", "--timeout=60s", "--namespace=k8s.io", *words)

    def start(self, command, **popen):
        return subprocess.Popen([*self.prefix, *command], **popen)

    def start_containerd(self):
        self.socket.unlink(missing_ok=True)
        with (self.directory / "containerd.log").open("ab") as log:
            command = ["containerd", f"--config={self.directory}/containerd.toml"]
            self._daemon = self.start(command, stdout=log, stderr=log)
        wait_until(lambda: self.socket.exists() or self._daemon.poll() is not None, "containerd")
        assert self._daemon.poll() is None, (self.directory / "containerd.log").read_text()

    def kill_containerd(self):
        """Its containers run on."""
        if self._daemon:
            self._daemon.kill()
            self._daemon.wait()

    def kubette_up(self, directory, *flags, socket=None):
        flags = ("--runtime=cri", f"--cri-endpoint=unix://{socket or self.socket}", *flags)
        return kubette_up(directory, *flags, program=(*self.prefix, sys.executable, "-m", "kubette"))


def _configure(directory, hosts):
    (directory / "cni").mkdir(parents=True)
    addresses = {"type": "host-local", "ranges": [[{"subnet": "POD_CIDR"}]], "routes": [{"dst": "0.0.0.0/0"}]}
    plugins = [{"type": "ptp", "ipam": addresses}, {"type": "portmap", "capabilities": {"portMappings": True}}]
    network = json.dumps({"cniVersion": "1.0.0", "name": "pods", "plugins": plugins})
    # containerd fills it in once kubette has told it the node's range.
    (directory / "template").write_text(network.replace("POD_CIDR", "{{.PodCIDR}}"))
    (directory / "containerd.toml").write_text(f"""version = 2
root = "{directory}/root"
disabled_plugins = ["io.containerd.internal.v1.opt"]
grpc = {{ address = "{directory}/sock" }}
ttrpc = {{ address = "/run/containerd/ttrpc.sock" }}
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{_REFERENCE["SANDBOX_IMAGE"]}"
restrict_oom_score_adj = true
disable_apparmor = true
cni.bin_dir = "{_REFERENCE["CNI_PLUGINS"]}"
cni.conf_dir = "{directory}/cni"
cni.conf_template = "{directory}/template"
registry = {{ config_path = "{hosts}" }}
""")


def _add_uplink():
    """An address, and a default route that leads nowhere."""
    assert not Path("/proc/sys/net/core/netdev_max_backlog").exists(), "this is the machine's own network"
    script = f"""link add uplink type veth peer name nowhere
        address add {ADDRESS}/24 dev uplink
        link set uplink up
        link set nowhere up
        route add default via 10.200.0.254"""
    subprocess.run(["ip", "-batch", "-"], input=script, text=True, check=True)


@contextlib.contextmanager
def containerd(directory, archives=(), hosts=""):
    for program in ("containerd", "ctr", "runc", "nft", "iptables", f"{_REFERENCE['CNI_PLUGINS']}/ptp"):
        require(program)
    _configure(directory, hosts)
    _add_uplink()
    pause = busybox_archive(directory / "pause.tar", _REFERENCE["SANDBOX_IMAGE"], command="sleep 2147483647")
    unshare = ["unshare", "--mount", "--pid", "--cgroup", "--uts", "--ipc", "--fork", "--kill-child"]
    with (
        _REFERENCE["node_cgroups"]() as groups,
        subprocess.Popen(
            [*_MACHINE, "--in", *groups, "--", *unshare, *_MACHINE],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        ) as holder,
    ):
        machine = Machine(directory, int(holder.stdout.readline()))
        try:
            machine.start_containerd()
            for archive in (pause, *archives):
                machine.ctr("images", "import", archive)
            yield machine
        finally:
            machine.kill_containerd()

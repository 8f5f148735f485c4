"""The program behind `tests.support.containerd.Machine`.

machine.py --in CGROUP... -- COMMAND   runs the command in those cgroups
machine.py                             is the machine's first process, and prints its id
machine.py ID COMMAND                  runs the command on that machine
"""

import ctypes
import os
import runpy
import signal
import subprocess
import sys
from pathlib import Path

_NAMESPACES = ("cgroup", "uts", "ipc", "pid", "mnt")
_PR_SET_PDEATHSIG = 1


def _be_first_process():
    """When it ends, with its stdin, the kernel ends all the others."""
    known_as = Path("/proc/self").readlink()
    subprocess.run(["mount", "--no-mtab", "-t", "proc", "proc", "/proc"], check=True)
    runpy.run_path(str(Path(__file__).parents[2] / "tools/reference-node"))["mount_private_view"]()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    print(known_as, flush=True)
    sys.stdin.read()


def _run_on_machine(first_process, command):
    """As nsenter, which passes no signal on. A kill of this process kills the command too."""
    libc, directory = ctypes.CDLL(None), Path.cwd()
    for namespace in [os.open(f"/proc/{first_process}/ns/{kind}", os.O_RDONLY) for kind in _NAMESPACES]:
        assert libc.setns(namespace, 0) == 0
    os.chdir(directory)
    if not (child := os.fork()):
        libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        os.execvp(command[0], command)
    signal.signal(signal.SIGTERM, lambda number, _: os.kill(child, number))
    sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))


if __name__ == "__main__":
    if sys.argv[1:2] == ["--in"]:
        end = sys.argv.index("--")
        for group in sys.argv[2:end]:
            Path(group, "cgroup.procs").write_text("0")
        os.execvp(sys.argv[end + 1], sys.argv[end + 1 :])
    elif sys.argv[1:]:
        _run_on_machine(sys.argv[1], sys.argv[2:])
    else:
        _be_first_process()

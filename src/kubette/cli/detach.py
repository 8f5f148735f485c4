"""Running in the background: the launcher shows the cluster's output until that says it is ready."""

import argparse
import os
import shlex
import subprocess
import sys

from kubette.cluster.data_dir import DataDir

_READY = b"\0"


def launch_detached(words: list[str]) -> None:
    child = subprocess.Popen(
        [sys.executable, "-P", "-m", "kubette", *words, "--detached"],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
        # On Windows, a console of its own: the end of the terminal's would be its end too.
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    )
    assert child.stdout
    said = b""
    try:
        while _READY not in said and (chunk := os.read(child.stdout.fileno(), 4096)):
            said += chunk
    except KeyboardInterrupt:
        child.terminate()
        child.wait()
        raise
    if _READY not in said:
        sys.stderr.buffer.write(said)
        sys.exit(child.wait() or 1)
    sys.stdout.buffer.write(said.partition(_READY)[0])


def announce(options: argparse.Namespace, news: str) -> None:
    """Say how things stand. A detached process then lets its launcher return, and writes to the log from now on."""
    stop = f"kubette down --data-dir {shlex.quote(str(options.data_dir))}" if options.detach else "Ctrl-C"
    print(f"{news}\nTo stop it: {stop}", flush=True)
    if options.detached:
        options.detached = False
        os.write(sys.stdout.fileno(), _READY)
        with DataDir(options.data_dir).log.open("ab") as file:
            for stream in (sys.stdout, sys.stderr):
                os.dup2(file.fileno(), stream.fileno())

"""`kubette run`."""

import argparse
import os
import signal
import subprocess
import sys

from kubette.api.status import ApiError
from kubette.base.errors import UserError
from kubette.cli.manifests import Written, read_manifests
from kubette.testing.cluster import Cluster
from kubette.testing.redirect import environment_for

_NOT_FOUND, _NOT_RUNNABLE, _BY_SIGNAL = 127, 126, 128


def run(options: argparse.Namespace) -> None:
    if not (command := options.command[options.command[:1] == ["--"] :]):
        raise UserError("name a command to run, as in: kubette run -- kubectl get nodes")
    if options.image_archive and options.runtime != "oci":
        raise UserError("--image-archive needs --runtime oci: simulated pods use no images")
    # Until the command runs, so that no container is left behind.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(_BY_SIGNAL + number))
    try:
        manifests = read_manifests(options.filename)
        with Cluster(
            nodes=options.nodes,
            runtime=options.runtime,
            images=options.image_archive,
            controllers=options.controllers,
            feature_gates=dict(options.feature_gates),
            seed=options.seed,
        ) as cluster:
            _apply(cluster, manifests)
            code = _exit_code(command, environment_for(cluster.kubeconfig, os.environ))
    except (ValueError, LookupError, RuntimeError, ApiError) as error:
        raise UserError(str(error)) from None
    sys.exit(code)


def _apply(cluster: Cluster, manifests: list[Written]) -> None:
    try:
        cluster.apply([each.obj for each in manifests])
    except (ApiError, LookupError):
        # The cluster is thrown away, so they can go in again, one at a time, to find the one at fault.
        for each in manifests:
            with each.blamed():
                cluster.apply(each.obj)
        raise


def _exit_code(command: list[str], environment: dict[str, str]) -> int:
    """As a shell gives it."""
    try:
        child = subprocess.Popen(command, env=environment)
    except OSError as error:
        print(f"kubette: cannot run {command[0]}: {error.strerror}", file=sys.stderr)
        return _NOT_FOUND if isinstance(error, FileNotFoundError) else _NOT_RUNNABLE
    # The cluster outlasts the command, which may need it to clean up. A terminal sends Ctrl-C to both.
    signal.signal(signal.SIGINT, lambda *_: None if os.isatty(0) else child.send_signal(signal.SIGINT))
    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), lambda number, _: child.send_signal(number))
    code = child.wait()
    return _BY_SIGNAL - code if code < 0 else code

"""Real clients of exec and port-forward. They block, so a cluster on the test's loop needs them in a thread."""

import contextlib
import os
import re
import socket
import subprocess

import pytest

from tests.support.programs import require

both_transports = pytest.mark.parametrize("transport", ["websocket", "spdy"])


@contextlib.contextmanager
def kubectl_process(kubeconfig, transport, *words, **popen):
    """Over `spdy`, kubectl speaks as client-go's own executor and forwarder do."""
    websockets = str(transport == "websocket").lower()
    switches = dict.fromkeys(("KUBECTL_REMOTE_COMMAND_WEBSOCKETS", "KUBECTL_PORT_FORWARD_WEBSOCKETS"), websockets)
    command = [require("kubectl"), f"--kubeconfig={kubeconfig}", f"--cache-dir={kubeconfig.parent / 'kubectl-cache'}"]
    popen = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | popen
    with subprocess.Popen([*command, *map(str, words)], env=os.environ | switches, **popen) as process:
        try:
            yield process
        finally:
            process.kill()


def kubectl_result(kubeconfig, transport, *words, stdin=b""):
    with kubectl_process(kubeconfig, transport, *words) as process:
        output, errors = process.communicate(stdin, 120)
        return process.returncode, output, errors.decode()


@contextlib.contextmanager
def forwarded(kubeconfig, transport, pod, port, namespace="default"):
    """`kubectl port-forward`, which gains the attribute `connect`."""
    with kubectl_process(
        kubeconfig, transport, "port-forward", f"--namespace={namespace}", "--address=127.0.0.1", pod, f":{port}"
    ) as process:
        line = process.stdout.readline()
        assert line, process.stderr.read()
        local = int(re.search(rb":(\d+) ->", line)[1])
        process.connect = lambda: socket.create_connection(("127.0.0.1", local), 60)
        yield process


def read_all(connection):
    return b"".join(iter(lambda: connection.recv(1 << 16), b""))


@contextlib.contextmanager
def core_api(kubeconfig):
    import kubernetes

    with kubernetes.config.new_client_from_config(str(kubeconfig)) as client:
        yield kubernetes.client.CoreV1Api(client)

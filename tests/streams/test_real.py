"""Exec, cp, attach and port-forward through real clients, on real containers."""

import contextlib
import os
import pty
import random
import select
import signal
import socket
import termios

import pytest
from kubernetes.stream import portforward, stream

from tests.support.clusters import kubette_up, wait_until
from tests.support.containers import BUSYBOX, require_real_containers
from tests.support.images import busybox_archive
from tests.support.isolation import private_network
from tests.support.streams import both_transports, core_api, forwarded, kubectl_process, kubectl_result, read_all

NOISE = random.Random(0).randbytes(3_000_000)
SERVERS = "mkdir /www; echo page >/www/index.html; httpd -p 127.0.0.1:80 -h /www; echo ready; exec sleep 3600"


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    """A cluster with the pod `box`, which serves a page on its loopback alone."""
    directory = tmp_path_factory.mktemp("streams")
    require_real_containers(directory)
    flags = ["--runtime=oci", f"--image-archive={busybox_archive(directory / 'busybox.tar')}"]
    with private_network(), kubette_up(directory, *flags) as process:
        start(process, "box", SERVERS)
        wait_until(lambda: process.kubectl("logs", "box"), "the server")
        yield process


def run_words(name, script, *flags):
    return ["run", name, f"--image={BUSYBOX}", "--image-pull-policy=Never", *flags, "--", "sh", "-c", script]


def start(real, name, script, *flags):
    real.kubectl(*run_words(name, script, *flags))
    real.kubectl("wait", f"pod/{name}", "--for=condition=Ready", "--timeout=90s")


def shell(real, script):
    return real.kubectl("exec", "box", "--", "sh", "-c", script)


class Terminal:
    def __init__(self, descriptor, process):
        self._descriptor, self.process, self._seen = descriptor, process, b""

    def type(self, line):
        os.write(self._descriptor, f"{line}\n".encode())

    def expect(self, text):
        while text.encode() not in self._seen:
            assert select.select([self._descriptor], [], [], 60)[0], self._seen
            self._seen += os.read(self._descriptor, 4096)

    def resize(self, rows, columns):
        termios.tcsetwinsize(self._descriptor, (rows, columns))
        self.process.send_signal(signal.SIGWINCH)

    def expect_size(self, rows, columns):
        self.type(f'until [ "$(stty size)" = "{rows} {columns}" ]; do sleep 0.05; done; echo $(({rows} * {columns}))')
        self.expect(str(rows * columns))


@contextlib.contextmanager
def on_terminal(real, transport, *words):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(ours, (31, 97))
    try:
        stdio = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
        with kubectl_process(real.kubeconfig, transport, *words, **stdio) as process:
            yield Terminal(ours, process)
    finally:
        os.close(ours)
        os.close(theirs)


@both_transports
def test_exec_carries_stdin_both_outputs_and_the_exit_code(real, transport):
    script = "cat; echo $HOSTNAME >&2; exit 7"
    code, output, errors = kubectl_result(
        real.kubeconfig, transport, "exec", "-i", "box", "--", "sh", "-c", script, stdin=NOISE
    )
    assert (code, errors) == (7, "box\ncommand terminated with exit code 7\n")
    assert output == NOISE


def test_exec_names_a_missing_program(real):
    done = real.kubectl.run("exec", "box", "--", "no-such-program")
    assert done.returncode == 1
    assert "error executing command in container" in done.stderr
    assert "no-such-program" in done.stderr


@both_transports
def test_exec_on_a_terminal(real, transport):
    with on_terminal(real, transport, "exec", "-it", "box", "--", "sh") as terminal:
        terminal.expect("/ #")
        terminal.expect_size(31, 97)
        terminal.resize(41, 123)
        terminal.expect_size(41, 123)
        terminal.type("echo $TERM; exit 5")
        terminal.expect("xterm")
        assert terminal.process.wait(60) == 5


def test_a_terminal_hangs_up_when_its_client_dies(real):
    with on_terminal(real, "websocket", "exec", "-it", "box", "--", "sh", "-c", "echo up; exec sleep 77") as terminal:
        terminal.expect("up")
    wait_until(lambda: "sleep 77" not in shell(real, "ps"), "the hang-up")


def test_cp_in_both_directions(real, tmp_path):
    (tmp_path / "there").mkdir()
    (tmp_path / "there/noise").write_bytes(NOISE)
    real.kubectl("cp", tmp_path / "there", "box:/copied")
    real.kubectl("cp", "box:/copied", tmp_path / "back")
    assert (tmp_path / "back/noise").read_bytes() == NOISE


def test_input_arrives_whole_from_a_client_that_leaves_at_once(real):
    command = ["sh", "-c", "sleep 0.2; wc -c >/counting; echo done; mv /counting /count"]
    with core_api(real.kubeconfig) as api:
        options = {"command": command, "stdin": True, "stdout": True, "_preload_content": False}
        process = stream(api.connect_get_namespaced_pod_exec, "box", "default", **options)
        process.write_stdin(NOISE)
        process.close()
    assert int(wait_until(lambda: shell(real, "cat /count 2>/dev/null; true"), "the count")) == len(NOISE)


@both_transports
def test_run_passes_stdin_to_the_first_process(real, transport):
    words = run_words(f"piped-{transport}", "wc -c; echo oops >&2; exit 4", "-i", "--rm", "--restart=Never", "--quiet")
    code, output, errors = kubectl_result(real.kubeconfig, transport, *words, stdin=NOISE)
    assert (code, int(output)) == (4, len(NOISE))
    assert errors.startswith("oops\n")


def test_run_on_a_terminal_and_attach_again(real):
    with on_terminal(real, "websocket", *run_words("shell", "exec sh", "-it", "--restart=Never")) as terminal:
        terminal.type("kept=$((6 * 7))")
        terminal.expect_size(31, 97)
    with on_terminal(real, "spdy", "attach", "-it", "shell") as terminal:
        terminal.type("echo is $kept")
        terminal.expect("is 42")
        terminal.resize(41, 123)
        terminal.expect_size(41, 123)
        terminal.type("exit")
        assert terminal.process.wait(60) == 0
    assert "is 42" in real.kubectl("logs", "shell")


def test_debug_attaches_to_an_ephemeral_container(real):
    flags = ["-it", "--profile=baseline", f"--image={BUSYBOX}", "--image-pull-policy=Never"]
    with on_terminal(real, "websocket", "debug", "box", *flags, "--", "sh") as terminal:
        terminal.type("wget -qO- 127.0.0.1; exit")
        terminal.expect("page")
        assert terminal.process.wait(60) == 0


@both_transports
def test_port_forward_reaches_the_pods_loopback(real, transport):
    with forwarded(real.kubeconfig, transport, "box", 80) as kubectl:
        for _ in range(3):
            with kubectl.connect() as connection:
                connection.sendall(b"GET / HTTP/1.0\r\n\r\n")
                connection.shutdown(socket.SHUT_WR)
                assert read_all(connection).endswith(b"\r\n\r\npage\n")


def test_python_port_forward_reports_each_port(real):
    with core_api(real.kubeconfig) as api:
        ports = portforward(api.connect_get_namespaced_pod_portforward, "box", "default", ports="80,81")
        assert read_all(ports.socket(81)) == b""
        assert ports.error(81).endswith("failed to connect to localhost:81 inside the pod: connection refused")
        ports.socket(80).sendall(b"GET / HTTP/1.0\r\n\r\n")
        assert read_all(ports.socket(80)).endswith(b"page\n")
        ports.close()

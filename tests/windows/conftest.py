"""The Windows node suite. It shares nothing with the other tests: see docs/windows.md for how to run it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from kubette.base.win32_access import restrict
from kubette.node.cri import USUAL_ENDPOINT
from tests.windows.harness import IMAGE, Node, wait_until


@pytest.fixture(scope="session")
def on_windows():
    """A skip even with CI=true: on Linux, tests/cluster/test_windows_node.py runs this suite under Wine."""
    if sys.platform != "win32":
        pytest.skip("the Windows node suite needs Windows")


@pytest.fixture(autouse=True)
def _only_on_windows(on_windows):
    """Applies it to every test."""


@pytest.fixture(scope="module")
def stand_in(on_windows, tmp_path_factory):
    """Its endpoint and its journal."""
    journal = tmp_path_factory.mktemp("stand-in") / "journal"
    endpoint = f"npipe://./pipe/kubette-test-{os.getpid()}"
    command = [sys.executable, "-m", "tests.windows.stand_in", endpoint, journal]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=environment, cwd=Path(__file__).parents[2]) as process:
        try:
            wait_until(journal.exists, "the stand-in for containerd")
            yield endpoint, journal
        finally:
            process.kill()


@pytest.fixture(scope="module")
def node(on_windows, request, tmp_path_factory):
    endpoint, journal = os.environ.get("WINDOWS_CRI", USUAL_ENDPOINT), None
    if endpoint == "stand-in":
        endpoint, journal = request.getfixturevalue("stand_in")
    elif not IMAGE:
        pytest.skip("set WINDOWS_IMAGE to an image that has ping.exe and fits this build, such as Nano Server")
    restrict(directory := tmp_path_factory.mktemp("node"))
    started = Node(directory, endpoint, journal)
    try:
        assert started.start(), started.log.read_text()
        yield started
    finally:
        started.stop()

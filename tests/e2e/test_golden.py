"""No promise is dropped, added or reworded without a change to conformance.md."""

import subprocess
import sys
from pathlib import Path

SCENARIOS = """
import pytest

@pytest.mark.conformance("sig-apps", "Stays")
@pytest.mark.parametrize("number", [1, 2])
def test_kept(number): ...

@pytest.mark.parametrize("kind", ["plain", pytest.param("pods", marks=pytest.mark.conformance("sig-node", "A case"))])
def test_cases(kind): ...

@pytest.mark.conformance("sig-apps", "Goes")
def test_dropped(): ...

def test_new(): ...
"""


def golden(*words):
    command = [sys.executable, "-m", "tests.e2e.golden", *words]
    return subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)


def test_the_list_and_the_marks_agree():
    done = golden("--check")
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_difference_in_either_direction_fails(tmp_path):
    (scenarios := tmp_path / "test_some.py").write_text(SCENARIOS)
    assert golden(tmp_path).returncode == 0
    listed = (tmp_path / "conformance.md").read_text()
    assert [line for line in listed.splitlines() if line.startswith(("## ", "- "))] == [
        "## sig-apps",
        "- `test_some.py::test_dropped`: Goes",
        "- `test_some.py::test_kept`: Stays",
        "## sig-node",
        "- `test_some.py::test_cases[pods]`: A case",
    ]
    for edited, change in (
        (SCENARIOS.replace('@pytest.mark.conformance("sig-apps", "Goes")', ""), "-- `test_some.py::test_dropped`"),
        (SCENARIOS.replace("def test_new", '@pytest.mark.conformance("sig-cli", "New")\ndef test_new'), "+## sig-cli"),
        (SCENARIOS.replace("sig-node", "sig-nose"), "test_cases[pods]: the mark takes"),
    ):
        scenarios.write_text(edited)
        done = golden(tmp_path, "--check")
        assert (done.returncode, change in done.stderr) == (1, True), done.stderr
    assert (tmp_path / "conformance.md").read_text() == listed

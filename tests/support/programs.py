"""The outside programs that tests need."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
TOOLS = ROOT / "tools"


def unavailable(reason):
    """Skip the test. CI must run everything, so there it fails."""
    if os.environ.get("CI") == "true":
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def require(program):
    """The path of a program."""
    return shutil.which(program) or unavailable(f"{program} is not installed: run `make tools`")

"""Renews conformance.md from the `conformance` marks of the scenarios: `python -m tests.e2e.golden`."""

import argparse
import contextlib
import difflib
import io
import sys
from pathlib import Path

import pytest

SIGS = ("api-machinery", "apps", "auth", "autoscaling", "cli", "network", "node", "scheduling", "storage")
RENEW = "python -m tests.e2e.golden"
HEAD = f"""# Conformance scenarios

What kubette promises to do as upstream Kubernetes does. `{RENEW}` writes this file from the scenarios' marks.
"""


class Promises:
    """A pytest plugin that gathers the marks. The cases of a scenario are one promise, unless each has its own mark."""

    def __init__(self, folder):
        self.folder, self.by_sig = folder, {}

    def pytest_itemcollected(self, item):
        for mark in item.iter_markers("conformance"):
            of_case = hasattr(item, "callspec") and mark in item.callspec.marks
            name = f"{item.path.relative_to(self.folder).as_posix()}::{item.name if of_case else item.originalname}"
            match mark.args:
                case (str(sig), str(text)) if sig in [f"sig-{each}" for each in SIGS] and text.splitlines() == [text]:
                    self.by_sig.setdefault(sig, set()).add((name, text))
                case _:
                    raise pytest.UsageError(f"{name}: the mark takes one of sig-{{{','.join(SIGS)}}}, and one line")

    def text(self):
        return HEAD + "".join(
            f"\n## {sig}\n\n" + "".join(f"- `{name}`: {text}\n" for name, text in sorted(promises))
            for sig, promises in sorted(self.by_sig.items())
        )


def main():
    parser = argparse.ArgumentParser(prog=RENEW, description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=Path(__file__).parent)
    parser.add_argument("--check", action="store_true", help="change nothing, and fail if the list is out of date")
    args = parser.parse_args()
    promises, path = Promises(args.folder.resolve()), args.folder / "conformance.md"
    with contextlib.redirect_stdout(io.StringIO()) as output:
        failed = pytest.main([str(promises.folder), "--collect-only", "-qq", "--assert=plain"], [promises])
    if failed:
        sys.exit(f"{output.getvalue()}The scenarios could not be collected.")
    listed, marked = path.read_text("utf-8") if path.exists() else "", promises.text()
    if not args.check:
        path.write_text(marked, "utf-8")
    elif listed != marked:
        changes = difflib.unified_diff(listed.splitlines(), marked.splitlines(), "listed", "marked", n=0, lineterm="")
        sys.exit("\n".join([*changes, f"If these promises are meant to change, run `{RENEW}`."]))


if __name__ == "__main__":
    main()

"""Windows' Python under Wine."""

import contextlib
import os
import shutil
import subprocess

from tests.support.programs import ROOT, require, unavailable

PYTHON = ROOT / ".tools/windows-python/python.exe"


class Wine:
    def __init__(self, directory):
        self.directory, self.prefix = directory, directory / "prefix"
        self.environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(directory),
            "WINEPREFIX": str(self.prefix),
            "WINEDEBUG": "-all",
            # Or Wine would offer to download these.
            "WINEDLLOVERRIDES": "mscoree,mshtml=",
            "PYTHONPATH": f"Z:{ROOT / 'src'};Z:{ROOT}",
        }

    def here(self, path):
        """Where a path on C: is."""
        return self.prefix / "drive_c" / path.removeprefix("C:\\").replace("\\", "/")

    def start(self, name, *words, **variables):
        """Python, with these arguments. The process gains the attributes log and copier."""
        log, pipes = self.directory / f"{name}.log", {"stdin": subprocess.PIPE, "stderr": subprocess.STDOUT}
        # Under Wine it cannot write straight to a file that Linux has opened.
        with log.open("wb") as output:
            copier = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=output)
        command, environment = [require("wine"), PYTHON, *words], self.environment | variables
        with copier.stdin:
            process = subprocess.Popen(command, cwd=self.directory, env=environment, stdout=copier.stdin, **pipes)
        process.stdin.close()
        process.log, process.copier = log, copier
        return process

    def run(self, *words, **variables):
        """Its exit code and its output."""
        process = self.start("run", *words, **variables)
        code = process.wait(170)
        process.copier.wait(10)
        return code, process.log.read_text(errors="replace")


@contextlib.contextmanager
def own_wine(directory):
    """Windows 10, in a prefix of its own. All that runs in it ends on leaving."""
    if not PYTHON.exists():
        unavailable("a Python for Windows is not installed: run `make tools`")
    wine, server = Wine(directory), require("wineserver")
    try:
        wine.prefix.mkdir()
        subprocess.run([server, "--persistent=60"], env=wine.environment, check=True)
        subprocess.run([require("wine"), "winecfg", "-v", "win10"], env=wine.environment, check=True, timeout=170)
        yield wine
    finally:
        for flag in ("--kill", "--wait"):
            subprocess.run([server, flag], env=wine.environment, timeout=60)
        shutil.rmtree(wine.prefix)

"""`kubette doctor`."""

import argparse
import asyncio
import subprocess
import sys
from collections.abc import Iterator

from kubette.node.oci.checks import Finding, examine
from kubette.node.oci.support import find_program

_GPU_SECONDS = 20


def _findings(options: argparse.Namespace) -> list[Finding]:
    if sys.platform == "win32":
        from kubette.node.windows import checks

        return checks.examine(options.cri_endpoint)
    findings = examine(options.data_dir)
    if not _any_failed(findings):
        from kubette.cluster.trial import try_a_container

        findings.append(asyncio.run(try_a_container(options.data_dir)))
    return findings


def doctor(options: argparse.Namespace) -> None:
    findings = [*_findings(options), *_gpus()]
    width = max(len(finding.subject) for finding in findings)
    for subject, verdict, seen, remedy in findings:
        lead = f"{verdict:7}  {subject:{width}}  "
        print(lead + " ".join(seen.split()))
        if remedy:
            print(f"{' ' * len(lead)}To mend it: {remedy}")
    if _any_failed(findings):
        print("\nReal containers cannot run here. `kubette up --runtime simulated` needs none of this.")
        sys.exit(1)
    print("\nReal containers can run here.")


def _any_failed(findings: list[Finding]) -> bool:
    return any(finding.verdict == "failed" for finding in findings)


def _gpus() -> Iterator[Finding]:
    if not (program := find_program("nvidia-smi")):
        return
    command = [program, "--query-gpu=index,driver_version,memory.total,name", "--format=csv,noheader"]
    remedy = "load or reinstall NVIDIA's driver, if this machine has such a GPU"
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=_GPU_SECONDS)
    except (OSError, subprocess.TimeoutExpired) as error:
        yield Finding("GPU", "limited", f"nvidia-smi does not answer: {error}", remedy)
        return
    rows = [row for line in done.stdout.splitlines() if len(row := line.split(", ", 3)) == 4]
    if done.returncode or not rows:
        yield Finding("GPU", "limited", f"nvidia-smi finds no GPU. {done.stdout} {done.stderr}", remedy)
        return
    for index, driver, memory, name in rows:
        yield Finding(f"GPU {index}", "ok", f"{name}, {memory}, driver {driver}")

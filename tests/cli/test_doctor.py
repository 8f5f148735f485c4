"""`kubette doctor`."""

import os
import re
import subprocess
import sys

import pytest

from tests.support.containers import processes_under, require_real_containers
from tests.support.plain_user import NAME, as_plain_user

pytestmark = pytest.mark.usefixtures("isolated")


def run(home, *words, before=()):
    """With the programs in home/bin in front of the machine's."""
    require_real_containers(home)
    command = [*before, sys.executable, "-m", "kubette", *words, f"--data-dir={home / 'data'}"]
    environment = {**os.environ, "PATH": f"{home / 'bin'}:{os.environ['PATH']}"}
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)


def verdicts(done):
    rows = re.findall(r"^(ok|limited|failed) +(.+?)  +(.*)", done.stdout, re.MULTILINE)
    return {subject: f"{verdict}: {seen}" for verdict, subject, seen in rows}


def stand_in(home, name, script):
    (home / "bin").mkdir(exist_ok=True)
    (home / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
    (home / "bin" / name).chmod(0o755)


def test_a_plain_user_sees_a_container_run_and_the_gpus(tmp_path):
    stand_in(tmp_path, "nvidia-smi", "echo '0, 550.54.15, 81920 MiB, NVIDIA A100'; echo '1, 550.54.15, 15360 MiB, T4'")
    done = run(tmp_path, "doctor", before=as_plain_user(tmp_path))
    found = verdicts(done)
    assert done.returncode == 0, done.stdout
    assert found["subuid"] == f"ok: {NAME} has 65536 user ids and 65536 group ids"
    assert found["trial"].startswith("ok: a container ran")
    assert found["cgroups"].startswith("limited: without cgroups of your own")
    assert (found["GPU 0"], found["GPU 1"]) == (
        "ok: NVIDIA A100, 81920 MiB, driver 550.54.15",
        "ok: T4, 15360 MiB, driver 550.54.15",
    )
    assert {path.name for path in tmp_path.iterdir()} == {".view", "bin"}
    assert not processes_under(tmp_path)


def test_without_a_range_doctor_and_up_name_a_free_one(tmp_path):
    user = as_plain_user(tmp_path, ranges="# a note\nother:100000:65536\n")
    remedy = f"sudo usermod --add-subuids 165536-231071 --add-subgids 165536-231071 {NAME}"
    doctor, up = run(tmp_path, "doctor", before=user), run(tmp_path, "up", "--port=0", "--runtime=oci", before=user)
    assert (doctor.returncode, up.returncode) == (1, 1)
    assert f"To mend it: run `{remedy}`" in doctor.stdout
    assert remedy in up.stderr


def test_a_program_that_is_there_but_broken_is_found_out(tmp_path):
    stand_in(tmp_path, "nft", "echo 'Error: no such chain type' >&2; exit 1")
    stand_in(tmp_path, "nvidia-smi", "echo 'NVIDIA-SMI has failed'; exit 9")
    done = run(tmp_path, "doctor")
    assert done.returncode == 1
    assert verdicts(done)["trial"] == "failed: programming nftables failed: Error: no such chain type"
    assert "To mend it: load the modules nf_tables" in done.stdout
    assert verdicts(done)["GPU"] == "limited: nvidia-smi finds no GPU. NVIDIA-SMI has failed"

"""Pods that have bash, whose /dev/tcp and /dev/udp send any bytes and tell a refusal from silence."""

from tests.e2e.scenario import pod
from tests.support.program_images import program_archive

SHELL_IMAGE = "example.test/bash:1"


def shell_archive(tmp_path_factory):
    return program_archive(tmp_path_factory.mktemp("image") / "bash.tar", SHELL_IMAGE, {"bash": "bash"})


def shell_pod(name, labels=None, *, container=None, **spec):
    return pod(name, labels, container={"image": SHELL_IMAGE, **(container or {})}, **spec)


def addresses_of(running):
    return [each["ip"] for each in running["status"]["podIPs"]]

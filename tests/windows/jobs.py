"""Reads the CPU affinity of a container's job object.

A container's silo denies that to an Administrator, and to the SYSTEM of another silo. So this file is also run, by the
Task Scheduler, as the host's SYSTEM: `python jobs.py JOB ANSWER`. It uses only the standard library.
"""

import ctypes
import json
import secrets
import struct
import subprocess
import sys
from pathlib import Path

GROUP_INFORMATION_EX = 14
AFFINITY = struct.Struct("<QH6x")
_MAY_QUERY, _MOST_GROUPS = 0x4, 64


def affinity_of(job):
    """Pairs of mask and group. `job` is a name in the kernel's own namespace. Raises OSError."""
    ntdll, kernel = ctypes.WinDLL("ntdll"), ctypes.WinDLL("kernel32", use_last_error=True)
    text, handle = ctypes.create_unicode_buffer(job), ctypes.c_void_p()
    name = ctypes.create_string_buffer(struct.pack("HHP", 2 * len(job), 2 * len(job), ctypes.addressof(text)))
    layout = struct.Struct("IPPIPP")
    attributes = ctypes.create_string_buffer(layout.pack(layout.size, 0, ctypes.addressof(name), 0, 0, 0))
    if status := ntdll.NtOpenJobObject(ctypes.byref(handle), _MAY_QUERY, attributes):
        raise ctypes.WinError(ntdll.RtlNtStatusToDosError(status))
    try:
        masks, size = ctypes.create_string_buffer(_MOST_GROUPS * AFFINITY.size), ctypes.c_uint32()
        if not kernel.QueryInformationJobObject(handle, GROUP_INFORMATION_EX, masks, len(masks), ctypes.byref(size)):
            raise ctypes.WinError(ctypes.get_last_error())
        return list(AFFINITY.iter_unpack(masks.raw[: size.value]))
    finally:
        kernel.CloseHandle(handle)


def affinity_as_system(container_id, directory, wait_until):
    """SYSTEM runs a script from `directory`, so only Administrators may be able to write there."""
    assert container_id.isalnum()
    task = f"kubette-test-{secrets.token_hex(8)}"
    script, answer = directory / f"{task}.cmd", directory / f"{task}.json"
    # A task's own command may have only 261 characters.
    words = (sys.executable, "-I", __file__, rf"\Container_{container_id}", answer)
    script.write_text("@chcp 65001 >nul\n@" + " ".join(f'"{word}"' for word in words).replace("%", "%%"), "utf-8")

    def schtasks(*flags):
        done = subprocess.run(["schtasks", *flags, "/tn", task], capture_output=True, text=True, errors="replace")
        assert done.returncode == 0, done.stderr

    schtasks("/create", "/ru", "SYSTEM", "/sc", "once", "/st", "00:00", "/tr", f'"{script}"')
    try:
        schtasks("/run")
        wait_until(answer.exists, "the task that runs as SYSTEM")
    finally:
        schtasks("/delete", "/f")
    found = json.loads(answer.read_text())
    assert isinstance(found, list), found
    return found


if __name__ == "__main__":
    try:
        outcome = affinity_of(sys.argv[1])
    except OSError as error:
        outcome = str(error)
    (partial := Path(f"{sys.argv[2]}.new")).write_text(json.dumps(outcome))
    partial.replace(sys.argv[2])

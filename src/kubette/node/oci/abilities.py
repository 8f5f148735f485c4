"""What a node can enforce, learnt from its helper process. Limits are the exception: `NodeCgroups.require` knows those.

What a pod asks for beyond this fails it, with the reason.
"""

import os
import platform
import re
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

from kubette.node.oci.helper_client import Helper
from kubette.node.placement.sysfs import huge_page_pools
from kubette.node.runtime import Machine, RuntimeFailure

_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64", "armv7l": "arm", "i686": "386"}
_ALL_IDS = range(2**32 - 1)
_ID_MAP = Path("/proc/self/uid_map")
_CAP_SYS_RESOURCE = 24
_LOWEST_OOM_SCORE_ADJ = -1000


def _ranges(id_map: str) -> list[range]:
    rows = (line.split() for line in id_map.splitlines())
    return [range(int(first), int(first) + int(count)) for first, _, count in rows]


def linux_machine(directory: Path) -> Machine:
    """`directory` is where the node keeps its files."""
    system = os.uname()
    distribution = "Linux"
    with suppress(OSError):
        distribution = platform.freedesktop_os_release()["PRETTY_NAME"]
    return Machine(
        cpus=len(os.sched_getaffinity(0)),
        memory_bytes=os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"),
        storage_bytes=shutil.disk_usage(directory).total,
        architecture=_ARCHITECTURES.get(system.machine, system.machine),
        kernel_version=system.release,
        os_image=distribution,
        huge_pages=huge_page_pools(Path("/sys/kernel/mm")),
    )


class Abilities(NamedTuple):
    capabilities: int
    """The bounding set."""
    users: list[range]
    groups: list[range]
    lowest_oom_score_adj: int
    has_cgroups: bool

    @classmethod
    async def of(cls, helper: Helper) -> Self:
        async def read(name: str) -> str:
            with os.fdopen(await helper.descriptor("open_path", path=f"/proc/self/{name}")) as file:
                return file.read()

        users = groups = [_ALL_IDS]
        if _ID_MAP.exists():
            users, groups = _ranges(await read("uid_map")), _ranges(await read("gid_map"))
        capabilities = int((await read("status")).partition("\nCapBnd:")[2].split()[0], 16)
        may_protect = users == [_ALL_IDS] and capabilities >> _CAP_SYS_RESOURCE & 1
        lowest = _LOWEST_OOM_SCORE_ADJ if may_protect else int(await read("oom_score_adj"))
        return cls(capabilities, users, groups, lowest, bool(helper.cgroups))

    @property
    def rootless(self) -> bool:
        return self.users != [_ALL_IDS]

    @property
    def features(self) -> dict[str, bool]:
        """As a Node's status names them. Linux 6.3 is the first that can shift the owners of files in memory."""
        kernel = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
        return {"recursiveReadOnlyMounts": kernel >= (5, 12), "userNamespaces": kernel >= (6, 3) and not self.rootless}

    def require_root(self, setting: str) -> None:
        if self.rootless:
            raise RuntimeFailure(f"cannot enforce {setting}: this node runs without root")

    def require_ids(self, user: int, groups: Iterable[int]) -> None:
        for kind, wanted, known in (("user", [user], self.users), ("group", groups, self.groups)):
            for number in wanted:
                if not any(number in each for each in known):
                    raise RuntimeFailure(
                        f"cannot run as {kind} {number}: this node runs without root, and has ids only up to "
                        f"{max(each[-1] for each in known)}: widen the range in /etc/sub{kind[0]}id"
                    )

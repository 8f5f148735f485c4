"""What a container was given of one resource, in the form in which the checkpoint keeps it."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Self

import msgspec

from kubette.node.devices.choice import Pool
from kubette.node.kubelet_dir import KubeletDir
from kubette.node.placement.contract import Holding
from kubette.node.runtime import ContainerConfig, Device, Mount

if TYPE_CHECKING:
    from kubette.rpc.messages import Message


class Grant(msgspec.Struct, rename="camel"):
    devices: dict[str, list[int]]
    """The NUMA nodes of each, by its id."""
    env: dict[str, str]
    mounts: list[tuple[str, str, bool]]
    """The path on the node, that in the container, and whether it is read-only."""
    device_nodes: list[tuple[str, str, str]]
    """The two paths, and the permissions."""
    annotations: dict[str, str]
    cdi_devices: list[str]

    @classmethod
    def of(cls, ids: Iterable[str], pool: Pool, answer: "Message") -> Self:
        return cls(
            {each: sorted(pool[each].nodes) if each in pool else [] for each in ids},
            answer["envs"],
            [(each["host_path"], each["container_path"], each["read_only"]) for each in answer["mounts"]],
            [(each["host_path"], each["container_path"], each["permissions"]) for each in answer["devices"]],
            answer["annotations"],
            [each["name"] for each in answer["cdi_devices"]],
        )

    def holdings(self, resource: str) -> list[Holding]:
        return [Holding(resource, frozenset(nodes), [each]) for each, nodes in self.devices.items()]

    def added_to(self, config: ContainerConfig, directory: KubeletDir) -> ContainerConfig:
        """What the container has already, from its pod or from another plugin, stays."""
        mounts = [Mount(str(directory.here(source)), target, read_only) for source, target, read_only in self.mounts]
        nodes = [Device(source, target, access or "rwm") for source, target, access in self.device_nodes]
        mounted, present = ({each.container_path for each in had} for had in (config.mounts, config.devices))
        return config._replace(
            env={**self.env, **config.env},
            mounts=[*(each for each in mounts if each.container_path not in mounted), *config.mounts],
            devices=[*config.devices, *(each for each in nodes if each.container_path not in present)],
            annotations={**self.annotations, **config.annotations},
            cdi_devices=list(dict.fromkeys([*config.cdi_devices, *self.cdi_devices])),
        )

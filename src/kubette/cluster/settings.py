"""Everything that can be chosen about a cluster."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from ipaddress import IPv4Network, IPv6Network
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from kubette.base.features import EMULATED_VERSIONS, enabled_gates

if TYPE_CHECKING:
    from kubette.node.images.access import RegistryOptions


@dataclass(frozen=True, kw_only=True)
class Settings:
    data_dir: Path | None = None
    """Without one, everything is in memory."""
    kubeconfig: Path | None = None
    audit_log: Path | None = None
    port: int = 0
    bind: str = "127.0.0.1"
    advertise_address: str = ""
    tls_sans: tuple[str, ...] = ()
    """More names and addresses for the serving certificate."""
    etcd: tuple[str, ...] = ()
    """The members, each as HOST:PORT. With none, the store is in the data directory."""
    etcd_prefix: str = "/kubette"
    etcd_ca: Path | None = None
    etcd_cert: Path | None = None
    etcd_key: Path | None = None
    secret_file: Path | None = None
    nodes: int = 1
    runtime: Literal["auto", "oci", "cri", "simulated"] = "simulated"
    cri_endpoint: str = ""
    cri_services: bool = False
    """Whether a CRI node may put its rules for Services, DNS and policies in the machine's own firewall."""
    image_archives: tuple[Path, ...] = ()
    cdi_spec_dirs: tuple[Path, ...] = (Path("/etc/cdi"), Path("/var/run/cdi"))
    hosts_dir: Path | None = None
    image_credential_provider_config: Path | None = None
    image_credential_provider_bin_dir: Path | None = None
    api_only: bool = False
    controllers: tuple[str, ...] = ("*",)
    """In upstream's syntax: `*` is all, `name` turns one on and `-name` off."""
    enable_admission_plugins: tuple[str, ...] = ()
    disable_admission_plugins: tuple[str, ...] = ()
    scheduler_config: Path | None = None
    kubelet_config: Path | None = None
    simulated_machines: Mapping[str, str] = field(default_factory=dict)
    """What `parse_machine` reads, by the name of a node. The empty name stands for all others."""
    kubelet_port: int | None = None
    """Where other machines' servers reach the nodes. Without one it is upstream's, or any if that is taken."""
    overlay_port: int = 8472
    service_cidrs: tuple[IPv4Network | IPv6Network, ...] = (IPv4Network("10.96.0.0/16"),)
    pod_cidrs: tuple[IPv4Network | IPv6Network, ...] = (IPv4Network("10.244.0.0/16"),)
    publish_address: str = "127.0.0.1"
    """Where NodePorts and load balancers answer on the host."""
    conceal_metadata: tuple[str, ...] = ()
    """The addresses of a cloud's metadata service, which pods then reach only through a filter."""
    feature_gates: Mapping[str, bool] = field(default_factory=dict)
    emulated_version: str = EMULATED_VERSIONS[-1]
    seed: int | None = None
    """Makes generated names and UIDs repeat."""

    @cached_property
    def gates(self) -> frozenset[str]:
        """The feature gates that are on."""
        return enabled_gates(self.feature_gates, self.emulated_version)

    @property
    def registries(self) -> "RegistryOptions":
        from kubette.node.images.access import RegistryOptions

        return RegistryOptions(*(getattr(self, name) for name in RegistryOptions._fields))

"""The fields of upstream's KubeletConfiguration that kubette acts on."""

from collections.abc import Callable
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated

import msgspec

from kubette.api.checks import Rule, at_least, named
from kubette.api.fields import Field
from kubette.api.names import dns_subdomain
from kubette.api.quantity import parse_quantity
from kubette.api.timestamps import parse_duration
from kubette.node.runtime import LogLimits
from kubette.node.sysctls import check_pattern
from kubette.rules.cluster_network import CLUSTER_DOMAIN
from kubette.schema.config_files import read_struct


def reads_as(parse: Callable[[str], object], detail: str) -> Rule:
    """A text that `parse` takes without a ValueError."""

    def check(field: Field) -> None:
        try:
            parse(field.value)
        except ValueError:
            field.invalid(detail)

    return check


def _not_negative(parse: Callable[[str], float], example: str) -> Rule:
    def read(text: str) -> None:
        if parse(text) < 0:
            raise ValueError(text)

    return reads_as(read, f"must be {example}, and not negative")


Duration = Annotated[str, _not_negative(parse_duration, "a duration such as 1m30s")]
Sysctls = Annotated[str, reads_as(check_pattern, "must be a namespaced sysctl, or the start of one and a *")]
Amount = Annotated[str, _not_negative(lambda text: parse_quantity(text).millis, "a quantity such as 100Mi")]


class KubeletConfig(msgspec.Struct, frozen=True, kw_only=True, rename="camel"):
    """One line reads, checks and publishes a field. Add it only with the code that acts on it: the rest is warned of.

    Types are str, int, bool, tuple[T, ...], dict[str, T], T | None and structs. `Annotated[T, rule]` adds a check,
    and `msgspec.field(name=...)` a name that is not plain camel case.
    """

    cluster_dns: tuple[Annotated[str, reads_as(ip_address, "must be an IP address")], ...] = msgspec.field(
        name="clusterDNS", default=()
    )
    cluster_domain: Annotated[str, named(dns_subdomain)] = CLUSTER_DOMAIN
    resolv_conf: str = "/etc/resolv.conf"
    max_pods: Annotated[int, at_least(0)] = 110
    pod_pids_limit: Annotated[int, at_least(-1)] = -1
    seccomp_default: bool = False
    allowed_unsafe_sysctls: tuple[Sysctls, ...] = ()
    static_pod_path: str = ""
    container_log_max_size: Amount = "10Mi"
    container_log_max_files: Annotated[int, at_least(2)] = 5
    container_log_monitor_interval: Duration = "10s"

    @property
    def log_limits(self) -> LogLimits:
        size, interval = (
            parse_quantity(self.container_log_max_size),
            parse_duration(self.container_log_monitor_interval),
        )
        return LogLimits(max(size.units, 1), self.container_log_max_files, max(interval, 1))


def read_kubelet_config(path: Path | None) -> KubeletConfig:
    if path is None:
        return KubeletConfig()
    versions = ("kubelet.config.k8s.io/v1beta1",)
    config = read_struct(path, "kubelet configuration", KubeletConfig, "KubeletConfiguration", versions)
    static_pods = config.static_pod_path and str(path.absolute().parent / config.static_pod_path)
    return msgspec.structs.replace(config, static_pod_path=static_pods)

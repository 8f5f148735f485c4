"""The fields of upstream's KubeletConfiguration that kubette acts on."""

from ipaddress import ip_address
from pathlib import Path
from typing import Annotated

import msgspec

from kubette.api.checks import at_least, between, named, one_of
from kubette.api.fields import Field
from kubette.api.names import dns_subdomain
from kubette.api.quantity import parse_quantity
from kubette.api.timestamps import parse_duration
from kubette.node.health.thresholds import DISK, MEMORY, RESOURCES, level
from kubette.node.runtime import LogLimits
from kubette.node.sysctls import check_pattern
from kubette.rules.cluster_network import CLUSTER_DOMAIN
from kubette.schema.config_files import duration, quantity, read_struct, reads_as

Duration = Annotated[str, duration]
Amount = Annotated[str, quantity]
Sysctls = Annotated[str, reads_as(check_pattern, "must be a namespaced sysctl, or the start of one and a *")]
_Level = Annotated[str, reads_as(lambda text: level(text, 0), "must be a quantity such as 100Mi, or from 0% to 100%")]
_Percent = Annotated[int, between(0, 100)]

# Absolute amounts, where upstream has percentages: a tenth of a big disk is plenty of room to work in.
_DEFAULT_THRESHOLDS = {MEMORY: "100Mi", DISK: "100Mi"}


def _signals(thresholds: Field) -> None:
    for signal, entry in thresholds.entries():
        one_of(*RESOURCES)(entry.holding(signal))


class Reserved(msgspec.Struct, frozen=True, omit_defaults=True, rename="kebab"):
    cpu: Amount = "0"
    memory: Amount = "0"
    ephemeral_storage: Amount = "0"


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
    pods_per_core: Annotated[int, at_least(0)] = 0
    kube_reserved: Reserved = Reserved()
    system_reserved: Reserved = Reserved()
    node_status_max_images: Annotated[int, at_least(-1)] = 50
    eviction_hard: Annotated[dict[str, _Level] | None, _signals] = None
    merge_default_eviction_settings: bool = False
    eviction_soft: Annotated[dict[str, _Level], _signals] = {}
    eviction_soft_grace_period: Annotated[dict[str, Duration], _signals] = {}
    eviction_minimum_reclaim: Annotated[dict[str, _Level], _signals] = {}
    eviction_max_pod_grace_period: int = 0
    eviction_pressure_transition_period: Duration = "5m0s"
    image_gc_high_threshold_percent: _Percent = msgspec.field(name="imageGCHighThresholdPercent", default=100)
    image_gc_low_threshold_percent: _Percent = msgspec.field(name="imageGCLowThresholdPercent", default=80)
    image_minimum_gc_age: Duration = msgspec.field(name="imageMinimumGCAge", default="2m0s")
    image_maximum_gc_age: Duration = msgspec.field(name="imageMaximumGCAge", default="0s")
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


def with_defaults(config: KubeletConfig, *, is_real: bool) -> KubeletConfig:
    """A simulated node has no thresholds unless it is given some. As upstream, some zeros stand for the default."""
    uses_defaults = is_real and (config.eviction_hard is None or config.merge_default_eviction_settings)
    hard = (_DEFAULT_THRESHOLDS if uses_defaults else {}) | (config.eviction_hard or {})
    unset = [
        name
        for name in ("eviction_pressure_transition_period", "image_minimum_gc_age")
        if not parse_duration(getattr(config, name))
    ]
    defaults = {name: getattr(KubeletConfig(), name) for name in unset + ["max_pods"] * (not config.max_pods)}
    return msgspec.structs.replace(config, eviction_hard=hard, **defaults)


def _consistent(config: Field) -> None:
    for signal, threshold in config["evictionSoft"].entries():
        if not config["evictionSoftGracePeriod"].entry(signal):
            threshold.invalid("needs an entry in evictionSoftGracePeriod")
    high, low, default = config["imageGCHighThresholdPercent"], config["imageGCLowThresholdPercent"], KubeletConfig()
    lower = low.value if low.is_set else default.image_gc_low_threshold_percent
    if high.is_set and lower >= high.value:
        high.invalid(f"must be greater than imageGCLowThresholdPercent, which is {lower}")


def read_kubelet_config(path: Path | None) -> KubeletConfig:
    if path is None:
        return KubeletConfig()
    versions = ("kubelet.config.k8s.io/v1beta1",)
    config = read_struct(path, "kubelet configuration", KubeletConfig, "KubeletConfiguration", versions, _consistent)
    static_pods = config.static_pod_path and str(path.absolute().parent / config.static_pod_path)
    return msgspec.structs.replace(config, static_pod_path=static_pods)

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
from kubette.node.placement.topology import parse_cpu_list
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
_CPU_OPTIONS = ("full-pcpus-only", "strict-cpu-reservation")
_TRUE, _FALSE = ("true", "True", "TRUE", "t", "T", "1"), ("false", "False", "FALSE", "f", "F", "0")
_CpuList = Annotated[str, reads_as(parse_cpu_list, "must be a list of CPUs such as 0-1,4")]


def _cpu_options(options: Field) -> None:
    for name, entry in options.entries():
        if entry.value not in _TRUE + _FALSE:
            entry.invalid('must be "true" or "false"')
        elif entry.value in _TRUE:
            one_of(*_CPU_OPTIONS)(entry.holding(name))


def _only_memory(limits: Field) -> None:
    for name, entry in limits.entries():
        one_of("memory")(entry.holding(name))


def _signals(thresholds: Field) -> None:
    for signal, entry in thresholds.entries():
        one_of(*RESOURCES)(entry.holding(signal))


class Reserved(msgspec.Struct, frozen=True, omit_defaults=True, rename="kebab"):
    cpu: Amount = "0"
    memory: Amount = "0"
    ephemeral_storage: Amount = "0"


class MemoryReservation(msgspec.Struct, frozen=True, rename="camel"):
    limits: Annotated[dict[str, Amount], _only_memory] = {}
    numa_node: Annotated[int, at_least(0)] = 0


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
    reserved_system_cpus: _CpuList = msgspec.field(name="reservedSystemCPUs", default="")
    cpu_manager_policy: Annotated[str, one_of("", "none", "static")] = "none"
    cpu_manager_policy_options: Annotated[dict[str, str], _cpu_options] = {}
    cpu_manager_reconcile_period: Duration = "10s"
    memory_manager_policy: Annotated[str, one_of("", "None", "Static")] = "None"
    reserved_memory: tuple[MemoryReservation, ...] = ()
    topology_manager_policy: Annotated[str, one_of("", "none", "best-effort", "restricted", "single-numa-node")] = (
        "none"
    )
    topology_manager_scope: Annotated[str, one_of("", "container", "pod")] = "container"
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
    runtime_request_timeout: Duration = "2m0s"
    container_log_max_size: Amount = "10Mi"
    container_log_max_files: Annotated[int, at_least(2)] = 5
    container_log_monitor_interval: Duration = "10s"

    @property
    def pins_cpus(self) -> bool:
        return self.cpu_manager_policy == "static"

    @property
    def pins_memory(self) -> bool:
        return self.memory_manager_policy == "Static"

    def has_cpu_option(self, name: str) -> bool:
        return self.cpu_manager_policy_options.get(name) in _TRUE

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
        for name in ("eviction_pressure_transition_period", "image_minimum_gc_age", "cpu_manager_reconcile_period")
        if not parse_duration(getattr(config, name))
    ]
    policies = ("cpu_manager_policy", "memory_manager_policy", "topology_manager_policy", "topology_manager_scope")
    unset += [name for name in ("max_pods", *policies) if not getattr(config, name)]
    defaults = {name: getattr(KubeletConfig(), name) for name in unset}
    return msgspec.structs.replace(config, eviction_hard=hard, **defaults)


def _consistent(config: Field) -> None:
    for signal, threshold in config["evictionSoft"].entries():
        if not config["evictionSoftGracePeriod"].entry(signal):
            threshold.invalid("needs an entry in evictionSoftGracePeriod")
    high, low, default = config["imageGCHighThresholdPercent"], config["imageGCLowThresholdPercent"], KubeletConfig()
    lower = low.value if low.is_set else default.image_gc_low_threshold_percent
    if high.is_set and lower >= high.value:
        high.invalid(f"must be greater than imageGCLowThresholdPercent, which is {lower}")


def _static_policies(config: Field) -> None:
    if config.findings.errors:
        return
    policy, reservations = config["cpuManagerPolicy"], config["reservedMemory"]
    shares = (parse_quantity(config[part]["cpu"].value or "0") for part in ("kubeReserved", "systemReserved"))
    if policy.value != "static" and config["cpuManagerPolicyOptions"]:
        config["cpuManagerPolicyOptions"].forbidden("needs cpuManagerPolicy: static")
    if policy.value == "static" and not (parse_cpu_list(config["reservedSystemCPUs"].value or "") or any(shares)):
        policy.invalid("needs reservedSystemCPUs, or some cpu in kubeReserved or systemReserved")
    if config["memoryManagerPolicy"].value == "Static" and not reservations:
        config["memoryManagerPolicy"].invalid("needs reservedMemory")
    seen = set()
    for each in reservations:
        if (node := each["numaNode"].value or 0) in seen:
            each["numaNode"].holding(node).duplicate()
        if not parse_quantity(each["limits"].entry("memory").value or "0"):
            each["limits"].entry("memory").missing("must be above 0")
        seen.add(node)


def read_kubelet_config(path: Path | None) -> KubeletConfig:
    if path is None:
        return KubeletConfig()
    versions = ("kubelet.config.k8s.io/v1beta1",)
    config = read_struct(
        path, "kubelet configuration", KubeletConfig, "KubeletConfiguration", versions, _consistent, _static_policies
    )
    static_pods = config.static_pod_path and str(path.absolute().parent / config.static_pod_path)
    return msgspec.structs.replace(config, static_pod_path=static_pods)

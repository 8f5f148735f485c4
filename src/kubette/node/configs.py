"""From a pod's spec to what the runtime is told."""

import json
from collections.abc import Mapping, Sequence

from kubette.api.ips import parse_ip
from kubette.api.objects import Object, annotations_of, dig, labels_of, name_of, namespace_of, uid_of
from kubette.node.environment import expand
from kubette.node.lifecycle import IMAGE_ANNOTATION, RESOURCES_ANNOTATION, STREAK_ANNOTATION, Slot, streak
from kubette.node.pod_status import RECURSIVE_ANNOTATION
from kubette.node.references import ConfigError
from kubette.node.resources import container_resources, pod_resources
from kubette.node.runtime import (
    ContainerConfig,
    DnsConfig,
    HostAlias,
    Mount,
    PortMapping,
    SandboxConfig,
)
from kubette.node.security import NodeTraits, security_of, with_options
from kubette.node.windows.pods import sandbox_options
from kubette.rules.cluster_network import CLUSTER_DOMAIN
from kubette.rules.containers import all_containers
from kubette.rules.qos import qos_class

_PLAIN_NODE = NodeTraits()
_LONGEST_LABEL, _LONGEST_HOSTNAME, _MOST_NAME_SERVERS = 63, 64, 3


def sandbox_config(pod: Object, attempt: int, dns: DnsConfig, cluster_domain: str = CLUSTER_DOMAIN) -> SandboxConfig:
    spec = pod["spec"]
    hostname = (spec.get("hostname") or name_of(pod))[:_LONGEST_LABEL].rstrip("-.")
    domain = f"{spec['subdomain']}.{namespace_of(pod)}.svc.{cluster_domain}" if spec.get("subdomain") else ""
    if domain and spec.get("setHostnameAsFQDN"):
        hostname, domain = f"{hostname}.{domain}", ""
        if len(hostname) > _LONGEST_HOSTNAME:
            raise ConfigError(f"FQDN {hostname} is too long ({_LONGEST_HOSTNAME} characters is the max)")
    return SandboxConfig(
        name=name_of(pod),
        namespace=namespace_of(pod),
        uid=uid_of(pod),
        attempt=attempt,
        hostname=hostname,
        domain=domain,
        dns=dns,
        host_aliases=[HostAlias(alias["ip"], alias.get("hostnames") or ()) for alias in spec.get("hostAliases") or ()],
        host_network=bool(spec.get("hostNetwork")),
        host_pid=bool(spec.get("hostPID")),
        host_ipc=bool(spec.get("hostIPC")),
        share_process_namespace=bool(spec.get("shareProcessNamespace")),
        sysctls={each["name"]: each["value"] for each in dig(spec, "securityContext", "sysctls", default=())},
        labels=labels_of(pod),
        annotations=annotations_of(pod),
        qos_class=qos_class(pod),
        resources=pod_resources(pod),
        ports=[
            PortMapping(port.get("protocol", "TCP"), port["containerPort"], port["hostPort"], port.get("hostIP", ""))
            for container in all_containers(spec)
            for port in container.get("ports") or ()
            if port.get("hostPort")
        ],
        host_users=spec.get("hostUsers", True),
        privileged=any(dig(container, "securityContext", "privileged") for container in all_containers(spec)),
        windows=sandbox_options(pod),
    )


def wants_cluster_dns(pod: Object) -> bool:
    policy = pod["spec"].get("dnsPolicy", "ClusterFirst")
    return policy == "ClusterFirstWithHostNet" or (policy == "ClusterFirst" and not pod["spec"].get("hostNetwork"))


def dns_config(pod: Object, cluster_dns: Sequence[str], machine: DnsConfig, domain: str = CLUSTER_DOMAIN) -> DnsConfig:
    if cluster_dns:
        # A resolver on the machine's loopback is out of a pod's reach, but the cluster DNS forwards to it.
        servers = [cluster_dns[0] if (ip := parse_ip(each)) and ip.is_loopback else each for each in machine.servers]
        machine = machine._replace(servers=servers)
    base = DnsConfig() if pod["spec"].get("dnsPolicy") == "None" else machine
    if cluster_dns and wants_cluster_dns(pod):
        own = (f"{namespace_of(pod)}.svc.{domain}", f"svc.{domain}", domain)
        base = DnsConfig(cluster_dns, (*own, *machine.searches), ("ndots:5",))
    extra = pod["spec"].get("dnsConfig") or {}
    options = {option.partition(":")[0]: option for option in base.options}
    for option in extra.get("options") or ():
        options[option["name"]] = f"{option['name']}:{option['value']}" if option.get("value") else option["name"]
    return DnsConfig(
        list(dict.fromkeys([*base.servers, *extra.get("nameservers", ())]))[:_MOST_NAME_SERVERS],
        list(dict.fromkeys([*base.searches, *extra.get("searches", ())])),
        list(options.values()),
    )


def next_attempt(slot: Slot) -> int:
    return slot.current.attempt + 1 if slot.current else 0


def container_config(
    pod: Object,
    slot: Slot,
    env: Mapping[str, str],
    mounts: Sequence[Mount],
    *,
    pid_target: str = "",
    node: NodeTraits = _PLAIN_NODE,
) -> ContainerConfig:
    container = slot.spec
    mounts = [with_options(mount, container, node) for mount in mounts]
    return ContainerConfig(
        name=slot.name,
        image=container["image"],
        attempt=next_attempt(slot),
        command=[expand(word, env) for word in container.get("command") or ()],
        args=[expand(word, env) for word in container.get("args") or ()],
        env=env,
        working_dir=container.get("workingDir", ""),
        mounts=mounts,
        security=security_of(pod, container, node),
        stdin=container.get("stdin", False),
        stdin_once=container.get("stdinOnce", False),
        tty=container.get("tty", False),
        resources=container_resources(pod, container, node.memory_bytes),
        pid_target=pid_target,
        annotations={
            IMAGE_ANNOTATION: container["image"],
            RESOURCES_ANNOTATION: json.dumps(container.get("resources") or {}),
            STREAK_ANNOTATION: str(streak(slot) + 1 if slot.here else 0),
            **({RECURSIVE_ANNOTATION: "true"} if any(mount.recursive_read_only for mount in mounts) else {}),
        },
    )

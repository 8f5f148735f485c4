"""The baseline level: no known way to take over the node."""

from collections.abc import Collection, Iterator

from kubette.admission.pod_security.subject import (
    Check,
    Subject,
    Violation,
    joined,
    listed,
    plural,
    quoted,
    said_of,
    uses,
)
from kubette.api.objects import Object, dig
from kubette.rules.apparmor import ANNOTATION_PREFIX
from kubette.rules.containers import all_containers

_CONFINING_PROFILES = (None, "RuntimeDefault", "Localhost")

_CAPABILITIES = (
    "AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD NET_BIND_SERVICE SETFCAP SETGID SETPCAP SETUID SYS_CHROOT"
)
# Each with the release that first allowed it.
_SELINUX_TYPES = {None: 0, "container_t": 0, "container_init_t": 0, "container_kvm_t": 0, "container_engine_t": 31}
_SYSCTLS = {
    "kernel.shm_rmid_forced": 0,
    "net.ipv4.ip_local_port_range": 0,
    "net.ipv4.tcp_syncookies": 0,
    "net.ipv4.ping_group_range": 0,
    "net.ipv4.ip_unprivileged_port_start": 0,
    "net.ipv4.ip_local_reserved_ports": 27,
    "net.ipv4.tcp_keepalive_time": 29,
    "net.ipv4.tcp_fin_timeout": 29,
    "net.ipv4.tcp_keepalive_intvl": 29,
    "net.ipv4.tcp_keepalive_probes": 29,
    "net.ipv4.tcp_rmem": 32,
    "net.ipv4.tcp_wmem": 32,
}


def _apparmor(pod: Subject) -> Violation:
    who, kinds = pod.setters("appArmorProfile.type", lambda kind: kind not in _CONFINING_PROFILES)
    annotations = sorted(
        f'{key}="{value}"'
        for key, value in pod.annotations.items()
        if key.startswith(ANNOTATION_PREFIX)
        and value not in ("", "runtime/default")
        and not value.startswith("localhost/")
    )
    who = joined(" and ", who, plural("annotation", annotations) * bool(annotations))
    values = joined(", ", quoted(kinds), quoted(annotations))
    reason = plural("forbidden AppArmor profile", kinds + annotations)
    return reason, said_of(who, f"must not set AppArmor profile type to {values}")


def added_capabilities(pod: Subject, allowed: Collection[str]) -> str:
    names, added = pod.containers(
        lambda container: set(dig(container, "securityContext", "capabilities", "add", default=())) - set(allowed)
    )
    return said_of(listed("container", names), f"must not include {quoted(added)} in securityContext.capabilities.add")


def _host_namespaces(pod: Subject) -> Violation:
    shared = (f"{name}=true" for name in ("hostNetwork", "hostPID", "hostIPC") if pod.spec.get(name))
    return "host namespaces", ", ".join(shared)


def _host_paths(pod: Subject) -> Violation:
    return "hostPath volumes", listed(
        "volume", [each["name"] for each in pod.spec.get("volumes", ()) if "hostPath" in each]
    )


def _host_ports(pod: Subject) -> Violation:
    names, ports = pod.containers(lambda each: (str(p["hostPort"]) for p in each.get("ports", ()) if "hostPort" in p))
    return "hostPort", uses("container", names, f"{plural('hostPort', ports)} {', '.join(sorted(set(ports)))}")


def _hosts_called(container: Object) -> Iterator[str]:
    probes = map(container.get, ("livenessProbe", "readinessProbe", "startupProbe"))
    for handler in (*probes, *container.get("lifecycle", {}).values()):
        yield from filter(None, (dig(handler, "httpGet", "host"), dig(handler, "tcpSocket", "host")))


def _probe_hosts(pod: Subject) -> Violation:
    names, hosts = pod.containers(_hosts_called) if pod.minor >= 34 else ([], [])
    return "probe or lifecycle host", uses(
        "container", sorted(names), f"{plural('probe or lifecycle host', hosts)} {quoted(hosts)}"
    )


def _privileged(pod: Subject) -> Violation:
    return "privileged", said_of(pod.setters("privileged", bool)[0], "must not set securityContext.privileged=true")


def _proc_mount(pod: Subject) -> Violation:
    who, kinds = pod.setters("procMount", lambda kind: kind not in (None, "Default"))
    return "procMount", said_of(who, f"must not set securityContext.procMount to {quoted(kinds)}")


def _selinux(pod: Subject) -> Violation:
    def bad_type(options: Object) -> bool:
        return _SELINUX_TYPES.get(options.get("type"), pod.minor + 1) > pod.minor

    who, found = pod.setters("seLinuxOptions", lambda each: each and (bad_type(each) or each.keys() & {"user", "role"}))
    types = [options["type"] for options in found if bad_type(options)]
    others = (f"{name} may not be set" for name in ("user", "role") if any(name in options for options in found))
    details = joined("; ", f"{plural('type', types)} {quoted(types)}" * bool(types), *others)
    return "seLinuxOptions", said_of(who, f"set forbidden securityContext.seLinuxOptions: {details}")


def unconfined_seccomp(pod: Subject) -> str:
    who, kinds = pod.setters("seccompProfile.type", lambda kind: kind not in _CONFINING_PROFILES)
    return said_of(who, f"must not set securityContext.seccompProfile.type to {quoted(kinds)}")


def _seccomp(pod: Subject) -> Violation:
    if pod.minor >= 19:
        return "seccompProfile", unconfined_seccomp(pod)
    keys = [f"container.seccomp.security.alpha.kubernetes.io/{each['name']}" for each in all_containers(pod.spec)]
    found = sorted(
        f'{key}="{value}"'
        for key in {"seccomp.security.alpha.kubernetes.io/pod", *keys} & pod.annotations.keys()
        if (value := pod.annotations[key]) not in ("runtime/default", "docker/default")
        and not value.startswith("localhost/")
    )
    return "seccompProfile", f"{plural('forbidden annotation', found)} {', '.join(found)}" * bool(found)


def _sysctls(pod: Subject) -> Violation:
    names = (sysctl["name"] for sysctl in pod.setting("sysctls") or ())
    return "forbidden sysctls", ", ".join(name for name in names if _SYSCTLS.get(name, pod.minor + 1) > pod.minor)


def _host_process(pod: Subject) -> Violation:
    who, _ = pod.setters("windowsOptions.hostProcess", bool)
    return "hostProcess", said_of(who, "must not set securityContext.windowsOptions.hostProcess=true")


CHECKS: dict[str, Check] = {
    "appArmor": _apparmor,
    "capabilities": lambda pod: ("non-default capabilities", added_capabilities(pod, _CAPABILITIES.split())),
    "hostNamespaces": _host_namespaces,
    "volumes": _host_paths,
    "hostPorts": _host_ports,
    "probeHosts": _probe_hosts,
    "privileged": _privileged,
    "procMount": _proc_mount,
    "seLinux": _selinux,
    "seccomp": _seccomp,
    "sysctls": _sysctls,
    "hostProcess": _host_process,
}

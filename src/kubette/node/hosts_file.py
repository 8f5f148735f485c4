"""The files by which a pod resolves names."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from kubette.node.runtime import DnsConfig, HostAlias, RuntimeFailure, SandboxConfig

_MACHINE_HOSTS = Path("/etc/hosts")
_LOCAL_HOSTS = (
    "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n"
    "fe00::0\tip6-localnet\nfe00::0\tip6-mcastprefix\nfe00::1\tip6-allnodes\nfe00::2\tip6-allrouters\n"
)


def _words(*words: str) -> str:
    if any(len(word.split()) > 1 for word in words):
        raise RuntimeFailure(f"a host name or DNS setting contains white space: {words!r}")
    return " ".join(word.strip() for word in words)


def hosts_file(config: SandboxConfig, hostname: str, ips: Sequence[str]) -> str:
    def lines(entries: Iterable[HostAlias]) -> str:
        return "".join("\t".join(map(_words, (entry.ip, *entry.hostnames))) + "\n" for entry in entries)

    names = [f"{hostname}.{config.domain}", hostname] if config.domain else [hostname]
    text = f"# Kubernetes-managed hosts file.\n{_LOCAL_HOSTS}"
    if config.host_network:
        known = _MACHINE_HOSTS.read_text(errors="replace") if _MACHINE_HOSTS.exists() else _LOCAL_HOSTS
        text = f"# Kubernetes-managed hosts file (host network).\n{known.rstrip()}\n"
    text += lines(HostAlias(ip, names) for ip in ips)
    return f"{text}\n# Entries added by HostAliases.\n{lines(config.host_aliases)}" if config.host_aliases else text


def resolver_file(dns: DnsConfig) -> str:
    lines = [("search", dns.searches), *(("nameserver", [server]) for server in dns.servers), ("options", dns.options)]
    return "".join(f"{_words(keyword, *values)}\n" for keyword, values in lines if values)

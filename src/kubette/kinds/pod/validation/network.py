"""A pod's host name, name resolution and use of the node's network."""

import re

from kubette.api.checks import always, each, fields, max_length, must, named, one_of
from kubette.api.fields import Field
from kubette.api.ips import legacy_ip
from kubette.api.names import dns_label, dns_subdomain


def _search_domain(text: str) -> list[str]:
    """Unlike in other domains, a label may start with an underscore or have some inside."""
    plain = re.sub(r"(^|\.)_(?=[a-z0-9])", r"\1a", text.removesuffix(".")).replace("_", "-")
    return [] if text == "." else dns_subdomain(plain)


def _named_option(option: Field) -> None:
    if not option["name"]:
        option.missing("must not be empty")


_DNS_CONFIG = fields(
    nameservers=(must(lambda servers: len(servers) <= 3, "must not have more than 3 nameservers"), each(legacy_ip)),
    searches=(
        must(lambda domains: len(domains) <= 32, "must not have more than 32 search paths"),
        must(
            lambda domains: len(" ".join(domains)) <= 2048,
            "must not have more than 2048 characters (including spaces) in the search list",
        ),
        each(named(_search_domain)),
    ),
    options=each(_named_option),
)


def _dns_config(spec: Field) -> None:
    config = spec["dnsConfig"]
    if spec["dnsPolicy"].value != "None" or config["nameservers"]:
        _DNS_CONFIG(config)
    elif config.is_set:
        config["nameservers"].missing("must provide at least one DNS nameserver when `dnsPolicy` is None")
    else:
        config.missing("must provide `dnsConfig` when `dnsPolicy` is None")


def _host_network_ports(spec: Field) -> None:
    for container in spec["containers"] if spec["hostNetwork"] else ():
        for port in container["ports"]:
            if port["hostPort"] and port["hostPort"].value != port["containerPort"].value:
                port["hostPort"].invalid("must match `containerPort` when `hostNetwork` is true")


def _hostname_override(spec: Field) -> None:
    for other in ("setHostnameAsFQDN", "hostNetwork") if "hostnameOverride" in spec.value else ():
        if spec[other]:
            spec["hostnameOverride"].forbidden(f"may not be specified when {other} is true")


network = fields(
    _dns_config,
    _host_network_ports,
    _hostname_override,
    dnsPolicy=one_of("ClusterFirstWithHostNet", "ClusterFirst", "Default", "None"),
    hostname=named(dns_label),
    subdomain=named(dns_label),
    hostnameOverride=(max_length(64), named(dns_subdomain)),
    hostAliases=each(fields(ip=always(legacy_ip), hostnames=each(named(dns_subdomain)))),
)

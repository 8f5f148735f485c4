"""The WebhookClientConfig of admission and conversion webhooks."""

import re
from urllib.parse import urlsplit

from kubette.api.checks import named, port_number
from kubette.api.fields import Field, quote
from kubette.api.names import dns_1035_label, dns_subdomain
from kubette.api.objects import Object

REVIEW_VERSIONS = ("v1", "v1beta1")

_FORM = "desired format: https://host[/path]"


def default_client_config(config: Object | None) -> None:
    if config and "service" in config:
        config["service"].setdefault("port", 443)


def review_versions(versions: Field) -> None:
    seen = set()
    for version in versions:
        if version.value in seen:
            version.invalid("duplicate version")
        else:
            named(dns_1035_label)(version)
        seen.add(version.value)
    if seen.isdisjoint(REVIEW_VERSIONS):
        versions.invalid(f"must include at least one of {', '.join(REVIEW_VERSIONS)}")


def client_config(config: Field) -> None:
    url, service = config["url"], config["service"]
    if url.is_set == service.is_set:
        config.missing("exactly one of url or service is required")
    elif url.is_set:
        _url(url)
    else:
        _service(service)


def _url(url: Field) -> None:
    try:
        parts = urlsplit(url.value)
        host = parts.netloc.rpartition("@")[2]
        if bad := re.search(r"[\x00-\x1f\x7f]|%(?![0-9a-fA-F]{2})|^:|^ .*://", url.value):
            raise ValueError(f"invalid character {quote(bad[0][0])}")
        if not re.fullmatch(r"(\[.*\]|[^ \\^`{|}]*(?=:)|[^ \\^`{|}:]*)(:[0-9]*)?", host):
            raise ValueError(f"invalid host {quote(host)}")
    except ValueError as error:
        url.missing(f"url must be a valid URL: {error}; {_FORM}")
        return
    faults = (
        (parts.scheme != "https", parts.scheme, f"'https' is the only allowed URL scheme; {_FORM}"),
        (not host, host, f"host must be specified; {_FORM}"),
        ("@" in parts.netloc, parts.username, "user information is not permitted in the URL"),
        (parts.fragment, parts.fragment, "fragments are not permitted in the URL"),
        (parts.query, parts.query, "query parameters are not permitted in the URL"),
    )
    for found, part, detail in faults:
        if found:
            url.holding(part).invalid(detail)


def _service(service: Field) -> None:
    # Upstream reports each of these two under the other's path.
    for name, reported in (("name", "namespace"), ("namespace", "name")):
        if not service[name]:
            service[reported].missing(f"service {name} is required")
    port_number(service["port"])
    path = service["path"]
    if path.value in (None, "", "/"):
        return
    if not path.value.startswith("/"):
        path.invalid("must start with a '/'")
    for index, segment in enumerate(path.value[1:].removesuffix("/").split("/")):
        for problem in dns_subdomain(segment) if segment else ["may not be empty"]:
            path.invalid(f"segment[{index}]: {problem}")

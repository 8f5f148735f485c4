"""Which requests to a metadata service are harmless. What is not listed is refused."""

import re
from collections.abc import Mapping
from urllib.parse import parse_qsl, urlencode

from kubette.client.relaying import normal_path

_GOOGLE_INSTANCE = (
    "id|name|hostname|zone|region|machine-type|cpu-platform|image|tags|preempted|maintenance-event"
    "|scheduling(/(automatic-restart|on-host-maintenance|preemptible))?"
    "|attributes(/cluster-(name|location|uid))?"
    r"|network-interfaces(/\d+(/(ip|mac|mtu|gateway|subnetmask|network))?)?"
)
_AMAZON = (
    "ami-id|hostname|instance-(id|type|life-cycle)|(local|public)-(hostname|ipv4)|ipv6|mac|services/(domain|partition)"
    "|placement(/(availability-zone|availability-zone-id|region))?|spot/(instance-action|termination-time)"
)
_AZURE = "azEnvironment|location|name|osType|platform(Fault|Update)Domain|vmId|vmSize|zone"
_READABLE = (
    "",
    "/computeMetadata",
    f"/computeMetadata/v1(/project(/(numeric-)?project-id)?|/instance(/({_GOOGLE_INSTANCE}))?)?",
    rf"/(latest|\d{{4}}-\d\d-\d\d)(/meta-data(/({_AMAZON}))?)?",
    # On Azure a directory is a recursive listing.
    f"/metadata/(versions|instance/compute/({_AZURE}))",
)
_SESSION = "/latest/api/token"
"""Amazon's session token only opens the service itself, which a pod reaches through this filter alone."""
_PARAMETERS = {
    "alt": "json|text",
    "api-version": r"\d{4}-\d\d-\d\d",
    "format": "json|text",
    "last_etag": r"\w{1,64}",
    "recursive": "false",
    "timeout_sec": r"\d{1,4}",
    "wait_for_change": "true|false|True|False",
}
_HEADERS = (
    "Metadata",
    "Metadata-Flavor",
    "X-Google-Metadata-Request",
    "X-aws-ec2-metadata-token",
    "X-aws-ec2-metadata-token-ttl-seconds",
)


class Concealed(Exception):
    """The message is for the pod."""


def judged_target(method: str, raw_path: str, raw_query: str) -> str:
    """The path and query to send. They are written anew, so the service cannot read them in another way."""
    path = normal_path(raw_path)
    readable = any(re.fullmatch(f"({pattern})/?", path, re.ASCII) for pattern in _READABLE)
    if not ((method in ("GET", "HEAD") and readable) or (method, path) == ("PUT", _SESSION)):
        raise Concealed("this metadata endpoint is concealed")
    parameters = parse_qsl(raw_query, keep_blank_values=True)
    if not all(name in _PARAMETERS and re.fullmatch(_PARAMETERS[name], value, re.ASCII) for name, value in parameters):
        raise Concealed("recursive listings and unknown parameters are concealed")
    return f"{path}?{urlencode(parameters)}" if parameters else path


def judged_headers(headers: Mapping[str, str]) -> dict[str, str]:
    # The services refuse these, so that no proxy in a pod can be made to ask. Dropping them would undo that.
    if "X-Forwarded-For" in headers or "Forwarded" in headers:
        raise Concealed("forwarded requests are refused")
    return {name: headers[name] for name in _HEADERS if name in headers}

"""`status.loadBalancer`, which Services and Ingresses both have."""

from collections.abc import Iterator

from kubette.api.fields import Field
from kubette.api.ips import ip_warnings
from kubette.api.objects import Object, dig
from kubette.registry.resource import Write


def balancer_addresses(obj: Object) -> list[str]:
    ingress = dig(obj, "status", "loadBalancer", "ingress", default=())
    return sorted(filter(None, {each.get("ip") or each.get("hostname") for each in ingress}))


def balancer_warnings(write: Write) -> Iterator[str]:
    for ingress in Field.root(write.obj)["status"]["loadBalancer"]["ingress"]:
        yield from ip_warnings(ingress.holding(ingress["ip"].value))

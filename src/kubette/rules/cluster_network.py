"""The objects of the built-in DNS and Ingress, on which the control plane and the nodes agree."""

from collections.abc import Iterable

from kubette.api.ips import Address, parse_ip
from kubette.api.objects import Key, Object, annotations_of, dig, name_of

CLUSTER_DOMAIN = "cluster.local"
DNS_SERVICE = Key("kube-system", "kube-dns")
DNS_LABELS = {"k8s-app": "kube-dns"}
DNS_PORTS = ({"name": "dns", "port": 53, "protocol": "UDP"}, {"name": "dns-tcp", "port": 53, "protocol": "TCP"})

INGRESS_SERVICE = Key("kube-system", "kubette-ingress")
INGRESS_CONTROLLER = "kubette.dev/ingress"
INGRESS_NODE_PORTS = {"http": 10280, "https": 10243}
"""Where each real node listens. Ports 80 and 443 stay free for users' own controllers."""
IS_DEFAULT_INGRESS_CLASS = "ingressclass.kubernetes.io/is-default-class"

_CLASS_BY_ANNOTATION = "kubernetes.io/ingress.class"


def cluster_addresses(service: Object | None) -> list[Address]:
    return [address for address in map(parse_ip, dig(service, "spec", "clusterIPs", default=())) if address]


def is_default_class(ingress_class: Object) -> bool:
    return annotations_of(ingress_class).get(IS_DEFAULT_INGRESS_CLASS) == "true"


def is_built_in_class(ingress_class: Object) -> bool:
    return bool(dig(ingress_class, "spec", "controller") == INGRESS_CONTROLLER)


def built_in_class_names(classes: Iterable[Object]) -> set[str]:
    """The empty name is among them while Ingresses without a class are the built-in controller's."""
    ours = list(filter(is_built_in_class, classes))
    return {*map(name_of, ours), *("" for each in ours if is_default_class(each))}


def class_name_of(ingress: Object) -> str:
    return dig(ingress, "spec", "ingressClassName") or annotations_of(ingress).get(_CLASS_BY_ANNOTATION, "")

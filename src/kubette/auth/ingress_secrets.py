"""Lets the nodes' networks read the certificates that their Ingress proxies serve, and no other Secret."""

from kubette.api.ids import INGRESS_CLASSES, INGRESSES, SECRETS
from kubette.api.objects import Key, Object, dig, namespace_of
from kubette.control.informers import Informers
from kubette.rules.access import Access
from kubette.rules.cluster_network import built_in_class_names, class_name_of
from kubette.rules.machines import NETWORK_GROUP

_NETWORK_OF_A_SERVER = "system:kube-proxy"


def asks_for_certificate(access: Access) -> bool:
    watches_one = access.target == SECRETS.plural and not access.group and access.verb in ("list", "watch")
    return bool(
        watches_one
        and access.name
        and (access.user.name == _NETWORK_OF_A_SERVER or NETWORK_GROUP in access.user.groups)
    )


async def is_served_certificate(informers: Informers, access: Access) -> bool:
    ingresses, classes = informers.informer(INGRESSES), informers.informer(INGRESS_CLASSES)
    await ingresses.started()
    await classes.started()
    users = ingresses.cache.index(_certificates).objects(Key(access.namespace, access.name))
    return not built_in_class_names(classes.cache.all()).isdisjoint(map(class_name_of, users))


def _certificates(ingress: Object) -> list[Key]:
    return [Key(namespace_of(ingress), each.get("secretName", "")) for each in dig(ingress, "spec", "tls", default=())]

"""IPAddress and ServiceCIDR."""

from kubette.api.checks import each, fields, immutable, named, required
from kubette.api.fields import Field
from kubette.api.ids import IP_ADDRESSES, SERVICE_CIDRS
from kubette.api.ips import canonical_cidr, canonical_ip, parse_cidr
from kubette.api.names import dns_subdomain, path_segment
from kubette.api.objects import Object
from kubette.registry.columns import AGE, NAME, column
from kubette.registry.resource import USER_METADATA, Part, Resource, Strategy

_SEGMENT = named(path_segment)
_PARENT = fields(group=named(dns_subdomain), resource=required(_SEGMENT), name=required(_SEGMENT), namespace=_SEGMENT)


def _parent(address: Object) -> str:
    parent = address["spec"]["parentRef"]
    resource = f"{parent['resource']}.{parent['group']}" if "group" in parent else parent["resource"]
    return "/".join(filter(None, (resource.lower(), parent.get("namespace"), parent["name"])))


IP_ADDRESS = Resource(
    IP_ADDRESSES,
    "IPAddress",
    Strategy(validate=fields(spec=fields(parentRef=(required(_PARENT), immutable))), name_format=canonical_ip),
    namespaced=False,
    short_names=("ip",),
    columns=(NAME, column("ParentRef", _parent), AGE._replace(name="")),
)


def _one_per_family(cidrs: Field) -> None:
    if len(cidrs.value) > 2:
        cidrs.invalid("may only hold up to 2 values")
        return
    each(canonical_cidr)(cidrs)
    if [cidr.version for text in cidrs.value if (cidr := parse_cidr(text))] in ([4, 4], [6, 6]):
        cidrs.invalid("may specify no more than one IP for each IP family, i.e 192.168.0.0/24 and 2001:db8::/64")


def _valid_cidr(service_cidr: Field) -> None:
    """An update may add the second family, and nothing else."""
    cidrs = service_cidr["spec"]["cidrs"]
    if not cidrs.updating:
        required(_one_per_family, detail="at least one CIDR required")(cidrs)
    elif (len(cidrs.old), len(cidrs.value or ())) not in ((1, 1), (2, 2), (1, 2)):
        immutable(cidrs)
    elif changed := [cidr for cidr in cidrs if cidr.old and cidr.changed]:
        for cidr in changed:
            immutable(cidr)
    elif cidrs.changed:
        _one_per_family(cidrs)


SERVICE_CIDR = Resource(
    SERVICE_CIDRS,
    "ServiceCIDR",
    Strategy(validate=_valid_cidr, guards_status=False),
    namespaced=False,
    subresources=(Part("status", (("spec",), *USER_METADATA)),),
    columns=(NAME, column("CIDRs", lambda cidr: ",".join(cidr["spec"]["cidrs"])), AGE),
)

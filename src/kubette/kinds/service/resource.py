"""The declaration of Service."""

from kubette.api.ids import SERVICES
from kubette.api.names import dns_1035_label
from kubette.api.objects import Object
from kubette.api.selectors import Selector
from kubette.kinds.dependencies import Dependencies
from kubette.kinds.proxies import service_proxy
from kubette.kinds.service import rules, shape
from kubette.kinds.service.allocation import Allocator
from kubette.kinds.shared.load_balancers import balancer_addresses, balancer_warnings
from kubette.registry.columns import AGE, NAME, column, field_column
from kubette.registry.resource import Part, Resource, Strategy, Write, selectable


def _prepare(write: Write) -> None:
    if not shape.needs_cluster_ip(write.obj["spec"]):
        write.obj["spec"].pop("internalTrafficPolicy", None)
    if write.old:
        shape.drop_what_the_type_dropped(write.obj, write.old)


def _external(service: Object) -> str:
    spec = service["spec"]
    if not shape.needs_cluster_ip(spec):
        return str(spec.get("externalName", ""))
    if not shape.is_load_balancer(spec):
        return ",".join(spec.get("externalIPs", ())) or "<none>"
    return ",".join([*balancer_addresses(service), *spec.get("externalIPs", ())]) or "<pending>"


def _ports(service: Object) -> str:
    def shown(port: Object) -> str:
        on_nodes = f":{port['nodePort']}" if "nodePort" in port else ""
        return f"{port['port']}{on_nodes}/{port['protocol']}"

    return ",".join(map(shown, service["spec"].get("ports", ()))) or "<none>"


def _selector(service: Object) -> str:
    return str(Selector.of_labels(service["spec"].get("selector", {}))) or "<none>"


def service_resource(dependencies: Dependencies) -> Resource:
    return Resource(
        SERVICES,
        "Service",
        Strategy(
            default=shape.default,
            around=Allocator(dependencies).around,
            prepare=_prepare,
            validate=rules.valid_service,
            warn=rules.warnings,
            name_format=dns_1035_label,
            create_on_update=True,
            returns_deleted=True,
        ),
        short_names=("svc",),
        categories=("all",),
        subresources=(Part("status", validate=rules.valid_status, warn=balancer_warnings), service_proxy(dependencies)),
        columns=(
            NAME,
            field_column("Type", "spec.type"),
            field_column("Cluster-IP", "spec.clusterIP", "<none>"),
            column("External-IP", _external),
            column("Port(s)", _ports),
            AGE,
            column("Selector", _selector, wide=True),
        ),
        fields={path: selectable(path) for path in ("spec.clusterIP", "spec.type")},
    )

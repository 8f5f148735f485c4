"""APIService."""

from kubette.api.checks import between, each, fields, must, named, one_of, port_number, required
from kubette.api.conditions import condition_of, set_condition
from kubette.api.fields import Field
from kubette.api.ids import API_SERVICES
from kubette.api.names import dns_1035_label, dns_subdomain, path_segment
from kubette.api.objects import Object
from kubette.kinds.shared.webhook_client import default_client_config
from kubette.registry.columns import AGE, NAME, column
from kubette.registry.resource import USER_METADATA, Part, Resource, Strategy, Write


def _prepare(write: Write) -> None:
    if not write.old and "service" not in write.obj["spec"]:
        status = write.obj["status"] = {}
        set_condition(status, "Available", True, write.now, "Local", "Local APIServices are always available")


def _named_for_its_version(api_service: Field) -> None:
    spec, name = api_service["spec"], api_service["metadata"]["name"]
    group, version = spec["group"].value or "", spec["version"].value or ""
    if name and name.value != f"{version}.{group}":
        name.invalid(f'must be `spec.version+"."+spec.group`: "{version}.{group}"')
    if not group and version != "v1":
        spec["group"].missing("only v1 may have an empty group and it better be legacy kube")
    named(dns_1035_label)(spec["version"])


def _trust(spec: Field) -> None:
    bundle, insecure = spec["caBundle"], spec["insecureSkipTLSVerify"]
    if spec["service"].is_set:
        if bundle and insecure:
            insecure.invalid("may not be true if caBundle is present")
        return
    if bundle:
        bundle.holding(f"{len(bundle.value)} bytes").invalid("local APIs may not have a caBundle")
    if insecure:
        insecure.invalid("local APIs may not have insecureSkipTLSVerify")


_SPEC = fields(
    _trust,
    group=named(dns_subdomain),
    groupPriorityMinimum=between(1, 20_000),
    versionPriority=must(lambda priority: 0 < priority <= 1000, "must be positive and less than 1000"),
    service=fields(namespace=required(), name=required(), port=port_number),
)


def _service(api_service: Object) -> str:
    service = api_service["spec"].get("service")
    return f"{service['namespace']}/{service['name']}" if service else "Local"


def _available(api_service: Object) -> str:
    found = condition_of(api_service, "Available") or {"status": "Unknown"}
    status: str = found["status"]
    return f"{status} ({found['reason']})" if status != "True" and found.get("reason") else status


RESOURCE = Resource(
    API_SERVICES,
    "APIService",
    Strategy(
        default=lambda api_service: default_client_config(api_service["spec"]),
        prepare=_prepare,
        validate=fields(_named_for_its_version, spec=_SPEC),
        name_format=path_segment,
        any_finalizer=True,
        unconditional_update=False,
    ),
    namespaced=False,
    categories=("api-extensions",),
    subresources=(
        Part(
            "status",
            resets=(("spec",), *USER_METADATA),
            validate=fields(status=fields(conditions=each(fields(status=one_of("True", "False", "Unknown"))))),
        ),
    ),
    columns=(NAME, column("Service", _service), column("Available", _available), AGE),
)

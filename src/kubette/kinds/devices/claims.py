"""DeviceClass, ResourceClaim and ResourceClaimTemplate."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager

from kubette.api.checks import (
    Rule,
    annotation_set,
    at_most,
    each,
    fields,
    immutable,
    label_set,
    max_length,
    named,
    one_of,
    required,
    unique,
)
from kubette.api.fields import Field, FieldError
from kubette.api.ids import DEVICE_CLASSES, NAMESPACES, RESOURCE_CLAIM_TEMPLATES, RESOURCE_CLAIMS
from kubette.api.ips import interface_address
from kubette.api.names import dns_subdomain, label_value, qualified_name
from kubette.api.objects import Key, Object, dig, is_terminating, labels_of, name_of
from kubette.api.status import Invalid
from kubette.client.client import Client
from kubette.kinds.devices.common import (
    STORAGE_VERSION,
    attribute_name,
    driver_name,
    json_object,
    label,
    opaque,
    pool_name,
    selectors,
)
from kubette.kinds.shared.conditions import standard_conditions
from kubette.kinds.shared.placement import node_selector
from kubette.registry.columns import AGE, NAME, column
from kubette.registry.resource import USER_METADATA, Part, Resource, Strategy, Write, spec_of

_ADMIN_LABEL = "resource.kubernetes.io/admin-access"


def _requests(spec: Object) -> list[Object]:
    requests: list[Object] = dig(spec, "devices", "requests", default=[])
    return requests


def _default_spec(spec: Object) -> None:
    for request in _requests(spec):
        for choice in (*request.get("firstAvailable", ()), *([request["exactly"]] if "exactly" in request else ())):
            if choice.setdefault("allocationMode", "ExactCount") == "ExactCount":
                choice["count"] = choice.get("count") or 1
            for toleration in choice.get("tolerations", ()):
                toleration.setdefault("operator", "Equal")


def _count_fits_mode(choice: Field) -> None:
    mode, count = choice["allocationMode"], choice["count"]
    if mode.value == "All" and count:
        count.invalid("must not be specified when allocationMode is 'All'")
    elif mode.value == "ExactCount" and count.value <= 0:
        count.invalid("must be greater than zero")


def _value_fits_operator(toleration: Field) -> None:
    operator, value = toleration["operator"].value, toleration["value"]
    if operator == "Equal":
        named(label_value)(value)
    elif operator == "Exists" and value:
        value.invalid("must be empty for operator `Exists`")


_CHOICE = fields(
    _count_fits_mode,
    deviceClassName=required(named(dns_subdomain)),
    selectors=selectors,
    allocationMode=one_of("All", "ExactCount"),
    tolerations=each(
        fields(
            _value_fits_operator,
            key=named(qualified_name),
            operator=one_of("Equal", "Exists"),
            effect=one_of("NoExecute", "NoSchedule"),
        )
    ),
)


def _one_way_to_choose(request: Field) -> None:
    ways = request["exactly"].is_set + bool(request["firstAvailable"])
    if ways == 0:
        request.missing("exactly one of `exactly` or `firstAvailable` is required")
    elif ways > 1:
        request.holding(None).invalid(
            "exactly one of `exactly` or `firstAvailable` is required, but multiple fields are set"
        )
    else:
        fields(exactly=_CHOICE, firstAvailable=at_most(8, unique("name"), each(fields(_CHOICE, name=label))))(request)


def _request_reference(spec: Object | None) -> Rule:
    """Names one of the claim's requests, or one of its alternatives as `request/alternative`."""
    known = {
        name
        for request in _requests(spec or {})
        for name in (
            request["name"],
            *(f"{request['name']}/{one['name']}" for one in request.get("firstAvailable", ())),
        )
    }

    def check(name: Field) -> None:
        parts = (name.value or "").split("/")
        for part in parts if len(parts) <= 2 else ():
            label(name.holding(part))
        if name.value not in known:
            name.invalid(
                "must be the name of a request in the claim or the name of a request and a subrequest separated by '/'"
            )

    return check


def _full_attribute_name(name: Field) -> None:
    attribute_name(name)
    if name and "/" not in name.value:
        name.invalid("must include a domain")


def _spec(spec: Field) -> None:
    references = at_most(32, unique(), each(_request_reference(spec.value)))

    def constraint(place: Field) -> None:
        fields(requests=references, matchAttribute=_full_attribute_name)(place)
        if not place["matchAttribute"].is_set and not place["distinctAttribute"].is_set:
            place["matchAttribute"].missing()

    fields(
        requests=at_most(32, unique("name"), each(fields(_one_way_to_choose, name=label))),
        constraints=at_most(32, each(constraint)),
        config=at_most(32, each(fields(requests=references, opaque=opaque))),
    )(spec["devices"])


def _device_id(device: Object) -> str:
    return "/".join(device.get(name, "") for name in ("driver", "pool", "device"))


def _status(claim: Field) -> None:
    status, reference = claim["status"], _request_reference(claim["spec"].value)
    allocation, consumers = status["allocation"], status["reservedFor"]
    device = fields(driver=driver_name, pool=pool_name, device=label)
    if allocation.old is not None and allocation.is_set:
        immutable(allocation)
    elif allocation.is_set:
        source = required(one_of("FromClaim", "FromClass"))
        config = fields(source=source, requests=at_most(32, unique(), each(reference)), opaque=opaque)
        results = at_most(32, each(fields(device, request=reference)))
        fields(devices=fields(results=results, config=at_most(64, each(config))), nodeSelector=node_selector)(
            allocation
        )
    network = fields(
        interfaceName=max_length(256),
        hardwareAddress=max_length(128),
        ips=at_most(16, unique(), each(interface_address)),
    )
    fields(
        reservedFor=at_most(
            256, unique("uid", even_empty=True), each(fields(resource=required(), name=required(), uid=required()))
        ),
        devices=each(
            fields(device, conditions=at_most(8, *standard_conditions), data=json_object, networkData=network)
        ),
    )(status)
    allocated = set(map(_device_id, dig(allocation.value, "devices", "results", default=())))
    seen = set()
    for reported in status["devices"]:
        if (identity := _device_id(reported.value)) not in allocated:
            reported.holding(identity).invalid("must be an allocated device in the claim")
        if identity in seen:
            reported["deviceID"].holding(identity).duplicate()
        seen.add(identity)
    if consumers and not allocation.is_set:
        consumers.forbidden("may not be specified when `allocated` is not set")
    elif is_terminating(claim.value) and any(one not in (consumers.old or ()) for one in consumers.value or ()):
        consumers.forbidden("new entries may not be added while `deallocationRequested` or `deletionTimestamp` are set")


def _drop_released_devices(write: Write) -> None:
    def allocated(claim: Object | None) -> set[str]:
        return set(map(_device_id, dig(claim, "status", "allocation", "devices", "results", default=())))

    released, status = allocated(write.old) - allocated(write.obj), write.obj["status"]
    status["devices"] = [device for device in status.get("devices", ()) if _device_id(device) not in released]


def _state(claim: Object) -> str:
    def words() -> Iterator[str]:
        if is_terminating(claim):
            yield "deleted"
        if "allocation" in claim["status"]:
            yield "allocated"
            if claim["status"].get("reservedFor"):
                yield "reserved"
        elif not is_terminating(claim):
            yield "pending"

    return ",".join(words())


def _new_admin_access(write: Write) -> str:
    """The path of the first request, or result of a new allocation, that has it."""
    if write.old is None:
        spec = write.obj["spec"].get("spec", write.obj["spec"])
        path, items = "spec.devices.requests", [request.get("exactly") for request in _requests(spec)]
    elif dig(write.old, "status", "allocation") is None:
        path = "status.allocation.devices.results"
        items = dig(write.obj, *path.split("."), default=[])
    else:
        return ""
    return next((f"{path}[{index}].adminAccess" for index, item in enumerate(items) if dig(item, "adminAccess")), "")


def claim_resources(client: Client) -> list[Resource]:
    @asynccontextmanager
    async def guard_admin_access(write: Write) -> AsyncIterator[None]:
        """Only a namespace with the label may hold claims that take devices in use by others."""
        if path := _new_admin_access(write):
            namespace = await client.get(NAMESPACES, Key("", write.request.namespace))
            if labels_of(namespace).get(_ADMIN_LABEL) != "true":
                why = f"admin access to devices requires the `{_ADMIN_LABEL}: true` label on the containing namespace"
                error = FieldError("FieldValueForbidden", path, why)
                raise Invalid.of(write.form.group, write.form.kind, name_of(write.obj), [error])
        yield

    template = fields(metadata=fields(labels=label_set, annotations=annotation_set), spec=_spec)
    return [
        Resource(
            RESOURCE_CLAIMS,
            "ResourceClaim",
            Strategy(
                default=lambda claim: _default_spec(claim["spec"]),
                around=guard_admin_access,
                validate=fields(spec=(_spec, immutable)),
                returns_deleted=True,
            ),
            subresources=(
                Part("status", (("spec",), *USER_METADATA), prepare=_drop_released_devices, validate=_status),
            ),
            columns=(NAME, column("State", _state), AGE),
            storage_version=STORAGE_VERSION,
        ),
        Resource(
            RESOURCE_CLAIM_TEMPLATES,
            "ResourceClaimTemplate",
            Strategy(
                default=lambda holder: _default_spec(holder["spec"]["spec"]),
                around=guard_admin_access,
                validate=fields(spec=(template, immutable)),
                returns_deleted=True,
            ),
            columns=(NAME, AGE),
            storage_version=STORAGE_VERSION,
        ),
    ]


DEVICE_CLASS = Resource(
    DEVICE_CLASSES,
    "DeviceClass",
    Strategy(
        generation=spec_of,
        validate=fields(spec=fields(selectors=selectors, config=at_most(32, each(fields(opaque=opaque))))),
        returns_deleted=True,
    ),
    namespaced=False,
    storage_version=STORAGE_VERSION,
    columns=(NAME, AGE),
)

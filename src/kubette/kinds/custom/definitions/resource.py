"""CustomResourceDefinition."""

import asyncio
from collections.abc import Iterable

from kubette.api.conditions import set_condition
from kubette.api.fields import Field
from kubette.api.ids import CUSTOM_RESOURCE_DEFINITIONS
from kubette.api.objects import Object, dig, finalizers_of, put
from kubette.base.clock import Instant
from kubette.kinds.shared.webhook_client import default_client_config
from kubette.registry.resource import Part, Resource, Strategy, Write, spec_of

CLEANUP_FINALIZER = "customresourcecleanup.apiextensions.k8s.io"


def _storage_version(definition: Object) -> list[str]:
    return [each["name"] for each in definition["spec"]["versions"] or () if each["storage"]][:1]


def _default(definition: Object) -> None:
    spec, status = definition["spec"], definition["status"]
    names = spec["names"]
    put(names, "singular", names.get("singular") or names["kind"].lower())
    put(names, "listKind", names.get("listKind") or (names["kind"] and f"{names['kind']}List"))
    default_client_config(dig(spec.setdefault("conversion", {"strategy": "None"}), "webhook", "clientConfig"))
    status["storedVersions"] = status["storedVersions"] or _storage_version(definition) or None


def _prepare(write: Write) -> None:
    status, conversion = write.obj.setdefault("status", {}), write.obj["spec"].get("conversion", {})
    stored = status.get("storedVersions") or []
    status["storedVersions"] = stored + [name for name in _storage_version(write.obj) if name not in stored]
    if not any(conversion.get("webhook", {}).values()):
        conversion.pop("webhook", None)


def _begin_deletion(definition: Object, now: Instant) -> None:
    meta = definition["metadata"]
    del meta["deletionGracePeriodSeconds"]
    meta["generation"] -= 1
    meta["finalizers"] = list(dict.fromkeys([*finalizers_of(definition), CLEANUP_FINALIZER]))
    message = "CustomResourceDefinition marked for deletion; CustomResource deletion will begin soon"
    set_condition(definition["status"], "Terminating", True, now, "InstanceDeletionPending", message)


# The rules are many, and are loaded when the first definition is written.
async def _examine(_: Write, definition: Field) -> None:
    from kubette.kinds.custom.definitions.spec import check_definition

    await asyncio.to_thread(check_definition, definition)


def _validate_status(definition: Field) -> None:
    from kubette.kinds.custom.definitions.spec import check_names

    check_names(definition["status"]["acceptedNames"])


def _warn(write: Write) -> Iterable[str]:
    from kubette.kinds.custom.definitions.spec import ignored_formats

    known = ignored_formats(write.old) if write.old else []
    return [f'unrecognized format "{name}"' for name in ignored_formats(write.obj) if name not in known]


RESOURCE = Resource(
    CUSTOM_RESOURCE_DEFINITIONS,
    "CustomResourceDefinition",
    Strategy(
        default=_default,
        prepare=_prepare,
        generation=spec_of,
        examine=_examine,
        warn=_warn,
        unconditional_update=False,
        any_finalizer=True,
        begin_deletion=_begin_deletion,
        returns_deleted=True,
    ),
    namespaced=False,
    short_names=("crd", "crds"),
    categories=("api-extensions",),
    storage_version="v1beta1",
    subresources=(Part("status", validate=_validate_status),),
)

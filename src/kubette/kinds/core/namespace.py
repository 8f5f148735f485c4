"""Namespace."""

from kubette.api.checks import fields, named
from kubette.api.fields import Field
from kubette.api.ids import NAMESPACES
from kubette.api.names import dns_label, qualified_name
from kubette.api.objects import Object, carry_over, dig, name_of
from kubette.base.clock import Instant
from kubette.registry.columns import AGE, NAME, field_column
from kubette.registry.resource import ALL_VERBS, Part, Resource, Strategy, Write, selectable

FINALIZER = "kubernetes"


def _default(namespace: Object) -> None:
    if name := name_of(namespace):
        namespace["metadata"].setdefault("labels", {})["kubernetes.io/metadata.name"] = name
    namespace["status"].setdefault("phase", "Active")


def _prepare(write: Write) -> None:
    spec = write.obj["spec"]
    if write.old:
        carry_over(spec, write.old["spec"], "finalizers")
    elif FINALIZER not in spec.setdefault("finalizers", []):
        spec["finalizers"].append(FINALIZER)


def _begin_deletion(namespace: Object, _: Instant) -> None:
    del namespace["metadata"]["deletionGracePeriodSeconds"]
    namespace["status"]["phase"] = "Terminating"


def _finalizers(finalizers: Field) -> None:
    for item in finalizers:
        # Only an update through `finalize` says which item is at fault.
        finalizer = item if finalizers.updating else finalizers.holding(item.value)
        named(qualified_name)(finalizer)
        if "/" not in finalizer.value and finalizer.value not in (FINALIZER, "orphan", "foregroundDeletion"):
            finalizer.invalid("name is neither a standard finalizer name nor is it fully qualified")


def _phase_follows_deletion(namespace: Field) -> None:
    phase = namespace["status"]["Phase"].holding(namespace["status"]["phase"].value)
    if namespace["metadata"]["deletionTimestamp"]:
        if phase.value != "Terminating":
            phase.invalid("may only be 'Terminating' if `deletionTimestamp` is not empty")
    elif phase.value != "Active":
        phase.invalid("may only be 'Active' if `deletionTimestamp` is empty")


_VALID = fields(spec=fields(finalizers=_finalizers))

RESOURCE = Resource(
    NAMESPACES,
    "Namespace",
    Strategy(
        default=_default,
        prepare=_prepare,
        validate=_VALID,
        name_format=dns_label,
        begin_deletion=_begin_deletion,
        held=lambda namespace: bool(dig(namespace, "spec", "finalizers")),
        returns_deleted=True,
    ),
    namespaced=False,
    short_names=("ns",),
    verbs=tuple(verb for verb in ALL_VERBS if verb != "deletecollection"),
    subresources=(
        Part("finalize", resets=(("status",),), validate=_VALID, verbs=("update",)),
        Part("status", validate=_phase_follows_deletion),
    ),
    columns=(NAME, field_column("Status", "status.phase"), AGE),
    fields={"status.phase": selectable("status.phase")},
)

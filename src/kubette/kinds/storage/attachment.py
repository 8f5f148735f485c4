"""VolumeAttachment."""

from kubette.api.checks import always, fields, immutable, max_length, named, non_negative, required
from kubette.api.fields import Field
from kubette.api.ids import VOLUME_ATTACHMENTS
from kubette.api.names import dns_subdomain
from kubette.api.objects import Object
from kubette.kinds.shared.volume_sources import csi_driver_name
from kubette.kinds.storage.classes import small_map
from kubette.kinds.storage.volume_spec import default_volume_spec, inline_volume_spec
from kubette.registry.columns import AGE, NAME, field_column
from kubette.registry.resource import USER_METADATA, Part, Resource, Strategy


def _default(attachment: Object) -> None:
    default_volume_spec(attachment["spec"]["source"].get("inlineVolumeSpec", {}))


def _source(source: Field) -> None:
    name, inline = source["persistentVolumeName"], source["inlineVolumeSpec"]
    if name.is_set == inline.is_set:
        report = source.forbidden if name.is_set else source.missing
        report("must specify exactly one of inlineVolumeSpec and persistentVolumeName")
    elif inline.is_set:
        inline_volume_spec(inline)
    else:
        required()(name)


def _names(spec: Field) -> None:
    if not spec.updating:
        csi_driver_name(spec["attacher"])
        fields(persistentVolumeName=named(dns_subdomain))(spec["source"])


_SPEC = fields(_names, attacher=required(), source=_source, nodeName=always(named(dns_subdomain)))
_ERROR = fields(message=max_length(1024), errorCode=non_negative)
_STATUS = fields(attachmentMetadata=small_map, attachError=_ERROR, detachError=_ERROR)

RESOURCE = Resource(
    VOLUME_ATTACHMENTS,
    "VolumeAttachment",
    Strategy(
        default=_default, validate=fields(spec=(_SPEC, immutable)), unconditional_update=False, returns_deleted=True
    ),
    namespaced=False,
    subresources=(
        Part(
            "status",
            resets=(("spec",), *USER_METADATA),
            validate=fields(status=_STATUS),
        ),
    ),
    columns=(
        NAME,
        field_column("Attacher", "spec.attacher"),
        field_column("PV", "spec.source.persistentVolumeName"),
        field_column("Node", "spec.nodeName"),
        field_column("Attached", "status.attached", False, "boolean"),
        AGE,
    ),
)

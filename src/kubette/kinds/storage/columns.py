"""The columns that claims and volumes share."""

from kubette.api.objects import Object, is_terminating
from kubette.registry.columns import column, field_column
from kubette.rules.storage import class_of, phase_of

_SHORT_MODES = {"ReadWriteOnce": "RWO", "ReadOnlyMany": "ROX", "ReadWriteMany": "RWX", "ReadWriteOncePod": "RWOP"}

STATUS = column("Status", lambda obj: "Terminating" if is_terminating(obj) else phase_of(obj))
STORAGE_CLASS = column("StorageClass", class_of)
ATTRIBUTES_CLASS = field_column("VolumeAttributesClass", "spec.volumeAttributesClassName", "<unset>")
VOLUME_MODE = field_column("VolumeMode", "spec.volumeMode", "<unset>", wide=True)


def short_modes(holder: Object) -> str:
    return ",".join(short for mode, short in _SHORT_MODES.items() if mode in holder.get("accessModes", ()))

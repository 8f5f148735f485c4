"""The resources of storage."""

from kubette.kinds.storage import attachment, claim, classes, csi, volume

STORAGE_RESOURCES = (
    claim.RESOURCE,
    volume.RESOURCE,
    attachment.RESOURCE,
    classes.STORAGE_CLASS,
    classes.ATTRIBUTES_CLASS,
    csi.DRIVER,
    csi.NODE,
    csi.CAPACITY,
)

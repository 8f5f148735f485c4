"""The volume sources that both a pod and a PersistentVolume can name."""

import re
from collections.abc import Mapping

from kubette.api.checks import Rule, always, between, fields, max_length, must, named, one_of, required
from kubette.api.fields import Field
from kubette.api.names import dns_label, dns_subdomain
from kubette.kinds.shared.paths import no_backsteps

_ISCSI_NAME = r"iqn\.\d{4}-\d{2}\.[a-zA-Z0-9.-]+:[^,;*&$|\s]+|eui.[a-zA-Z0-9]{16}|naa.[a-zA-Z0-9]{32}"
_HOST_AND_PORT = r"(\[[^][]*\]|[^][:]*):[^][:]*"
_HOST_PATH_TYPES = ("", "BlockDevice", "CharDevice", "Directory", "DirectoryOrCreate", "File", "FileOrCreate", "Socket")
# Upstream's errors spell these differently from the fields.
_SPELLING = {"gcePersistentDisk": "persistentDisk"}
_SPELLING_IF_EXTRA = {"cephfs": "cephFS", "downwardAPI": "downwarAPI"}

_byte = between(0, 255)
_named_secret = fields(name=required())
_iscsi_name = must(
    lambda name: re.fullmatch(_ISCSI_NAME, name, re.ASCII), "must be valid format starting with iqn, eui, or naa"
)


def csi_driver_name(name: Field) -> None:
    text = name.holding((name.value or "").lower())
    if not text:
        name.missing()
    max_length(63)(text)
    named(dns_subdomain)(text)


def _iscsi_login(source: Field) -> None:
    if (source["chapAuthDiscovery"] or source["chapAuthSession"]) and not source["secretRef"].is_set:
        source["secretRef"].missing()
    if (initiator := source["initiatorName"]).is_set:
        _iscsi_name(source["initiatorname"].holding(initiator.value))


def _fibre_channel(source: Field) -> None:
    targets = source["targetWWNs"]
    if not targets and not source["wwids"]:
        targets.missing("must specify either targetWWNs or wwids, but not both")
    elif targets:
        if source["wwids"]:
            targets.invalid("targetWWNs and wwids can not be specified simultaneously")
        required(_byte, detail="lun is required if targetWWNs is specified")(source["lun"])


def _flocker(source: Field) -> None:
    name, uuid = source["datasetName"], source["datasetUUID"]
    if not name and not uuid:
        source.missing("one of datasetName and datasetUUID is required")
    elif name and uuid:
        source.holding("resource").invalid("datasetName and datasetUUID can not be specified simultaneously")
    if name and "/" in name.value:
        name.invalid("must not contain '/'")


def _quobyte_registry(source: Field) -> None:
    registry, form = source["registry"], "must be a host:port pair or multiple pairs separated by commas"
    if not registry:
        registry.missing(form)
    elif len(source["tenant"].value or "") > 64:
        source["tenant"].missing("must be a UUID and may not exceed a length of 64 characters")
    elif not all(re.fullmatch(_HOST_AND_PORT, pair) for pair in registry.value.split(",")):
        registry.invalid(form)


def _flex_options(options: Field) -> None:
    for key, entry in options.entries():
        if f".{key.partition('/')[0].lower()}".endswith((".kubernetes.io", ".k8s.io")):
            entry.holding(key).invalid("kubernetes.io and k8s.io namespaces are reserved")


def _azure_disk_uri(source: Field) -> None:
    start = "/subscriptions/" if source["kind"].value == "Managed" else "https://"
    if not source["diskURI"].value.startswith(start):
        source["diskURI"].unsupported([f"{start}..."])


SOURCES: Mapping[str, Rule] = {
    "hostPath": fields(
        lambda source: one_of(*_HOST_PATH_TYPES)(source["type"]) if source["path"] else None,
        path=required(no_backsteps),
    ),
    "gcePersistentDisk": fields(pdName=required(), partition=_byte),
    "awsElasticBlockStore": fields(volumeID=required(), partition=_byte),
    "nfs": fields(
        server=required(), path=(required(), must(lambda path: path.startswith("/"), "must be an absolute path"))
    ),
    "iscsi": fields(_iscsi_login, targetPortal=required(), iqn=required(_iscsi_name), lun=_byte),
    "glusterfs": fields(endpoints=required(), path=required()),
    "flocker": _flocker,
    "rbd": fields(monitors=required(), image=required()),
    "cinder": fields(volumeID=required(), secretRef=_named_secret),
    "cephfs": fields(monitors=required()),
    "quobyte": fields(_quobyte_registry, volume=required()),
    "fc": _fibre_channel,
    "flexVolume": fields(driver=required(), options=_flex_options),
    "azureFile": fields(secretName=required(), shareName=required()),
    "vsphereVolume": fields(volumePath=required()),
    "photonPersistentDisk": fields(pdID=required()),
    "portworxVolume": fields(volumeID=required()),
    "azureDisk": fields(
        _azure_disk_uri,
        diskName=required(),
        diskURI=required(),
        cachingMode=one_of("None", "ReadOnly", "ReadWrite"),
        kind=one_of("Dedicated", "Managed", "Shared"),
    ),
    "storageos": fields(
        volumeName=required(named(dns_label)), volumeNamespace=named(dns_label), secretRef=_named_secret
    ),
    "scaleIO": fields(gateway=required(), system=required(), volumeName=required()),
    "csi": fields(driver=always(csi_driver_name)),
}
"""Each as a pod's volume has it. A PersistentVolume adds to the rules of a few."""


def one_source(sources: Mapping[str, Rule]) -> Rule:
    """Exactly one of these is set. Of several, the first in this order is checked and the others are refused."""

    def check(holder: Field) -> None:
        present = [name for name in sources if name in holder.value]
        if not present:
            holder.missing("must specify a volume type")
            return
        first, *extra = present
        sources[first](holder[_SPELLING.get(first, first)].holding(holder[first].value, holder[first].old))
        for name in extra:
            holder[_SPELLING_IF_EXTRA.get(name, name)].forbidden("may not specify more than 1 volume type")

    return check

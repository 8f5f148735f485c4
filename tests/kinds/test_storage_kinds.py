"""What updates of the storage kinds may change. Each cause here is the one that upstream gives."""

import pytest

from kubette.api import ids
from kubette.api.objects import key_of
from kubette.api.status import Invalid
from tests.support.storage import claim, only_on, storage_object, volume

CLAIM = ids.PERSISTENT_VOLUME_CLAIMS, claim("it", None, "2Gi") | {"metadata": {"name": "it", "namespace": "default"}}
VOLUME = ids.PERSISTENT_VOLUMES, volume("it", nodeAffinity=only_on("here"))
ATTRIBUTES = (
    ids.VOLUME_ATTRIBUTES_CLASSES,
    storage_object("VolumeAttributesClass", "it", driverName="example.test", parameters={"may-be-empty": ""}),
)
CSI_NODE = ids.CSI_NODES, storage_object("CSINode", "it", spec={"drivers": [{"name": "a", "nodeID": "1"}]})


@pytest.mark.parametrize(
    ("subject", "patch", "faults"),
    [
        (CLAIM, {"spec": {"volumeName": "first", "storageClassName": "first"}}, []),
        (CLAIM, {"spec": {"resources": {"requests": {"storage": "2147483648"}}}}, []),
        (CLAIM, {"spec": {"resources": {"requests": {"storage": "3Gi"}}}}, ["spec"]),
        (CLAIM, {"spec": {"volumeMode": "Block"}}, ["spec", "volumeMode"]),
        (VOLUME, {"spec": {"capacity": {"storage": "3Gi"}}}, []),
        (VOLUME, {"spec": {"hostPath": {"path": "/other"}}}, ["spec.persistentvolumesource"]),
        (VOLUME, {"spec": {"nodeAffinity": only_on("there")}}, ["nodeAffinity"]),
        (ATTRIBUTES, {"parameters": {"more": "1"}}, ["parameters"]),
        (CSI_NODE, {"spec": {"drivers": [{"name": "b", "nodeID": "2"}]}}, []),
        (CSI_NODE, {"spec": {"drivers": [{"name": "a", "nodeID": "2"}]}}, ["spec.drivers"]),
    ],
)
async def test_updates(api, subject, patch, faults):
    resource, obj = subject
    created = await api.client.create(resource, obj)
    if faults:
        with pytest.raises(Invalid) as refusal:
            await api.client.patch(resource, key_of(obj), patch)
        assert [cause["field"] for cause in refusal.value.details["causes"]] == faults
    else:
        assert (await api.client.patch(resource, key_of(obj), patch))["spec"] != created["spec"]

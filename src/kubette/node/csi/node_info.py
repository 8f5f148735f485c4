"""Shows a node's CSI drivers in its CSINode, and in the labels and an annotation of its Node."""

import json

from kubette.api.ids import CSI_NODES, NODES
from kubette.api.objects import Key, Object, annotations_of, labels_of, name_of, put, uid_of
from kubette.client.client import Client
from kubette.node.plugins import PluginRefused
from kubette.rpc.messages import Message

_NODE_IDS = "csi.volume.kubernetes.io/nodeid"
_MOST_VOLUMES = 2**31 - 1


async def announce(client: Client, node_name: str, driver: str, info: Message) -> None:
    """`info` is the reply to NodeGetInfo. Raises PluginRefused and ApiError."""
    if not info["node_id"]:
        raise PluginRefused("the driver's node id must not be empty")
    node, segments = (
        await client.get(NODES, Key("", node_name)),
        (info["accessible_topology"] or {}).get("segments", {}),
    )
    for key, value in segments.items():
        if (present := labels_of(node).get(key, value)) != value:
            why = f'driver reported "{key}":"{value}" but existing label is "{key}":"{present}"'
            raise PluginRefused(f"detected topology value collision: {why}")
    entry = {"name": driver, "nodeID": info["node_id"], "topologyKeys": sorted(segments)}
    if info["max_volumes_per_node"] > 0:
        entry["allocatable"] = {"count": min(info["max_volumes_per_node"], _MOST_VOLUMES)}
    await _label(client, node, _node_ids(node) | {driver: info["node_id"]}, segments)
    await _list(client, node, driver, entry)


async def withdraw(client: Client, node_name: str, driver: str) -> None:
    """The labels stay, as others may rely on them."""
    node = await client.get(NODES, Key("", node_name))
    await _label(client, node, {name: value for name, value in _node_ids(node).items() if name != driver}, {})
    await _list(client, node, driver, None)


def _node_ids(node: Object) -> Object:
    try:
        ids = json.loads(annotations_of(node).get(_NODE_IDS, "{}"))
    except ValueError:
        return {}
    return ids if isinstance(ids, dict) else {}


async def _label(client: Client, node: Object, ids: Object, labels: Object) -> None:
    text = json.dumps(ids, separators=(",", ":"), sort_keys=True) if ids else None
    metadata: Object = {"annotations": {_NODE_IDS: text}}
    put(metadata, "labels", labels)
    await client.patch(NODES, Key("", name_of(node)), {"metadata": metadata})


async def _list(client: Client, node: Object, driver: str, entry: Object | None) -> None:
    empty = {"metadata": {"name": name_of(node)}, "spec": {"drivers": []}}
    known: Object = await client.find(CSI_NODES, Key("", name_of(node))) or await client.create(CSI_NODES, empty)
    owners = [{"apiVersion": "v1", "kind": "Node", "name": name_of(node), "uid": uid_of(node)}]

    async def store(drivers: list[Object]) -> Object:
        metadata = known["metadata"] | {"ownerReferences": owners}
        return await client.update(CSI_NODES, known | {"metadata": metadata, "spec": {"drivers": drivers}})

    present = [{**each, "topologyKeys": each.get("topologyKeys") or []} for each in known["spec"].get("drivers") or ()]
    if entry in present:
        await store(present)
        return
    # An entry cannot be changed, only taken out and added.
    known = await store(others := [each for each in present if each["name"] != driver])
    if entry:
        await store([*others, entry])

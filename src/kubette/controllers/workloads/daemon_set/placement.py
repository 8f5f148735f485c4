"""Where a DaemonSet's pods belong, and how a pod is tied to its node."""

from collections.abc import Mapping
from typing import NamedTuple

from kubette.api.objects import Key, Object, annotations_of, controller_of, dig, labels_of, namespace_of, put
from kubette.controllers.workloads.pod_control import pod_from_template
from kubette.controllers.workloads.revisions import REVISION_LABEL
from kubette.rules.affinity import REQUIRED, node_test
from kubette.rules.pods import node_name_of
from kubette.rules.taints import taints_of, untolerated

# A node's own troubles must not keep off the daemons that may be needed to cure them.
_TOLERATED = (
    ("not-ready", "NoExecute"),
    ("unreachable", "NoExecute"),
    ("disk-pressure", "NoSchedule"),
    ("memory-pressure", "NoSchedule"),
    ("pid-pressure", "NoSchedule"),
    ("unschedulable", "NoSchedule"),
)
_TOLERATED_ON_HOST_NETWORK = (*_TOLERATED, ("network-unavailable", "NoSchedule"))


class NodeFacts(NamedTuple):
    labels: Mapping[str, str]
    taints: list[Object]


def node_facts(_: Key, node: Object) -> NodeFacts:
    """For `Cache.select`."""
    return NodeFacts(labels_of(node), taints_of(node, "NoSchedule", "NoExecute"))


def tolerations_of(pod_spec: Object) -> list[Object]:
    tolerations = list(pod_spec.get("tolerations", ()))
    for name, effect in _TOLERATED_ON_HOST_NETWORK if pod_spec.get("hostNetwork") else _TOLERATED:
        forever = {"key": f"node.kubernetes.io/{name}", "operator": "Exists", "effect": effect}
        tolerations = [forever if forever.items() <= each.items() else each for each in tolerations]
        if forever not in tolerations:
            tolerations.append(forever)
    return tolerations


def eligible_nodes(pod_spec: Object, nodes: Mapping[Key, NodeFacts]) -> dict[str, bool]:
    """The nodes where a pod may stay, each with whether one should also be started there."""
    selects, tolerations, pinned = node_test(pod_spec), tolerations_of(pod_spec), pod_spec.get("nodeName")
    eligible = {}
    for (_, name), node in nodes.items():
        if pinned in (None, name) and (selects is None or selects(name, node.labels)):
            effects = [taint["effect"] for taint in untolerated(node.taints, tolerations)] if node.taints else []
            if "NoExecute" not in effects:
                eligible[name] = not effects
    return eligible


def target_node(pod: Object) -> str:
    """The node that a daemon's pod is on or, until it is scheduled, is meant for."""
    if name := node_name_of(pod):
        return name
    terms = dig(pod, "spec", "affinity", "nodeAffinity", REQUIRED, "nodeSelectorTerms", default=())
    pins = (field for term in terms for field in term.get("matchFields", ()) if field["operator"] == "In")
    return str(next(pins, {"values": [""]})["values"][0])


def by_daemon_and_node(pod: Object) -> tuple[tuple[Key, str], ...]:
    """For `Cache.index`."""
    owner = controller_of(pod)
    if owner is None or owner["kind"] != "DaemonSet":
        return ()
    return ((Key(namespace_of(pod), owner["name"]), target_node(pod)),)


def new_pod(daemon_set: Object, digest: str, node: str) -> Object:
    """The scheduler places it like any other, by an affinity for its one node."""
    labels = {REVISION_LABEL: digest}
    put(labels, "pod-template-generation", annotations_of(daemon_set).get("deprecated.daemonset.template.generation"))
    pod = pod_from_template(daemon_set, daemon_set["spec"]["template"], labels)
    spec, affinity = pod["spec"], pod["spec"].get("affinity", {})
    pin = {"nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}]}
    spec["affinity"] = affinity | {"nodeAffinity": affinity.get("nodeAffinity", {}) | {REQUIRED: pin}}
    spec["tolerations"] = tolerations_of(spec)
    return pod

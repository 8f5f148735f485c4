"""What the server decides about a new pod."""

from kubette.api.conditions import set_condition
from kubette.api.objects import Object, annotations_of, dig, labels_of, put
from kubette.kinds.pod.defaults import pull_policy_for
from kubette.kinds.pod.warnings import APPARMOR_ADVICE
from kubette.registry.resource import Write
from kubette.rules.apparmor import annotation_key, profile_of_annotation
from kubette.rules.containers import all_containers
from kubette.rules.qos import qos_class


def prepare_pod(write: Write) -> None:
    pod = write.obj
    # Not among the defaults, since those come before a feature gate has its say.
    for image in (volume["image"] for volume in pod["spec"].get("volumes", ()) if "image" in volume):
        image.setdefault("pullPolicy", pull_policy_for(image.get("reference", "")))
    if write.old:
        return
    pod["status"] = {"phase": "Pending", "qosClass": qos_class(pod)}
    if pod["spec"].get("schedulingGates"):
        why = "Scheduling is blocked due to non-empty scheduling gates"
        set_condition(pod["status"], "PodScheduled", False, write.now, "SchedulingGated", why)
    for kind in ("podAffinity", "podAntiAffinity"):
        affinity = dig(pod, "spec", "affinity", kind, default={})
        for term in affinity.get("requiredDuringSchedulingIgnoredDuringExecution", ()):
            _merge_label_keys(term, pod)
        for weighted in affinity.get("preferredDuringSchedulingIgnoredDuringExecution", ()):
            _merge_label_keys(weighted["podAffinityTerm"], pod)
    if "MatchLabelKeysInPodTopologySpreadSelectorMerge" in write.gates:
        for constraint in pod["spec"].get("topologySpreadConstraints", ()):
            _merge_label_keys(constraint, pod)
    _copy_apparmor_annotations(pod, write.request.warnings)


def _merge_label_keys(term: Object, pod: Object) -> None:
    """Narrow a term's selector by the values that the pod itself has for the keys that the term lists."""
    selector, labels = term.get("labelSelector"), labels_of(pod)
    if selector is None:
        return
    merged = [
        {"key": key, "operator": operator, "values": [labels[key]]}
        for name, operator in (("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn"))
        for key in term.get(name, ())
        if key in labels
    ]
    put(selector, "matchExpressions", selector.get("matchExpressions", []) + merged)


def _copy_apparmor_annotations(pod: Object, warnings: list[str]) -> None:
    """The annotations came before the field, which is all that a node reads."""
    spec, annotations = pod["spec"], annotations_of(pod)
    if not annotations or dig(spec, "os", "name") == "windows":
        return
    for container in all_containers(spec):
        key = annotation_key(container["name"])
        if key not in annotations or dig(container, "securityContext", "appArmorProfile"):
            continue
        profile = profile_of_annotation(annotations[key])
        if profile and profile == dig(spec, "securityContext", "appArmorProfile"):
            continue
        warnings.append(f"metadata.annotations[{key}]: {APPARMOR_ADVICE}")
        if profile:
            container.setdefault("securityContext", {})["appArmorProfile"] = profile

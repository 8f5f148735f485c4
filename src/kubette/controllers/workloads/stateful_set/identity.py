"""What makes a StatefulSet's pod the same pod each time: its ordinal, its names and its claims."""

import re
from collections.abc import Iterable

from kubette.api.objects import Key, Object, dig, name_of, namespace_of
from kubette.controllers.workloads.pod_control import pod_from_template
from kubette.controllers.workloads.revisions import REVISION_LABEL, template_of


def split_ordinal(key: Key) -> tuple[Key, int | None]:
    """The name of a pod or claim without its ordinal, and that ordinal."""
    stem, _, digits = key.name.rpartition("-")
    is_ordinal = digits.isdecimal() and re.fullmatch("0|[1-9][0-9]{0,9}", digits)
    return Key(key.namespace, stem), int(digits) if is_ordinal else None


def wanted_ordinals(stateful_set: Object) -> range:
    start = dig(stateful_set, "spec", "ordinals", "start", default=0)
    return range(start, start + stateful_set["spec"]["replicas"])


def pod_name(stateful_set: Object, ordinal: int) -> str:
    return f"{name_of(stateful_set)}-{ordinal}"


def identity_labels(stateful_set: Object, ordinal: int) -> dict[str, str]:
    name = pod_name(stateful_set, ordinal)
    return {"statefulset.kubernetes.io/pod-name": name, "apps.kubernetes.io/pod-index": str(ordinal)}


def claim_templates(stateful_set: Object) -> list[Object]:
    templates: list[Object] = stateful_set["spec"].get("volumeClaimTemplates", [])
    return templates


def claim_stems(stateful_set: Object) -> Iterable[Key]:
    """The names of its claims, without their ordinals."""
    namespace, name = namespace_of(stateful_set), name_of(stateful_set)
    return [Key(namespace, f"{name_of(template)}-{name}") for template in claim_templates(stateful_set)]


def claim_key(stateful_set: Object, template: Object, ordinal: int) -> Key:
    return Key(namespace_of(stateful_set), f"{name_of(template)}-{pod_name(stateful_set, ordinal)}")


def new_claim(stateful_set: Object, template: Object, ordinal: int) -> Object:
    labels = template["metadata"].get("labels", {}) | stateful_set["spec"]["selector"].get("matchLabels", {})
    meta = template["metadata"] | claim_key(stateful_set, template, ordinal)._asdict() | {"labels": labels}
    return {"metadata": meta, "spec": template["spec"]}


def new_pod(stateful_set: Object, revision: Object, ordinal: int) -> Object:
    labels = identity_labels(stateful_set, ordinal) | {REVISION_LABEL: name_of(revision)}
    pod = pod_from_template(stateful_set, template_of(revision), labels)
    spec = pod["spec"]
    pod["metadata"]["name"] = spec["hostname"] = pod_name(stateful_set, ordinal)
    spec["subdomain"] = stateful_set["spec"]["serviceName"]
    claims = {name_of(each): claim_key(stateful_set, each, ordinal).name for each in claim_templates(stateful_set)}
    spec["volumes"] = [
        *({"name": name, "persistentVolumeClaim": {"claimName": claim}} for name, claim in claims.items()),
        *(volume for volume in spec.get("volumes", ()) if volume["name"] not in claims),
    ]
    return pod

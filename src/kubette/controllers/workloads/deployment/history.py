"""A Deployment's ReplicaSets as its history: their revisions, names and annotations."""

import re
from collections.abc import Iterable, Sequence

from kubette.api.objects import Object, annotations_of, controller_reference, is_terminating, name_of, namespace_of
from kubette.controllers.workloads.templates import hashed_name, template_hash

HASH_LABEL = "pod-template-hash"
REVISION = "deployment.kubernetes.io/revision"
DESIRED_REPLICAS = "deployment.kubernetes.io/desired-replicas"
MAX_REPLICAS = "deployment.kubernetes.io/max-replicas"
_EARLIER_REVISIONS = "deployment.kubernetes.io/revision-history"
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_NOT_COPIED = (REVISION, DESIRED_REPLICAS, MAX_REPLICAS, _EARLIER_REVISIONS, _LAST_APPLIED)
_LONGEST_HISTORY = 2000


def annotated_number(obj: Object, annotation: str) -> int | None:
    text = annotations_of(obj).get(annotation, "")
    return int(text) if re.fullmatch("[0-9]{1,19}", text) and int(text) < 2**63 else None


def revision_of(replica_set: Object) -> int:
    return annotated_number(replica_set, REVISION) or 0


def by_age(sets: Iterable[Object]) -> list[Object]:
    """The oldest first."""
    return sorted(sets, key=lambda each: (each["metadata"]["creationTimestamp"], revision_of(each), name_of(each)))


def _with_hash(template: Object, digest: str) -> Object:
    meta = template["metadata"]
    return template | {"metadata": meta | {"labels": meta.get("labels", {}) | {HASH_LABEL: digest}}}


def is_current(deployment: Object, replica_set: Object) -> bool:
    return _with_hash(deployment["spec"]["template"], "") == _with_hash(replica_set["spec"]["template"], "")


def current_annotations(deployment: Object, had: Object, old: Sequence[Object]) -> Object:
    """What the annotations `had` become on the current ReplicaSet. One that is in use again gets a new revision."""
    annotations = had | {key: value for key, value in annotations_of(deployment).items() if key not in _NOT_COPIED}
    revision, was = max(map(revision_of, old), default=0) + 1, revision_of({"metadata": {"annotations": had}})
    if was < revision:
        annotations[REVISION] = str(revision)
        if was:
            earlier = f"{had.get(_EARLIER_REVISIONS, '')},{was}".lstrip(",")
            too_long = len(earlier) > _LONGEST_HISTORY
            annotations[_EARLIER_REVISIONS] = earlier[-_LONGEST_HISTORY:].partition(",")[2] if too_long else earlier
    return annotations


def new_replica_set(deployment: Object, replicas: int, annotations: Object) -> Object:
    spec = deployment["spec"]
    digest = template_hash(spec["template"], deployment["status"].get("collisionCount", 0))
    template = _with_hash(spec["template"], digest)
    return {
        "metadata": {
            "name": hashed_name(deployment, digest),
            "namespace": namespace_of(deployment),
            "labels": template["metadata"]["labels"],
            "annotations": annotations,
            "ownerReferences": [controller_reference(deployment)],
        },
        "spec": {
            "replicas": replicas,
            "minReadySeconds": spec.get("minReadySeconds", 0),
            "selector": spec["selector"]
            | {"matchLabels": spec["selector"].get("matchLabels", {}) | {HASH_LABEL: digest}},
            "template": template,
        },
    }


def is_drained(replica_set: Object) -> bool:
    """Whether it wants no pods, and its controller has seen to that."""
    status = replica_set["status"]
    seen = status.get("observedGeneration", 0) >= replica_set["metadata"]["generation"]
    return seen and not replica_set["spec"]["replicas"] and not status["replicas"]


def beyond_history_limit(deployment: Object, old: Sequence[Object]) -> list[Object]:
    alive = sorted((each for each in old if not is_terminating(each)), key=revision_of)
    excess = max(len(alive) - deployment["spec"]["revisionHistoryLimit"], 0)
    return [each for each in alive[:excess] if is_drained(each)]

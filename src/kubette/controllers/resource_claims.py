"""Makes pods' ResourceClaims from templates, and frees their devices when the pods are done."""

from collections.abc import Iterable, Iterator

from kubette.api.ids import PODS, RESOURCE_CLAIM_TEMPLATES, RESOURCE_CLAIMS
from kubette.api.objects import (
    Key,
    Object,
    annotations_of,
    controller_of,
    controller_reference,
    dig,
    finalizers_of,
    is_terminating,
    key_of,
    name_of,
    namespace_of,
    uid_of,
)
from kubette.api.status import ApiError
from kubette.control.reconciler import Reconciler
from kubette.control.triggers import Trigger, by_controller
from kubette.rules.device_claims import (
    FINALIZER,
    MOST_CONSUMERS,
    allocation_of,
    consumers_of,
    device_claims_of,
    generated_names,
    is_reserved_for,
    may_use,
    status_with_consumer,
    with_finalizer,
)
from kubette.rules.pods import is_finished, node_name_of

_ENTRY_ANNOTATION = "resource.kubernetes.io/pod-claim-name"
_LONGEST_PREFIX = 57
# Pods and claims share the queue. No name has a slash.
_POD = "pod/"


def _pod_key(key: Key) -> Key:
    return Key(key.namespace, _POD + key.name)


def _is_done(pod: Object) -> bool:
    return is_finished(pod) or (is_terminating(pod) and not node_name_of(pod))


def _is_pod(consumer: Object) -> bool:
    return not consumer.get("apiGroup") and consumer["resource"] == "pods"


def _pods_of(claim: Object) -> Iterator[str]:
    yield from by_controller(claim)
    yield from (consumer["uid"] for consumer in consumers_of(claim))


def _templates_of(pod: Object) -> list[Key]:
    names = (entry.get("resourceClaimTemplateName") for entry in pod["spec"].get("resourceClaims", ()))
    return [Key(namespace_of(pod), name) for name in names if name]


def _name_prefix(pod: str, entry: str) -> str:
    """A long one loses as much of each part, so that both can still be recognized."""
    length = len(pod) + len(entry) + 2
    if length <= _LONGEST_PREFIX:
        return f"{pod}-{entry}-"
    return "-".join(part[: max(1, len(part) * _LONGEST_PREFIX // length)].rstrip(".") for part in (pod, entry))


class ResourceClaims(Reconciler):
    name = "resourceclaim-controller"
    source = "resource_claim"

    def triggers(self) -> Iterable[Trigger]:
        self._pods, self._claims = self.informers[PODS], self.informers[RESOURCE_CLAIMS]
        self._by_pod = self._claims.index(_pods_of)
        by_claim, by_template = self._pods.index(device_claims_of), self._pods.index(_templates_of)

        def of_pod(pod: Object) -> list[Key]:
            own = [_pod_key(key_of(pod))] if "resourceClaims" in pod["spec"] else []
            return own + self._by_pod.keys(uid_of(pod))

        def of_claim(claim: Object) -> list[Key]:
            return [key_of(claim), *map(_pod_key, by_claim.keys(key_of(claim)))]

        def of_template(template: Object) -> Iterable[Key]:
            return map(_pod_key, by_template.keys(key_of(template)))

        return Trigger(PODS, of_pod), Trigger(RESOURCE_CLAIMS, of_claim), Trigger(RESOURCE_CLAIM_TEMPLATES, of_template)

    async def reconcile(self, key: Key) -> None:
        if not key.name.startswith(_POD):
            if claim := self._claims.get(key):
                await self._release(claim)
        elif (pod := self._pods.get(Key(key.namespace, key.name.removeprefix(_POD)))) and not (
            is_terminating(pod) or is_finished(pod)
        ):
            await self._provide(pod)
            if node_name_of(pod):
                await self._reserve(pod)

    async def _provide(self, pod: Object) -> None:
        names = generated_names(pod)
        for entry in pod["spec"].get("resourceClaims", ()):
            if "resourceClaimTemplateName" not in entry or names.get(entry["name"]) == "":
                continue
            try:
                if claim := self._made_for(pod, entry) or await self._make(pod, entry):
                    names[entry["name"]] = name_of(claim)
            except ApiError as error:
                self._complain(pod, entry, error)
                raise
        if names != generated_names(pod):
            statuses = [{"name": entry, "resourceClaimName": name or None} for entry, name in names.items()]
            patch = {"metadata": {"uid": uid_of(pod)}, "status": {"resourceClaimStatuses": statuses}}
            await self.client.patch(PODS, key_of(pod), patch, "status")

    def _made_for(self, pod: Object, entry: Object) -> Object | None:
        """The pod's status may not name it yet, if the last attempt was cut short."""
        named = self._claims.get(Key(namespace_of(pod), generated_names(pod).get(entry["name"], "")))
        made = (
            claim
            for claim in self._by_pod.objects(uid_of(pod))
            if namespace_of(claim) == namespace_of(pod)
            and annotations_of(claim).get(_ENTRY_ANNOTATION) == entry["name"]
        )
        return next((claim for claim in (named, *made) if claim and may_use(pod, entry, claim)), None)

    async def _make(self, pod: Object, entry: Object) -> Object | None:
        name = entry["resourceClaimTemplateName"]
        if (template := self.informers[RESOURCE_CLAIM_TEMPLATES].get(Key(namespace_of(pod), name))) is None:
            missing = f'resourceclaimtemplate.resource.k8s.io "{name}" not found'
            self._complain(pod, entry, f'resource claim template "{name}": {missing}')
            return None
        given = template["spec"].get("metadata") or {}
        metadata = {
            "generateName": _name_prefix(name_of(pod), entry["name"]),
            "namespace": namespace_of(pod),
            "labels": given.get("labels"),
            "annotations": given.get("annotations", {}) | {_ENTRY_ANNOTATION: entry["name"]},
            "ownerReferences": [controller_reference(pod)],
        }
        return await self.client.create(RESOURCE_CLAIMS, {"metadata": metadata, "spec": template["spec"]["spec"]})

    def _complain(self, pod: Object, entry: Object, why: object) -> None:
        self.events.warning(pod, "FailedResourceClaimCreation", f"PodResourceClaim {entry['name']}: {why}")

    async def _reserve(self, pod: Object) -> None:
        """For a pod that came to its node without the scheduler."""
        for claim in filter(None, map(self._claims.get, device_claims_of(pod))):
            is_open = allocation_of(claim) and not is_terminating(claim) and len(consumers_of(claim)) < MOST_CONSUMERS
            if is_open and not is_reserved_for(claim, pod):
                await self.client.update_status(RESOURCE_CLAIMS, claim, status_with_consumer(claim, pod))

    async def _release(self, claim: Object) -> None:
        before, namespace = consumers_of(claim), namespace_of(claim)
        staying = [each for each in before if not _is_pod(each) or await self._is_at_work(namespace, each)]
        # Without the finalizer, someone else has allocated it, and it is theirs to free.
        if not staying and (before or is_terminating(claim)) and FINALIZER in finalizers_of(claim):
            claim = await self.client.update_status(RESOURCE_CLAIMS, claim, {})
            await self.client.update(RESOURCE_CLAIMS, with_finalizer(claim, False))
        elif staying != before:
            await self.client.update_status(RESOURCE_CLAIMS, claim, claim["status"] | {"reservedFor": staying})
        elif not staying and not is_terminating(claim) and dig(owner := controller_of(claim), "kind") == "Pod":
            # That of a pod that is gone is left to the garbage collector.
            pod = self._pods.get(Key(namespace, dig(owner, "name")))
            if pod and uid_of(pod) == dig(owner, "uid") and _is_done(pod):
                await self.client.delete(RESOURCE_CLAIMS, key_of(claim), uid=uid_of(claim))

    async def _is_at_work(self, namespace: str, consumer: Object) -> bool:
        pod = self._pods.get(key := Key(namespace, consumer["name"]))
        if pod is None or uid_of(pod) != consumer["uid"]:
            # The cache may not have seen it yet.
            pod = await self.client.find(PODS, key)
        return pod is not None and uid_of(pod) == consumer["uid"] and not _is_done(pod)

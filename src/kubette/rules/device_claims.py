"""How pods and ResourceClaims refer to each other."""

from kubette.api.objects import Key, Object, controller_of, dig, name_of, namespace_of, uid_of

FINALIZER = "resource.kubernetes.io/delete-protection"
MOST_CONSUMERS = 256


class NoClaim(Exception):
    """A pod cannot use a claim, or not yet. The message says why."""


def generated_names(pod: Object) -> dict[str, str]:
    """The claims that were made from templates. A name is empty where it was decided that none is needed."""
    statuses = dig(pod, "status", "resourceClaimStatuses", default=())
    return {entry["name"]: entry.get("resourceClaimName", "") for entry in statuses}


def device_claims_of(pod: Object) -> list[Key]:
    """Those whose names are known so far."""
    if not (entries := pod["spec"].get("resourceClaims")):
        return []
    names = (entry.get("resourceClaimName") or generated_names(pod).get(entry["name"]) for entry in entries)
    return [Key(namespace_of(pod), name) for name in dict.fromkeys(names) if name]


def claim_key(pod: Object, entry: Object) -> Key | None:
    """For an entry of `spec.resourceClaims`. None if it needs no claim. Raises NoClaim."""
    name = entry.get("resourceClaimName") or generated_names(pod).get(entry["name"])
    if name is None:
        raise NoClaim(f'pod "{namespace_of(pod)}/{name_of(pod)}": ResourceClaim not created yet')
    return Key(namespace_of(pod), name) if name else None


def may_use(pod: Object, entry: Object, claim: Object) -> bool:
    """One from a template must have been made for this very pod."""
    return "resourceClaimName" in entry or dig(controller_of(claim), "uid") == uid_of(pod)


def allocation_of(claim: Object | None) -> Object | None:
    allocation: Object | None = dig(claim, "status", "allocation")
    return allocation


def consumers_of(claim: Object) -> list[Object]:
    consumers: list[Object] = dig(claim, "status", "reservedFor", default=[])
    return consumers


def is_reserved_for(claim: Object, pod: Object) -> bool:
    return any(consumer["uid"] == uid_of(pod) for consumer in consumers_of(claim))


def status_with_consumer(claim: Object, pod: Object) -> Object:
    consumer = {"resource": "pods", "name": name_of(pod), "uid": uid_of(pod)}
    return {**claim["status"], "reservedFor": [*consumers_of(claim), consumer]}


def with_finalizer(claim: Object, wanted: bool) -> Object:
    others = [each for each in claim["metadata"].get("finalizers", ()) if each != FINALIZER]
    return claim | {"metadata": claim["metadata"] | {"finalizers": [*others, FINALIZER] if wanted else others}}
